"""Read-backs: which cut a call reads from, and whether its omitted span has been read in full."""

from collections.abc import Iterable
from typing import NamedTuple

from cachesafed.cut.body import Body
from cachesafed.rules.cut_record import CutRecord
from cachesafed.rules.line_ranges import is_same_file
from cachesafed.shell import LineRange

MIN_FULL_READ_FRACTION = 0.8
"""Reading this fraction of an omitted span costs more than the uncut result would have."""

_EDGE_CHARS = 4
"""A byte range may start or end inside a multi-byte character."""


class ReadBack(NamedTuple):
    chars: int
    first_line: int | None = None
    last_line: int | None = None
    """Both are None if the result is not a contiguous range of the original, as for a search."""


def locate_read_back(body: Body, line_range: LineRange | None, original: str) -> ReadBack:
    """Locate `body` in `original` by its own line numbers, else by `line_range`, else by text search."""
    chars = len(body.text)
    if body.file is not None:
        return ReadBack(chars, body.first_line, body.first_line + body.line_count - 1)
    if line_range is not None:
        return ReadBack(
            chars, line_range.first_line, line_range.last_line or line_range.first_line + body.line_count - 1
        )
    inner_text = body.text[_EDGE_CHARS : max(body.status_start - _EDGE_CHARS, 0)]
    if not inner_text or (start := original.find(inner_text)) < 0:
        return ReadBack(chars)
    first = original.count("\n", 0, start) + 1
    return ReadBack(chars, first, first + inner_text.count("\n"))


def filter_cuts_by_file(cuts: list[CutRecord], paths: list[str]) -> list[CutRecord]:
    """Return the applied cuts of one of `paths`, except repeats, which hide nothing from the model."""
    return [
        cut
        for cut in cuts
        if cut.applied
        and cut.kind != "repeat"
        and cut.file
        and any(is_same_file(cut.file, path) for path in paths)
    ]


def find_source_cut(
    cuts: list[CutRecord], original: str | None, paths: list[str], read_back: ReadBack
) -> CutRecord | None:
    """Return the latest cut of `original`, or else of one of `paths` that omitted lines of `read_back`."""
    if original is not None:
        matching_cuts = [cut for cut in cuts if cut.applied and cut.original == original]
    else:
        matching_cuts = [
            cut for cut in filter_cuts_by_file(cuts, paths) if _count_covered_lines(cut, [read_back])
        ]
    return matching_cuts[-1] if matching_cuts else None


def is_read_in_full(cut: CutRecord, read_backs: list[ReadBack]) -> bool:
    """Return whether `read_backs` cover the omitted span. Searches, shown lines and repeats do not count."""
    if cut.gap_first_line is None or cut.gap_last_line is None:
        return (
            sum(read_back.chars for read_back in read_backs if read_back.first_line)
            >= MIN_FULL_READ_FRACTION * cut.gap_chars
        )
    return _count_covered_lines(cut, read_backs) >= MIN_FULL_READ_FRACTION * (
        cut.gap_last_line - cut.gap_first_line + 1
    )


def _count_covered_lines(cut: CutRecord, read_backs: Iterable[ReadBack]) -> int:
    line_ranges = [(first, last) for _, first, last in read_backs if first and last]
    covered_count, next_line = 0, cut.gap_first_line or 1
    for first, last in sorted(line_ranges):
        start, stop = max(first, next_line), min(last, cut.gap_last_line or last) + 1
        if start < stop:
            covered_count, next_line = covered_count + stop - start, stop
    return covered_count
