"""Formats reports as sentences and table rows, for the terminal and the HTML report."""

import re
from collections import defaultdict

from cachesafe import pluralize_count
from cachesafectl.logs.subjects import format_subject
from cachesafectl.output import clip_text, format_date, format_percent
from cachesafectl.report.collector import SessionCollection
from cachesafectl.report.findings import Finding, explain_drop
from cachesafectl.report.model import Drop, Group, ResultCost, SessionReport, sum_splits
from cachesafectl.report.prices import PRICE_SOURCE, Currency, format_bill
from cachesafectl.report.tables import Amount, Table, build_table, clip_title
from cachesafectl.report.totals import Dimension, SessionTree
from cachesafectl.session_selection import abbreviate_ids

MAX_LISTED_ROWS = 10
SPLIT_LABELS = {
    "cached_input": "cached input",
    "new_input": "new input",
    "rebilled_input": "input billed again",
    "output": "output",
    "other": "other fees",
}

_MAX_LISTED_SEQS = 8
_MAX_NAME_CHARS = 40
_MAX_KEY_CHARS = 60
_COUNT_PATTERN = re.compile(r"(?<!\S)\d[\d,]*(?= )")
_TOOL_LEGEND = (
    "Each row pays for every request that carried its text. The prompt is the system prompt, the tool"
    " definitions and injected context; the model is its replies, as output and then as input."
)


def format_split(reports: list[SessionReport], currency: Currency) -> Table:
    split, total = sum_splits(reports), sum(report.cost or 0 for report in reports)
    rebilled_tokens = sum(drop.rebilled_tokens for report in reports for drop in report.cache_drops)
    token_counts = {
        "cached_input": sum(report.cached_tokens for report in reports),
        "new_input": sum(report.uncached_tokens for report in reports) - rebilled_tokens,
        "rebilled_input": rebilled_tokens,
        "output": sum(report.output_tokens for report in reports),
    }
    rows: list[list[str | Amount]] = [
        [label, *_format_share(getattr(split, name), total), _format_count(token_counts.get(name))]
        for name, label in SPLIT_LABELS.items()
        if name in token_counts or split.other
    ]
    return build_table(("paid for", ">cost", ">share", ">tokens"), rows, currency)


def format_findings_summary(findings: list[Finding], reports: list[SessionReport], currency: Currency) -> str:
    """Return the sentence that relates the costs of `findings` to the bill of `reports`."""
    if not findings:
        return "The logs show no cache drop."
    extra_cost = sum(finding.cost or 0 for finding in findings)
    if extra_cost <= 0:
        return "Input was billed again for these causes:"
    share = extra_cost / sum(report.cost or 0 for report in reports)
    return (
        f"Input billed again cost {currency.format_amount(extra_cost)} more than cached input would have"
        f" ({share:.0%} of the bill):"
    )


def format_findings(findings: list[Finding], currency: Currency, show_all: bool) -> Table:
    """Return the cost, the description and the next step of the costliest `findings`."""
    rows: list[list[str | Amount]] = [
        [Amount(finding.cost), *_describe_finding(finding, currency)]
        for finding in findings[: None if show_all else MAX_LISTED_ROWS]
    ]
    footer = format_unlisted_count(len(rows), len(findings), "cheaper finding")
    return build_table((">extra cost", "cause", "next step"), rows, currency, footer)


def format_groups(groups: list[Group], dimension: Dimension, currency: Currency, show_all: bool) -> Table:
    total = sum(group.cost for group in groups)
    rows = [_format_group_row(group, total) for group in groups[: None if show_all else MAX_LISTED_ROWS]]
    footer = format_unlisted_count(len(rows), len(groups), f"cheaper {dimension}")
    footer += [_TOOL_LEGEND] if dimension == "tool" else []
    middle_columns = (">count",) if dimension == "tool" else (">billed again", ">requests")
    columns = (dimension, ">cost", ">share", *middle_columns, ">input tokens")
    return build_table(columns, rows, currency, footer)


def format_results(results: list[ResultCost], collection: SessionCollection) -> Table:
    short_ids = abbreviate_ids(report.session for report in collection.reports)
    rows: list[list[str | Amount]] = [
        [
            Amount(result.cost or None),
            f"{result.chars:,}",
            f"{result.requests:,}",
            short_ids[result.session],
            clip_text(result.tool, _MAX_NAME_CHARS),
            format_subject(result.subject),
        ]
        for result in results
    ]
    columns = (">cost", ">chars", ">requests", "session", "tool", "command or file")
    return build_table(columns, rows, collection.prices.currency)


