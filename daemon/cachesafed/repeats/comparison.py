"""Compares one result with its context, and then adds to the context what the model receives."""

import os
import re
from collections.abc import Iterator
from functools import cached_property

from cachesafe.wire import FirstPass, get_text
from cachesafed.config import MIN_REPEAT_CHARS, Config
from cachesafed.cut.armor import find_armored_blocks
from cachesafed.cut.body import Span
from cachesafed.cut.excerpt import Cut
from cachesafed.cut.notice import NOTICE_PATTERN
from cachesafed.cut.retrieval import can_open_files
from cachesafed.dialects import get_source_dialect
from cachesafed.parsed_result import ParsedResult
from cachesafed.protection.tracker import SavedCut
from cachesafed.repeats import matching
from cachesafed.repeats.history import Context, ShownText
from cachesafed.repeats.naming import get_written_text, name_call
from cachesafed.repeats.rendering import render_repeat
from cachesafed.rules.exemptions import is_never_cut
from cachesafed.store.originals import Originals

MAX_CHARS, MAX_LINE_COUNT = 256_000, 5000
"""A larger text is neither a repeat nor a source. These are far above what a harness's tools return."""

MIN_REMAINING_TOKENS = 10_000
"""With less room after this result, the rest of its step may cause a summary before the next request."""

_MAX_PATH_COUNT = 16
_EDIT_TOOL = re.compile("edit|patch|replace|write", re.IGNORECASE)


