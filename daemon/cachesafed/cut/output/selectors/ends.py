"""Selects lines at the start and the end, within the user's `headChars` and `tailChars`."""

from collections.abc import Iterable, Iterator

from cachesafed.config import Budget
from cachesafed.cut.output.line_analysis import LineAnalysis
from cachesafed.cut.output.patterns import ERROR_LEVELS

_FIRST_LINES_FRACTION = 1 / 16
"""Of `headChars`: enough for a table header or the command that ran."""

_NEAR_TAIL_FACTOR = 3
"""In multiples of `tailChars`. On labelled build logs, a larger range found no more causes."""

_MAX_REPETITIVE_FRACTION = 0.75


def select_first_lines(analysis: LineAnalysis, budget: Budget) -> Iterable[int]:
    return _take_lines(analysis, range(len(analysis.lines)), budget.head_chars * _FIRST_LINES_FRACTION)


def select_head(analysis: LineAnalysis, budget: Budget) -> Iterable[int]:
    """Select up to `budget.head_chars`, unless the output is a run or a log, whose head is boilerplate."""
    is_run = analysis.find_lines(*ERROR_LEVELS) or analysis.measure_repetition() > _MAX_REPETITIVE_FRACTION
    if is_run and not analysis.names:
        return []
    return _take_lines(analysis, range(len(analysis.lines)), budget.head_chars)


def select_tail(analysis: LineAnalysis, budget: Budget) -> Iterable[int]:
    return _take_lines(analysis, reversed(range(len(analysis.lines))), budget.tail_chars)


def select_near_tail(analysis: LineAnalysis, budget: Budget) -> Iterable[int]:
    """Select the non-repetitive lines before the tail, which may hold a cause that no rule matches."""
    if analysis.names:
        return []
    char_budget = budget.tail_chars * _NEAR_TAIL_FACTOR
    indexes = _take_lines(analysis, reversed(range(len(analysis.lines))), char_budget)
    nonblank_indexes = (index for index in indexes if not analysis.is_blank(index))
    return [index for index in nonblank_indexes if not analysis.is_repetitive(index)]


def _take_lines(analysis: LineAnalysis, indexes: Iterable[int], char_budget: float) -> Iterator[int]:
    """Yield `indexes` until `char_budget` is spent. A longer line will be clipped, so it costs half."""
    remaining_chars = char_budget
    for index in indexes:
        line_chars = len(analysis.lines[index]) + 1
        remaining_chars -= line_chars if line_chars <= char_budget else max(char_budget / 2, 1)
        if remaining_chars < 0:
            return
        yield index
