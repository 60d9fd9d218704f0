"""Parses a tool result into the text to cut and the parts that every cut must keep."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from cachesafe.wire import Block, Source, get_text
from cachesafed.dialects import get_source_dialect
from cachesafed.shell import analyze_command

LONG_LINE_CHARS = 400
"""Above this mean line length, line numbers are too coarse to locate text."""

_MAX_READ_CHARS = 1_000_000
"""Twenty times the default limit of a read tool. A longer result is parsed as plain text."""

_MAX_NOTE_CHARS = 2000
"""The maximum length of a truncation note or of the status lines."""

_MAX_NOTE_COUNT = 2
"""Per note format: a shell tool writes one for stdout and one for stderr."""


class Span(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True)
class Body:
    text: str
    """The text to cut. For a file read, excludes `header`, `footer` and the line number prefixes."""
    first_line: int = 1
    file: str | None = None
    file_line_count: int | None = None
    has_more_lines: bool = False
    header: str = ""
    footer: str = ""
    printed_paths: tuple[str, ...] | None = None
    """The paths in the shell command, or None unless it only prints files or diffs."""
    truncation_note_spans: tuple[Span, ...] = ()
    """The lines in which another tool reports its own truncation and the path of its full output."""
    status_chars: int = 0
    """The length of the harness's trailing status lines, such as the exit code."""
    block_offsets: tuple[int, ...] = ()
    """The offsets in `text` of images and other non-text blocks."""

    @property
    def status_start(self) -> int:
        return len(self.text) - self.status_chars

    @cached_property
    def line_count(self) -> int:
        """Only a line feed terminates a line, and the last line may lack one."""
        return self.text.count("\n") + (not self.text.endswith("\n"))

    @property
    def has_long_lines(self) -> bool:
        return self.file is None and len(self.text) > LONG_LINE_CHARS * self.line_count

    def get_line_number(self, offset: int) -> int:
        return self.first_line + self.text.count("\n", 0, offset)

    def find_omitted_lines(self, shown_spans: list[Span]) -> list[tuple[int, int]]:
        """Return the inclusive ranges of the lines that the sorted `shown_spans` do not cover in full."""
        text, ranges = self.text, list[tuple[int, int]]()
        line, counted_offset = self.first_line, 0
        for (_, start), (end, _) in pairwise([(0, 0), *shown_spans, (len(text), 0)]):
            # A line that lacks only its line feed is complete.
            start += start > 0 and text[start - 1] != "\n" and text.startswith("\n", start)
            if start < end:
                first = line + text.count("\n", counted_offset, start)
                line, counted_offset = first + text.count("\n", start, end - 1), end - 1
                ranges.append((ranges.pop()[0] if ranges and first <= ranges[-1][1] + 1 else first, line))
        return ranges


def parse_body(content: list[Block], source: Source) -> Body:
    dialect, text = get_source_dialect(source), get_text(content)
    is_read = source.tool == dialect.read_tool and len(content) == 1 and len(text) <= _MAX_READ_CHARS
    # A secret filter may depend on adjacent lines, which a ranged read of the file would omit.
    if is_read and not source.filtered and (read := dialect.parse_read(source, text)):
        count = read.file_line_count or source.file_lines
        return Body(
            read.text, read.first_line, read.file, count, read.has_more_lines, read.prefix, read.suffix
        )
    notes = dialect.truncation_notes.items()
    status = dialect.status_lines and dialect.status_lines.search(text[-_MAX_NOTE_CHARS:])
    return Body(
        text,
        printed_paths=analyze_command(dialect.get_command(source) or "").printed_names,
        truncation_note_spans=tuple(span for note in notes for span in _find_notes(text, *note)),
        status_chars=len(status[0].lstrip("\n")) if status else 0,
        block_offsets=tuple(_find_block_offsets(content)),
    )


def _find_block_offsets(content: list[Block]) -> Iterator[int]:
    offset = 0
    for block in content:
        if block["type"] == "text":
            offset += len(block["text"])
        else:
            yield offset


def _find_notes(text: str, literal: str, pattern: re.Pattern[str]) -> Iterator[Span]:
    """Yield the spans of the last matches of `note_pattern`, which contains `literal`, in `text`."""
    search_end = len(text)
    for _ in range(_MAX_NOTE_COUNT):
        offset = text.rfind(literal, 0, search_end)
        if offset < 0:
            return
        line_start = text.rfind("\n", 0, offset) + 1
        if match := pattern.search(text, max(line_start, offset - 300), offset + _MAX_NOTE_CHARS):
            yield Span(match.start(), min(match.end() + 1, len(text)))
        search_end = offset
