"""Formats the notice's summary of the omitted lines: their templates, counts and names.

Text from the output is quoted and has no line break, so it cannot end the notice or add a line to it.
"""

from collections.abc import Collection

from cachesafe import pluralize_count
from cachesafed.cut.output.diagnostics import format_diagnostics
from cachesafed.cut.output.line_analysis import LineAnalysis
from cachesafed.cut.output.names import format_names
from cachesafed.cut.templates.description import COUNT_PLACEHOLDER, format_template

_ABSENCE_WARNING = "Absence here proves nothing."

_ALL_NAMES_FRACTION = 0.75
"""Of the character budget. Names outrank details, but the head and tail must still fit."""

_PARTIAL_NAMES_FRACTION = 0.4
"""An incomplete list does not save a search, so it gets less."""

_MAX_REGULAR_NAME_COUNT = 200
"""The names of more rows than this are data, which their template describes."""


class OmissionSummary:
    def __init__(self, analysis: LineAnalysis, char_budget: int) -> None:
        self._lines, self._analysis, self._char_budget = analysis.output, analysis, char_budget
        self._diagnostics = format_diagnostics(analysis, int(_PARTIAL_NAMES_FRACTION * char_budget))

    def estimate_chars(self) -> int:
        """Return about the length of the summary if no line were shown."""
        return self._analysis.structure.summary_chars + len(
            "\n".join([*self._format_names({}), _ABSENCE_WARNING])
        )

    def format_summary(self, shown: Collection[int], clipped: Collection[int]) -> str:
        """Summarize the lines that are not in `shown`. Those in `clipped` are shown only in part."""
        lines, entries = self._lines, []
        other_count = len(lines) - len(shown)
        for group in self._analysis.structure.groups:
            if rows := [row for row, index in enumerate(group.indexes) if index not in shown]:
                template = format_template(group.select_rows(rows))
                entries.append(f"  {pluralize_count(len(rows), lines.noun)}: `{template}`")
                other_count -= len(rows)
        if not entries:
            return "\n".join([*self._format_names(shown), _ABSENCE_WARNING])
        if blank_count := sum(index not in shown for index in self._analysis.structure.empty_indexes):
            entries.append(f"  {pluralize_count(blank_count, lines.noun)}: blank")
            other_count -= blank_count
        legend = "exactly, apart from spacing ({a..b} is a range)"
        if other_count:
            header = f"Left-out {lines.noun}s that match a template {legend}:"
            entries.append(f"  {pluralize_count(other_count, f'other {lines.noun}')}, not checked.")
        else:
            header = (
                f"Every left-out {lines.noun} matches {'one of these' if entries[1:] else 'this'} {legend}:"
            )
        is_inconclusive = (
            other_count
            or clipped
            or self._analysis.structure.has_free_text
            or self._may_hide_rare_value(entries, shown)
        )
        footer = _ABSENCE_WARNING if is_inconclusive else f"All other {lines.noun}s are shown."
        return "\n".join([header, *entries, *self._format_names(shown), footer])

    def _may_hide_rare_value(self, entries: list[str], shown: Collection[int]) -> bool:
        """Return whether a rare line is not in `shown` while one of `entries` only counts its values."""
        return any(map(COUNT_PLACEHOLDER.search, entries)) and any(
            index not in shown for indexes in self._analysis.structure.rare_lines for index in indexes
        )

    def _format_names(self, shown: Collection[int]) -> list[str]:
        """Return the counts of diagnostics, or else a line with the names that `shown` lacks, or no line."""
        if self._diagnostics:
            return self._diagnostics
        hidden_indexes = self._lines.hidden_indexes
        names = {index: name for index, name in self._analysis.names.items() if index not in hidden_indexes}
        shown_names = {names[index] for index in shown if index in names}
        omitted_names = [name for name in dict.fromkeys(names.values()) if name not in shown_names]
        if not omitted_names or (
            self._analysis.structure.is_regular and len(omitted_names) > _MAX_REGULAR_NAME_COUNT
        ):
            return []
        budgets = (
            int(_ALL_NAMES_FRACTION * self._char_budget),
            int(_PARTIAL_NAMES_FRACTION * self._char_budget),
        )
        return [f"Named in what is left out: {format_names(omitted_names, *budgets)}."]
