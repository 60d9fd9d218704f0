"""Selects error lines, whose level is `failure` or `error`, and the lines that give their location and cause.

One line per message precedes a second of any. Rare messages are first, because a frequent error did not
stop the run. Ties alternate between last and first: a run ends soon after a fatal error, and the first error
may have caused the others.
"""

import re
from collections.abc import Iterator
from itertools import zip_longest
from math import sqrt

from cachesafed.config import Budget
from cachesafed.cut.output.line_analysis import LineAnalysis
from cachesafed.cut.output.patterns import ERROR_LEVELS, Level

_MAX_ERROR_LINES = 32
"""The context of this many error lines fills a cut of the default size."""

_MAX_LINES_PER_MESSAGE = 16
_MAX_CONTEXT_DISTANCE = 80
_MAX_DETAIL_DISTANCE = 30
_MAX_SNIPPET_DISTANCE = 6
_SEARCH_CHARS = 300

# score(line) = error_weight / distance(line, error_line), where each line between adds a step. The values
# were chosen on labelled build logs (tests/benchmarks/build_logs.py).
_MENTION_WEIGHT = 0.75
_WEIGHT_DECAY_LINES = 300
_MIN_SCORE = 0.1
_INDENTED_STEP = 0.03
_REPETITIVE_STEP = 3
_UPWARD_FACTOR = 2

_FILE = r"\.[A-Za-z]\w{0,5}"
_MARGIN = re.compile(r"(?:[\d-]{10}T[\d:.]++Z )?\s*+")
"""Indentation, after the timestamp that a CI service prefixes to each line."""

# Each key is an example line, which a test matches against its pattern.
SOURCE_LOCATIONS = {
    "  --> src/lib.rs:41:9": rf"{_FILE}:\d",
    '  File "shop/orders.py", line 14, in place': rf'{_FILE}"?,? line \d',
}
LIBRARIES = {
    "    at run (/app/node_modules/jest/run.js:1:9)": r"/(?:node_modules|site-packages|gems|vendor|rustc)/",
    "    at run (node:internal/main:1:9)": r"node:internal",
    '  File "/usr/lib/python3.11/json/decoder.py", line 9': r"/usr/(?:lib|include|local)/",
    "\tat org.junit.Assert.fail(Assert.java:89)": r"at (?:org\.junit|java|jdk|sun)\.",
}
VALUES = {
    "    Expected: 1096": r"\b(?:[Ee]xpected|[Aa]ctual|[Rr]eceived|got|want|left|right|assert|symbol)\b",
    "    272 !== 273": r"[!=]= ",
    "    -   start: 1250,": r"^\s*+[-+] ++[^-+]",
}
_LOCATION, _LIBRARY, _VALUE = (
    re.compile("|".join(patterns.values())) for patterns in (SOURCE_LOCATIONS, LIBRARIES, VALUES)
)


def select_failures(analysis: LineAnalysis, _: Budget) -> list[int]:
    return interleave_groups(_group_lines(analysis, "failure"))


def select_errors(analysis: LineAnalysis, _: Budget) -> list[int]:
    return interleave_groups(_group_lines(analysis, "error"))


def select_lint_findings(analysis: LineAnalysis, _: Budget) -> Iterator[int]:
    """Select one line per message that has a location or a rule code but no severity, rarest first."""
    findings = [
        index for index in analysis.finding_indexes if analysis.levels.get(index, "mention") == "mention"
    ]
    for finding, *_others in sorted(analysis.group_by_message(findings), key=len):
        yield finding
        if not _has_user_location(analysis.lines[finding]):
            yield from _find_user_locations(analysis, finding, _MAX_SNIPPET_DISTANCE)[:1]


def select_details(analysis: LineAnalysis, budget: Budget) -> list[int]:
    """Select, for each error line, its location outside libraries and the values that it compared."""
    error_lines = interleave_groups([select_failures(analysis, budget), select_errors(analysis, budget)])
    error_lines = error_lines or [group[0] for group in _group_lines(analysis, "warning")]
    return interleave_groups([_find_details(analysis, index) for index in error_lines[:_MAX_ERROR_LINES]])


def select_error_context(analysis: LineAnalysis, _: Budget) -> Iterator[int]:
    """Select the contiguous lines around error lines by score, which favors indented lines below them."""
    error_lines = _weigh_error_lines(analysis)
    scores: dict[int, float] = {}
    for weight, error_index in error_lines:
        for index, score in _score_context(analysis, error_index, weight / error_lines[0][0]):
            scores[index] = max(score, scores.get(index, 0))
    seen = set()
    for index in sorted(scores, key=lambda index: -scores[index]):
        # Stack traces often share frames, so skip duplicate lines.
        if analysis.lines[index].strip() and analysis.lines[index] not in seen:
            seen.add(analysis.lines[index])
            yield index


