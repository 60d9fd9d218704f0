"""Token prices, in order of precedence: the user's `--price`, the logged cost, the list price."""

import math
import re
import time
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple

import genai_prices
from genai_prices.types import PriceCalculation, TieredPrices

from cachesafectl.logs.entries import Entry

PRICE_SOURCE = f"genai-prices {genai_prices.__version__}"

_SYMBOLS = {"USD": "$", "CNY": "¥", "EUR": "€", "GBP": "£"}
_CURRENCY_ALIASES = {"RMB": "CNY", "YUAN": "CNY", "元": "CNY"} | {
    symbol: code for code, symbol in _SYMBOLS.items()
}
_MAX_PRICE = 1e9
"""Above any real price or exchange rate, and small enough that no bill overflows."""
_MIN_TWO_DECIMAL_AMOUNT = 0.1
HOUR_WRITE_MULTIPLIER = 2
"""Applies to the input price. Anthropic and Moonshot charge it, and gateways' listings omit it."""
_PRICE_KEYS = ("cache_read_mtok", "input_mtok", "output_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_LOCAL_PROVIDERS = ("ollama", "lmstudio", "lm-studio", "llama.cpp", "llamacpp", "vllm")

type _Route = tuple[str | None, str | None, str | None]
"""The provider, the model and the requested model."""


class Price(NamedTuple):
    """Prices per million tokens."""

    cached: float
    uncached: float
    output: float
    written: float | None = None
    """The price of a cache write. None if it equals `uncached`."""

    def compute_token_cost(self, cached: float, uncached: float, output: float, written: float = 0) -> float:
        """Return the cost of these token counts. `written` is the part of `uncached` written to the cache."""
        surcharge = 0 if self.written is None else written * (self.written - self.uncached)
        return (cached * self.cached + uncached * self.uncached + output * self.output + surcharge) / 1e6

    def compute_cost(self, request: Entry) -> float:
        uncached = request.usage.uncached if request.usage else 0
        cached = request.input_tokens - uncached
        return self.compute_token_cost(cached, uncached, request.output_tokens, request.cache_write_tokens)

    def compute_miss_premium(self, tokens: int, written_tokens: int) -> float:
        """Return the extra cost of `tokens` missing the cache, in a request that writes `written_tokens`."""
        return self.compute_token_cost(-tokens, tokens, 0, min(tokens, written_tokens))

    def scale_to_cost(self, request: Entry, cost: float, price: Price | None = None) -> Price | None:
        """Scale `price` (default: `self`) by `cost / self.compute_cost(request)`, if that is defined."""
        if cost == 0:
            return Price(0, 0, 0)
        if (unscaled_cost := self.compute_cost(request)) <= 0:
            return None
        factor = cost / unscaled_cost
        cached, uncached, output, written = price or self
        return Price(cached * factor, uncached * factor, output * factor, written and written * factor)


_TYPICAL_PRICE_RATIOS = Price(cached=0.1, uncached=1, output=5)
"""Splits the logged cost of a model that has no list price."""


class Currency(NamedTuple):
    code: str = "USD"
    per_dollar: float | None = 1
    """The exchange rate. None if the user gave none, in which case list prices cannot be used."""

    def format_amount(self, amount: float | None) -> str:
        return self.format_amounts([amount])[0]

    def format_amounts(self, amounts: Sequence[float | None]) -> list[str]:
        """Format a column of `amounts` with the same number of decimals, so that they align."""
        largest = max((abs(amount) for amount in amounts if amount), default=0)
        decimals = 4 if 0 < largest < _MIN_TWO_DECIMAL_AMOUNT else 2
        return ["-" if amount is None else self._format_rounded(amount, decimals) for amount in amounts]

    def _format_rounded(self, amount: float, decimals: int) -> str:
        symbol, unit = _SYMBOLS.get(self.code, self.code + " "), 10**-decimals
        if amount > 0 and round(amount, decimals) == 0:
            return f"<{symbol}{unit:.{decimals}f}"
        return f"{'-' * (round(amount, decimals) < 0)}{symbol}{abs(amount):,.{decimals}f}"


class GivenPrice(NamedTuple):
    model: str
    price: Price
    currency: str | None
    """The code of the currency symbol in the `--price` value, if it has one."""


class Prices:
    def __init__(self, given: tuple[GivenPrice, ...] = (), currency: Currency | None = None) -> None:
        self.currency = currency or Currency()
        self.given = {given_price.model.casefold(): given_price.price for given_price in given}
        self.used_models: set[str] = set()
        """The keys of `given` that have priced a request."""

    def get_cost(self, request: Entry) -> float | None:
        if price := self._get_given_price(request):
            return price.compute_cost(request)
        if (logged_cost := self._get_logged_cost(request)) is not None:
            return logged_cost
        return self._get_list_cost(request)

    def get_unbilled_list_cost(self, request: Entry) -> float:
        """Return the list-price cost of `request` if it is free and has no `--price`, else 0."""
        is_unbilled = self._get_logged_cost(request) == 0 and not self._get_given_price(request)
        return (self._get_list_cost(request) or 0) if is_unbilled else 0

    def get_price(self, request: Entry, input_tokens: int) -> Price | None:
        """Return the price of `request` at `input_tokens`. A logged cost scales the list price."""
        if price := self._get_given_price(request):
            return price
        price = self._get_list_price(request, input_tokens)
        if (logged_cost := self._get_logged_cost(request)) is None:
            return price
        logged_size_price = self._get_list_price(request, request.input_tokens) or Price(0, 0, 0)
        return logged_size_price.scale_to_cost(request, logged_cost, price)

    def get_assumed_price(self, request: Entry) -> Price | None:
        """Derive a price from the logged cost of `request`. Return None if it has a price, or no cost."""
        if self.get_price(request, request.input_tokens):
            return None
        cost = self.get_cost(request)
        return _TYPICAL_PRICE_RATIOS.scale_to_cost(request, cost) if cost else None

    def _get_given_price(self, request: Entry) -> Price | None:
        for model in filter(None, (request.model, request.requested_model)):
            if price := self.given.get(model.casefold()):
                self.used_models.add(model.casefold())
                return price
        return None

    def _get_logged_cost(self, request: Entry) -> float | None:
        """Return the logged cost in `currency`. Without one, a free model or a local provider implies 0."""
        if request.cost is None or request.cost < 0:
            is_local = request.usage and (request.usage.provider or "").casefold() in _LOCAL_PROVIDERS
            return 0 if is_local or (request.model or "").endswith(("-free", ":free")) else None
        rate = self.currency.per_dollar
        return None if request.cost and rate is None else request.cost * (rate or 0)

    def _get_list_cost(self, request: Entry) -> float | None:
        price = self._get_list_price(request, request.input_tokens)
        return price.compute_cost(request) + self._get_web_search_cost(request) if price else None

    def _get_web_search_cost(self, request: Entry) -> float:
        if not request.web_search_count or (listing := find_listing(request)) is None:
            return 0
        price = _get_tier_price(listing.model_price.web_searches_kcount, 0, self.currency.per_dollar or 0)
        return request.web_search_count * (price or 0) / 1000

    def _get_list_price(self, request: Entry, input_tokens: int) -> Price | None:
        """Return the list price at the time of `request`, in the tier for `input_tokens`."""
        minute = (request.time or time.time_ns() // 1_000_000) // 60_000
        list_prices, rate = _find_list_prices(_get_route(request), minute), self.currency.per_dollar
        if list_prices is None or rate is None:
            return None
        cached, uncached, output, written, hour_written = (
            _get_tier_price(price, input_tokens, rate) for price in list_prices
        )
        if request.caches_for_an_hour and uncached:
            short_fraction = request.short_cache_write_tokens / max(request.cache_write_tokens, 1)
            hour_written = hour_written or HOUR_WRITE_MULTIPLIER * uncached
            written = short_fraction * (written or uncached) + (1 - short_fraction) * hour_written
        return Price(uncached or 0 if cached is None else cached, uncached or 0, output or 0, written)

    def get_price_warning(self, request: Entry) -> str | None:
        """Return a warning if the price of `request` is unknown or may differ from the user's bill."""
        model, listing = request.model or "an unnamed model", find_listing(request)
        if self._get_given_price(request) or self._get_logged_cost(request) is not None:
            return None
        if listing is None and (request.cost or 0) <= 0:
            return f"no price is known for {model}; give one with --price"
        if listing is None or self.currency.per_dollar is None:
            return f"{model} has no price in {self.currency.code}; give --price, or a rate with --currency"
        provider = request.usage.provider if request.usage else None
        if provider and listing.provider.id not in provider and not _lookup_model(provider, listing.model.id):
            return f"{model} came through {provider}, and is priced as {listing.provider.name} lists it"
        return None


def format_bill(cost: float, unbilled_list_cost: float, currency: Currency) -> str:
    if not unbilled_list_cost:
        return currency.format_amount(cost)
    subject = "plus free requests worth " if cost else ""
    list_amount = currency.format_amount(unbilled_list_cost)
    return f"{currency.format_amount(cost)} ({subject}{list_amount} at list prices)"


def find_listing(request: Entry) -> PriceCalculation | None:
    return _find_route_listing(_get_route(request))


def _get_route(request: Entry) -> _Route:
    return request.usage.provider if request.usage else None, request.model, request.requested_model


@cache
def _find_route_listing(route: _Route) -> PriceCalculation | None:
    """Look up the model of `route` under its provider, then its vendor, then without a gateway prefix."""
    provider, *models = route
    for model in filter(None, models):
        name = model.removesuffix(":free")
        if (
            listing := _lookup_model(provider, name)
            or _lookup_model(None, name)
            or _lookup_model(None, re.split("[/:]", name)[-1])
        ):
            return listing
    return None


@lru_cache(maxsize=4096)
def _find_list_prices(route: _Route, minute: int) -> list[float | TieredPrices | None] | None:
    """Return the prices of `_PRICE_KEYS` in `minute`, since 1970. Prices change only on whole minutes."""
    if (listing := _find_route_listing(route)) is None:
        return None
    model_price = listing.model.get_prices(datetime.fromtimestamp(minute * 60, UTC))
    prices = (getattr(model_price, key) for key in _PRICE_KEYS)
    return [float(price) if isinstance(price, Decimal) else price for price in prices]


def parse_price(text: str) -> GivenPrice:
    """Parse a `--price` value. Raise ValueError if `text` is invalid or ambiguous."""
    # NFKC converts the full-width commas, digits and symbols of Chinese input methods.
    model, _, values = unicodedata.normalize("NFKC", text).removeprefix("\ufeff").rpartition("=")
    currency_codes = {_CURRENCY_ALIASES[symbol] for symbol in values if symbol in _CURRENCY_ALIASES}
    numbers = [_parse_number(value.strip().strip("$¥€£元")) for value in values.split(",")]
    if (
        not model.strip()
        or len(numbers) not in (3, 4)
        or len(currency_codes) > 1
        or any(map(math.isnan, numbers))
    ):
        raise ValueError(
            f"{text!r} is not MODEL=CACHED,UNCACHED,OUTPUT[,WRITTEN], such as deepseek-flash=0.003,0.15,0.60"
        )
    # With a decimal comma, "0,5,1,2" would otherwise be parsed as four prices.
    if len(numbers) == 4 and numbers[3] < numbers[1]:
        raise ValueError(
            f"{text!r} has a WRITTEN price below its UNCACHED price. Use a decimal point, not a comma"
        )
    return GivenPrice(model.strip(), Price(*numbers), next(iter(currency_codes), None))


def parse_currency(text: str) -> Currency:
    """Parse a `--currency` value. Raise ValueError if `text` is invalid."""
    name, has_rate, rate = unicodedata.normalize("NFKC", text).upper().partition("=")
    code = _CURRENCY_ALIASES.get(name.strip(), name.strip())
    if not re.fullmatch("[A-Z]{3}", code) or (has_rate and not _parse_number(rate) > 0):
        raise ValueError(f"{text!r} is not CODE or CODE=RATE, such as CNY or CNY=7.1 (to one US dollar)")
    return Currency(code, _parse_number(rate) if has_rate else 1 if code == "USD" else None)


@cache
def _lookup_model(provider: str | None, model: str) -> PriceCalculation | None:
    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider)
    except LookupError:
        return None


def _get_tier_price(
    price: float | Decimal | TieredPrices | None, input_tokens: int, rate: float
) -> float | None:
    if isinstance(price, TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base)
    return None if price is None else float(price) * rate


def _parse_number(text: str) -> float:
    """Parse `text` as a price or a rate. Return NaN if it is not a number or is out of range."""
    try:
        return float(text) if 0 <= float(text) < _MAX_PRICE else math.nan
    except ValueError:
        return math.nan
