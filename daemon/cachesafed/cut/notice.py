"""Formats the notice at the start of a cut: the call, what is omitted, and how to retrieve it."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cachesafe import pluralize_count
from cachesafe.wire import Source
from cachesafed.cut.body import Body
from cachesafed.cut.clipping import clip_to_line
from cachesafed.cut.excerpt import Excerpt
from cachesafed.cut.retrieval import format_retrieval_call
from cachesafed.dialects import get_source_dialect
from cachesafed.dialects.dialect import quote_json

NOTICE_PREFIX = "[INCOMPLETE"
REPEAT_PREFIX = "[REPEATED"
# A read's header ends with a tag or a line range. A lookbehind must have a fixed width.
_AFTER_HEADER = "|".join([r"(?<=>\n.)", *(rf"(?<=\d-\d{{{width}}}\n.)" for width in range(1, 10))])
# The literal comes first because the regex engine can skip ahead to it.
NOTICE_PATTERN = re.compile(rf"\[(?=[IR])(?:(?<=\A.)|{_AFTER_HEADER})(?:INCOMPLETE|REPEATED)")
"""Matches either prefix at the start of a result, or after the wrapper of a read."""

_MAX_CALL_CHARS = 100
_SUBJECT_ARGUMENTS = ("command", "pattern", "url", "query", "path")


def get_call_subject(arguments: Any) -> str | None:
    """Return the command, pattern, URL, query or path in a tool call's `arguments`."""
    values = [arguments.get(name) for name in _SUBJECT_ARGUMENTS] if isinstance(arguments, dict) else []
    return next((value for value in values if value and isinstance(value, str)), None)


@dataclass(frozen=True)
class CutNotice:
    result_text: str
    body: Body
    source: Source
    original_path: str
    warning: str

    def format_full_notice(self, excerpt: Excerpt) -> str:
        size = f"{len(self.result_text):,} characters, {pluralize_count(self.body.line_count, 'line')}"
        summary = f"{excerpt.summary_text}{self._format_warnings()}"
        retrieval_call = self._format_retrieval_call(excerpt)
        lines = [
            f"{NOTICE_PREFIX} result of {self._format_call()}: {size}. {summary}",
            self.warning,
            f"Saved original: {quote_json(self.original_path)}",
            retrieval_call and f"{excerpt.retrieval_hint} {retrieval_call}",
        ]
        return "\n".join(filter(None, lines)) + "]\n"

    def format_brief_notice(self, excerpt: Excerpt) -> str:
        """Omit the call and the summary, for a threshold too low for the full notice."""
        retrieval_call = self._format_retrieval_call(excerpt)
        sentences = [f"For the rest, {retrieval_call}"] if retrieval_call else []
        if self.original_path not in retrieval_call:
            sentences.insert(0, f"Saved original: {quote_json(self.original_path)}")
        header = f"{NOTICE_PREFIX}: {len(self.result_text):,} characters; absence here proves nothing."
        separator = f"\n{self.warning}\n" if self.warning else " "
        return f"{header}{self._format_dialect_warning()}{separator}{' '.join(sentences)}]\n"

    def _format_warnings(self) -> str:
        warnings = self._format_dialect_warning()
        if not get_source_dialect(self.source).is_unfinished(self.source, self.result_text):
            warnings += " Do not repeat the call."
        if self.body.file is not None:
            warnings += self._format_unread_range()
            warnings += " The file may have changed since; never write it back from this view."
        return warnings

    def _format_unread_range(self) -> str:
        body = self.body
        last_line = body.first_line + body.line_count - 1
        if body.file_line_count and body.file_line_count > last_line:
            return f" This read ended at line {last_line}; the file goes on to line {body.file_line_count}."
        return f" This read ended at line {last_line}; the file goes on." if body.has_more_lines else ""

    def _format_dialect_warning(self) -> str:
        warning = get_source_dialect(self.source).get_notice_warning(self.source, self.result_text)
        return f" {warning}" if warning else ""

    def _format_retrieval_call(self, excerpt: Excerpt) -> str:
        start, end = span = excerpt.omitted_span
        return format_retrieval_call(self.body, span, self.original_path, self.source) if start != end else ""

    def _format_call(self) -> str:
        source = self.source
        subject = self.body.file or get_call_subject(source.arguments) or source.arguments
        if isinstance(subject, str):
            description = f'"{clip_to_line(subject, _MAX_CALL_CHARS)}"'
        else:
            encoded = json.dumps(subject, ensure_ascii=False, sort_keys=True)
            description = clip_to_line(encoded, _MAX_CALL_CHARS)
        call = clip_to_line(source.tool, _MAX_CALL_CHARS) + (f" {description}" if source.arguments else "")
        if source.time is None:
            return call
        return f"{call} at {datetime.fromtimestamp(source.time // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"
