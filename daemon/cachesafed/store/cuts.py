"""Ledger queries for cuts and read-backs."""

from sqlite3 import Connection

import msgspec

from cachesafe.wire import Source
from cachesafed.cut.classifier import Kind
from cachesafed.rules.cut_record import CutRecord
from cachesafed.rules.read_back import ReadBack
from cachesafed.store import sessions
from cachesafed.store.rows import convert_rows, insert_row

MAX_RECENT_CUTS = 200
"""The rules consider only this many cuts, which bounds the cost per result in a long session."""


class ListedCut(CutRecord, kw_only=True):
    read_backs: int


def insert_cut(db: Connection, source: Source, cut: CutRecord) -> int:
    row = msgspec.structs.asdict(cut) | {"session_id": sessions.find_or_insert_session(db, source).id}
    # A repeated request replaces its earlier row.
    db.execute(
        """DELETE FROM cuts WHERE session_id = :session_id AND call_id = :call_id AND step IS :step
           AND made_by = :made_by AND original = :original AND seq IS NULL""",
        row,
    )
    return insert_row(db, "cuts", row)


def update_cut(db: Connection, cut: CutRecord, /, **columns: object) -> None:
    assignments = ", ".join(f"{name} = :{name}" for name in columns)
    db.execute(f"UPDATE cuts SET {assignments} WHERE id = :id", columns | {"id": cut.id})


def delete_cut(db: Connection, cut_id: int) -> None:
    db.execute("DELETE FROM cuts WHERE id = ?", (cut_id,))


def fetch_recent_cuts(db: Connection, source: Source) -> list[CutRecord]:
    session = sessions.find_session(db, source.session, source.home)
    return fetch_recent_cuts_by_session_id(db, session.id) if session else []


def fetch_recent_cuts_by_session_id(db: Connection, session_id: int) -> list[CutRecord]:
    """Return the last `MAX_RECENT_CUTS` cuts of `session_id`, oldest first."""
    rows = db.execute(
        "SELECT * FROM cuts WHERE session_id = ? ORDER BY id DESC LIMIT ?", (session_id, MAX_RECENT_CUTS)
    )
    return convert_rows(CutRecord, rows)[::-1]


def fetch_latest_cuts(db: Connection, source: Source, kind: Kind, count: int) -> list[CutRecord]:
    """Return the last `count` applied cuts of `kind` among the recent cuts, oldest first."""
    session = sessions.find_session(db, source.session, source.home)
    if session is None:
        return []
    rows = db.execute(
        """SELECT * FROM cuts WHERE id IN (SELECT id FROM cuts WHERE session_id = ? ORDER BY id DESC LIMIT ?)
           AND kind = ? AND applied ORDER BY id DESC LIMIT ?""",
        (session.id, MAX_RECENT_CUTS, kind, count),
    )
    return convert_rows(CutRecord, rows)[::-1]


def fetch_cuts_by_call_id(db: Connection, session_id: int, call_ids: list[str]) -> list[CutRecord]:
    rows = db.execute(
        "SELECT * FROM cuts WHERE session_id = ? AND call_id IN (SELECT value FROM json_each(?)) ORDER BY id",
        (session_id, msgspec.json.encode(call_ids).decode()),
    )
    return convert_rows(CutRecord, rows)


def find_original_digest(db: Connection, digest: str) -> str | None:
    """Return the original's digest for the cut with `digest`, in any session: forks inherit cuts."""
    row = db.execute("SELECT original FROM cuts WHERE digest = ?", (digest,)).fetchone()
    return row["original"] if row else None


def insert_read_back(db: Connection, cut: CutRecord, read_back: ReadBack) -> list[ReadBack]:
    """Insert `read_back` and return all read-backs recorded for `cut.id`."""
    insert_row(db, "read_backs", read_back._asdict() | {"cut_id": cut.id})
    rows = db.execute("SELECT chars, first_line, last_line FROM read_backs WHERE cut_id = ?", (cut.id,))
    return [ReadBack(**row) for row in rows]


def fetch_applied_cuts(db: Connection, session: str) -> list[ListedCut]:
    rows = db.execute(
        """SELECT cuts.*, (SELECT count(*) FROM read_backs WHERE cut_id = cuts.id) AS read_backs
           FROM cuts JOIN sessions ON sessions.id = session_id
           WHERE session = ? AND applied ORDER BY cuts.id""",
        (session,),
    )
    return convert_rows(ListedCut, rows)
