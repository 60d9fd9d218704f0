"""The ledger's tables, as migrations. A released migration is never edited: add one after it."""

import os
from array import array
from pathlib import Path

from sqlite_utils import Database, Migrations

from cachesafed.store.originals import Originals
lazy from cachesafed.rules.overwrite import collect_hashes

migrations = Migrations("cachesafe")

_FIRST_SCHEMA = (
    """CREATE TABLE sessions (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        session TEXT NOT NULL,
        home TEXT NOT NULL,  -- empty when the caller names none
        project TEXT,
        logs TEXT,
        writer TEXT,
        next_seq INTEGER NOT NULL DEFAULT 0,
        last_activity INTEGER NOT NULL,
        UNIQUE (session, home)
    )""",
    # Results, and the events that change the delivery state. Each row has the delivery state and the token
    # totals after it, so a query reads only the latest row, and rewinding is a DELETE.
    """CREATE TABLE events (
        session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        type TEXT NOT NULL,
        replaces INTEGER,
        watermark INTEGER,
        has_prompt INTEGER NOT NULL,
        has_updates INTEGER NOT NULL,
        uncached_tokens REAL NOT NULL,
        cached_tokens REAL NOT NULL,
        PRIMARY KEY (session_id, seq)
    ) WITHOUT ROWID""",
    """CREATE TABLE refusals (
        session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        PRIMARY KEY (session_id, seq)
    ) WITHOUT ROWID""",
    """CREATE TABLE cuts (
        id INTEGER PRIMARY KEY,
        session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        call_id TEXT NOT NULL,
        tool TEXT NOT NULL,
        kind TEXT NOT NULL,
        original TEXT NOT NULL,
        digest TEXT NOT NULL,  -- of the cut text, to know it again
        file TEXT,  -- what a `read` read
        chars_before INTEGER NOT NULL,
        chars_after INTEGER NOT NULL,
        gap_chars INTEGER NOT NULL,
        gap_first_line INTEGER,
        gap_last_line INTEGER,
        time INTEGER NOT NULL,
        seq INTEGER,  -- once the result has been recorded
        applied INTEGER NOT NULL,
        read_in_full INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX cuts_by_call ON cuts (session_id, call_id)",
    "CREATE INDEX cuts_by_original ON cuts (original)",
    "CREATE INDEX cuts_by_digest ON cuts (digest)",
    """CREATE TABLE read_backs (
        cut_id INTEGER NOT NULL REFERENCES cuts ON DELETE CASCADE,
        chars INTEGER NOT NULL,
        first_line INTEGER,
        last_line INTEGER
    )""",
    "CREATE INDEX read_backs_by_cut ON read_backs (cut_id)",
    """CREATE TABLE back_offs (
        session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        tool TEXT NOT NULL,
        PRIMARY KEY (session_id, tool)
    ) WITHOUT ROWID""",
    # Not tied to a session: a deleted session's forks may still reference its originals.
    "CREATE TABLE log_folders (path TEXT PRIMARY KEY) WITHOUT ROWID",
)


@migrations(name="first_schema")
def create_first_schema(db: Database) -> None:
    for statement in _FIRST_SCHEMA:
        db.execute(statement)


_KINDS_AND_HARNESSES = (
    # The first schema supported only DSH.
    "ALTER TABLE sessions ADD COLUMN harness TEXT NOT NULL DEFAULT 'dsh'",
    "ALTER TABLE events ADD COLUMN is_result INTEGER NOT NULL DEFAULT 0",
    "UPDATE events SET is_result = 1 WHERE type = 'tool/result'",
    "ALTER TABLE cuts RENAME COLUMN kind TO made_by",
    "ALTER TABLE cuts ADD COLUMN kind TEXT NOT NULL DEFAULT 'output'",
    "ALTER TABLE cuts ADD COLUMN step INTEGER",
    "ALTER TABLE cuts ADD COLUMN stock_chars INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE cuts ADD COLUMN passed INTEGER NOT NULL DEFAULT 0",
    "UPDATE cuts SET stock_chars = chars_before",
    "UPDATE cuts SET kind = 'document' WHERE file IS NOT NULL",
    "CREATE INDEX cuts_by_session ON cuts (session_id)",
    # Back-off is derived from `cuts`.
    "DROP TABLE back_offs",
)


@migrations(name="kinds_and_harnesses")
def add_kinds_and_harnesses(db: Database) -> None:
    for statement in _KINDS_AND_HARNESSES:
        db.execute(statement)


_LOG_IDENTITIES = (
    """CREATE TABLE log_locations (
        session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        path TEXT NOT NULL,
        identity TEXT NOT NULL,
        is_external INTEGER NOT NULL,
        PRIMARY KEY (session_id, path)
    ) WITHOUT ROWID""",
    "ALTER TABLE log_folders ADD COLUMN identity TEXT",
)


@migrations(name="log_identities")
def add_log_identities(db: Database) -> None:
    for statement in _LOG_IDENTITIES:
        db.execute(statement)


_LINE_EVENTS = (
    """CREATE TABLE line_events (
        id INTEGER PRIMARY KEY,
        session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        cut_id INTEGER REFERENCES cuts ON DELETE CASCADE,
        call_id TEXT NOT NULL,
        char_count INTEGER NOT NULL,
        step INTEGER,
        path TEXT NOT NULL,
        hashes BLOB NOT NULL,
        original TEXT,  -- NULL when the lines were shown
        is_direct_read INTEGER NOT NULL
    )""",
    "CREATE INDEX line_events_by_path ON line_events (session_id, path)",
    "CREATE INDEX line_events_by_result ON line_events (call_id, char_count, session_id)",
    "CREATE INDEX line_events_by_cut ON line_events (cut_id)",
)


@migrations(name="line_events")
def add_line_events(db: Database) -> None:
    """Also mark as unseen the lines of each file whose earlier cut has not been read back."""
    for statement in _LINE_EVENTS:
        db.execute(statement)
    originals = Originals(Path(db.execute("PRAGMA database_list").fetchone()[2]).parent)
    cuts = db.execute(
        """SELECT cuts.id, project, file, original FROM cuts JOIN sessions ON sessions.id = session_id
           WHERE applied AND NOT read_in_full AND file IS NOT NULL ORDER BY cuts.id"""
    )
    for cut_id, project, file, original in cuts.fetchall():
        path = os.path.realpath(os.path.join(project or "/", file))
        hashes = collect_hashes((originals.read_intact(original) or b"").decode())
        db.execute(
            """INSERT INTO line_events
                   (session_id, cut_id, call_id, char_count, path, hashes, original, is_direct_read)
               SELECT session_id, id, call_id, chars_after, ?, ?, original, 0 FROM cuts WHERE id = ?""",
            (path, array("I", hashes).tobytes(), cut_id),
        )


_PREFIX_AUDIT = (
    """CREATE TABLE audits (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        time INTEGER NOT NULL,
        seq INTEGER,
        outcome TEXT NOT NULL,
        part TEXT,
        prefix_break TEXT  -- JSON
    )""",
    "CREATE INDEX audits_by_part ON audits (session_id, part)",
    """CREATE TABLE prefixes (
        session_id INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        audit_id INTEGER NOT NULL,
        hashes BLOB NOT NULL  -- of the latest request, as MessagePack
    )""",
)


@migrations(name="prefix_audit")
def add_prefix_audit(db: Database) -> None:
    for statement in _PREFIX_AUDIT:
        db.execute(statement)


def has_unknown_migrations(db: Database) -> bool:
    """Return whether a newer version migrated `db`, which sqlite-utils does not check."""
    known = {migration.name for migration in migrations.pending(Database(memory=True, execute_plugins=False))}
    return any(migration.name not in known for migration in migrations.applied(db))
