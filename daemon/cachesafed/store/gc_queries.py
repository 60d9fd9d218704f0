"""Ledger queries for `gc`.

The writes also run on a ledger that has not been migrated, so they use only the first schema's columns.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from cachesafed.rules.retention import SessionRecord
from cachesafed.store.log_locations import Location, fetch_locations
from cachesafed.store.schema import migrations

_CLOCK_TOLERANCE_MS = 50
"""File timestamps use a coarser clock than the ledger."""


class Inventory(NamedTuple):
    sessions: list[SessionRecord]
    log_roots: dict[str, str | None]
    """The log paths of the harnesses that the daemon has served, each with its last recorded identity."""
    locations: dict[int, dict[Path, Location]]
    """By session id."""
    created: float
    """No original that this ledger saved has an earlier time, in milliseconds."""

    @property
    def homes(self) -> set[Path]:
        return {Path(session.home) for session in self.sessions if session.home}

    @property
    def originals(self) -> set[str]:
        return {name for session in self.sessions for name in session.originals}


_LAST_ACTIVITY = (
    "max(last_activity, coalesce((SELECT max(time) FROM cuts WHERE session_id = sessions.id), 0))"
)


def fetch_inventory(db: Connection) -> Inventory:
    rows = db.execute(
        f"""SELECT id, session, nullif(home, '') AS home, logs, {_LAST_ACTIVITY} AS last_activity,
            harness, project, writer,
            EXISTS (SELECT 1 FROM events WHERE session_id = sessions.id AND is_result) AS has_results
            FROM sessions"""
    )
    sessions = {row["id"]: SessionRecord(**row, originals=set()) for row in rows}
    for session_id, original in db.execute("SELECT session_id, original FROM cuts"):
        sessions[session_id].originals.add(original)
    log_roots = dict(db.execute("SELECT path, identity FROM log_folders").fetchall())
    (created_at,) = db.execute(f"SELECT min(applied_at) FROM {migrations.migrations_table}").fetchone()
    created = datetime.fromisoformat(created_at).timestamp() * 1000 - _CLOCK_TOLERANCE_MS
    return Inventory(list(sessions.values()), log_roots, fetch_locations(db), created)


def delete_log_roots(db: Connection, log_roots: set[str]) -> None:
    db.executemany("DELETE FROM log_folders WHERE path = ?", [(path,) for path in log_roots])


def mark_logs_deleted(db: Connection, sessions: Iterable[SessionRecord]) -> None:
    """Set `logs` to the empty string, until a session is recorded again."""
    db.executemany(
        f"UPDATE sessions SET logs = '' WHERE id = ? AND {_LAST_ACTIVITY} = ?",
        [(session.id, session.last_activity) for session in sessions],
    )


def delete_session_rows(db: Connection, session: SessionRecord) -> bool:
    """Delete `session` and return True, unless it has been active since `fetch_inventory`."""
    deleted = db.execute(
        f"DELETE FROM sessions WHERE id = ? AND {_LAST_ACTIVITY} = ?", (session.id, session.last_activity)
    )
    return deleted.rowcount > 0


def delete_original_if_unreferenced(
    db: Connection, original: str, expired: Mapping[int, int], delete: Callable[[], None]
) -> bool:
    """Call `delete` if every owner of `original` is in `expired`, which maps session id to last activity.

    Run under the write lock, so that the daemon cannot add a cut of `original` meanwhile. It writes nothing,
    so it also works on a full disk.
    """
    owners = db.execute(
        f"""SELECT id, {_LAST_ACTIVITY} FROM sessions
            WHERE id IN (SELECT session_id FROM cuts WHERE original = ?)""",
        (original,),
    ).fetchall()
    if any(expired.get(session_id) != last_activity for session_id, last_activity in owners):
        return False
    delete()
    return True
