"""The ledger's SQLite file: connections, thread-safe transactions, and quarantine on corruption."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate, Literal, Self

from sqlite_utils import Database

from cachesafed.store import schema

FILE_NAME = "ledger.sqlite3"

BUSY_TIMEOUT_SECONDS = 0.5
"""The timeout for a write lock that `gc` holds. It is well below a stub's timeout."""

logger = logging.getLogger(__name__)


class LedgerError(Exception):
    pass


class SchemaVersionError(LedgerError):
    pass


class Ledger:
    """Runs each query function of this package in its own transaction."""

    def __init__(self, path: Path, opener: Callable[[Path], Database]) -> None:
        self.path = path
        self.write_error: str | None = None
        """The error of the latest write, or None if it succeeded."""
        self._opener = opener
        self._lock = threading.Lock()
        self._db: Database | None = None
        self.read(lambda _: None)

    @classmethod
    def open_as_owner(cls, state_directory: Path) -> Self:
        """Create, migrate or quarantine the file as needed. The caller must hold the `StateLock`."""
        return cls(state_directory / FILE_NAME, _open_as_owner)

    @classmethod
    def open_read_only(cls, state_directory: Path) -> Self:
        return cls(state_directory / FILE_NAME, _open_read_only)

    @classmethod
    def open_read_write(cls, state_directory: Path) -> Self:
        """Open without migrating: an older daemon may be running. Use only the first schema's columns."""
        return cls(state_directory / FILE_NAME, _open_read_write)

    @classmethod
    def open_in_memory(cls) -> Self:
        return cls(Path(FILE_NAME), lambda path: _migrate(_connect(path, "memory")))

    def read[**Arguments, Result](
        self,
        query: Callable[Concatenate[sqlite3.Connection, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        return self._run("BEGIN", lambda connection: query(connection, *args, **kwargs))

    def write[**Arguments, Result](
        self,
        query: Callable[Concatenate[sqlite3.Connection, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        try:
            result = self._run("BEGIN IMMEDIATE", lambda connection: query(connection, *args, **kwargs))
        except LedgerError as error:
            self.write_error = str(error)
            raise
        self.write_error = None
        return result

    def check_integrity(self) -> None:
        """Read every page, and raise `LedgerError` if one is corrupt."""
        (status,) = self.read(lambda connection: connection.execute("PRAGMA quick_check(1)").fetchone())
        if status != "ok":
            raise LedgerError(f"the ledger {self.path} is corrupt: {status}")

    def vacuum_database(self) -> None:
        """Return free pages to the file system."""
        script = "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"
        self._run("", lambda connection: connection.executescript(script))

    def close(self) -> None:
        """Close the connection. The next query reopens `path`."""
        with self._lock:
            self._close()

    def close_if_deleted(self) -> None:
        """Close the connection if `path` was unlinked, which SQLite does not detect."""
        if not self.path.exists():
            self.close()

    def _run[Result](self, begin: str, query: Callable[[sqlite3.Connection], Result]) -> Result:
        with self._lock:
            try:
                try:
                    return self._run_transaction(begin, query)
                except sqlite3.DatabaseError as error:
                    if not (self._opener is _open_as_owner and _is_corruption(error)):
                        raise
                    self._quarantine_corrupt_file(error)
                    return self._run_transaction(begin, query)
            except (sqlite3.Error, OSError) as error:
                # After a full or read-only disk, a connection may stay unusable.
                self._close()
                raise LedgerError(f"cannot use the ledger {self.path}: {error}") from error

    def _run_transaction[Result](self, begin: str, query: Callable[[sqlite3.Connection], Result]) -> Result:
        if self._db is None:
            self._db = self._opener(self.path)
            self._db.conn.row_factory = sqlite3.Row
        is_exclusive = self._db.execute("PRAGMA locking_mode").fetchone()[0] == "exclusive"
        try:
            with self._db.conn as connection:
                connection.execute(begin)
                return query(connection)
        finally:
            if is_exclusive and self._is_on_disk():
                self._close()  # Only closing releases the lock.

    def _is_on_disk(self) -> bool:
        """In-memory databases always report exclusive locking, and have no file name."""
        return bool(self._db and self._db.execute("PRAGMA database_list").fetchone()["file"])

    def _close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def _quarantine_corrupt_file(self, error: Exception) -> None:
        self._close()
        quarantine_path = f"{self.path}.corrupt-{time.time_ns()}"
        for suffix in ("-wal", "-shm", ""):
            if os.path.exists(f"{self.path}{suffix}"):
                os.rename(f"{self.path}{suffix}", quarantine_path + suffix)
        logger.warning(
            "the ledger was corrupt (%s); renamed it to %s and created a new one", error, quarantine_path
        )


def _connect(path: Path, mode: Literal["ro", "rw", "memory"], *, is_exclusive: bool = False) -> Database:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    connection = sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_SECONDS, check_same_thread=False)
    try:
        if is_exclusive:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        db = Database(connection, execute_plugins=False)
        if schema.has_unknown_migrations(db):
            raise SchemaVersionError(
                f"the ledger {path} was written by a newer cachesafe and is left untouched."
                " Upgrade cachesafe, or set CACHESAFE_STATE_DIR to another directory."
            )
    except BaseException as error:
        connection.close()
        if is_exclusive or not is_wal_index_error(error):
            raise
        # Exclusive locking keeps the WAL index in memory. The lock needs a writable descriptor.
        return _connect(path, "rw", is_exclusive=True)
    db.execute("PRAGMA foreign_keys = ON")
    return db


def _open_as_owner(path: Path) -> Database:
    # SQLite would create the file and its side files with mode 0644. Never open an existing file: closing any
    # descriptor releases this process's locks on it.
    if not path.exists():
        os.close(os.open(path, os.O_CREAT, 0o600))
    db = _connect(path, "rw")
    if not db.table_names():
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    db.enable_wal()
    # Durable across a daemon crash. A power failure also ends the harness, which then records again.
    db.execute("PRAGMA synchronous = NORMAL")
    return _migrate(db)


def _open_read_write(path: Path) -> Database:
    db = _connect(path, "rw")
    # Each transaction then reuses the start of the WAL, which a nearly full disk has no space to extend.
    db.execute("PRAGMA wal_autocheckpoint = 1")
    return db


def _open_read_only(path: Path) -> Database:
    """Migrate an older ledger in a memory copy: its running daemon would reject a newer schema."""
    db = _connect(path, "ro")
    if not schema.migrations.pending(db):
        return db
    copy = _connect(path, "memory")
    db.conn.backup(copy.conn)
    db.close()
    return _migrate(copy)


def _migrate(db: Database) -> Database:
    schema.migrations.apply(db)
    return db


def list_corruption_warnings(state_directory: Path) -> list[str]:
    return [
        f"A corrupt ledger was renamed to {path}. Originals are kept, and running sessions are"
        " recorded again. Delete that file to clear this warning."
        for path in sorted(state_directory.glob(f"{FILE_NAME}.corrupt-*[0-9]"))
    ]


def get_time_ms() -> int:
    return time.time_ns() // 1_000_000


def is_wal_index_error(error: BaseException) -> bool:
    """Return whether SQLite could not allocate a database's `-shm` file, as on a full disk."""
    codes = sqlite3.SQLITE_IOERR_SHMOPEN, sqlite3.SQLITE_IOERR_SHMSIZE
    return getattr(error, "sqlite_errorcode", None) in codes


def _is_corruption(error: sqlite3.DatabaseError) -> bool:
    # The low byte is the primary code; errors that Python itself raises have none.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