def format_sessions(reports: list[SessionReport], currency: Currency, show_all: bool) -> Table:
    short_ids = abbreviate_ids(report.session for report in reports)
    listed = reports if show_all else [report for report in reports if report.requests][:MAX_LISTED_ROWS]
    rows: list[list[str | Amount]] = [
        [
            short_ids[report.session],
            report.date or "-",
            Amount(report.cost),
            Amount(None if report.cost is None else report.split.rebilled_input),
            f"{report.requests:,}",
            _format_title(report),
        ]
        for report in listed
    ]
    footer = format_unlisted_count(len(rows), len(reports), "cheaper session")
    columns = ("session", "date", ">cost", ">billed again", ">requests", "title")
    return build_table(columns, rows, currency, footer)


def format_drops(drops: list[Drop], currency: Currency, show_all: bool) -> Table:
    """List the `MAX_LISTED_ROWS` costliest `drops`, or all if `show_all`, in request order."""
    costliest = sorted(drops, key=lambda drop: (drop.rebilled_cost or 0, drop.rebilled_tokens), reverse=True)
    listed = sorted(costliest[: None if show_all else MAX_LISTED_ROWS], key=lambda drop: drop.request)
    return build_table(
        (">request", ">seq", "cause", ">re-billed", ">extra cost", "explanation"),
        [_format_drop_row(drop) for drop in listed],
        currency,
        format_unlisted_count(len(listed), len(drops), "cheaper drop"),
    )


def format_date_range(reports: list[SessionReport]) -> str | None:
    times = [time for report in reports for time in (report.first_activity, report.last_activity) if time]
    dates = dict.fromkeys(map(format_date, (min(times), max(times)))) if times else {}
    return " to ".join(filter(None, dates)) or None


def format_statistics(report: SessionReport, currency: Currency) -> list[str]:
    cost = (
        "" if report.cost is None else f"{format_bill(report.cost, report.unbilled_list_cost, currency)} for "
    )
    request_details = f" ({report.failed_attempts:,} failed)" if report.failed_attempts else ""
    if report.cost is not None and report.unpriced_requests:
        request_details += f" ({report.unpriced_requests:,} with no price)"
    refused_count = len(report.refused_rewrites)
    rewrite_details = (
        f" ({report.delivered_rewrites:,} after delivery; cachesafe would refuse {refused_count:,})"
    )
    return [
        f"{cost}{pluralize_count(report.requests, 'request')}{request_details},"
        f" hit rate {format_percent(report.hit_rate)}."
        f" Tokens: {report.cached_tokens:,} cached, {report.uncached_tokens:,} uncached,"
        f" {report.output_tokens:,} output.",
        f"Results: {report.results_whole:,} admitted uncut, {report.results_cut:,} admitted cut,"
        f" {report.results_replaced:,} replaced{rewrite_details if report.results_replaced else ''}.",
    ]


def format_unlisted_count(listed_count: int, total_count: int, noun: str) -> list[str]:
    if listed_count >= total_count:
        return []
    return [f"{pluralize_count(total_count - listed_count, noun)} not listed; --all lists them."]


def format_notes(trees: list[SessionTree]) -> list[str]:
    """Return the notes of `trees`, merging those that differ only in a count."""
    occurrences: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for index, tree in enumerate(trees):
        for session in (tree.root, *tree.subagents):
            for note in (session.saving or session.report).notes:
                # The count also selects a singular or a plural noun.
                key = re.sub(r"(ies|y|s)\b", "", _COUNT_PATTERN.sub("", note, count=1))
                occurrences[key].append((index, note))
    short_ids = abbreviate_ids(tree.report.session for tree in trees)
    lines = []
    for pairs in occurrences.values():
        session_count, first_id = len(dict(pairs)), short_ids[trees[pairs[0][0]].report.session]
        scope = first_id if session_count == 1 else pluralize_count(session_count, "session")
        scope_clause = f", on {scope}" if len(trees) > 1 else ""
        lines.append(f"Note{scope_clause}: {_merge_counts([note for _, note in pairs])}.")
    return lines


