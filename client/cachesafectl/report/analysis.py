"""Computes a log's bill, its cache drops and the delivery rule's verdicts, in one pass."""

import re
from collections.abc import Iterable

from cachesafe import pluralize_count
from cachesafe.wire import DEFAULT_HARNESS, Usage
from cachesafectl.logs import entries
from cachesafectl.logs.entries import Entry, Message
from cachesafectl.logs.log import Log, format_path
from cachesafectl.output import format_date
from cachesafectl.report.attribution import Attributor
from cachesafectl.report.cache_lifetimes import compute_hour_cache_saving
from cachesafectl.report.drops import DropDetector
from cachesafectl.report.model import (
    UNNAMED_MODEL,
    Analysis,
    Breakdown,
    CostSplit,
    Drop,
    Group,
    SessionReport,
    TokenSeries,
    add_to_group,
    sum_splits,
)
from cachesafectl.report.prices import Price, Prices
from cachesafed.api import AuditRecord, DeliveryTracker, get_dialect

_MAX_TITLE_CHARS = 100
_MIN_OTHER_COST = 1e-9
"""A smaller remainder of a request's cost is a rounding error."""

_EVENTS = get_dialect(DEFAULT_HARNESS).events
"""Every log's entries have the types of this dialect."""


def analyse_log(
    log: Log,
    prices: Prices,
    log_entries: Iterable[Entry] | None = None,
    audits: list[AuditRecord] | None = None,
) -> Analysis:
    """Analyse `log` at `prices`. If `log_entries` is given, iterate over it instead of `log`."""
    analyser = _Analyser(log, prices, audits or [])
    for entry in log_entries or log:
        analyser.process_entry(entry)
    return analyser.finish()


