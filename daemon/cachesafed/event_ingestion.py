"""Stores a session's log events in the ledger, and evaluates the delivery rule on them.

Each public function runs as one transaction.
"""

from pathlib import Path
from sqlite3 import Connection

from cachesafe.wire import Event, Record, ShouldPrune, Verdict
from cachesafed.dialects import get_dialect
from cachesafed.dialects.dialect import Dialect
from cachesafed.rules import delivery, reconciliation
from cachesafed.store import cuts, line_events, log_locations, sessions
from cachesafed.store.sessions import SessionRow, StoredEvent


def record_events(
    db: Connection, batch: Record, locations: dict[Path, log_locations.Location]
) -> tuple[int, bool]:
    """Store `batch` if it is contiguous. Return the next seq, and whether line events were inherited."""
    existing = sessions.find_session(db, batch.session, batch.home)
    next_seq = existing.position.get_next_seq(batch.writer) if existing else 0
    is_contiguous = batch.events[0].seq <= next_seq if batch.events else next_seq > 0
    if not is_contiguous:
        return next_seq, False
    session = existing or sessions.find_or_insert_session(db, batch)
    results = [event for event in batch.events if event.call_id is not None]
    if batch.events:
        dialect = get_dialect(batch.harness)
        sessions.delete_events_from(db, session, batch.events[0].seq)
        previous_event = sessions.fetch_latest_event(db, session)
        sessions.insert_events(db, session, _select_events_to_store(batch.events, previous_event, dialect))
        _reconcile_cuts(db, session, results)
        next_seq = batch.events[-1].seq + 1
    sessions.update_session(db, session, batch, next_seq)
    if batch.writer != session.writer:
        log_locations.delete_locations(db, session.id)  # A resumed session's log may have moved.
    log_locations.save_locations(db, session.id, locations)
    return next_seq, bool(results) and line_events.inherit_events(db, session, results)


def should_prune(db: Connection, request: ShouldPrune) -> Verdict:
    session = sessions.find_session(db, request.session, request.home)
    # `home` is optional unless several homes use this session id.
    if (
        session is None
        and request.home is None
        and len(matches := sessions.fetch_sessions(db, request.session)) == 1
    ):
        session = matches[0]
    if session is None:
        return delivery.evaluate_prune_request(None, delivery.DeliveryState(), is_up_to_date=False)
    return delivery.evaluate_prune_request(
        sessions.find_result(db, session, request.seq),
        sessions.fetch_latest_event(db, session).delivery_state,
        is_up_to_date=session.position.is_up_to_date(request.head, request.writer),
        prompt_changing=request.prompt_changing,
        last_resort=request.last_resort,
    )


def _select_events_to_store(
    events: list[Event], previous_event: StoredEvent, dialect: Dialect
) -> list[StoredEvent]:
    """Return the results in `events`, and the events that change the delivery state or the token totals."""
    delivery_state = previous_event.delivery_state
    uncached, cached = previous_event.uncached_tokens, previous_event.cached_tokens
    selected = []
    for event in events:
        previous_state = delivery_state
        delivery_state = delivery.apply_event(previous_state, event, dialect.events)
        is_result = event.type == dialect.events.result
        # An unknown cached count is not a miss, so such a request stays out of the hit rate.
        if event.usage is not None and (cached_delta := dialect.get_cached_tokens(event.usage)) is not None:
            uncached, cached = uncached + event.usage.uncached, cached + cached_delta
        elif delivery_state == previous_state and not is_result:
            continue
        selected.append(
            StoredEvent(
                seq=event.seq,
                type=event.type,
                is_result=is_result,
                replaces=event.replaces,
                uncached_tokens=uncached,
                cached_tokens=cached,
                **delivery_state._asdict(),
            )
        )
    return selected


def _reconcile_cuts(db: Connection, session: SessionRow, results: list[Event]) -> None:
    candidates = cuts.fetch_cuts_by_call_id(db, session.id, [result.call_id or "" for result in results])
    for cut in reconciliation.match_cuts_to_events(candidates, results):
        cuts.update_cut(db, cut, seq=cut.seq, applied=cut.applied)
