"""Finds the runs of lines that a result shares with earlier results, from line hashes alone."""

import os
from array import array
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

HASH_BYTES = 8
MIN_RUN_LINE_COUNT = 10

MAX_SOURCE_COUNT = 4
"""Per repeat. More would make its notice hard to follow."""

_SALT = os.urandom(16).hex()
"""Secret, so no input can be crafted to collide. Two different lines collide with probability 2**-64."""

_BLOCK_BYTES = MIN_RUN_LINE_COUNT // 2 * HASH_BYTES
"""Every run contains a whole aligned block of its source."""

_WINDOW_BYTES = MIN_RUN_LINE_COUNT * HASH_BYTES


class SourceLines(NamedTuple):
    """The lines of a text that the model received."""

    hashes: bytes
    block_keys: array[int]
    """A checksum of each aligned block of `hashes`. It only selects the sources to compare."""

    @property
    def line_count(self) -> int:
        return len(self.hashes) // HASH_BYTES


class Run(NamedTuple):
    """Equal lines of a result and of one source. The indexes count from 0."""

    start: int
    line_count: int
    source_index: int
    source_start: int

    @property
    def end(self) -> int:
        return self.start + self.line_count


def split_lines(text: str) -> list[str]:
    """Split `text` after each line feed. A line keeps its terminator, so that comparisons include it."""
    *lines, last = text.split("\n")
    return [f"{line}\n" for line in lines] + ([last] if last else [])


def hash_lines(lines: Iterable[str]) -> bytes:
    """Hash each of `lines` with the interpreter's 64-bit SipHash. The values are valid in this process."""
    return array("q", [hash(_SALT + line) for line in lines]).tobytes()


def mask_lines(hashes: bytes, indexes: Iterable[int]) -> bytes:
    """Return `hashes` with the lines at `indexes` set to a random value, which matches no line."""
    masked, mask = bytearray(hashes), os.urandom(HASH_BYTES)
    for index in indexes:
        masked[index * HASH_BYTES : (index + 1) * HASH_BYTES] = mask
    return bytes(masked)


def index_source(hashes: bytes) -> SourceLines:
    return SourceLines(hashes, array("I", map(crc32, _slice_windows(hashes, _BLOCK_BYTES, _BLOCK_BYTES))))


def find_runs(hashes: bytes, sources: list[SourceLines]) -> list[Run]:
    """Return disjoint runs of `hashes`, in order, in linear time. On a tie, prefer the last of `sources`."""
    keys = set(map(crc32, _slice_windows(hashes, _BLOCK_BYTES)))
    scores = [
        (sum(map(keys.__contains__, source.block_keys)), index)
        for index, source in enumerate(sources)
        if not keys.isdisjoint(source.block_keys)
    ]
    window_starts = {
        index: _index_windows(sources[index].hashes)
        for _, index in sorted(scores, reverse=True)[:MAX_SOURCE_COUNT]
    }
    runs, start, shift = list[Run](), 0, 0
    windows = _slice_windows(hashes, _WINDOW_BYTES) if scores else []
    while start < len(windows):
        # Among identical windows, the one that continues the previous run's shift is the likeliest.
        candidates = [
            Run(start, _count_equal_lines(hashes, start, sources[index].hashes, first), index, first)
            for index, starts in window_starts.items()
            if windows[start] in starts
            for first in dict.fromkeys((start + shift, starts[windows[start]]))
            if first >= 0
        ]
        if candidates:
            runs.append(run := max(candidates, key=lambda run: run.line_count))
            start, shift = run.end, run.source_start - run.start
        else:
            start += 1
    return runs


def _slice_windows(hashes: bytes, size: int, stride: int = HASH_BYTES) -> list[bytes]:
    return [hashes[offset : offset + size] for offset in range(0, len(hashes) - size + 1, stride)]


def _index_windows(hashes: bytes) -> dict[bytes, int]:
    """Map each window of `hashes` to the line index of its first occurrence."""
    windows = _slice_windows(hashes, _WINDOW_BYTES)
    return dict(zip(reversed(windows), reversed(range(len(windows))), strict=True))


def _count_equal_lines(hashes: bytes, start: int, other_hashes: bytes, other_start: int) -> int:
    lines, others = memoryview(hashes).cast("Q")[start:], memoryview(other_hashes).cast("Q")[other_start:]
    differences = (index for index, pair in enumerate(zip(lines, others, strict=False)) if pair[0] != pair[1])
    return next(differences, min(len(lines), len(others)))
