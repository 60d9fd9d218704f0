"""The delivery rule: which results a request may already have carried.

A provider caches a prefix of each request, so a result that has been sent must never change. The plugin
cannot see requests, only the session's log, in which each event has a seq. An event is a *settlement* unless
the harness's dialect knows that it sends nothing. The seq of the latest settlement is the *watermark*.

A result below the watermark is *delivered*. One above it is *fresh*, but only if the ledger holds the entire
log. Anything else is *unprovable*. Only a fresh result may be pruned, so an unknown, lost or late event
never changes the history.
"""

from typing import NamedTuple

from cachesafe.wire import Event, State, Verdict
from cachesafed.dialects.dialect import EventTypes


class DeliveryState(NamedTuple):
    """The state of the delivery rule after a prefix of the log."""

    watermark: int | None = None
    has_prompt: bool = False
    has_updates: bool = False
    """The history contains prompt or tool updates, which a new request series would move to its start."""


class RecordedResult(NamedTuple):
    seq: int
    replaces: int | None = None


def apply_event(delivery_state: DeliveryState, event: Event, event_types: EventTypes) -> DeliveryState:
    if event.type != event_types.result and event.type not in event_types.non_settlement_types:
        return delivery_state._replace(watermark=event.seq)
    if event.type == event_types.prompt and event.replaces is None:
        return delivery_state._replace(has_prompt=True, has_updates=delivery_state.has_prompt)
    if event.type == event_types.update:
        return delivery_state._replace(has_updates=True)
    if event.starts_series:
        return delivery_state._replace(has_updates=False)
    return delivery_state


def get_result_state(
    result: RecordedResult | None, delivery_state: DeliveryState, *, is_up_to_date: bool
) -> State:
    """Classify `result`. `is_up_to_date` means that `delivery_state` covers the entire log."""
    if result is None:
        return "unprovable"
    if delivery_state.watermark is not None and result.seq < delivery_state.watermark:
        return "delivered"
    # The retry after an overflow sends a replacement without logging another settlement.
    if not is_up_to_date or result.replaces is not None:
        return "unprovable"
    return "fresh"


def evaluate_prune_request(
    result: RecordedResult | None,
    delivery_state: DeliveryState,
    *,
    is_up_to_date: bool,
    prompt_changing: bool = False,
    last_resort: bool = False,
) -> Verdict:
    state = get_result_state(result, delivery_state, is_up_to_date=is_up_to_date)
    if last_resort:
        return Verdict(is_up_to_date and state != "unprovable", state)
    # Any replacement starts a new request series, and moving an update invalidates the entire cache.
    return Verdict(state == "fresh" and not (delivery_state.has_updates or prompt_changing), state)


class LogPosition(NamedTuple):
    """How many events of a log the ledger holds, and which writer recorded them."""

    next_seq: int = 0
    writer: str | None = None

    def get_next_seq(self, writer: str | None) -> int:
        """Return 0 for a new `writer`: the previous one may have recorded events that it never flushed."""
        return self.next_seq if writer == self.writer else 0

    def is_up_to_date(self, head: int, writer: str | None) -> bool:
        return self.next_seq == head + 1 and writer in (None, self.writer)
