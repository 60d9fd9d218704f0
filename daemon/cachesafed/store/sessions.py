"""Ledger queries for sessions and their events."""

from sqlite3 import Connection

import msgspec
from msgspec import Struct

from cachesafe.wire import Audit, Record, Source
from cachesafed.rules.delivery import DeliveryState, LogPosition, RecordedResult
from cachesafed.store.database import get_time_ms
from cachesafed.store.rows import convert_rows, insert_row


class SessionRow(Struct):
    id: int
    home: str
    next_seq: int = 0
    writer: str | None = None

    @property
    def position(self) -> LogPosition:
        return LogPosition(self.next_seq, self.writer)


class StoredEvent(Struct, kw_only=True):
    """An event, with the delivery state and the token totals after it."""

    seq: int = -1
    type: str = ""
    is_result: bool = False
    replaces: int | None = None
    watermark: int | None = None
    has_prompt: bool = False
    has_updates: bool = False
    uncached_tokens: float = 0
    cached_tokens: float = 0

    @property
    def delivery_state(self) -> DeliveryState:
        return DeliveryState(self.watermark, self.has_prompt, self.has_updates)


def fetch_sessions(db: Connection, session: str) -> list[SessionRow]:
    return convert_rows(SessionRow, db.execute("SELECT * FROM sessions WHERE session = ?", (session,)))


def find_session(db: Connection, session: str, home: str | None) -> SessionRow | None:
    return next(
        (session_row for session_row in fetch_sessions(db, session) if session_row.home == (home or "")), None
    )


def find_or_insert_session(db: Connection, call: Source | Record | Audit) -> SessionRow:
    if session_row := find_session(db, call.session, call.home):
        return session_row
    home = call.home or ""
    row = {"session": call.session, "home": home, "harness": call.harness, "last_activity": get_time_ms()}
    return SessionRow(insert_row(db, "sessions", row), home)


def update_session(db: Connection, session: SessionRow, batch: Record, next_seq: int) -> None:
    db.execute(
        """UPDATE sessions SET next_seq = :next_seq, writer = :writer, harness = :harness,
           last_activity = :time, project = coalesce(:project, project), logs = coalesce(:logs, logs)
           WHERE id = :id""",
        msgspec.structs.asdict(batch)
        | {
            "id": session.id,
            "next_seq": next_seq,
            "time": (batch.events and batch.events[-1].time) or get_time_ms(),
        },
    )
    if batch.logs:
        db.execute("INSERT OR IGNORE INTO log_folders (path) VALUES (?)", (batch.logs,))
    db.executemany(
        "INSERT OR IGNORE INTO refusals (session_id, seq) VALUES (?, ?)",
        [(session.id, seq) for seq in batch.refused],
    )


def fetch_latest_event(db: Connection, session: SessionRow) -> StoredEvent:
    rows = db.execute("SELECT * FROM events WHERE session_id = ? ORDER BY seq DESC LIMIT 1", (session.id,))
    return next(iter(convert_rows(StoredEvent, rows)), StoredEvent())


def find_result(db: Connection, session: SessionRow, seq: int) -> RecordedResult | None:
    query = "SELECT seq, replaces FROM events WHERE session_id = ? AND seq = ? AND is_result"
    row = db.execute(query, (session.id, seq)).fetchone()
    return RecordedResult(**row) if row else None


def delete_events_from(db: Connection, session: SessionRow, seq: int) -> None:
    db.execute("DELETE FROM events WHERE session_id = ? AND seq >= ?", (session.id, seq))


def insert_events(db: Connection, session: SessionRow, events: list[StoredEvent]) -> None:
    for event in events:
        insert_row(db, "events", msgspec.structs.asdict(event) | {"session_id": session.id})
