"""Formats savings as sentences and table rows, for the terminal."""

from collections.abc import Iterable

from cachesafe import pluralize_count
from cachesafectl.logs.subjects import format_subject
from cachesafectl.output import clip_text
from cachesafectl.replay.estimate import Saving
from cachesafectl.report.prices import Currency, format_bill
from cachesafectl.report.tables import Amount
from cachesafectl.session_selection import abbreviate_ids

SMALL_SAVING_FRACTION = 0.03
"""A saving below this fraction of stock's cost is within the replay's margin of error."""

COLUMNS = ("session", "project", "ran", ">stock", ">cachesafe", ">saved", ">extra requests")
CUT_COLUMNS = ("session", "tool", ">before", ">after", "command or file")
METHOD_NOTES = (
    "The bill is from the logged costs and token counts. The rest is estimated, by replaying each session.",
    "Extra requests are a lower bound: they count only text that the model referenced in its replies.",
)

_MAX_PROJECT_CHARS = 24
_MAX_TOOL_CHARS = 24
_LISTED_CUT_COUNT = 10


def format_headline(savings: list[Saving], currency: Currency, window: int | None = None) -> list[str]:
    """Return the summary of `savings`. The first line is complete by itself, for use as a heading."""
    priced = [saving for saving in savings if saving.bill is not None]
    if not any(saving.steps and saving.bill for saving in priced):
        return _format_token_saving(savings, currency)
    lines = [_format_summary(priced, currency, window), *_format_assessment(priced)]
    groups = {
        has_cuts: [saving for saving in priced if saving.ran_with_cachesafe == has_cuts]
        for has_cuts in (True, False)
    }
    if all(groups.values()):
        for label, has_cuts in (("Run with cachesafe", True), ("Run without", False)):
            lines.append(f"{label}: {_format_summary(groups[has_cuts], currency, window)}")
    if unpriced_count := len(savings) - len(priced):
        lines.append(f"This excludes {pluralize_count(unpriced_count, 'session')} with no price.")
    if unpriced_count := sum(saving.unpriced_requests for saving in priced):
        lines.append(f"The bill excludes {pluralize_count(unpriced_count, 'request')} with no price.")
    return lines


def format_breakdown(savings: list[Saving], currency: Currency) -> list[str]:
    """Return the lines that split `savings` into cuts and refused rewrites."""
    priced = [saving for saving in savings if saving.bill]
    if not priced:
        return []
    cut_count = sum(saving.cuts for saving in priced)
    rewrite_count = sum(saving.stock_rewrites for saving in priced)
    by_cuts = _sum_costs(saving.saved_by_cuts for saving in priced)
    by_refusals = _sum_costs(saving.saved_by_refusals for saving in priced)
    stock_count = sum(saving.stock_summaries for saving in priced)
    cachesafe_count = sum(saving.cachesafe_summaries for saving in priced)
    lines = [
        f"From cuts: {currency.format_amount(by_cuts)}"
        f" ({pluralize_count(cut_count, 'result')} cut before being sent).",
        f"From refused rewrites: {currency.format_amount(by_refusals)}"
        f" (stock rewrites {pluralize_count(rewrite_count, 'result')} after sending).",
    ]
    if stock_count or cachesafe_count:
        lines.append(f"Summaries: {stock_count:,} stock, {cachesafe_count:,} with cachesafe.")
    return lines


def format_rows(listed: Iterable[Saving], savings: list[Saving]) -> list[list[str | Amount]]:
    """Return a row for each of `listed`, with an abbreviated id that is unique among all `savings`."""
    short_ids = abbreviate_ids(saving.session for saving in savings)
    return [_format_row(saving, short_ids[saving.session]) for saving in listed]


def _format_row(saving: Saving, short_id: str) -> list[str | Amount]:
    stock_cost, cachesafe_cost = saving.stock_cost, saving.cachesafe_cost
    project = saving.project or "-"
    return [
        short_id,
        project if len(project) <= _MAX_PROJECT_CHARS else "…" + project[1 - _MAX_PROJECT_CHARS :],
        "cachesafe" if saving.ran_with_cachesafe else "stock",
        Amount(stock_cost),
        Amount(cachesafe_cost),
        f"{1 - cachesafe_cost / stock_cost:z.1%}" if stock_cost and cachesafe_cost is not None else "-",
        f"{saving.extra_requests:,}",
    ]


