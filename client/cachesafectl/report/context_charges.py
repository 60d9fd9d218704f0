"""Accumulates what each item of a context costs, over the requests that carry it.

The cache holds a prefix, so the first tokens of a request pay the cached rate and the rest pay a premium.
Charging a request takes logarithmic time: the rates are running sums, which `settle_charges` distributes.
"""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate


@dataclass(slots=True)
class Item:
    seq: int
    key: str
    tokens: float
    cost: float = 0
    input_tokens: float = 0
    request_count: int = 0


class ContextCharges:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self._end_offsets: list[float] = []
        self._premiums: list[float] = []
        """By index, a rate that applies to that item and to all later ones."""
        self._rate = self._premium_sum = self._scale_sum = 0.0
        self._request_count = 0

    @property
    def total_tokens(self) -> float:
        return self._end_offsets[-1] if self._end_offsets else 0

    def append_item(self, item: Item) -> None:
        # `settle_charges` adds the running sums to every item, so subtract their current values.
        self._add_charges(item, self._premium_sum, sign=-1)
        self._end_offsets.append(self.total_tokens + item.tokens)
        self._premiums.append(0)
        self.items.append(item)

    def charge_request(self, cached: int, cached_cost: float, uncached: int, uncached_cost: float) -> None:
        """Charge the costs of `cached` and `uncached` tokens, scaling the items to their sum."""
        scale = (cached + uncached) / self.total_tokens
        rate = cached_cost / cached * scale if cached else 0
        self._rate += rate
        self._scale_sum += scale
        self._request_count += 1
        if not uncached:
            return
        premium, boundary = uncached_cost / uncached * scale - rate, cached / scale
        index = bisect_right(self._end_offsets, boundary, hi=len(self.items) - 1)
        item = self.items[index]
        item.cost -= premium * (item.tokens - (self._end_offsets[index] - boundary))  # Its cached part.
        self._premiums[index] += premium
        self._premium_sum += premium

    def settle_charges(self) -> list[Item]:
        """Bring each item's figures up to date, then remove and return all items."""
        items = self.items
        for item, premium in zip(items, accumulate(self._premiums), strict=True):
            self._add_charges(item, premium, sign=1)
        self.items, self._end_offsets, self._premiums = [], [], []
        self._premium_sum = 0
        return items

    def _add_charges(self, item: Item, premium: float, sign: int) -> None:
        item.cost += sign * item.tokens * (self._rate + premium)
        item.input_tokens += sign * item.tokens * self._scale_sum
        item.request_count += sign * self._request_count
