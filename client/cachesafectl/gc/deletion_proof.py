"""Deciding whether a missing log was deleted, rather than moved or unmounted with its directory.

A log counts as deleted if its directory or database is still the one that the daemon recorded. If that is
missing too, the same test applies to its parent. Where no identity was recorded, the evidence is an older
session's log in the same directory, or an empty directory's timestamps.
"""

import math
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cachesafectl.gc.log_scan import is_inaccessible_or_empty
from cachesafectl.harnesses import HARNESSES
from cachesafed.api import (
    Location,
    SessionRecord,
    UnknownHarnessError,
    get_birth_time_ns,
    get_dialect,
    get_identity,
)

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_in_memory_session(session: SessionRecord) -> bool:
    """Match `pi --no-session` and `OPENCODE_DB=:memory:`, where the plugins send every field but `logs`."""
    return (
        session.logs is None
        and session.harness in HARNESSES
        and get_dialect(session.harness).has_in_memory_sessions
        and bool(session.home and session.project and _UUID.fullmatch(session.writer or ""))
    )


class DeletionProof:
    def __init__(
        self, locations: dict[int, dict[Path, Location]], logged_sessions: Iterable[SessionRecord]
    ) -> None:
        """Index `logged_sessions`, whose logs are at their recorded paths.

        `locations` is by session row id.
        """
        self._locations = locations
        self._oldest_activity: dict[Path, float] = {}
        for session in sorted(logged_sessions, key=lambda session: session.last_activity):
            for path in (Path(session.logs or ""), _get_project_directory(session)):
                self._oldest_activity.setdefault(path, session.last_activity)

    def find_uncertainty(self, session: SessionRecord) -> tuple[Path, str] | None:
        """Return a path and the reason why the missing log of `session` may exist; None if deleted."""
        if not (session.originals or session.has_results):
            return None  # Its log has no notice, and the harness may never have written one.
        root = Path(session.logs or "")
        entries = [path for path in self._locations.get(session.id, {}) if path.parent == root]
        uncertainties = (
            self._check_path(session, path) for path in entries or [_get_project_directory(session)]
        )
        return next(filter(None, uncertainties), None)

    def _check_path(self, session: SessionRecord, path: Path) -> tuple[Path, str] | None:
        recorded = self._locations.get(session.id, {}).get(path)
        if not os.path.exists(path):
            if os.path.lexists(path) or (recorded and recorded.is_external):
                return path, "it was a symlink or a mount point, and its target is missing"
            return self._check_path(session, path.parent)
        if recorded:
            is_same = recorded.identity == get_identity(path)
            return None if is_same else (path, "it was replaced, moved or unmounted after they ran")
        has_older_log = self._oldest_activity.get(path, math.inf) < session.last_activity
        if has_older_log or _was_emptied_after(path, session.last_activity):
            return None
        return path, "it has no recorded identity and no older log, so it may have been moved or unmounted"


def _was_emptied_after(directory: Path, time_ms: float) -> bool:
    """Return whether `directory` is empty, was created before `time_ms` and was modified after it.

    An unused mount point fails the last test, and a replacement directory fails the second.
    """
    birth_time = get_birth_time_ns(directory)
    if birth_time is None or not os.access(directory, os.R_OK) or not is_inaccessible_or_empty(directory):
        return False
    return birth_time < time_ms * 1e6 < directory.stat().st_mtime_ns


def _get_project_directory(session: SessionRecord) -> Path:
    log_root = Path(session.logs or "")
    with suppress(UnknownHarnessError):
        return get_dialect(session.harness).get_project_directory(log_root, session.project)
    return log_root
