"""The selectors in priority order. Each returns the indexes of the lines to show, best first."""

from collections.abc import Callable, Iterable
from math import inf
from typing import NamedTuple

from cachesafed.config import Budget
from cachesafed.cut.output.line_analysis import LineAnalysis
from cachesafed.cut.output.selectors import ends, errors, focus, layout


class SelectorStage(NamedTuple):
    selector: Callable[[LineAnalysis, Budget], Iterable[int]]
    budget_fraction: float
    """The stage ends when it has spent this fraction of the character budget."""
    max_line_chars: int = 240
    max_used_chars: float = inf
    """The stage adds no line that would bring the total over this."""


RANKING = (
    SelectorStage(ends.select_tail, 0.75, max_line_chars=500),
    SelectorStage(ends.select_first_lines, 0.2),
    SelectorStage(focus.select_focus_lines, 0.08),
    SelectorStage(errors.select_failures, 0.12),
    # A structured log often has its message last, so the limit is higher.
    SelectorStage(errors.select_errors, 0.16, max_line_chars=500),
    SelectorStage(errors.select_details, 0.1),
    SelectorStage(layout.select_outer_levels, 0.3, max_line_chars=120),
    SelectorStage(errors.select_error_context, 0.65, max_line_chars=200),
    SelectorStage(ends.select_near_tail, 0.3, max_line_chars=200),
    SelectorStage(errors.select_lint_findings, 0.3),
    SelectorStage(layout.select_stdout_end, 0.1, max_line_chars=120),
    SelectorStage(layout.select_rare_values, 0.2),
    SelectorStage(layout.select_record_starts, 0.1),
    SelectorStage(layout.select_unmatched_lines, 0.5),
    SelectorStage(layout.select_neighbors, 0.15),
    SelectorStage(ends.select_head, 1, max_line_chars=2000),
)

_SAMPLE_CHARS = 1100
"""Lines that a template describes are added as examples only while the excerpt is shorter than this."""

REGULAR_RANKING = (
    SelectorStage(ends.select_first_lines, 0.001, max_line_chars=1000),
    SelectorStage(layout.select_unmatched_lines, 1, max_line_chars=1000),
    SelectorStage(focus.select_focus_lines, 0.15, max_line_chars=1000),
    SelectorStage(errors.select_failures, 0.2),
    SelectorStage(errors.select_errors, 0.2, max_line_chars=500),
    SelectorStage(layout.select_rare_values, 0.6, max_line_chars=1000),
    SelectorStage(layout.select_record_starts, 0.2),
    SelectorStage(errors.select_details, 0.1),
    SelectorStage(errors.select_lint_findings, 0.1),
    SelectorStage(ends.select_tail, 0.03, max_used_chars=_SAMPLE_CHARS),
    SelectorStage(errors.select_error_context, 1, max_used_chars=_SAMPLE_CHARS),
    SelectorStage(ends.select_first_lines, 1, max_used_chars=_SAMPLE_CHARS),
)
"""For output whose templates say what the other lines hold."""
