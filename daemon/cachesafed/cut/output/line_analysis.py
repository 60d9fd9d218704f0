"""Computes the level, message key and name of each line of output, and the output's structure.

A message key is a line's plain words, without the numbers, paths and identifiers that vary between
instances of one message. It orders errors and identifies repetitive lines where no template applies.
"""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from random import Random

from cachesafed.cut.output.lines import OutputLines
from cachesafed.cut.output.names import extract_names
from cachesafed.cut.output.patterns import TEST_PROGRESS_LEVELS, Level, classify_lines
from cachesafed.cut.output.structure import Structure

_MAX_KEY_BYTES = 400
_MIN_REPEAT_COUNT = 10
_BLOCK_LINE_COUNT = 2000
"""Repeats are counted within blocks of this size, so that only the blocks near errors are analyzed."""

_MAX_ERROR_GROUP_LINES = 30
"""More errors than this with one template are a pattern, which one line and the template convey."""

_DECORATION = " \t\r|~^-=."
"""A line of only these characters, such as an underline, counts as blank."""

_SEPARATORS = b'"=:,;()[]{}<>!?|'
_NON_ASCII = bytes(range(128, 256))
# Map digits to 0, so that most lines are duplicates, and non-ASCII bytes to letters, so they form words.
_TO_WORDS = bytes.maketrans(
    _SEPARATORS + string.digits.encode() + _NON_ASCII,
    b" " * len(_SEPARATORS) + b"0" * 10 + (string.ascii_letters.encode() * 3)[: len(_NON_ASCII)],
)

# Each key is an example line, which a test matches against its pattern.
FINDINGS = {
    "barn/barn.go:6:2: self-assignment of n to n": r"[^\s:]++(?<=[A-Za-z]):\d++(?::\d++)?:? \S",
    "F821 Undefined name `spacing`": r"[A-Z]{1,5}\d{3,4} \S",
    ">> Issue: [B324:hashlib] Use of weak MD5 hash": r">> Issue",
}
_FINDING = re.compile("|".join(FINDINGS.values()))


class LineAnalysis:
    def __init__(self, lines: OutputLines, threshold_chars: int, focus: str) -> None:
        self.focus = focus
        self.cached_selections: dict[object, list[int]] = {}
        self._repetitive_flags: dict[int, list[bool]] = {}
        self.names, self.header_indexes, is_data = extract_names(lines.plain, lines.sample_indexes)
        self.structure = Structure(lines, threshold_chars, is_listing=bool(self.names) and not is_data)
        self.output, self.lines, self.sample_indexes = lines, lines.plain, lines.sample_indexes
        self.levels = classify_lines("\n".join(self.lines).encode())
        self.keyword_indexes = list(self.levels)
        if self.structure.is_described:
            self._drop_repeated_levels()
        self._by_level: dict[Level, list[int]] = defaultdict(list)
        for index, level in self.levels.items():
            self._by_level[level].append(index)

    @cached_property
    def finding_indexes(self) -> list[int]:
        """The lines that start with a source location or a rule code."""
        return [index for index, match in enumerate(map(_FINDING.match, self.lines)) if match]

    def _compute_repetitive_flags(self, block: int) -> list[bool]:
        """Flag each line of `block`, last line first. Blocks are numbered from the end, like the flags."""
        end = len(self.lines) - block * _BLOCK_LINE_COUNT
        counts = Counter(keys := _compute_message_keys(self.lines[max(end - _BLOCK_LINE_COUNT, 0) : end]))
        # A line without words is data, and never repetitive.
        return [counts[key] >= _MIN_REPEAT_COUNT and key != b"" for key in reversed(keys)]

    def is_blank(self, index: int) -> bool:
        return not self.lines[index].strip(_DECORATION)

    def measure_repetition(self) -> float:
        """Return the fraction of the last lines that are repetitive."""
        last_block = range(len(self.lines))[-_BLOCK_LINE_COUNT:]
        indexes = Random(0).sample(last_block, min(len(self.sample_indexes), len(last_block)))
        flags = [self.is_repetitive(index) for index in indexes if not self.is_blank(index)]
        return sum(flags) / max(len(flags), 1)

    def _drop_repeated_levels(self) -> None:
        """Keep the level of only the first line of each message in a group where most lines have one."""
        for group in self.structure.groups:
            indexes = [
                index
                for index in group.indexes
                if self.levels.get(index, "passed") not in TEST_PROGRESS_LEVELS
            ]
            if len(indexes) > max(len(group.indexes) / 2, _MAX_ERROR_GROUP_LINES):
                for _, *repeats in self.group_by_message(indexes):
                    for index in repeats:
                        del self.levels[index]

    def find_lines(self, *levels: Level) -> list[int]:
        return sorted(chain.from_iterable(self._by_level[level] for level in levels))

    def group_by_message(self, indexes: list[int]) -> list[list[int]]:
        groups, keys = defaultdict(list), _compute_message_keys([self.lines[index] for index in indexes])
        for index, key in zip(indexes, keys, strict=False):
            groups[key].append(index)
        return list(groups.values())

    def is_repetitive(self, index: int) -> bool:
        if level := self.levels.get(index):
            return level in TEST_PROGRESS_LEVELS
        block, position = divmod(len(self.lines) - 1 - index, _BLOCK_LINE_COUNT)
        if block not in self._repetitive_flags:
            self._repetitive_flags[block] = self._compute_repetitive_flags(block)
        return self._repetitive_flags[block][position]


def _compute_message_keys(lines: list[str]) -> list[bytes]:
    masked_lines = "\n".join(lines).encode().translate(_TO_WORDS).split(b"\n")
    keys = {}
    for line in set(masked_lines):
        words: Iterator[bytes] = filter(bytes.isalpha, line[:_MAX_KEY_BYTES].split())
        keys[line] = b" ".join(words)
    return list(map(keys.__getitem__, masked_lines))
