"""Ledger queries for overwrite protection: which lines of which files each call hid or showed."""

from array import array
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from cachesafe.wire import Event, Source
from cachesafed.rules.overwrite import LineEvent
from cachesafed.store import sessions
from cachesafed.store.rows import insert_row

_IN_SESSION = "session_id = (SELECT id FROM sessions WHERE session = ? AND home = coalesce(?, ''))"
_IS_APPLIED = "(cut_id IS NULL OR (SELECT applied FROM cuts WHERE cuts.id = cut_id))"
_HASH_TYPE = "I"


class ResultId(NamedTuple):
    """With the call id, `char_count` identifies a result in a fork's log."""

    char_count: int = -1
    cut_id: int | None = None


def add_event(db: Connection, source: Source, result: ResultId, path: str, event: LineEvent) -> None:
    row = {
        "session_id": sessions.find_or_insert_session(db, source).id,
        "call_id": source.call_id,
        "path": path,
    }
    hashes = array(_HASH_TYPE, event.hashes).tobytes()
    insert_row(db, "line_events", row | result._asdict() | event._asdict() | {"hashes": hashes})


def list_events(db: Connection, source: Source, path: str) -> list[LineEvent]:
    """Return the events of `path` in the session of `source`, oldest first, less those of unapplied cuts."""
    rows = db.execute(
        f"""SELECT hashes, original, is_direct_read, step FROM line_events
            WHERE {_IN_SESSION} AND path = ? AND {_IS_APPLIED} ORDER BY id""",
        (source.session, source.home, path),
    )
    return [LineEvent(set(array(_HASH_TYPE, hashes)), *other_columns) for hashes, *other_columns in rows]


def list_paths(db: Connection, source: Source, max_count: int) -> list[str]:
    """Return the `max_count` paths with the latest events in the session of `source`, oldest first."""
    rows = db.execute(
        f"SELECT path FROM line_events WHERE {_IN_SESSION} GROUP BY path ORDER BY max(id) DESC LIMIT ?",
        (source.session, source.home, max_count),
    )
    return [path for (path,) in rows][::-1]


def inherit_events(db: Connection, session: sessions.SessionRow, results: list[Event]) -> bool:
    """Copy the events that other sessions of the same home stored for `results`. Return whether any existed.

    A fork's log repeats its parent's results up to the fork, so it inherits exactly the state at that point.
    """
    cursor = db.execute(
        f"""INSERT INTO line_events
                (session_id, call_id, char_count, path, hashes, original, is_direct_read, step)
            SELECT :id, call_id, char_count, event.path, hashes, original, is_direct_read, NULL
            FROM json_each(:results) AS result CROSS JOIN line_events AS event
                ON call_id = json_extract(result.value, '$[0]')
                AND char_count = json_extract(result.value, '$[1]')
            WHERE (SELECT home FROM sessions WHERE id = session_id) = :home AND {_IS_APPLIED}
                AND NOT EXISTS (SELECT 1 FROM line_events AS own WHERE own.session_id = :id
                    AND own.call_id = event.call_id AND own.char_count = event.char_count)
            GROUP BY result.key, event.path, original ORDER BY result.key, min(event.id)""",
        {
            "id": session.id,
            "home": session.home,
            "results": msgspec.json.encode([(result.call_id, result.chars) for result in results]).decode(),
        },
    )
    return cursor.rowcount > 0