def format_price_notes(collection: SessionCollection) -> list[str]:
    prices = collection.prices
    models = {model.casefold() for report in collection.reports for model in report.models}
    rate = prices.currency.per_dollar
    rate_clause = "" if rate == 1 else f", at {rate} {prices.currency.code} to the dollar"
    lines = [
        f"No request used {model}, for which a price was given."
        for model in prices.given.keys() - prices.used_models
    ]
    if rate and models - prices.given.keys():
        exception_clause = ", except those that you gave" if prices.used_models else ""
        source = PRICE_SOURCE + rate_clause
        lines.append(f"Costs are as logged, or else at list prices at the time ({source}){exception_clause}.")
    return lines


def format_total(reports: list[SessionReport], currency: Currency) -> str:
    costs = [report.cost for report in reports if report.cost is not None and report.requests]
    unpriced_count = sum(report.unpriced_requests for report in reports)
    sessions = pluralize_count(len(reports), "session")
    requests = pluralize_count(sum(report.requests for report in reports), "request")
    if unpriced_count and not costs:
        return f"{sessions} made {requests}, at no known price."
    unpriced_clause = (
        f", not counting {pluralize_count(unpriced_count, 'request')} with no price" if unpriced_count else ""
    )
    total = format_bill(sum(costs), sum(report.unbilled_list_cost for report in reports), currency)
    return f"{sessions} cost {total} for {requests}{unpriced_clause}."


def _format_title(report: SessionReport) -> str:
    title = report.title or clip_text(report.project or report.path, _MAX_NAME_CHARS)
    if report.subagents:
        title = f"(+{pluralize_count(len(report.subagents), 'subagent')}) {title}"
    return clip_title(f"(subagent) {title}" if report.parent else title, _MAX_KEY_CHARS)


def _format_group_row(group: Group, total: float) -> list[str | Amount]:
    if group.unpriced_requests and group.unpriced_requests == group.requests:
        total = 0  # Its cost is unknown, not zero.
    return [
        clip_text(group.key, _MAX_KEY_CHARS),
        *_format_share(group.cost, total),
        *([Amount(group.split.rebilled_input if total else None)] if group.split else []),
        _format_count(group.requests or None),
        f"{group.input_tokens:,}",
    ]


def _format_share(cost: float, total: float) -> list[str | Amount]:
    return [Amount(cost), f"{cost / total:.0%}"] if total else ["-", "-"]


def _format_count(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def _merge_counts(notes: list[str]) -> str:
    """Return the one of `notes` with the highest count, with the range of all counts in its place."""
    matches = filter(None, map(_COUNT_PATTERN.search, notes))
    notes_by_count = {int(match[0].replace(",", "")): match.string for match in matches}
    if len(notes_by_count) < 2:
        return notes[0]
    return _COUNT_PATTERN.sub(
        rf"{min(notes_by_count):,} to \g<0>", notes_by_count[max(notes_by_count)], count=1
    )


def _describe_finding(finding: Finding, currency: Currency) -> tuple[str, str]:
    counts = f"{pluralize_count(finding.requests, 'request')}, {finding.rebilled_tokens:,} tokens"
    next_step = f"{finding.next_step}."
    if finding.saving:
        qualifier = "at most" if finding.is_upper_bound else "about"
        next_step += f" That would have saved {qualifier} {currency.format_amount(finding.saving)}."
    elif finding.saving == 0 and finding.cost:
        next_step = "Nothing; the cache had expired anyway."
    return f"{finding.cause}: {finding.explanation} ({counts}).", next_step


def _format_drop_row(drop: Drop) -> list[str | Amount]:
    explanation = explain_drop(drop)
    if drop.cause == "prune":
        unlisted_count = len(drop.rewritten_seqs) - _MAX_LISTED_SEQS
        explanation += f" at {', '.join(map(str, drop.rewritten_seqs[:_MAX_LISTED_SEQS]))}"
        explanation += f" and {unlisted_count} more" if unlisted_count > 0 else ""
    elif drop.cause == "idle":
        explanation += f" ({drop.idle_seconds // 60:,} minutes)"
    elif drop.request_count > 1:
        explanation += f" ({drop.request_count:,} requests)"
    return [
        str(drop.request),
        str(drop.seq),
        drop.cause,
        f"{drop.rebilled_tokens:,}",
        Amount(drop.rebilled_cost),
        explanation,
    ]
