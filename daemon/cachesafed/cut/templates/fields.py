"""Splits lines into fields. A line's *signature* is its sequence of separators.

All functions take UTF-8 bytes with many lines, since `bytes.translate` then does the work per character.
"""

import re
import string
from collections import Counter
from typing import NamedTuple
from unicodedata import east_asian_width

CONTROL = b"\0"
"""Replaces any control character. A line with one is never described by a template."""

_GAP, _KEY_END, _EMPTY_CELL = b"\1", b"\2", b"\3"
_DELIMITERS = b'\t,;"=|()[]{}' + CONTROL + _GAP + _KEY_END + _EMPTY_CELL
_SEPARATOR_TEXTS = {_GAP[0]: " ", _KEY_END[0]: '":', _EMPTY_CELL[0]: "{empty}"}

_CONTROL_BYTES = bytes(byte for byte in [*range(32), 127] if byte not in b"\t\n")
_TO_CONTROL = bytes.maketrans(_CONTROL_BYTES, CONTROL * len(_CONTROL_BYTES))
_DIGITS_TO_ZERO = bytes.maketrans(string.digits.encode(), b"0" * 10)
_WORD_BYTES = f"{string.ascii_letters}{string.digits}_".encode() + bytes(range(128, 256))
_WORDS_TO_ZERO = bytes.maketrans(_WORD_BYTES, b"0" * len(_WORD_BYTES))

_SPACES = re.compile(b"  +")
_MIN_CELL_FRACTION = 0.05
"""Of the sampled lines, which must have text at an offset for it to be part of an aligned column."""

_MAX_CELL_COUNT = 30
_MAX_TABLE_WIDTH = 400
_PREFIX_WORD_COUNT = 4
_MIN_SHARED_FRACTION = 0.8
_MAX_SIGNATURE_COUNT = 12
"""In the sample. More signatures than this mean that the separators split free text."""


class Splitter(NamedTuple):
    separators: bytes
    gap: bytes
    """Replaces a run of spaces."""
    word_count: int = 0
    """If not 0, only this many leading words are separate fields."""

    def encode_lines(self, lines: list[str]) -> list[bytes]:
        """Return `lines` without outer spaces, and with each separator as one byte."""
        data = "\n".join(lines).encode().replace(b"\r\n", b"\n").removesuffix(b"\r").translate(_TO_CONTROL)
        data = data.replace(_EMPTY_MARK.encode(), _EMPTY_CELL).replace(b'":', _KEY_END)
        encoded = [line.strip(b" " + self.gap) for line in _SPACES.sub(self.gap, data).split(b"\n")]
        return [line.replace(b" ", _GAP, self.word_count) for line in encoded] if self.word_count else encoded

    def compute_signatures(self, lines: list[bytes]) -> list[bytes]:
        other_bytes = bytes(range(256)).translate(None, self.separators + b"\n")
        return b"\n".join(lines).translate(None, other_bytes).split(b"\n")

    def count_signatures(self, lines: list[str]) -> Counter[bytes]:
        return Counter(self.compute_signatures(self.encode_lines(lines)))

    def split_columns(self, lines: list[bytes], signature: bytes) -> list[list[bytes]]:
        """Return the columns of `lines`, which all have `signature`."""
        table = bytes.maketrans(self.separators, b"\n" * len(self.separators))
        fields, width = b"\n".join(lines).translate(table).split(b"\n"), len(signature) + 1
        return [fields[index::width] for index in range(width)]


_EMPTY_MARK = "\U0010fffe"
"""A noncharacter, which stands for an empty cell of an aligned table until the line is encoded."""

_BY_WORD = Splitter(_DELIMITERS + b" ", b" ")
_BY_CELL = Splitter(_DELIMITERS, _GAP)
_BY_PREFIX = Splitter(CONTROL + _GAP + _EMPTY_CELL, b" ", _PREFIX_WORD_COUNT)
_BY_TABLE_CELL = [Splitter(CONTROL + _EMPTY_CELL + bytes([byte]), b" ") for byte in b"\t|;,"] + [
    Splitter(CONTROL + _EMPTY_CELL + _GAP, _GAP)
]


