"""Estimates what cachesafe would have saved, or did save, in one session.

The session is simulated with and without cachesafe. The simulations give only the ratio of the two costs. It
is applied to the logged bill, so one of the two costs is always a value that the user can verify.
"""

from contextlib import closing
from pathlib import Path

from msgspec import Struct

from cachesafe import pluralize_count
from cachesafe.places import find_places
from cachesafe.wire import RawConfig
from cachesafectl.failure import CommandError
from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs.entries import Entry
from cachesafectl.replay.cut_results import CutResult, list_cut_results
from cachesafectl.replay.originals import restore_originals
from cachesafectl.replay.policies import CachesafePolicy, LoggedPolicy, Policy
from cachesafectl.replay.references import find_references
from cachesafectl.replay.simulator import Replay, ReplayOutcome, UnguardedPolicy
from cachesafectl.replay.transcript import Transcript
from cachesafectl.report.model import SessionReport
from cachesafectl.report.prices import Price, Prices, find_listing
from cachesafed.api import ConfigError, parse_config

_DEFAULT_WINDOW = 200_000
_ZERO_PRICE = Price(0, 0, 0)


class Saving(Struct, kw_only=True):
    """One session in the output of `savings --json`. Costs are None if no request has a price."""

    session: str
    path: str
    project: str | None
    harness: str
    ran_with_cachesafe: bool
    window: int
    bill: float | None
    unpriced_requests: int
    unbilled_list_cost: float
    stock_cost: float | None
    cachesafe_cost: float | None
    saved_by_cuts: float | None
    saved_by_refusals: float | None
    saved_input_tokens: int
    steps: int
    extra_requests: int
    cuts: int
    stock_rewrites: int
    stock_summaries: int
    cachesafe_summaries: int
    cut_results: list[CutResult]
    notes: list[str]


class Estimator:
    def __init__(self, prices: Prices, window: int | None = None) -> None:
        """`window`, if given, overrides the context window of every session."""
        self._prices = prices
        self._window = window
        self._configs: dict[str, tuple[Path, RawConfig] | None] = {}

    @property
    def config_files(self) -> list[Path]:
        return [path for path, _ in filter(None, self._configs.values())]

    def estimate_saving(self, transcript: Transcript, report: SessionReport) -> Saving:
        """Simulate `transcript` with and without cachesafe, and scale both costs to the bill in `report`."""
        notes = list(report.notes)
        ran_with_cachesafe = any(item.is_cut for item in transcript.list_results())
        if ran_with_cachesafe:
            notes += _format_original_notes(*restore_originals(transcript, Path(find_places().state)))
        logged_window = _get_window(transcript, notes)
        window = self._window or logged_window
        replay = Replay(
            transcript, find_references(transcript), self._get_price, logged_window, transcript.peak_tokens
        )

        stock = replay.simulate(Policy(), window)
        policy, with_cachesafe = self._simulate_cachesafe(replay, window, ran_with_cachesafe)
        cuts_only = with_cachesafe
        if with_cachesafe.had_pressure:
            cuts_only = replay.simulate(UnguardedPolicy(policy, with_cachesafe), window)
        as_logged = with_cachesafe if ran_with_cachesafe else stock
        if window != logged_window:
            as_logged = replay.simulate(LoggedPolicy() if ran_with_cachesafe else Policy())

        requests = [step.request for step in transcript.list_steps()]
        if any(
            request.has_usage and request.cost and self._prices.get_assumed_price(request)
            for request in requests
        ):
            notes.append(
                "a model has a logged cost but no list price, so the saving assumes typical price ratios"
            )

        def scale_difference(
            replayed_cost: float, base_cost: float, offset: float | None = 0
        ) -> float | None:
            """Scale `replayed_cost - base_cost` to the bill, excluding `tool_cost`, and add `offset`."""
            if report.cost is None or offset is None:
                return None
            cost_fraction = (replayed_cost - base_cost) / as_logged.cost if as_logged.cost else 0
            return offset + (report.cost - report.tool_cost) * cost_fraction

        return Saving(
            session=report.session,
            path=report.path,
            project=report.project,
            harness=transcript.harness,
            ran_with_cachesafe=ran_with_cachesafe,
            window=window,
            bill=report.cost,
            unpriced_requests=report.unpriced_requests,
            unbilled_list_cost=report.unbilled_list_cost,
            stock_cost=scale_difference(stock.cost, as_logged.cost, report.cost),
            cachesafe_cost=scale_difference(with_cachesafe.cost, as_logged.cost, report.cost),
            saved_by_cuts=scale_difference(stock.cost, cuts_only.cost),
            saved_by_refusals=scale_difference(cuts_only.cost, with_cachesafe.cost),
            saved_input_tokens=round(stock.input_tokens - with_cachesafe.input_tokens),
            steps=stock.steps,
            extra_requests=with_cachesafe.extra_requests - stock.extra_requests,
            cuts=with_cachesafe.cuts,
            stock_rewrites=stock.rewrites,
            stock_summaries=stock.summaries,
            cachesafe_summaries=with_cachesafe.summaries,
            cut_results=list_cut_results(with_cachesafe),
            notes=notes,
        )

    def _simulate_cachesafe(
        self, replay: Replay, window: int, ran_with_cachesafe: bool
    ) -> tuple[Policy, ReplayOutcome]:
        """Return the policy that models cachesafe on `window`, and its outcome."""
        if ran_with_cachesafe and window == replay.logged_window:
            return LoggedPolicy(), replay.simulate(LoggedPolicy())
        config = self._get_config(replay.transcript.harness)
        with closing(CachesafePolicy(replay.transcript, config)) as policy:
            return policy, replay.simulate(policy, window)

    def _get_config(self, harness: str) -> RawConfig | None:
        """Return the user's validated config for `harness`, or None if there is none."""
        if harness not in self._configs:
            self._configs[harness] = HARNESSES[harness].read_user_config()
        if (user_config := self._configs[harness]) is None:
            return None
        try:
            parse_config(user_config[1])
        except ConfigError as error:
            raise CommandError(
                f"cannot use cachesafe's settings in {user_config[0]}: {error}. Fix that file."
            ) from error
        return user_config[1]

    def _get_price(self, request: Entry, input_tokens: int) -> Price:
        return (
            self._prices.get_price(request, input_tokens)
            or self._prices.get_assumed_price(request)
            or _ZERO_PRICE
        )


def _get_window(transcript: Transcript, notes: list[str]) -> int:
    """Return the context window of `transcript`. If it has to be assumed, append a note to `notes`."""
    if transcript.settings.window:
        return transcript.settings.window
    requests = [step.request for step in transcript.list_steps()]
    listing = find_listing(requests[-1]) if requests else None
    listed_window = listing.model.context_window if listing else None
    window = max([listed_window or _DEFAULT_WINDOW, *(request.input_tokens for request in requests)])
    if requests and not listed_window:
        notes.append(f"the context window is unknown, and assumed to be {window:,} tokens")
    return window


def _format_original_notes(missing_count: int, unknown_size_count: int) -> list[str]:
    notes = []
    if known_size_count := missing_count - unknown_size_count:
        notes.append(
            f"for {pluralize_count(known_size_count, 'cut')} the original is missing,"
            " so its size was read from the notice"
        )
    if unknown_size_count:
        notes.append(
            f"for {pluralize_count(unknown_size_count, 'cut')} the size of the original is unknown,"
            " so no saving is counted"
        )
    return notes
