"""Detects a log's cache drops and their causes.

A drop is a request that misses the cache for at least `MIN_DROP_TOKENS` of the previous request's input. The
prefix audit gives the cause if it saw the request. Otherwise the entries between the two requests do. If the
history was only appended to, either the cache entry expired, or the provider missed.
"""

from collections import Counter, deque

from cachesafe.wire import PrefixBreak, RequestPart
from cachesafectl.logs import entries
from cachesafectl.logs.entries import Entry
from cachesafectl.report.cache_lifetimes import get_cache_minutes
from cachesafectl.report.model import Cause, Drop, Route, SessionReport, add_fields
from cachesafectl.report.prices import Price
from cachesafed.api import AuditRecord

MIN_DROP_TOKENS = 2000

# If several causes apply, the first is reported. A prune or a summary also makes the harness replace the
# system prompt, so both precede `system`.
_CAUSE_PRIORITY: tuple[Cause, ...] = (
    "model", "tools", "summary", "prune", "branch", "edit", "system", "image", "idle", "unknown"
)  # fmt: skip
_CAUSES_BY_PART: dict[RequestPart, Cause] = {
    "tools": "tools",
    "system": "system",
    "tool_result": "edit",
    "message": "edit",
}
_UNEXPLAINED_CAUSES = ("provider", "unknown")
_MIN_UNCACHED_ROUTE_DROPS = 3
"""Fewer misses on a warm, append-only history may be chance."""
_MIN_MISSES_PER_HIT = 20
"""A gateway may occasionally pass a request to an upstream provider that caches."""


