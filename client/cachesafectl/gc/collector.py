"""`gc`: gathering the inputs of the retention rule, and deleting what the rule does not keep."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from cachesafe import pluralize_count
from cachesafe.connection import DaemonError, DaemonResponseError, DaemonTimeoutError
from cachesafe.places import Places
from cachesafe.wire import DEFAULT_HARNESS
from cachesafectl.daemon.status import fetch_status
from cachesafectl.failure import CommandError
from cachesafectl.gc.deletion_proof import DeletionProof, is_in_memory_session
from cachesafectl.gc.log_scan import LogScan, is_inaccessible_or_empty
from cachesafectl.harnesses import HARNESSES
from cachesafed.api import (
    DIGEST_CHARS,
    Inventory,
    LogReferences,
    RetentionVerdict,
    SessionRecord,
    apply_collection,
    find_digests,
    get_identity,
    plan_collection,
    read_inventory,
)

_INACCESSIBLE_SCAN = LogScan(
    [], lambda _: False, scan_error="it is missing or empty, so its disk may not be mounted"
)


class ScanError(NamedTuple):
    """Why logs may exist that were not searched."""

    message: str
    can_forget: bool
    """Whether `--forget` accepts the path."""


class CollectionResult(NamedTuple):
    verdict: RetentionVerdict
    freed_bytes: int
    scan_errors: dict[str, ScanError]
    """Keyed by path."""
    foreign_file_count: int
    """The number of files in the originals directory that are not originals."""
    ledger_error: str | None
    """Why ledger rows could not be deleted after the originals were."""


def collect_garbage(
    places: Places,
    *,
    cutoff: float | None,
    forget: Sequence[Path],
    dry_run: bool,
    on_progress: Callable[[str], None],
) -> CollectionResult:
    """Delete the unreferenced sessions and originals in `places.state`, unless `dry_run` is true.

    With `cutoff`, in milliseconds since the epoch, delete those idle since before it instead. Treat the logs
    missing from the paths in `forget` as deleted.
    """
    state = Path(places.state)
    inventory = read_inventory(state)
    running_sessions = _fetch_running_sessions(places.socket)
    index = _LogIndex(inventory, forget, cutoff, on_progress)
    plan = plan_collection(
        state,
        inventory,
        running=running_sessions,
        cutoff=cutoff,
        check_log=index.check_log,
        search_logs=index.search_digests,
    )
    verdict, ledger_error = plan.verdict, None
    if not dry_run:
        verdict, ledger_error = apply_collection(
            state, verdict, index.forgotten_roots, index.forgotten_sessions
        )
    freed_bytes = sum(plan.original_sizes[name] for name in verdict.originals)
    return CollectionResult(verdict, freed_bytes, index.scan_errors, plan.foreign_file_count, ledger_error)


class _LogIndex:
    """The scans of every log root in the ledger or in this environment."""

    def __init__(
        self,
        inventory: Inventory,
        forget: Sequence[Path],
        cutoff: float | None,
        on_progress: Callable[[str], None],
    ) -> None:
        known_roots = sorted({*inventory.log_roots, *_list_local_log_roots()})
        self._scans = {
            log_root: _scan_log_root(log_root, inventory.log_roots.get(log_root)) for log_root in known_roots
        }
        self._cutoff = cutoff or 0
        self._on_progress = on_progress
        self._forget = forget
        self._recorded = {(session.session, session.logs) for session in inventory.sessions}
        logged_sessions = {
            session.id: session for session in inventory.sessions if self._has_log_at(session.logs, session)
        }
        proof = DeletionProof(inventory.locations, logged_sessions.values())
        self._uncertainties = {
            session.id: uncertainty
            for session in inventory.sessions
            if session.logs in self._scans
            and session.id not in logged_sessions
            and (uncertainty := proof.find_uncertainty(session))
            and not self._has_moved_log(session)
        }
        self.forgotten_sessions: list[SessionRecord] = []
        self.forgotten_roots: set[str] = set()
        for path in forget:
            self._forget_path(path, inventory.sessions)
        self._scans = {
            log_root: self._scans[log_root]
            for log_root in known_roots
            if log_root not in self.forgotten_roots
        }
        self.scan_errors: dict[str, ScanError] = {}
        active_roots = {
            session.logs for session in inventory.sessions if session.last_activity >= self._cutoff
        }
        for log_root, scan in self._scans.items():
            # Only logs modified since `cutoff` keep originals, so an idle root may be missing.
            if scan and scan.scan_error and (cutoff is None or log_root in active_roots):
                self.scan_errors[log_root] = ScanError(scan.scan_error, can_forget=not scan.logs)

    def check_log(self, session: SessionRecord) -> bool | None:
        """Return whether the log of `session` exists. If unknown, return None and record a scan error."""
        if session.logs is None:
            is_forgotten = session.home is not None and Path(session.home) in self._forget
            return False if is_forgotten or is_in_memory_session(session) else None
        if session.logs not in self._scans:
            return False  # Its home or its log was forgotten.
        if self._has_log_at(session.logs, session):
            return True
        scan = self._scans[session.logs]
        if scan and scan.scan_error:
            return None
        if (uncertainty := self._uncertainties.get(session.id)) is None:
            return False if scan else None
        path, reason = uncertainty
        if path in self._forget:
            return False
        # The sessions of an unknown harness are kept, but do not block the others.
        # `DEFAULT_HARNESS` identifies no harness: a client that omits `harness` is recorded under it too.
        is_known_harness = session.harness in HARNESSES and session.harness != DEFAULT_HARNESS
        if session.last_activity >= self._cutoff and (scan or is_known_harness):
            self.scan_errors[str(path)] = ScanError(
                f"some sessions' logs are missing, and {reason}", can_forget=True
            )
        return None

    def _has_log_at(self, log_root: str | None, session: SessionRecord) -> bool:
        scan = self._scans.get(log_root or "")
        return scan is not None and scan.has_session(session.session)

    def _has_moved_log(self, session: SessionRecord) -> bool:
        """Return whether another log root has a log with the id of `session` and no ledger row."""
        return any(
            self._has_log_at(log_root, session) and (session.session, log_root) not in self._recorded
            for log_root in self._scans
        )

    def _forget_path(self, path: Path, sessions: list[SessionRecord]) -> None:
        missing_ids = {
            session_id
            for session_id, (uncertain_path, _) in self._uncertainties.items()
            if uncertain_path == path
        }
        self.forgotten_sessions += [session for session in sessions if session.id in missing_ids]
        # A path that holds newer logs is still searched; only its missing logs are forgotten.
        try:
            self.forgotten_roots |= _find_roots_to_forget(path, set(self._scans), sessions)
        except CommandError:
            if not missing_ids:
                raise

    def search_digests(self) -> LogReferences:
        """Search the logs modified since the cutoff for the digests of originals."""
        digests: set[str] = set()
        all_logs = [(log_root, log) for log_root, scan in self._scans.items() if scan for log in scan.logs]
        recent = [(log_root, log) for log_root, log in all_logs if log.modified_ms >= self._cutoff]
        for number, (log_root, log) in enumerate(recent, 1):
            self._on_progress(f"searching log {number:,} of {len(recent):,}")
            overlap = b""  # A digest may span two chunks.
            try:
                for chunk in log.read_chunks():
                    text = overlap + chunk
                    digests.update(find_digests(text))
                    overlap = text[-2 * DIGEST_CHARS :]
            except OSError as error:
                self.scan_errors[log_root] = ScanError(
                    f"cannot read {log.name}: {error.strerror or error}", can_forget=False
                )
        self._on_progress("")
        return LogReferences(digests, is_complete=not self.scan_errors)


def _list_local_log_roots() -> list[str]:
    return [
        str(harness.get_log_root())
        for harness in HARNESSES.values()
        if not is_inaccessible_or_empty(harness.get_log_root())
    ]


def _scan_log_root(log_root: str, identity: str | None = None) -> LogScan | None:
    """Scan `log_root` with every harness. Return None if it belongs to an unknown harness.

    An empty directory counts as emptied, rather than unmounted, only if it still has the recorded `identity`.
    """
    scans = [scan for harness in HARNESSES.values() if (scan := harness.scan_logs(Path(log_root)))]
    if not scans:
        if not is_inaccessible_or_empty(Path(log_root)):
            return None
        is_emptied = identity and identity == get_identity(Path(log_root)) and os.access(log_root, os.R_OK)
        return LogScan([], lambda _: False) if is_emptied else _INACCESSIBLE_SCAN
    # Two harnesses may share a directory, or both recognise its layout.
    return LogScan(
        list({log.name: log for scan in scans for log in scan.logs}.values()),
        lambda session: any(scan.has_session(session) for scan in scans),
        next((scan.scan_error for scan in scans if scan.scan_error), None),
    )


def _find_roots_to_forget(home: Path, known_roots: set[str], all_sessions: list[SessionRecord]) -> set[str]:
    """Return the log roots of `home`, which may itself be a log root. Raise if any still has logs."""
    sessions = [session for session in all_sessions if session.home == str(home)]
    log_roots = {log_root for log_root in known_roots if home in (Path(log_root), Path(log_root).parent)}
    log_roots |= {session.logs for session in sessions if session.logs}
    if not log_roots and not sessions:
        raise CommandError(
            f"the ledger has no home {home}. `cachesafectl gc --dry-run` lists the missing ones."
        )
    for log_root in log_roots:
        scan = _scan_log_root(log_root)
        log_count = (
            len(scan.logs)
            if scan
            else sum(path.is_file() for path in [Path(log_root), *Path(log_root).rglob("*")])
        )
        if log_count:
            raise CommandError(
                f"{log_root} still contains {pluralize_count(log_count, 'log')},"
                " which may reference originals."
                " Delete the logs that you no longer need first."
            )
    return log_roots


def _fetch_running_sessions(socket: str) -> set[tuple[str, str | None]]:
    try:
        return {(session.session, session.home) for session in fetch_status(socket).sessions if session.guard}
    except (DaemonTimeoutError, DaemonResponseError) as error:
        raise CommandError(
            f"cannot determine which sessions are running: {error}. Run `cachesafectl doctor`."
        ) from error
    except DaemonError:
        return set()
