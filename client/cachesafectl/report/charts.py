"""The geometry of the HTML report's charts, in percent of the plot area. The template draws it."""

import math
from datetime import date
from typing import NamedTuple

import msgspec

from cachesafectl.report.model import CostSplit, Drop, Group, TokenSeries, build_bars

_MAX_CONTEXT_BARS = 240
_MAX_DAY_LABELS = 8
_MIN_DAY_SLOTS = 7
"""So that a single day is drawn as a bar, not as a block that fills the chart."""


class Segment(NamedTuple):
    part: str
    """A field of `CostSplit`."""
    start: float
    size: float


class DayColumn(NamedTuple):
    group: Group
    x: float
    segments: list[Segment]
    has_label: bool


class DayChart(NamedTuple):
    columns: list[DayColumn]
    slot_width: float
    max_cost: float


class ContextChart(NamedTuple):
    total_path: str
    cached_path: str
    markers: list[tuple[float, list[Drop]]]
    max_tokens: int


def stack_split(split: CostSplit, scale_cost: float) -> list[Segment]:
    """Return the parts of `split` end to end, where `scale_cost` has the size 100."""
    segments, start = [], 0.0
    for part, cost in msgspec.structs.asdict(split).items():
        if cost > 0 and scale_cost > 0:
            segments.append(Segment(part, start, 100 * cost / scale_cost))
            start += segments[-1].size
    return segments


def build_day_chart(days: list[Group]) -> DayChart | None:
    """Return None if none of `days`, which are in order, has both a date and a cost."""
    dated = [(date.fromisoformat(day.key).toordinal(), day) for day in days if day.key[0].isdigit()]
    if not any(day.cost > 0 for _, day in dated):
        return None
    first_ordinal, max_cost = dated[0][0], _round_up(max(day.cost for _, day in dated))
    slot_width = 100 / max(dated[-1][0] - first_ordinal + 1, _MIN_DAY_SLOTS)
    columns, next_label_x = [], 0.0
    for ordinal, day in dated:
        x = (ordinal - first_ordinal) * slot_width
        if has_label := x >= next_label_x:
            next_label_x = x + 100 / _MAX_DAY_LABELS
        columns.append(DayColumn(day, x, stack_split(day.split or CostSplit(), max_cost), has_label))
    return DayChart(columns, slot_width, max_cost)


def build_context_chart(series: TokenSeries, drops: list[Drop]) -> ContextChart:
    bars = build_bars(series, drops, _MAX_CONTEXT_BARS)
    max_tokens = int(_round_up(max(10, *(bar.cached + bar.uncached for bar in bars))))

    def format_path(token_counts: list[int]) -> str:
        tops = [round(100 - 100 * tokens / max_tokens, 1) for tokens in token_counts]
        steps = "".join(f"V{top:g}H{100 * index / len(tops):.4g}" for index, top in enumerate(tops, 1))
        return f"M0 100{steps}V100z"

    return ContextChart(
        format_path([bar.cached + bar.uncached for bar in bars]),
        format_path([bar.cached for bar in bars]),
        [(100 * (index + 0.5) / len(bars), bar.drops) for index, bar in enumerate(bars) if bar.drops],
        max_tokens,
    )


def _round_up(value: float) -> float:
    """Return the axis maximum for the positive `value`: a round number whose half is also round."""
    unit: float = 10 ** math.floor(math.log10(value))
    return next(factor * unit for factor in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if factor * unit >= value)
