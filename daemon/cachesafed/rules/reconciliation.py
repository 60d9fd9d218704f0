"""Reconciliation: matching cuts to logged results, to determine which cuts were applied.

A response may arrive too late or go unused, so the log is authoritative. A model may reuse a call id, so a
result must also match by size.
"""

from cachesafe.wire import Event
from cachesafed.rules.cut_record import CutRecord


def match_cuts_to_events(cuts: list[CutRecord], results: list[Event]) -> list[CutRecord]:
    """Set `seq` and `applied` on each unmatched cut whose result is in `results`. Return the updated cuts."""
    # A resumed session is recorded again from its start.
    matched_keys = {(cut.seq, cut.call_id) for cut in cuts}
    unmatched_results: dict[tuple[str | None, bool], list[Event]] = {}
    for result in results:
        if result.chars is not None and (result.seq, result.call_id) not in matched_keys:
            unmatched_results.setdefault((result.call_id, result.replaces is None), []).append(result)
    matched_cuts = []
    # First passes are logged in creation order. Of several offered replacements, the last is applied.
    first_passes = [cut for cut in cuts if cut.made_by == "first_pass"]
    offers = [cut for cut in reversed(cuts) if cut.made_by != "first_pass"]
    for cut in first_passes + offers:
        candidates = unmatched_results.get((cut.call_id, cut.made_by == "first_pass"), [])
        if cut.seq is None and (result_event := _find_result(cut, candidates)):
            candidates.remove(result_event)
            cut.seq, cut.applied = result_event.seq, result_event.chars == cut.chars_after
            matched_cuts.append(cut)
    return matched_cuts


def _find_result(cut: CutRecord, candidates: list[Event]) -> Event | None:
    cut_matches = [result for result in candidates if result.chars == cut.chars_after]
    uncut_matches = [result for result in candidates if _is_uncut_result(cut, result)]
    return next(iter(cut_matches or uncut_matches), None)


def _is_uncut_result(cut: CutRecord, result: Event) -> bool:
    """Match by size, or by time where the harness logged a preview whose size the plugin only estimated."""
    is_later_and_larger = (result.time or 0) >= cut.time and (result.chars or 0) > cut.chars_after
    return is_later_and_larger or result.chars in (cut.chars_before, cut.stock_chars)