def choose_splitter(sample: list[str]) -> Splitter:
    """Return the finest splitter unless another gives `sample` at most half as many signatures."""

    best, best_count = _BY_WORD, len(_BY_WORD.count_signatures(sample))
    for splitter in (_BY_CELL, *_BY_TABLE_CELL) if best_count > 1 else ():
        counts = splitter.count_signatures(sample)
        # Few signatures are no gain if they come from not splitting lines. A table has one signature.
        sizes = [count for signature, count in counts.items() if len(signature) >= 2]
        covered_count = sum(sizes) if splitter is _BY_CELL else max(sizes, default=0)
        if covered_count > _MIN_SHARED_FRACTION * len(sample) and len(counts) <= min(
            best_count / 2, _MAX_SIGNATURE_COUNT
        ):
            best, best_count = splitter, len(counts)
    return _BY_PREFIX if best_count > _MAX_SIGNATURE_COUNT and _has_common_prefix(sample) else best


def _has_common_prefix(sample: list[str]) -> bool:
    """Return whether one of the leading words has the same form in nearly all lines, as a timestamp has."""
    rows = [line.split()[:_PREFIX_WORD_COUNT] for line in mask_numbers([line.encode() for line in sample])]
    counts = Counter(pair for row in rows for pair in enumerate(row))
    return max(counts.values(), default=0) > _MIN_SHARED_FRACTION * len(sample)


def find_cell_spans(sample: list[str]) -> list[tuple[int, int]]:
    """Return the start and end offset of each column of the aligned table that `sample` is from."""
    # The offsets after a wide character depend on whether the program padded by display width.
    wide_count = sum(not line.isascii() and "W" in map(east_asian_width, line) for line in sample)
    if wide_count > _MIN_CELL_FRACTION * len(sample):
        return []
    counts = Counter(
        offset for line in sample for offset, char in enumerate(line[:_MAX_TABLE_WIDTH]) if char != " "
    )
    mask = "".join(
        "x" if counts[offset] > _MIN_CELL_FRACTION * len(sample) else " "
        for offset in range(_MAX_TABLE_WIDTH)
    )
    return [cell.span() for cell in re.finditer("x+(?: x+)*", mask)][:_MAX_CELL_COUNT]


def mark_empty_cells(lines: list[str], cell_spans: list[tuple[int, int]]) -> list[str]:
    """Mark each of `cell_spans` that is blank in a non-blank line of `lines`."""
    for start, end in cell_spans:
        lines = [
            line
            if line[start:end].strip() or not line.strip()
            else f"{line[:start]:{start}}{_EMPTY_MARK}{line[start + 1 :]}"
            for line in lines
        ]
    return lines


def decode_text(data: bytes) -> str:
    return data.decode().translate(_SEPARATOR_TEXTS)


def mask_digits(values: list[bytes]) -> list[bytes]:
    """Replace each digit in `values` with 0."""
    return b"\n".join(values).translate(_DIGITS_TO_ZERO).split(b"\n")


def mask_numbers(values: list[bytes]) -> list[bytes]:
    """Replace each run of digits in `values` with one 0."""
    return _mask_runs(values, _DIGITS_TO_ZERO)


def mask_words(values: list[bytes]) -> list[bytes]:
    """Replace each run of letters and digits in `values` with one 0, which leaves the punctuation."""
    return _mask_runs(values, _WORDS_TO_ZERO)


def _mask_runs(values: list[bytes], table: bytes) -> list[bytes]:
    masked = b"\n".join(values).translate(table).split(b"\n")
    # Most values are equal by now, so shorten each only once.
    distinct = set(masked)
    data = b"\n".join(distinct)
    while b"00" in data:
        data = data.replace(b"0000", b"0").replace(b"00", b"0")
    return list(map(dict(zip(distinct, data.split(b"\n"), strict=True)).__getitem__, masked))
