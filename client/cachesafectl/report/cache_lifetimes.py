"""The minimum prompt cache lifetimes that model vendors document, and the value of a longer one."""

import re
from functools import cache

from cachesafectl.logs.entries import Entry
from cachesafectl.report.model import Drop
from cachesafectl.report.prices import HOUR_WRITE_MULTIPLIER, Price, find_listing

_DEFAULT_MINUTES = 60
_MINUTES_BY_VENDOR = {"anthropic": 5, "openai": 5, "deepseek": 120}
_MINUTES_BY_MODEL_PATTERN = {
    r"claude": 5,
    r"gpt-(5\.[6-9]|[6-9])": 30,  # GPT-5.6 and later.
    r"(^|kimi-)k[3-9]": 5,  # Kimi K3 and later.
}
"""Searched anywhere in the model's name, because Bedrock and gateways add prefixes and suffixes."""


@cache
def get_cache_minutes(model: str | None) -> int:
    """Return the idle time after which a cache entry of `model` may have expired."""
    for pattern, minutes in _MINUTES_BY_MODEL_PATTERN.items():
        if re.search(pattern, model or "", re.IGNORECASE):
            return minutes
    listing = find_listing(Entry(0, "", model=model))
    return _MINUTES_BY_VENDOR.get(listing.provider.id if listing else "", _DEFAULT_MINUTES)


def compute_hour_cache_saving(request: Entry, price: Price, drop: Drop | None) -> float:
    """Return what one-hour cache writes would have saved on `request`, whose cache drop is `drop`."""
    written_tokens = request.cache_write_tokens
    if request.caches_for_an_hour or not written_tokens or get_cache_minutes(request.model) != 5:
        return 0
    saving = 0.0
    if drop and drop.cause == "idle" and drop.idle_seconds < 3600:
        saving, written_tokens = drop.rebilled_cost or 0, max(written_tokens - drop.rebilled_tokens, 0)
    premium = HOUR_WRITE_MULTIPLIER * price.uncached - (price.written or price.uncached)
    return saving - written_tokens * premium / 1e6
