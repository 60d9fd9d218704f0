"""Read-only access to OpenCode's SQLite database, which stores the logs of all sessions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cachesafectl.gc.log_scan import LogScan, ScannedLog
from cachesafed.api import is_wal_index_error

MAGIC = b"SQLite format 3\0"

_BUSY_TIMEOUT_SECONDS = 10
_SESSION_TABLES = {"session": 1, "session_v2": 2}
"""Each table's major version of OpenCode."""


class SessionRow(NamedTuple):
    id: str
    directory: str
    parent: str | None
    """The session that started this one as a subagent."""
    title: str | None
    created: int
    updated: int
    major_version: int
    """Of the OpenCode that updated it last."""


@contextmanager
def open_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open `path` read-only. Raise any SQLite error as an OSError, like the errors of other log files."""
    path = path.resolve()
    # A reader creates missing WAL files. In a read-only directory it cannot, but neither can a writer.
    is_immutable = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    uri = f"{path.as_uri()}?mode=ro{'&immutable=1' if is_immutable else ''}"
    try:
        with closing(_connect(uri)) as connection:
            connection.text_factory = partial(bytes.decode, errors="replace")
            yield connection
    except sqlite3.Error as error:
        raise OSError(0, str(error)) from error


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, timeout=_BUSY_TIMEOUT_SECONDS)
    try:
        connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        connection.close()
        if not is_wal_index_error(error):
            raise
        # The disk is full. With a read-only `-shm` file, SQLite builds the WAL index in memory.
        return sqlite3.connect(f"{uri}&readonly_shm=1", uri=True, timeout=_BUSY_TIMEOUT_SECONDS)
    return connection


def list_databases(log_root: Path) -> list[Path]:
    """Return `log_root` if it is a file, or else the databases in it: one for each release channel."""
    return [log_root] if log_root.is_file() else sorted(log_root.glob("opencode*.db"))


def list_tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _list_session_tables(connection: sqlite3.Connection) -> list[str]:
    """Return the session tables that exist, or else all of them, so that a query fails."""
    tables = list_tables(connection)
    return [table for table in _SESSION_TABLES if table in tables] or list(_SESSION_TABLES)


def _fetch_session_ids(connection: sqlite3.Connection) -> set[str]:
    """Include a session that was deleted in version 2, while version 1 can resume it from its own rows."""
    query = " UNION ".join(f"SELECT id FROM {table}" for table in _list_session_tables(connection))
    return {session for (session,) in connection.execute(query)}


def fetch_sessions(connection: sqlite3.Connection) -> list[SessionRow]:
    """Return each session once, the most recently updated last."""
    sessions: dict[str, SessionRow] = {}
    for table in _list_session_tables(connection):
        query = f"SELECT id, directory, parent_id, title, time_created, time_updated, ? FROM {table}"
        for row in map(SessionRow._make, connection.execute(query, (_SESSION_TABLES[table],))):
            # The upgrade keeps the time of the last update.
            if row.id not in sessions or row.updated > sessions[row.id].updated:
                sessions[row.id] = row
    return sorted(sessions.values(), key=lambda row: row.updated)


def list_sessions(path: Path) -> list[str]:
    """Return the session ids in the database at `path`, or an empty list if it is unreadable."""
    with suppress(OSError), open_database(path) as connection:
        return sorted(_fetch_session_ids(connection))
    return []


def scan_logs(log_root: Path) -> LogScan | None:
    """Scan `log_root` for `gc`. All tables of a database form one log, so a schema change hides no text."""
    if not (databases := list_databases(log_root)):
        return None
    logs, sessions, scan_error = [], set[str](), None
    for path in databases:
        try:
            with open_database(path) as connection:
                session_ids = _fetch_session_ids(connection)
        except OSError as error:
            scan_error = f"cannot read {path}: {error.strerror}"
            continue
        sessions |= session_ids
        if session_ids:
            mtime = max(file.stat().st_mtime for file in (path, Path(f"{path}-wal")) if _has_data(file))
            logs.append(ScannedLog(str(path), mtime * 1000, partial(_iter_row_bytes, path)))
    return LogScan(logs, sessions.__contains__, scan_error)


def _has_data(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def _iter_row_bytes(path: Path) -> Iterator[bytes]:
    with open_database(path) as connection:
        tables = list_tables(connection)
        connection.text_factory = bytes
        # The `event` table duplicates every earlier state of a part, and no request is built from it.
        for table in tables - {"event"}:
            for row in connection.execute('SELECT * FROM "{}"'.format(table.replace('"', '""'))):
                yield b"\n".join(value for value in row if isinstance(value, bytes)) + b"\n"