class DropDetector:
    def __init__(self, session: str, audits: list[AuditRecord]) -> None:
        self.last_time: int | None = None
        self.settings: Entry | None = None
        self._session = session
        self._audits = deque(audits)
        self._was_audited = False
        self._last_input_tokens = 0
        self._last_model: str | None = None
        self._last_request_seq = 0
        self._has_hour_cache = False
        self._reset_causes()

    def record_change(self, entry: Entry) -> None:
        """Record the cause that `entry`, which is not a request, gives the next drop."""
        match entry.type:
            case entries.SETTINGS:
                self._record_settings(entry)
            case entries.SUMMARY:
                self._causes.add("summary")
            case entries.IMAGE_OFFLOAD:
                self._causes.add("image")
            case entries.BRANCH:
                self._causes.add("branch")
            case entries.CONTEXT_EDIT:
                # An edit to an entry that no request has sent invalidates no cached prefix.
                if (entry.replaces or 0) < self._last_request_seq:
                    self._causes.add("edit")
            case _ if entry.replaces is not None or entry.reason == entries.PROMPT_NOT_LOGGED:
                self._causes.add("system" if entry.type == entries.SYSTEM_PROMPT else "unknown")

    def record_rewrite(self, seq: int, *, would_refuse: bool) -> None:
        self._causes.add("prune")
        self._rewritten_seqs.append(seq)
        self._would_refuse |= would_refuse

    def process_request(self, request: Entry, number: int, price: Price | None) -> Drop | None:
        """Return the drop at `request`, if any, and make `request` the baseline for the next one."""
        audits = []
        while self._audits and self._audits[0].time <= (request.time or 0):
            audits.append(self._audits.popleft())
        drop = self._detect_drop(request, number, price, audits)
        # A summary request sends only a prefix of the history, so it must not lower the baseline.
        if request.type == entries.SUMMARY:
            self._last_input_tokens = max(self._last_input_tokens, request.input_tokens)
        else:
            self._last_input_tokens, self._last_model = request.input_tokens, request.model
        if request.cache_write_tokens:
            self._has_hour_cache = request.caches_for_an_hour
        self._last_request_seq, self.last_time, self._was_audited = request.seq, request.time, bool(audits)
        self._reset_causes()
        return drop

    def _reset_causes(self) -> None:
        self._causes: set[Cause] = set()
        self._rewritten_seqs: list[int] = []
        self._would_refuse = False

    def _record_settings(self, entry: Entry) -> None:
        previous, self.settings = self.settings or entry, entry
        if entry.model != previous.model:
            self._causes.add("model")
        elif entry.hash != previous.hash:
            self._causes.add("tools")
        elif entry.prompt_hash != previous.prompt_hash:
            self._causes.add("system")
        elif entry.reason == "change":
            self._causes.add("model")

    def _detect_drop(
        self, request: Entry, number: int, price: Price | None, audits: list[AuditRecord]
    ) -> Drop | None:
        if (usage := request.usage) is None or usage.cached is None:
            return None
        # Tokens that were removed from the request are not billed again.
        missed_tokens = min(self._last_input_tokens - usage.cached, usage.uncached)
        if missed_tokens < MIN_DROP_TOKENS:
            return None
        idle_seconds = (request.time - self.last_time) // 1000 if request.time and self.last_time else 0
        is_expired = idle_seconds >= 60 * (60 if self._has_hour_cache else get_cache_minutes(request.model))
        # An audit compares with the last audited request, which must therefore be the previous one.
        audits = audits if self._was_audited else []
        prefix_break = next((audit.prefix_break for audit in audits if audit.prefix_break), None)
        is_unchanged = {audit.outcome for audit in audits} == {"unchanged"}
        cause = self._get_cause(request, prefix_break, is_unchanged=is_unchanged, is_expired=is_expired)
        return Drop(
            session=self._session,
            seq=request.seq,
            request=number,
            time=request.time,
            provider=usage.provider,
            model=request.model,
            cause=cause,
            rebilled_tokens=missed_tokens,
            rebilled_cost=price and price.compute_miss_premium(missed_tokens, request.cache_write_tokens),
            rewritten_seqs=self._rewritten_seqs,
            preventable=cause == "prune" and self._would_refuse,
            idle_seconds=idle_seconds,
            is_expired=is_expired,
            prefix_break=prefix_break,
            proved=prefix_break is not None or (is_unchanged and cause != "model"),
        )

    def _get_cause(
        self, request: Entry, prefix_break: PrefixBreak | None, *, is_unchanged: bool, is_expired: bool
    ) -> Cause:
        causes = set(self._causes)
        if request.input_tokens < self._last_input_tokens:
            causes.add("unknown")
        if prefix_break:
            # The log knows better why a message changed.
            causes = causes & {"prune", "image"} or {_CAUSES_BY_PART[prefix_break.part]}
        elif is_unchanged:
            causes.clear()
        if request.model != self._last_model:
            causes.add("model")
        if is_expired:
            causes.add("idle")
        return next((cause for cause in _CAUSE_PRIORITY if cause in causes), "provider")


def merge_uncached_routes(reports: list[SessionReport], hit_counts: Counter[Route]) -> None:
    """Merge each session's drops on a route that almost never hits into one `no cache` drop."""
    drops = (drop for report in reports for drop in report.cache_drops)
    miss_counts = Counter((drop.provider, drop.model) for drop in drops if drop.cause in _UNEXPLAINED_CAUSES)
    routes = {
        route
        for route, count in miss_counts.items()
        if count >= max(_MIN_UNCACHED_ROUTE_DROPS, _MIN_MISSES_PER_HIT * hit_counts[route])
    }
    for report in reports:
        merged: dict[Route, Drop] = {}
        kept_drops = []
        for drop in report.cache_drops:
            route = (drop.provider, drop.model)
            if route not in routes or drop.prefix_break:
                kept_drops.append(drop)
            elif first := merged.get(route):
                add_fields(first, drop, ("rebilled_tokens", "rebilled_cost", "request_count"))
                first.proved |= drop.proved
            else:
                drop.cause, drop.preventable, drop.is_expired = "no cache", False, False
                kept_drops.append(merged.setdefault(route, drop))
        report.cache_drops = kept_drops