def _group_lines(analysis: LineAnalysis, *levels: Level) -> list[list[int]]:
    """Group the lines at `levels` by message. Each group has its first line, then its last lines."""
    latest_first = analysis.group_by_message(analysis.find_lines(*levels)[::-1])
    alternating = interleave_groups([latest_first, latest_first[::-1]])
    groups = sorted(alternating[: len(latest_first)], key=len)
    return [[group[-1], *group[:-1][: _MAX_LINES_PER_MESSAGE - 1]] for group in groups]


def interleave_groups[T](groups: list[list[T]]) -> list[T]:
    return [item for items in zip_longest(*groups) for item in items if item is not None]


def _weigh_error_lines(analysis: LineAnalysis) -> list[tuple[float, int]]:
    """Return (weight, index) pairs, descending. In a search or a listing, a `mention` is not an error."""
    weighted = []
    first_failure = min(analysis.find_lines("failure"), default=None)
    groups = _group_lines(analysis, *ERROR_LEVELS) or _group_lines(analysis, "warning")
    for group in groups if analysis.names else groups + _group_lines(analysis, "mention"):
        for rank, index in enumerate(group):
            weight = _MENTION_WEIGHT if analysis.levels[index] == "mention" else 1
            # The first failure often causes the others, so its weight does not decay.
            age = 1 if index == first_failure else 1 + (len(analysis.lines) - index) / _WEIGHT_DECAY_LINES
            weighted.append((weight / max(rank, 1) / sqrt(age), index))
    return sorted(weighted, reverse=True)[:_MAX_ERROR_LINES]


def _score_context(analysis: LineAnalysis, error_index: int, weight: float) -> Iterator[tuple[int, float]]:
    yield error_index, weight
    indent = _measure_indent(analysis.lines[error_index])
    for direction, factor in ((1, 1), (-1, _UPWARD_FACTOR)):
        distance = 1.0
        for index in _iterate_neighbors(analysis, error_index, direction * _MAX_CONTEXT_DISTANCE):
            line = analysis.lines[index]
            if not line.strip() or _measure_indent(line) > indent:
                distance += factor * _INDENTED_STEP
            else:
                distance += factor * (_REPETITIVE_STEP if analysis.is_repetitive(index) else 1)
            if weight / distance < _MIN_SCORE:
                break
            yield index, weight / distance


def _find_details(analysis: LineAnalysis, error_index: int) -> list[int]:
    locations, values = [], []
    for index in _iterate_neighbors(analysis, error_index, _MAX_DETAIL_DISTANCE):
        if analysis.levels.get(index) == analysis.levels[error_index]:
            break
        if _has_user_location(analysis.lines[index]):
            locations.append(index)
        elif _VALUE.search(analysis.lines[index], 0, _SEARCH_CHARS):
            values.append(index)
    if _has_user_location(analysis.lines[error_index]):
        return values[:3]
    above = _find_user_locations(analysis, error_index, -_MAX_SNIPPET_DISTANCE)
    # Stack traces are innermost first or innermost last, depending on the language.
    return [*locations[:1], *above[:1], *values[:3], *locations[-1:]]


def _iterate_neighbors(analysis: LineAnalysis, error_index: int, max_distance: int) -> Iterator[int]:
    """Yield up to `abs(max_distance)` indexes from `error_index`, until a passed or skipped test. Negative is
    upward."""
    step = 1 if max_distance > 0 else -1
    for index in range(error_index + step, error_index + max_distance + step, step):
        if not 0 <= index < len(analysis.lines) or analysis.levels.get(index) in ("passed", "skipped"):
            return
        if analysis.levels.get(index) != "started":
            yield index


def _find_user_locations(analysis: LineAnalysis, error_index: int, max_distance: int) -> list[int]:
    neighbors = _iterate_neighbors(analysis, error_index, max_distance)
    return [index for index in neighbors if _has_user_location(analysis.lines[index])]


def _has_user_location(line: str) -> bool:
    return bool(_LOCATION.search(line, 0, _SEARCH_CHARS)) and not _LIBRARY.search(line, 0, _SEARCH_CHARS)


def _measure_indent(line: str) -> int:
    margin = _MARGIN.match(line)
    return margin.end() if margin else 0
