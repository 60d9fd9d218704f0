"""Prices the prefix audit's breaks and groups them, for `status`."""

from collections import defaultdict
from collections.abc import Iterator

from cachesafe import pluralize_count
from cachesafe.wire import PrefixBreak, Usage
from cachesafectl.logs import entries
from cachesafectl.report.prices import Currency, Prices

_MAX_LISTED_GROUPS = 10


def estimate_break_cost(found: PrefixBreak) -> float | None:
    """Return the list-price premium in dollars of `found.rebilled_tokens` over cached tokens."""
    tokens = found.rebilled_tokens
    usage = Usage(tokens, provider=found.provider)
    request = entries.Entry(0, entries.REPLY, found.time, usage=usage, model=found.model)
    price = Prices().get_price(request, tokens)
    return price.compute_miss_premium(tokens, tokens) if price else None


def format_breaks(breaks: list[PrefixBreak], *, by_part: bool) -> Iterator[str]:
    """Yield a line for each of the costliest locations of `breaks` or, with `by_part`, for each part."""
    groups: defaultdict[object, list[PrefixBreak]] = defaultdict(list)
    for found in breaks:
        groups[found.part if by_part else found.describe()].append(found)
    costliest = sorted(groups.values(), key=_sum_breaks, reverse=True)
    for group in costliest[:_MAX_LISTED_GROUPS]:
        is_uniform = len({found.describe() for found in group}) == 1
        yield (
            f"{pluralize_count(len(group), 'prefix break')}{'' if is_uniform else ', the latest'}:"
            f" {group[-1].describe()}; {_format_total(group)}"
        )
    if others := [found for group in costliest[_MAX_LISTED_GROUPS:] for found in group]:
        subject = pluralize_count(len(others), "other prefix break")
        yield f"{subject}: {_format_total(others)}; --json lists all"


def _sum_breaks(breaks: list[PrefixBreak]) -> tuple[float, int]:
    """Return the cost and the tokens of `breaks`."""
    return sum(found.cost or 0 for found in breaks), sum(found.rebilled_tokens for found in breaks)


def _format_total(breaks: list[PrefixBreak]) -> str:
    cost, tokens = _sum_breaks(breaks)
    qualifier = "" if all(found.is_measured for found in breaks) else "about "
    cost_clause = f", {Currency().format_amount(cost)} extra" if cost else ""
    return f"{qualifier}{tokens:,} tokens billed again{cost_clause}"
