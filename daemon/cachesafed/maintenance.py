"""Operations on a state directory for the command line. They work with or without a running daemon."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cachesafed.rules import retention
from cachesafed.rules.retention import SessionRecord
from cachesafed.store import audits, cut_files, cuts, gc_queries, lock, overview, pause
from cachesafed.store.database import FILE_NAME as LEDGER_FILE
from cachesafed.store.database import Ledger, LedgerError, SchemaVersionError
from cachesafed.store.gc_queries import Inventory
from cachesafed.store.originals import Originals


class CollectionPlan(NamedTuple):
    verdict: retention.RetentionVerdict
    original_sizes: dict[str, int]
    """In bytes, by digest."""
    foreign_file_count: int
    """Files in the originals directory that are not originals."""


class StateFiles(NamedTuple):
    """The files that cachesafe creates in a state directory. Some may not exist."""

    originals: list[Path]
    other_files: list[Path]
    directories: list[Path]
    """To remove once they are empty."""


def has_ledger(state_directory: Path) -> bool:
    return os.path.exists(state_directory / LEDGER_FILE)


def check_ledger(state_directory: Path) -> None:
    """Read every page of the ledger. Raise `LedgerError` if one is corrupt."""
    with closing(Ledger.open_read_only(state_directory)) as ledger:
        ledger.check_integrity()


def list_session_ids(state_directory: Path) -> list[str]:
    with _open_ledger(state_directory) as ledger:
        return ledger.read(overview.list_session_ids)


def list_session_cuts(state_directory: Path, session: str) -> list[cuts.ListedCut]:
    with _open_ledger(state_directory) as ledger:
        return ledger.read(cuts.fetch_applied_cuts, session)


@contextmanager
def open_audits(state_directory: Path) -> Iterator[Callable[[str], list[audits.AuditRecord]]]:
    """Yield a function that returns the prefix audit's records for a session id."""
    with _open_ledger(state_directory) as ledger:
        yield lambda session: ledger.read(audits.fetch_audits, session)


def read_inventory(state_directory: Path) -> Inventory:
    """Return the ledger's sessions and log locations; an empty inventory if there is no ledger."""
    if not has_ledger(state_directory):
        return Inventory([], {}, {}, 0)
    with _open_ledger(state_directory) as ledger:
        return ledger.read(gc_queries.fetch_inventory)


def plan_collection(
    state_directory: Path,
    inventory: Inventory,
    *,
    running: set[tuple[str, str | None]],
    cutoff: float | None,
    check_log: Callable[[SessionRecord], bool | None],
    search_logs: Callable[[], retention.LogReferences],
) -> CollectionPlan:
    """Apply the retention rule to `inventory`. `running` has the id and the home of each live session."""
    sessions = []
    for session in inventory.sessions:
        is_running = (session.session, session.home) in running
        has_log = is_running or check_log(session)
        reason = retention.find_retention_reason(
            session, is_running=is_running, has_log=has_log, cutoff=cutoff
        )
        sessions.append((session, reason))
    original_store = Originals(state_directory)
    files = {
        digest: original_store.get_path(digest).stat()
        for digest in original_store.list_digests(inventory.originals)
    }
    modified_times = {digest: file.st_mtime * 1000 for digest, file in files.items()}
    verdict = retention.apply_retention_rule(
        sessions, modified_times, ledger_created=inventory.created, cutoff=cutoff, search_logs=search_logs
    )
    sizes = {digest: file.st_size for digest, file in files.items()}
    return CollectionPlan(verdict, sizes, len(list(original_store.directory.glob("[!.]*"))) - len(files))


def apply_collection(
    state_directory: Path,
    verdict: retention.RetentionVerdict,
    forgotten_log_roots: set[str],
    forgotten_sessions: list[SessionRecord],
) -> tuple[retention.RetentionVerdict, str | None]:
    """Delete originals, then rows, which needs free space. Return what was deleted, and any ledger error.

    Each deletion has its own transaction, so the daemon never waits long. Anything used since is kept.
    """
    original_store = Originals(state_directory)
    expired = {session.id: session.last_activity for session in verdict.sessions}
    with _open_ledger(state_directory, writable=True) as ledger:
        originals = [
            digest
            for digest in verdict.originals
            if ledger.write(
                gc_queries.delete_original_if_unreferenced,
                digest,
                expired,
                partial(original_store.delete, digest),
            )
        ]
        deleted = verdict._replace(sessions=[], originals=originals)
        try:
            deleted.sessions.extend(
                session for session in verdict.sessions if delete_session(state_directory, ledger, session)
            )
            ledger.write(gc_queries.delete_log_roots, forgotten_log_roots)
            ledger.write(gc_queries.mark_logs_deleted, forgotten_sessions)
            ledger.vacuum_database()
        except LedgerError as error:
            return deleted, str(error)
    return deleted, None


def delete_session(state_directory: Path, ledger: Ledger, session: SessionRecord) -> bool:
    """Delete what `state` holds for `session`, except originals. Return False if it became active again."""
    if is_deleted := ledger.write(gc_queries.delete_session_rows, session):
        cut_files.get_index_path(state_directory, session.session, session.home).unlink(missing_ok=True)
    return is_deleted


def list_state_files(state_directory: Path, inventory: Inventory) -> StateFiles:
    """List what `uninstall --purge` deletes. The user's own files in `state` are not listed."""
    original_store = Originals(state_directory)
    other_files = [
        *original_store.list_temporary_files(),
        *cut_files.list_index_paths(state_directory),
        # SQLite recreates its side files whenever the ledger is opened, so they may appear later.
        *(state_directory / f"{LEDGER_FILE}{suffix}" for suffix in ("", "-wal", "-shm")),
        *state_directory.glob(f"{LEDGER_FILE}.corrupt-*"),
        state_directory / lock.FILE_NAME,
        state_directory / pause.FILE_NAME,
        state_directory / audits.KEY_FILE,
    ]
    return StateFiles(
        [original_store.get_path(digest) for digest in original_store.list_digests(inventory.originals)],
        other_files,
        [original_store.directory, state_directory / cut_files.DIRECTORY_NAME],
    )


@contextmanager
def _open_ledger(state_directory: Path, *, writable: bool = False) -> Iterator[Ledger]:
    """Open the ledger without migrating it, and add the next step to the message of a `LedgerError`."""
    if not has_ledger(state_directory):
        raise LedgerError(
            f"there is no ledger in {state_directory} yet."
            " Run a session with cachesafe, or set CACHESAFE_STATE_DIR."
        )
    try:
        with closing(
            Ledger.open_read_write(state_directory) if writable else Ledger.open_read_only(state_directory)
        ) as ledger:
            yield ledger
    except SchemaVersionError:
        raise
    except LedgerError as error:
        raise LedgerError(f"{error}. If it is corrupt, restart the daemon, which replaces it.") from error