class Comparison:
    """The first pass of `call`, whose content is `result` and whose `context_id` identifies `context`."""

    def __init__(
        self, call: FirstPass, result: ParsedResult, context: Context, *, is_retrieval: bool
    ) -> None:
        self._result = result
        self._call, self._context, self._dialect = call, context, get_source_dialect(call)
        self._text, self._name = result.text, name_call(call, self._dialect, call.cwd)
        with context.lock:
            if not call.nested:
                context.enter_step(call.step)
            if call.is_error and _EDIT_TOOL.search(call.tool):
                context.record_failed_edit(self._path_keys)
            steps = context.previous_step, context.step
            self.requested_repeat_id = context.previous_step.repeat_ids.get(hash(self._name))
            """The ledger id of the previous step's repeat whose call this one repeats, if any."""
            self._needs_full_text = (
                call.nested
                or is_retrieval
                or any(step.has_failed_edit or hash(self._name) in step.repeat_ids for step in steps)
            )
            self._sources = list(context.sources)

    def create_repeat(
        self, config: Config, originals: Originals, remaining_tokens: float, warning: str
    ) -> Cut | None:
        """Return the result as a repeat, if it is one. `remaining_tokens` is the room left after it."""
        call = self._call
        if (
            self._needs_full_text
            or remaining_tokens < MIN_REMAINING_TOKENS
            or not (self._sources and self._lines)
        ):
            return None
        sources = [source for source in self._sources if self._is_related(source)]
        hashes = matching.mask_lines(self._hashes, self._iterate_required_lines())
        runs = matching.find_runs(hashes, [source.lines for source in sources])
        if not runs or self._is_exempt(config):
            return None
        path = str(originals.get_path(self._result.digest))
        cut = render_repeat(call, self._result.body, self._lines, runs, sources, path, warning)
        return cut if cut and len(get_text(cut.content)) <= (call.stock_chars or len(self._text)) else None

    def record_outcome(self, saved: SavedCut | None, *, may_have_prefix: bool) -> None:
        """Record the result, or `saved` in its place. With `may_have_prefix`, the plugin may shift lines."""
        if saved and saved.is_repeat:
            with self._context.lock:
                self._context.step.repeat_ids[hash(self._name)] = saved.id
        elif not self._call.nested:
            self._add_result(saved.cut if saved else None, may_have_prefix=may_have_prefix)

    def _add_result(self, cut: Cut | None, *, may_have_prefix: bool) -> None:
        """Add the result, or what its `cut` shows, to the context."""
        call, hashes, first_line = self._call, b"", 1
        if (text := get_written_text(call, self._dialect)) is not None:
            hashes = b"" if call.is_error else matching.hash_lines(_split_comparable_lines(text))
        elif cut:
            # Only a read's cut numbers every line that it shows.
            if (
                self._name.is_file
                and self._lines
                and len(indexes := self._list_hidden_lines(cut)) < len(self._lines)
            ):
                hashes, first_line = matching.mask_lines(self._hashes, indexes), self._result.body.first_line
        elif self._lines and (call.stock_chars is None or call.stock_chars >= len(self._text)):
            hashes, first_line = b"" if may_have_prefix else self._hashes, self._result.body.first_line
        source = None
        if hashes:
            lines = matching.index_source(hashes)
            source = ShownText(self._name.clip_subject(), lines, first_line, self._path_keys)
        with self._context.lock:
            # The same text may have been cut in one parallel call and not in another.
            self._context.add_result(self._name, hash(hashes), source)

    @cached_property
    def _lines(self) -> list[str]:
        """The lines of the body, or none if the result can be neither a repeat nor a source."""
        call, text = self._call, self._text
        # The plugin omits `filtered` and `stock_chars` for a small result.
        if not MIN_REPEAT_CHARS < len(text) <= MAX_CHARS or NOTICE_PATTERN.search(text):
            return []
        # The numbers in a read that was not parsed would conflict with those of the markers.
        if call.tool == self._dialect.read_tool and (call.is_error or self._result.body.file is None):
            return []
        # `parse_read` adds a missing last line feed.
        body_text = self._result.body.text
        return _split_comparable_lines(text if body_text == f"{text}\n" else body_text)

    @cached_property
    def _hashes(self) -> bytes:
        return matching.hash_lines(self._lines)

    @cached_property
    def _path_keys(self) -> tuple[int, ...]:
        paths = self._dialect.list_named_paths(self._call, self._call.cwd or "/")
        return tuple({hash(os.path.normpath(path)) for path in paths[:_MAX_PATH_COUNT]})

    def _is_related(self, source: ShownText) -> bool:
        """A file is compared only with calls that name it, and an output also with any other output."""
        is_output = not (self._name.is_file or source.name.is_file)
        return is_output or any(key in source.path_keys for key in self._path_keys)

    def _is_exempt(self, config: Config) -> bool:
        call, dialect = self._call, self._dialect
        return (
            self._result.source.skill_file
            or is_never_cut(call, config)
            or not can_open_files(call)
            # Repeating an edit would not return the same text.
            or _EDIT_TOOL.search(call.tool) is not None
            or dialect.is_unfinished(call, self._text)
            # A later secret filter would not recognise a part of such a block.
            or bool(find_armored_blocks(self._text))
        )

    def _iterate_required_lines(self) -> Iterator[int]:
        """Yield the indexes of the status lines, the truncation notes and the lines next to an image."""
        body = self._result.body
        spans = [*body.truncation_note_spans, Span(body.status_start, len(body.text))]
        spans += [Span(max(offset - 1, 0), offset + 1) for offset in body.block_offsets[:MAX_LINE_COUNT]]
        for start, end in spans:
            if start < (end := min(end, len(body.text))):
                yield from range(body.text.count("\n", 0, start), body.text.count("\n", 0, end - 1) + 1)

    def _list_hidden_lines(self, cut: Cut) -> list[int]:
        """Return the indexes of the lines that `cut` does not show exactly, with their numbers."""
        shown = set(matching.split_lines(get_text(cut.content)))
        first_line = self._result.body.first_line
        return [
            index for index, line in enumerate(self._lines) if f"{first_line + index}: {line}" not in shown
        ]


def _split_comparable_lines(text: str) -> list[str]:
    is_comparable = (
        len(text) <= MAX_CHARS and matching.MIN_RUN_LINE_COUNT - 1 <= text.count("\n") < MAX_LINE_COUNT
    )
    return matching.split_lines(text) if is_comparable else []
