"""Retention: which sessions and originals may be deleted. Anything not proven unused is kept.

Phase 1 selects candidates: sessions whose log is known to be deleted or, given a cutoff, that have been idle
since then. Phase 2 retains the candidates that are still referenced. Any log may reference any original,
because forks, summaries and subagent reports contain other sessions' notices, and logs move between homes. So
an original is deleted only if no kept session owns it, no log references it, and every log was searched. A
session is kept as long as one of its originals is, so that the ledger retains the ownership.
"""

from collections import Counter
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple


class SessionRecord(NamedTuple):
    """A row of the table `sessions`, with the digests of the originals that it owns."""

    id: int
    session: str
    home: str | None
    logs: str | None
    last_activity: int
    """The time of the latest event or cut. All times in this module are in milliseconds."""
    originals: set[str]
    harness: str = ""
    project: str | None = None
    writer: str | None = None
    has_results: bool = False


class RetentionReason(Enum):
    """Why a session or an original is kept."""

    RUNNING = auto()
    RECENT = auto()
    LOGGED = auto()
    LOG_UNKNOWN = auto()
    OWNED = auto()
    REFERENCED = auto()
    UNSEARCHED = auto()
    BEFORE_LEDGER = auto()


class LogReferences(NamedTuple):
    digests: set[str]
    is_complete: bool


class RetentionVerdict(NamedTuple):
    sessions: list[SessionRecord]
    originals: list[str]
    kept_sessions: Counter[RetentionReason]
    kept_originals: Counter[RetentionReason]


def find_retention_reason(
    session: SessionRecord, *, is_running: bool, has_log: bool | None, cutoff: float | None
) -> RetentionReason | None:
    """Phase 1: return why `session` is kept, or None for a candidate. `has_log` is None if unknown."""
    if is_running:
        return RetentionReason.RUNNING  # It may have notices that are not yet in its log.
    if cutoff is not None:
        return RetentionReason.RECENT if session.last_activity >= cutoff else None
    if has_log is None:
        return RetentionReason.LOG_UNKNOWN
    return RetentionReason.LOGGED if has_log else None


def apply_retention_rule(
    sessions: list[tuple[SessionRecord, RetentionReason | None]],
    modified_times: dict[str, float],
    *,
    ledger_created: float,
    cutoff: float | None,
    search_logs: Callable[[], LogReferences],
) -> RetentionVerdict:
    """Phase 2: select the sessions and originals to delete.

    `modified_times` maps each original's digest to its mtime. `search_logs` is slow, so it is called only if
    there are candidates.
    """
    owned = {digest for session, _ in sessions for digest in session.originals}
    kept_reasons = {
        digest: RetentionReason.OWNED
        for session, reason in sessions
        if reason
        for digest in session.originals
    }
    for digest, modified_time in modified_times.items():
        if cutoff is None and modified_time < ledger_created:
            # The ledger does not know which homes reference an original that predates it.
            kept_reasons.setdefault(digest, RetentionReason.BEFORE_LEDGER)
        elif cutoff is not None and modified_time >= cutoff and digest not in owned:
            kept_reasons[digest] = RetentionReason.RECENT
    candidates = modified_times.keys() - kept_reasons.keys()
    references = search_logs() if candidates else LogReferences(set(), is_complete=True)
    retained = candidates & references.digests if references.is_complete else candidates
    for digest in retained:
        kept_reasons[digest] = (
            RetentionReason.REFERENCED if digest in references.digests else RetentionReason.UNSEARCHED
        )

    expired_sessions, kept_sessions = [], Counter[RetentionReason]()
    for session, reason in sessions:
        if reason is None and (required := session.originals & retained):
            reason = (
                RetentionReason.REFERENCED if required & references.digests else RetentionReason.UNSEARCHED
            )
            for digest in session.originals:
                kept_reasons.setdefault(digest, RetentionReason.OWNED)
        if reason is None:
            expired_sessions.append(session)
        else:
            kept_sessions[reason] += 1
    kept_originals = Counter(kept_reasons[digest] for digest in modified_times if digest in kept_reasons)
    return RetentionVerdict(
        expired_sessions, sorted(modified_times.keys() - kept_reasons.keys()), kept_sessions, kept_originals
    )
