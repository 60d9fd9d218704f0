"""A simulated prefix cache and its token accounting."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

CHARS_PER_TOKEN = 3
"""As measured in a production session."""

CACHED_PRICE_RATIO = 1 / 50


class Charge(NamedTuple):
    uncached: int
    cached: int


@dataclass
class Bill:
    charges: list[Charge] = field(default_factory=list)
    summary_count: int = 0
    overflow_count: int = 0
    rewritten_call_ids: set[str] = field(default_factory=set)
    """The calls whose result differed between two requests."""

    @property
    def uncached_tokens(self) -> int:
        return sum(charge.uncached for charge in self.charges)

    @property
    def cached_tokens(self) -> int:
        return sum(charge.cached for charge in self.charges)

    @property
    def input_cost(self) -> float:
        """The input cost, in units of one uncached token."""
        return self.uncached_tokens + self.cached_tokens * CACHED_PRICE_RATIO


class Unit(NamedTuple):
    """A part of a request that the cache matches entirely or not at all."""

    role: str
    content: Any


class PrefixCache:
    """Matches the longest prefix of units that a request shares with any earlier one. Never expires."""

    def __init__(self) -> None:
        self._prefix_hashes: set[int] = set()
        self._request_hashes: set[int] = set()

    def charge_request(self, model: str, units: list[Unit], max_tokens: int) -> Charge | None:
        """Cache `units` and return their token counts. Return None, caching nothing, above `max_tokens`."""
        prefix_hash, prefix_hashes = hash(model), []
        total_chars = cached_chars = 0
        is_reply = False
        for role, content in units:
            # DeepSeek caches replies too: in a production session, only the tool results missed.
            is_reply = role == "assistant" and (is_reply or prefix_hash in self._request_hashes)
            text = msgspec.json.encode(content).decode()
            prefix_hash = hash((prefix_hash, text))
            prefix_hashes.append(prefix_hash)
            total_chars += len(text)
            if is_reply or prefix_hash in self._prefix_hashes:
                cached_chars = total_chars
        if total_chars // CHARS_PER_TOKEN > max_tokens:
            return None
        self._prefix_hashes.update(prefix_hashes)
        self._request_hashes.add(prefix_hash)
        return Charge((total_chars - cached_chars) // CHARS_PER_TOKEN, cached_chars // CHARS_PER_TOKEN)
