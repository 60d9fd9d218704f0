"""Selects the lines to show by running each selector until it has spent its fraction of the budget."""

from bisect import bisect
from collections.abc import Sequence
from math import inf

from cachesafed.config import Budget
from cachesafed.cut.output.line_analysis import LineAnalysis
from cachesafed.cut.output.lines import OutputLines
from cachesafed.cut.output.ranking import RANKING, REGULAR_RANKING
from cachesafed.cut.output.render import format_label, format_marker, has_markers

_MAX_PINNED_CHARS = 2400
"""For status lines and truncation notes, which are shown regardless of the budget and are shorter."""


def select_lines(analysis: LineAnalysis, budget: Budget, char_budget: int) -> dict[int, int]:
    """Return the maximum length of each selected line by its index. The total fits `char_budget`."""
    lines, body = analysis.output, analysis.output.body
    selection = _LineSelection(lines, analysis.header_indexes, has_markers(analysis))
    for start, end in ((body.status_start, len(body.text)), *body.truncation_note_spans):
        for index in range(bisect(lines.starts, start) - 1, bisect(lines.starts, end - 1)):
            selection.take_lines([index], _MAX_PINNED_CHARS)
    for selector, budget_fraction, max_chars, max_used_chars in (
        REGULAR_RANKING if analysis.structure.is_regular else RANKING
    ):
        selection.char_budget = min(char_budget, max_used_chars)
        stage_limit = selection.used_chars + budget_fraction * char_budget
        line_limit = min(max_chars, char_budget // 3)
        for index in selector(analysis, budget):
            if selection.used_chars >= stage_limit or not selection.add_line(index, line_limit):
                break
    return selection.line_limits


class _LineSelection:
    def __init__(self, lines: OutputLines, header_indexes: list[int], has_markers: bool) -> None:
        self._lines, self._header_indexes = lines, header_indexes
        self.char_budget = inf
        longest_marker = format_marker(lines, max(len(lines) - 2, 0), len(lines))
        self._marker_chars = len(longest_marker) + lines.has_fragments if has_markers else 0
        self._has_markers = has_markers
        self._line_chars: dict[int, int] = {}
        self.line_limits: dict[int, int] = {}
        self.used_chars = self._marker_chars

    def add_line(self, index: int, max_chars: int) -> bool:
        """Select line `index` with its unit and its header. Return False if the budget is exhausted."""
        lines = self._lines
        if self.line_limits.get(index, 0) >= max_chars or not (unit := lines.find_unit(index)):
            return True
        header_count = bisect(self._header_indexes, index)
        if header_count and (header_index := self._header_indexes[header_count - 1]) not in unit:
            if not self.add_line(header_index, max_chars):
                return False
            if header_index not in self.line_limits:
                return True
        if not self.take_lines(unit, max_chars):
            return False
        for edge, step in ((unit[0], -1), (unit[-1], 1)):
            if omitted_run := self._find_short_omission(edge, step):
                self.take_lines(sorted(omitted_run), max_chars)
        return True

    def take_lines(self, indexes: Sequence[int], max_chars: int) -> bool:
        """Select all of the consecutive `indexes`, or none if they do not fit."""
        lines, cost = self._lines, 0
        line_limits = {index: max(max_chars, self.line_limits.get(index, 0)) for index in indexes}
        line_chars = {}
        for index in indexes:
            text = lines.clip_line(index, line_limits[index]) or lines.get_full_line(index)
            line_chars[index] = len(format_label(lines, index, self._has_markers)) + len(text)
            cost += line_chars[index] - self._line_chars.get(index, 0)
            if index not in self.line_limits:
                # A line splits an omitted range (+1 marker), shortens it, or removes it (-1).
                is_previous_omitted = index == indexes[0] and self._is_omitted(index - 1)
                cost += self._marker_chars * (is_previous_omitted + self._is_omitted(index + 1) - 1)
        if self.used_chars + cost > self.char_budget:
            return False
        self.used_chars += cost
        self.line_limits |= line_limits
        self._line_chars |= line_chars
        return True

    def _find_short_omission(self, edge_index: int, step: int) -> list[int]:
        """Return the omitted run next to `edge_index`, in direction `step`, if its marker would be longer."""
        omitted_run: list[int] = []
        index, char_count = edge_index + step, 0
        while self._is_omitted(index):
            char_count += len(f"{index}: \n") + len(self._lines.plain[index])
            if char_count > self._marker_chars or index in self._lines.hidden_indexes:
                return []
            omitted_run.append(index)
            index += step
        return omitted_run

    def _is_omitted(self, index: int) -> bool:
        return 0 <= index < len(self._lines) and index not in self.line_limits