def format_cut_rows(savings: list[Saving], show_all: bool) -> list[list[str]]:
    """Return a row for each of the cuts that remove the most characters, or with `show_all` for every cut."""
    short_ids = abbreviate_ids(saving.session for saving in savings)
    cuts = [(saving.session, cut) for saving in savings for cut in saving.cut_results]
    cuts.sort(key=lambda pair: -pair[1].saved_chars)
    return [
        [
            short_ids[session],
            clip_text(cut.tool, _MAX_TOOL_CHARS) + " (repeat)" * cut.is_repeat,
            f"{cut.chars_before:,}",
            f"{cut.chars_after:,}",
            format_subject(cut.subject),
        ]
        for session, cut in (cuts if show_all else cuts[:_LISTED_CUT_COUNT])
    ]


def _format_total(savings: list[Saving], currency: Currency) -> str:
    list_cost = sum(saving.unbilled_list_cost for saving in savings)
    return format_bill(_sum_costs(saving.bill for saving in savings), list_cost, currency)


def _format_summary(savings: list[Saving], currency: Currency, window: int | None) -> str:
    stock_cost, saved_cost = _sum_stock_cost_and_saving(savings)
    bill = f"{pluralize_count(len(savings), 'session')} cost {_format_total(savings, currency)}"
    stock_text = currency.format_amount(stock_cost)
    window_clause = f"on a window of {window:,} tokens, where stock costs {stock_text}, " if window else ""
    ran_with_cachesafe = {saving.ran_with_cachesafe for saving in savings}
    saving_verb, loss_verb = (
        ("saved", "added")
        if ran_with_cachesafe == {True} and not window
        else ("would have saved", "would have added")
    )
    if len(ran_with_cachesafe) > 1:
        saving_verb, loss_verb = "saves", "adds"
    # The percentage is relative to stock's cost, which is not the bill of a session run with cachesafe.
    base_clause = f" of stock's {stock_text}" if True in ran_with_cachesafe and not window else ""
    amount = (
        f"about {currency.format_amount(abs(saved_cost))} ({abs(saved_cost) / stock_cost:.1%}{base_clause})"
        if stock_cost and saved_cost
        else "nothing"
    )
    verb = loss_verb if saved_cost < 0 else saving_verb
    return f"{bill}; {window_clause}cachesafe {verb} {amount}, {_format_extra_requests(savings)}."


def _format_assessment(savings: list[Saving]) -> list[str]:
    stock_cost, saved_cost = _sum_stock_cost_and_saving(savings)
    if saved_cost < 0:
        return ["In these sessions cachesafe costs more than it saves."]
    if saved_cost > SMALL_SAVING_FRACTION * stock_cost:
        return []
    if not any(saving.cuts or saving.stock_rewrites for saving in savings):
        return ["These sessions have no result that cachesafe cuts, and no rewrite to refuse."]
    return ["That is a small saving: in these sessions cachesafe makes little difference."]


def _format_token_saving(savings: list[Saving], currency: Currency) -> list[str]:
    sessions = pluralize_count(len(savings), "session")
    if not any(saving.steps for saving in savings):
        return [f"{sessions} made no request, so there is nothing to save."]
    tokens = sum(saving.saved_input_tokens for saving in savings)
    change = f"{abs(tokens):,} {'more' if tokens < 0 else 'fewer'} input tokens"
    bill = f"{sessions} cost {_format_total(savings, currency)}"
    if any(saving.unpriced_requests for saving in savings):
        bill = f"The bill of {sessions} is unknown"
    return [f"{bill}; cachesafe means about {change}, {_format_extra_requests(savings)}."]


def _format_extra_requests(savings: list[Saving]) -> str:
    extra_count = sum(saving.extra_requests for saving in savings)
    steps = pluralize_count(sum(saving.steps for saving in savings), "step")
    if extra_count < 0:
        return f"with {pluralize_count(-extra_count, 'request')} fewer in {steps}"
    requests = pluralize_count(extra_count, "extra request") if extra_count else "no extra request"
    return f"with {requests} in {steps}"


def _sum_stock_cost_and_saving(savings: list[Saving]) -> tuple[float, float]:
    stock_cost = _sum_costs(saving.stock_cost for saving in savings)
    return stock_cost, stock_cost - _sum_costs(saving.cachesafe_cost for saving in savings)


def _sum_costs(amounts: Iterable[float | None]) -> float:
    return sum(amount or 0 for amount in amounts)
