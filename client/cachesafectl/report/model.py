"""The report's data model. `report --json` prints these structs with their field names."""

import operator
from array import array
from collections import Counter
from collections.abc import Iterable
from functools import reduce
from typing import Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import astuple

from cachesafe.wire import PrefixBreak

type Cause = Literal[
    "prune",
    "summary",
    "model",
    "tools",
    "system",
    "image",
    "branch",
    "edit",
    "idle",
    "provider",
    "no cache",
    "unknown",
]
type Route = tuple[str | None, str | None]
"""A provider and a model."""

UNNAMED_MODEL = "an unnamed model"


class Drop(Struct, gc=False, kw_only=True):
    session: str
    seq: int
    request: int
    """The request's number in `session`, from 1."""
    time: int | None
    provider: str | None
    model: str | None
    cause: Cause
    rebilled_tokens: int
    rebilled_cost: float | None
    """The premium over the cached price."""
    rewritten_seqs: list[int]
    preventable: bool
    """True if cachesafe would have refused a rewrite that caused the drop."""
    idle_seconds: int
    is_expired: bool
    """`idle_seconds` exceeds the cache's lifetime, so the drop would have happened without its cause."""
    prefix_break: PrefixBreak | None
    proved: bool
    """The prefix audit confirms `cause`: it found `prefix_break`, or else an unchanged prefix."""
    request_count: int = 1
    """Above 1 only for `no cache`, which merges a route's drops."""


class CostSplit(Struct, gc=False):
    cached_input: float = 0
    new_input: float = 0
    rebilled_input: float = 0
    output: float = 0
    other: float = 0
    """Not billed by the token, such as a web search."""


class Group(Struct, gc=False):
    """One row of `report --by`. A tool's row counts its results as `requests`, and has no `split`."""

    key: str
    cost: float = 0
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    split: CostSplit | None = None
    unpriced_requests: int = 0
    """The requests that `cost` leaves out. Not counted by tool."""


class ResultCost(Struct, gc=False):
    session: str
    seq: int
    tool: str
    subject: str | None
    """The command, pattern, URL, query or path of the call."""
    chars: int
    requests: int = 0
    """How many requests carried the result."""
    input_tokens: int = 0
    cost: float = 0


class SessionReport(Struct):
    session: str
    path: str
    project: str | None
    log_version: int
    parent: str | None = None
    """For a subagent, the id of the session that started it."""
    title: str | None = None
    date: str | None = None
    """Of `first_activity`, in the local time zone."""
    first_activity: int | None = None
    last_activity: int | None = None
    models: list[str] = []
    requests: int = 0
    failed_attempts: int = 0
    uncached_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    hit_rate: float | None = None
    cost: float | None = None
    """The sum over the priced requests; None if there are only unpriced ones."""
    split: CostSplit = field(default_factory=CostSplit)
    unpriced_requests: int = 0
    tool_cost: float = 0
    """The part of `cost` that tools reported, such as a subagent's."""
    unbilled_list_cost: float = 0
    """The list-price value of the requests that cost zero."""
    results_whole: int = 0
    results_cut: int = 0
    results_replaced: int = 0
    delivered_rewrites: int = 0
    refused_rewrites: list[int] = []
    """The seqs of the results whose rewrite cachesafe would have refused."""
    cache_drops: list[Drop] = []
    notes: list[str] = []
    subagents: list[SessionReport] = []
    """Their figures are included in this session's."""


class TokenSeries(Struct):
    """Token counts per request. Arrays save memory, because a log may contain 100,000 requests."""

    cached: array[int] = field(default_factory=lambda: array("q"))
    uncached: array[int] = field(default_factory=lambda: array("q"))


class Breakdown(Struct):
    """The figures of one log that are shown only as totals over all logs."""

    days_and_models: dict[tuple[str, str], Group] = {}
    tools: dict[str, Group] = {}
    costliest_results: list[ResultCost] = []
    hit_counts: Counter[Route] = field(default_factory=Counter)
    """How many requests had a cached token."""
    hour_cache_saving: float = 0
    """The net saving if each five-minute cache write had been a one-hour write."""


class Analysis(NamedTuple):
    report: SessionReport
    series: TokenSeries
    breakdown: Breakdown


class Bar(NamedTuple):
    cached: int
    uncached: int
    first_request: int
    drops: list[Drop]


def build_bars(series: TokenSeries, drops: list[Drop], max_bar_count: int) -> list[Bar]:
    """Group `series` into at most `max_bar_count` bars. Each shows its request with the largest miss."""
    cached, uncached = series.cached, series.uncached
    requests_per_bar = max(-(-len(cached) // max_bar_count), 1)
    bars = []
    for start in range(0, len(cached), requests_per_bar):
        peak_index = max(range(start, min(start + requests_per_bar, len(cached))), key=uncached.__getitem__)
        bars.append(Bar(cached[peak_index], uncached[peak_index], start + 1, []))
    for drop in drops:
        bars[(drop.request - 1) // requests_per_bar].drops.append(drop)
    return bars


def add_fields(total: Struct, addend: Struct, names: tuple[str, ...]) -> None:
    """Add the fields `names` of `addend` to those of `total`. A sum is None only if both terms are."""
    for name in names:
        left, right = getattr(total, name), getattr(addend, name)
        setattr(total, name, right if left is None else left if right is None else left + right)


def _add_splits(left: CostSplit, right: CostSplit) -> CostSplit:
    return CostSplit(*map(operator.add, astuple(left), astuple(right), strict=True))


def sum_splits(items: Iterable[SessionReport | Group]) -> CostSplit:
    return reduce(_add_splits, (item.split for item in items if item.split), CostSplit())


def add_to_group[Key](groups: dict[Key, Group], key: Key, addend: Group) -> None:
    group = groups.get(key) or groups.setdefault(key, Group(str(key)))
    group.cost += addend.cost
    group.requests += addend.requests
    group.input_tokens += addend.input_tokens
    group.output_tokens += addend.output_tokens
    group.unpriced_requests += addend.unpriced_requests
    if addend.split:
        group.split = _add_splits(group.split or CostSplit(), addend.split)
