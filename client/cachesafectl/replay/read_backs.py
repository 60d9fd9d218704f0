"""Builds the read-backs of an extra request: the lines around each reference that the context lacks."""

from bisect import bisect_right
from itertools import accumulate

from cachesafe.wire import InnerCall
from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs.entries import Result
from cachesafectl.logs.notices import parse_notice
from cachesafectl.replay.references import Reference, split_stripped_lines
from cachesafed.api import get_dialect

READ_BACK_LINE_COUNT = 60


def build_read_backs(
    references: list[Reference] | None, result: Result, admitted_text: str, harness: str
) -> list[Result]:
    """Return read results that cover `references` in `result`, or all of it if `references` is None.

    They read the same file if `result` is a read, or else the original named in `admitted_text`.
    """
    dialect = get_dialect(harness, result.harness_version)
    call = InnerCall(tool=result.tool, arguments=result.arguments)
    if result.tool == dialect.read_tool and (read := dialect.parse_read(call, result.text)):
        path, first_line, text = read.file, read.first_line, read.text
    else:
        notice = parse_notice(admitted_text)
        path, first_line, text = str(notice.original_path) if notice else "output", 1, result.text
    lines = text.removesuffix("\n").split("\n")
    line_ranges = [(0, len(lines))] if references is None else _find_line_ranges(references, text)
    return [
        HARNESSES[harness]
        .select_version(result.harness_version)
        .make_read_result(f"{result.call_id}+{start}", path, first_line + start, lines[start:stop])
        for start, stop in line_ranges
    ]


def _find_line_ranges(references: list[Reference], text: str) -> list[tuple[int, int]]:
    """Return the line ranges of `text` around `references`, with adjacent or overlapping ranges merged."""
    lines = split_stripped_lines(text)
    stripped_text, line_ends = b"".join(lines), list(accumulate(map(len, lines)))
    line_ranges: list[tuple[int, int]] = []
    for line in sorted(
        {bisect_right(line_ends, stripped_text.find(reference.text)) for reference in references}
    ):
        start, stop = max(line - READ_BACK_LINE_COUNT // 2, 0), line + READ_BACK_LINE_COUNT // 2
        if line_ranges and start <= line_ranges[-1][1]:
            start = line_ranges.pop()[0]
        line_ranges.append((start, stop))
    return line_ranges
