"""Indexes a document's lines, and renders spans of it verbatim with line numbers."""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise

from cachesafed.cut.armor import find_armored_blocks
from cachesafed.cut.body import Body, Span
from cachesafed.cut.clipping import ELLIPSIS, find_next_boundary, find_previous_boundary, is_boundary
from cachesafed.cut.excerpt import Segment
from cachesafed.cut.terminal import is_color_diff, strip_escapes, strip_styles

_NUMBER_PREFIX = re.compile(r" {0,8}\d{1,9}(?:\t|→|[:|] ?)")
"""A line number prefix, as printed by `cat -n`, `grep -n` or a program that forwards a read."""

_UNNUMBERED_BLANK = "\n       \n"
"""Plain `nl` does not count blank lines, so its numbers are not the file's."""

_MIN_NUMBERED_FRACTION = 0.9
"""Below 1, because a command may print other lines around a numbered file."""

LONG_DOCUMENT_CHARS = 250_000
"""Five times the default limit of a harness's tools, and twenty times the largest default cut."""

_MAX_SHIFT_CHARS = 1000
"""The maximum distance between an offset and the boundary that it is aligned to."""

_MAX_NORMALIZED_CHARS = 300


class LineIndex:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.text = body.text[: body.status_start]
        self.is_long = len(self.text) > LONG_DOCUMENT_CHARS
        lines = self.text.removesuffix("\n").split("\n")
        self.line_starts = [0, *accumulate(len(line) + 1 for line in lines)]
        self.line_starts[-1] = len(self.text)
        self.armored_blocks = find_armored_blocks(self.text)
        has_escapes = body.file is None and "\x1b[" in self.text
        self.is_colored = has_escapes and not is_color_diff(self.text)
        if has_escapes:
            lines = strip_escapes(self.text).split("\n")[: len(lines)]
        self.is_numbered = (
            body.file is None and _has_line_numbers(lines) and _UNNUMBERED_BLANK not in self.text
        )
        if body.file is None and (self.is_numbered or _UNNUMBERED_BLANK in self.text):
            lines = [line[len(_get_number_prefix(line)) :] for line in lines]
        lines[0] = lines[0].removeprefix("\N{BYTE ORDER MARK}")
        self.normalized_lines = [line[:_MAX_NORMALIZED_CHARS].rstrip() for line in lines]
        """The parsers' input: truncated, without escapes or number prefixes. Never shown."""

    def get_line_span(self, index: int) -> Span:
        return Span(self.line_starts[index], self.line_starts[index + 1])

    def get_text_start(self, index: int) -> int:
        """Return the offset of line `index`, after its number prefix if it has one."""
        return self.line_starts[index] + (len(self._format_label(index)) if self.is_numbered else 0)

    def find_line_index(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset, hi=len(self.line_starts) - 1) - 1

    def align_span(self, span: Span, *, extend: bool = False) -> Span:
        """Move both ends back to a boundary, or the end forward if `extend`. Empty if an end has none."""
        text = self.text
        start = find_previous_boundary(text, span.start, max(span.start - _MAX_SHIFT_CHARS, 0))
        if extend:
            end = find_next_boundary(text, span.end, min(span.end + _MAX_SHIFT_CHARS, len(text)))
        else:
            end = find_previous_boundary(text, span.end, start)
        start, end = self._move_out_of_prefix(start), self._move_out_of_prefix(end)
        return Span(start, end if is_boundary(text, start) and is_boundary(text, end) else start)

    def _move_out_of_prefix(self, offset: int) -> int:
        """Return the line's start if `offset` is inside its number prefix, which must not be clipped."""
        index = self.find_line_index(offset)
        return self.line_starts[index] if offset < self.get_text_start(index) else offset

    def has_armor_overlap(self, span: Span) -> bool:
        index = bisect_left(self.armored_blocks, (span.end,))
        return index > 0 and self.armored_blocks[index - 1].end > span.start

    def split_showable(self, span: Span) -> list[Span]:
        """Return the parts of `span` that are aligned to boundaries and outside armored blocks."""
        start, end = self.align_span(span)
        first = max(bisect_left(self.armored_blocks, (start,)) - 1, 0)
        spans = []
        for block in self.armored_blocks[first : bisect_left(self.armored_blocks, (end,))]:
            if block.end > start:
                spans.append(Span(start, find_previous_boundary(self.text, block.start, start)))
                start = find_next_boundary(self.text, block.end, end)
                start += self.text.startswith("\n", start)
        return [span for span in (*spans, Span(start, end)) if span.start < span.end]

    def measure_span(self, span: Span) -> int:
        """Return an upper bound on the rendered length of `span`."""
        first, last = self.find_line_index(span.start), self.find_line_index(span.end - 1)
        char_count = span.end - span.start
        if not self.is_numbered:
            char_count += (last - first + 1) * len(self._format_label(last))
        if span.start > self.line_starts[first]:
            char_count += len(ELLIPSIS) + self.is_numbered * len(self._format_label(first))
        return char_count if self.text[span.end - 1] == "\n" else char_count + len(ELLIPSIS + "\n")

    def render_segments(self, spans: list[Span]) -> list[Segment]:
        """Render `spans`, which must be sorted and neither overlap nor touch."""
        segments = []
        for span in spans:
            for index in range(self.find_line_index(span.start), self.find_line_index(span.end - 1) + 1):
                line_span = self.get_line_span(index)
                start, end = max(span.start, line_span.start), min(span.end, line_span.end)
                label = "" if self.is_numbered and start == line_span.start else self._format_label(index)
                first, *others = self._split_at_blocks(start, end)
                prefix = label + ELLIPSIS * (start > line_span.start)
                segments += [Segment(start, prefix + first.text), *others]
                if self.text[end - 1] != "\n":
                    is_clipped = self.text[end : min(line_span.end, end + 2)] not in ("", "\n")
                    segments.append(Segment(end - 1, ELLIPSIS * is_clipped + "\n"))
        return segments

    def _format_label(self, index: int) -> str:
        if self.is_numbered:
            return _get_number_prefix(self.text, self.line_starts[index])
        return f"{self.body.first_line + index}: "

    def _split_at_blocks(self, start: int, end: int) -> list[Segment]:
        offsets = self.body.block_offsets
        inner_offsets = offsets[bisect_right(offsets, start) : bisect_left(offsets, end)]
        transform = strip_styles if self.is_colored else str
        bounds = pairwise([start, *inner_offsets, end])
        return [Segment(left, transform(self.text[left:right])) for left, right in bounds]


def merge_spans(spans: list[Span]) -> list[Span]:
    merged_spans: list[Span] = []
    for span in sorted(spans):
        if merged_spans and span.start <= merged_spans[-1].end:
            merged_spans[-1] = Span(merged_spans[-1].start, max(merged_spans[-1].end, span.end))
        else:
            merged_spans.append(span)
    return merged_spans


def _get_number_prefix(text: str, start: int = 0) -> str:
    number = _NUMBER_PREFIX.match(text, start)
    return number[0] if number else ""


def _has_line_numbers(lines: list[str]) -> bool:
    """Whether `lines` have consecutive numbers. One before a tab must be right-aligned, unlike TSV."""
    labels = []
    for line_count, line in enumerate(lines, 1):
        if label := _get_number_prefix(line):
            labels.append(label)
        elif line_count - len(labels) > (1 - _MIN_NUMBERED_FRACTION) * len(lines):
            return False
    numbers = [
        int(label.strip(" \t→:|")) for label in labels if label[-1] != "\t" or len(label) >= len("     1\t")
    ]
    consecutive_count = sum(after == before + 1 for before, after in pairwise(numbers))
    return consecutive_count > _MIN_NUMBERED_FRACTION * len(lines)