class _Analyser:
    def __init__(self, log: Log, prices: Prices, audits: list[AuditRecord]) -> None:
        self._log = log
        self._prices = prices
        self._delivery = DeliveryTracker(_EVENTS)
        self._drops = DropDetector(log.session, audits)
        self._attributor = Attributor(log.session)
        self._last_billed_seq: int | None = None
        self._first_message: str | None = None
        self._reset_report()

    def process_entry(self, entry: Entry) -> None:
        match entry.type:
            case entries.RESULT:
                self._process_result(entry)
            case entries.REPLY | entries.FAILED_ATTEMPT:
                self._process_request(entry)
            case entries.SIDE_REQUEST:
                self._process_request(entry)
                if entry.usage and entry.usage.cached and entry.reason != entries.TOOL_USAGE:
                    self._drops.last_time = entry.time
            case entries.MESSAGE if entry.reason == entries.BRANCH_SUMMARY:
                self._check_summary_usage(entry)
            case entries.SUMMARY:
                self._process_request(entry)
                self._drops.record_change(entry)
                self._check_summary_usage(entry)
            case entries.SEED_END if entry.inherited:
                self._reset_report()  # Everything so far is counted in the parent's report.
            case _:
                self._drops.record_change(entry)
        if not self._first_message and isinstance(entry.content, Message) and entry.content.is_from_user:
            self._first_message = _extract_title(entry.content.text)
        self._attributor.apply_entry(entry)
        self._delivery.apply_event(entry)

    def finish(self) -> Analysis:
        report = self._report
        report.title = _extract_title(self._log.title or "") or self._first_message
        report.date = format_date(report.first_activity)
        report.split = sum_splits(self._breakdown.days_and_models.values())
        report.last_activity = self._drops.last_time
        report.notes = self._log.notes
        if known_tokens := report.cached_tokens + report.uncached_tokens - self._unknown_cache_tokens:
            report.hit_rate = report.cached_tokens / known_tokens
        if count := self._unknown_cache_request_count:
            report.notes.append(f"{pluralize_count(count, 'request')} reported no cached token count")
        if count := self._summaries_without_usage:
            subject = "1 summary" if count == 1 else f"{count:,} summaries"
            report.notes.append(f"{subject} logged no usage, so the bill may be too low")
        if report.requests and report.unpriced_requests == report.requests:
            report.cost = None
        report.notes += self._price_warnings
        self._breakdown.tools, self._breakdown.costliest_results = self._attributor.finish()
        return Analysis(report, self._series, self._breakdown)

    def _reset_report(self) -> None:
        log = self._log
        self._report = SessionReport(
            log.session, format_path(log.path), log.project, log.version, log.parent, cost=0.0
        )
        self._series, self._breakdown = TokenSeries(), Breakdown()
        self._attributor.discard_charges()
        self._price_warnings: dict[str, None] = {}
        self._unknown_cache_request_count = self._unknown_cache_tokens = self._summaries_without_usage = 0

    def _process_result(self, entry: Entry) -> None:
        report = self._report
        if entry.replaces is None:
            report.results_cut += entry.is_cut
            report.results_whole += not entry.is_cut
            return
        verdict = self._delivery.evaluate_rewrite(entry.replaces)
        report.results_replaced += 1
        report.delivered_rewrites += verdict.state == "delivered"
        # A replacement with our notice is the last resort, which cachesafe made rather than refused.
        if would_refuse := not (verdict.prune or entry.is_cut):
            report.refused_rewrites.append(entry.replaces)
        self._drops.record_rewrite(entry.replaces, would_refuse=would_refuse)

    def _check_summary_usage(self, summary: Entry) -> None:
        """Count `summary` if neither it nor a side request with the same seq logged usage."""
        self._summaries_without_usage += self._last_billed_seq != summary.seq

    def _process_request(self, request: Entry) -> None:
        if (usage := request.usage) is None or not request.has_usage:
            return
        is_turn = request.type != entries.SIDE_REQUEST
        if is_turn and self._drops.settings and not request.model:
            request.model = self._drops.settings.model
        self._count_tokens(request, usage)
        price, drop = self._prices.get_price(request, request.input_tokens), None
        if is_turn:
            drop = self._drops.process_request(request, self._report.requests, price)
            self._report.cache_drops += [drop] if drop else []
            self._unknown_cache_request_count += usage.cached is None
            self._unknown_cache_tokens += usage.uncached if usage.cached is None else 0
        if price:
            self._breakdown.hour_cache_saving += compute_hour_cache_saving(request, price, drop)
        self._bill_request(request, price, drop)

    def _count_tokens(self, request: Entry, usage: Usage) -> None:
        report, cached = self._report, usage.cached or 0
        if (model := request.model or UNNAMED_MODEL) not in report.models:
            report.models.append(model)
        self._last_billed_seq = request.seq
        report.first_activity = report.first_activity or request.time
        report.requests += 1
        report.failed_attempts += request.type == entries.FAILED_ATTEMPT
        report.uncached_tokens += usage.uncached
        report.cached_tokens += cached
        report.cache_write_tokens += request.cache_write_tokens
        report.output_tokens += request.output_tokens
        self._series.cached.append(cached)
        self._series.uncached.append(usage.uncached)
        if cached:
            self._breakdown.hit_counts[usage.provider, request.model] += 1

    def _bill_request(self, request: Entry, price: Price | None, drop: Drop | None) -> None:
        report, cost = self._report, self._prices.get_cost(request)
        if warning := self._prices.get_price_warning(request):
            self._price_warnings[warning] = None
        unpriced_count = int(cost is None)
        report.unpriced_requests += unpriced_count
        cost = cost or 0
        report.cost = (report.cost or 0) + cost
        report.tool_cost += cost if request.reason == entries.TOOL_USAGE else 0
        report.unbilled_list_cost += self._prices.get_unbilled_list_cost(request)
        price = price or self._prices.get_assumed_price(request) or Price(0, 0, 0)
        split = _split_cost(request, cost, price, drop.rebilled_tokens if drop else 0)
        charge = Group("", cost, 1, request.input_tokens, request.output_tokens, split, unpriced_count)
        key = format_date(request.time) or "no date", request.model or UNNAMED_MODEL
        add_to_group(self._breakdown.days_and_models, key, charge)
        self._attributor.charge_request(request, split)


def _split_cost(request: Entry, cost: float, price: Price, rebilled_tokens: int) -> CostSplit:
    uncached, written = request.usage.uncached if request.usage else 0, request.cache_write_tokens
    rebilled_written = min(rebilled_tokens, written)
    remainder = cost - price.compute_cost(request)
    return CostSplit(
        cached_input=price.compute_token_cost(request.input_tokens - uncached, 0, 0),
        new_input=price.compute_token_cost(0, uncached - rebilled_tokens, 0, written - rebilled_written),
        rebilled_input=price.compute_token_cost(0, rebilled_tokens, 0, rebilled_written),
        output=price.compute_token_cost(0, 0, request.output_tokens),
        other=remainder if abs(remainder) > _MIN_OTHER_COST else 0,
    )


def _extract_title(text: str) -> str | None:
    """Return the start of `text`, on one line. Return None for a harness's markup or a slash command."""
    title = " ".join(text[: 10 * _MAX_TITLE_CHARS].split())
    title = title[:_MAX_TITLE_CHARS] + "…" * (len(title) > _MAX_TITLE_CHARS)
    return title if title and not re.match(r"<|/[\w:-]+$|\[[^]]*]$", title) else None
