"""Sums sessions: subagents into their parents, and requests into the groups of `report --by`."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from cachesafectl.replay.estimate import Saving
from cachesafectl.report.attribution import select_costliest_results
from cachesafectl.report.collector import AnalysedSession, SessionCollection, get_cost_key
from cachesafectl.report.model import (
    Group,
    ResultCost,
    SessionReport,
    add_fields,
    add_to_group,
    sum_splits,
)

type Dimension = Literal["day", "project", "model", "tool"]

_REPORT_SUMS = (
    *("requests", "failed_attempts", "uncached_tokens", "cached_tokens", "cache_write_tokens"),
    *("output_tokens", "cost", "unpriced_requests", "tool_cost", "unbilled_list_cost", "results_whole"),
    *("results_cut", "results_replaced", "delivered_rewrites", "refused_rewrites", "cache_drops"),
)
_SAVING_SUMS = (
    *("bill", "unpriced_requests", "unbilled_list_cost", "stock_cost", "cachesafe_cost", "saved_by_cuts"),
    *("saved_by_refusals", "saved_input_tokens", "steps", "extra_requests", "cuts", "stock_rewrites"),
    *("stock_summaries", "cachesafe_summaries", "cut_results"),
)


class SessionTree(NamedTuple):
    """A session with its subagents, at any depth."""

    report: SessionReport
    """The totals."""
    root: AnalysedSession
    subagents: list[AnalysedSession]

    def sum_savings(self) -> Saving | None:
        total = self.root.saving and msgspec.structs.replace(self.root.saving)
        for saving in (subagent.saving for subagent in self.subagents):
            if total and saving:
                add_fields(total, saving, _SAVING_SUMS)
                total.ran_with_cachesafe |= saving.ran_with_cachesafe
                total.notes = _merge_lists(total.notes, saving.notes)
        return total


def build_trees(collection: SessionCollection) -> list[SessionTree]:
    """Return the sessions by descending cost. A subagent whose parent was not read is its own root."""
    sessions_by_id: defaultdict[str | None, list[AnalysedSession]] = defaultdict(list)
    for session in sorted(collection.sessions, key=_get_start_time):
        sessions_by_id[session.report.session].append(session)
    roots: list[AnalysedSession] = []
    subagents: defaultdict[int, list[AnalysedSession]] = defaultdict(list)
    for session in collection.sessions:
        root = _find_root(session, sessions_by_id)
        (roots if root is session else subagents[id(root)]).append(session)
    trees = [
        SessionTree(_sum_reports(root, subagents[id(root)]), root, subagents[id(root)]) for root in roots
    ]
    return sorted(trees, key=lambda tree: get_cost_key(tree.report), reverse=True)


def list_savings(trees: list[SessionTree]) -> list[Saving]:
    return [saving for tree in trees if (saving := tree.sum_savings())]


def list_costliest_results(collection: SessionCollection) -> list[ResultCost]:
    return select_costliest_results(
        [result for session in collection.sessions for result in session.breakdown.costliest_results]
    )


def list_groups(trees: list[SessionTree], dimension: Dimension) -> list[Group]:
    """Return groups whose costs sum to the bill: days in order, and the others by descending cost."""
    groups: dict[str, Group] = {}
    for key, group in _iter_groups(trees, dimension):
        add_to_group(groups, key, group)
    if dimension == "day":
        return sorted(groups.values(), key=lambda group: group.key)
    return sorted(groups.values(), key=lambda group: (group.cost, group.input_tokens), reverse=True)


def _iter_groups(trees: list[SessionTree], dimension: Dimension) -> Iterator[tuple[str, Group]]:
    for tree in trees:
        for session in (tree.root, *tree.subagents):
            if dimension == "tool":
                yield from session.breakdown.tools.items()
                continue
            for (day, model), group in session.breakdown.days_and_models.items():
                yield (
                    {"day": day, "model": model, "project": tree.report.project or "no project"}[dimension],
                    group,
                )


def _find_root(
    session: AnalysedSession, sessions_by_id: dict[str | None, list[AnalysedSession]]
) -> AnalysedSession:
    """Follow the parents of `session`. Of those that share an id, take the latest that started before it."""
    ancestor, visited_ids = session, set()
    while candidates := sessions_by_id.get(ancestor.report.parent):
        if ancestor.report.session in visited_ids:
            return session  # A damaged log has made a cycle.
        visited_ids.add(ancestor.report.session)
        earlier_count = bisect_right(candidates, _get_start_time(ancestor), key=_get_start_time)
        ancestor = candidates[max(earlier_count - 1, 0)]
    return ancestor


def _get_start_time(session: AnalysedSession) -> int:
    return session.report.first_activity or 0


def _sum_reports(root: AnalysedSession, subagents: list[AnalysedSession]) -> SessionReport:
    if not subagents:
        return root.report
    total = msgspec.structs.replace(root.report, subagents=[subagent.report for subagent in subagents])
    for report in total.subagents:
        add_fields(total, report, _REPORT_SUMS)
        total.models, total.notes = (
            _merge_lists(total.models, report.models),
            _merge_lists(total.notes, report.notes),
        )
        total.last_activity = max(total.last_activity or 0, report.last_activity or 0) or None
        if report.first_activity and report.first_activity < (total.first_activity or math.inf):
            total.first_activity, total.date = report.first_activity, report.date
    total.split = sum_splits([root.report, *total.subagents])
    # Weighted by all input, as the requests that report no cached count are rare.
    rated = [report for report in (root.report, *total.subagents) if report.hit_rate is not None]
    if input_tokens := sum(report.cached_tokens + report.uncached_tokens for report in rated):
        total.hit_rate = sum(report.cached_tokens for report in rated) / input_tokens
    return total


def _merge_lists(left: list[str], right: list[str]) -> list[str]:
    return list(dict.fromkeys(left + right))
