"""Reads log files one session at a time, deduplicates the sessions, and sorts them by descending cost."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from cachesafectl.logs.discovery import open_logs
from cachesafectl.logs.forks import RequestIndex, group_copies
from cachesafectl.logs.log import IndexedLog, Log, LogFormatError, format_path
from cachesafectl.logs.progress import Progress
from cachesafectl.report.analysis import analyse_log
from cachesafectl.report.drops import merge_uncached_routes
from cachesafectl.report.model import Breakdown, SessionReport, TokenSeries
from cachesafectl.report.prices import PRICE_SOURCE, Prices
from cachesafed.api import AuditRecord
lazy from cachesafectl.replay.estimate import Estimator, Saving
lazy from cachesafectl.replay.transcript import TranscriptBuilder


class AnalysedSession(NamedTuple):
    report: SessionReport
    series: TokenSeries
    breakdown: Breakdown
    harness: str | None
    """None for a trace."""
    saving: Saving | None


class SkippedLog(Struct):
    path: str
    cause: str


class SessionCollection(NamedTuple):
    sessions: list[AnalysedSession]
    skipped: list[SkippedLog]
    prices: Prices

    @property
    def reports(self) -> list[SessionReport]:
        return [session.report for session in self.sessions]

    @property
    def savings(self) -> list[Saving]:
        return [session.saving for session in self.sessions if session.saving]

    def build_json(self, sessions: list[SessionReport] | list[Saving]) -> dict[str, object]:
        latest = max(report.last_activity or 0 for report in self.reports)
        date = datetime.fromtimestamp(latest / 1000, UTC) if latest else datetime.now(UTC)
        return {
            "prices_date": f"{date:%Y-%m}",
            "prices": PRICE_SOURCE,
            "currency": self.prices.currency.code,
            "sessions": sessions,
            "skipped": self.skipped,
        }


def collect_sessions(
    files: list[Path],
    prices: Prices,
    estimator: Estimator | None = None,
    select_logs: Callable[[list[Log]], list[Log]] = list,
    fetch_audits: Callable[[str], list[AuditRecord]] = lambda _: [],
) -> SessionCollection:
    """Analyse the logs in `files` that `select_logs` returns. If `estimator` is given, also replay them."""
    collector = _Collector(prices, estimator, select_logs, fetch_audits, Progress(files))
    # Logs that may hold inherited requests are read last, to bill each request to the session that made it.
    deferred_files = [file for file in files if not collector.read_file(file, defers_orphan_forks=True)]
    collector.read_indexed_logs()
    for file in deferred_files:
        collector.read_file(file, defers_orphan_forks=False)
    collector.progress.clear()
    sessions = sorted(
        collector.sessions_by_key.values(), key=lambda session: get_cost_key(session.report), reverse=True
    )
    merge_uncached_routes(
        [session.report for session in sessions],
        sum((session.breakdown.hit_counts for session in sessions), Counter()),
    )
    return SessionCollection(sessions, collector.skipped, prices)


class _Collector:
    def __init__(
        self,
        prices: Prices,
        estimator: Estimator | None,
        select_logs: Callable[[list[Log]], list[Log]],
        fetch_audits: Callable[[str], list[AuditRecord]],
        progress: Progress,
    ) -> None:
        self.sessions_by_key: dict[tuple[str, int | None], AnalysedSession] = {}
        self.skipped: list[SkippedLog] = []
        self.progress = progress
        self._prices, self._estimator, self._select_logs = prices, estimator, select_logs
        self._fetch_audits = fetch_audits
        self._request_index = RequestIndex()
        self._indexed_logs: list[IndexedLog] = []

    def read_file(self, file: Path, *, defers_orphan_forks: bool) -> bool:
        """Analyse or queue the logs in `file`. Return False if it must be read again later."""
        with self._record_failure(file):
            for log in self._select_logs(open_logs(file, self.progress.advance)):
                if isinstance(log, IndexedLog):
                    self._indexed_logs.append(log)
                elif log.is_orphan_fork and defers_orphan_forks:
                    return False
                else:
                    self._add_session(log)
        return True

    def read_indexed_logs(self) -> None:
        """Analyse each queued session once. Its copies may overlap, or hold different parts of it."""
        for group in group_copies(self._indexed_logs):
            if copies := self._request_index.select_copies(group):
                with self._record_failure(copies[0].path):
                    self._add_session(copies[0].merge_copies(copies) if len(copies) > 1 else copies[0])

    def _add_session(self, log: Log) -> None:
        session = self._analyse_session(log)
        if self._request_index.is_last_log_redundant:
            return
        # The id alone is not unique: users can choose and reuse session ids.
        key = (log.session, session.report.first_activity)
        self.sessions_by_key[key] = max(
            self.sessions_by_key.get(key, session), session, key=_get_completeness_key
        )

    def _analyse_session(self, log: Log) -> AnalysedSession:
        entries, audits = self._request_index.deduplicate_requests(log), self._fetch_audits(log.session)
        if self._estimator is None or log.harness is None:
            return AnalysedSession(*analyse_log(log, self._prices, entries, audits), log.harness, None)
        builder = TranscriptBuilder(log.session, log.harness, log.version)
        analysis = analyse_log(log, self._prices, builder.tee_entries(entries), audits)
        saving = self._estimator.estimate_saving(builder.finish(), analysis.report)
        return AnalysedSession(*analysis, log.harness, saving)

    @contextmanager
    def _record_failure(self, file: Path) -> Iterator[None]:
        try:
            yield
        except (LogFormatError, OSError) as error:
            self.skipped.append(SkippedLog(format_path(file), str(getattr(error, "strerror", error))))


def _get_completeness_key(session: AnalysedSession) -> tuple[int, bool, int]:
    """Return the key whose maximum selects one of a log, its copies and its traces."""
    return session.report.requests, session.harness is not None, session.report.log_version


def get_cost_key(report: SessionReport) -> tuple[float, int, int]:
    return report.cost or 0, report.uncached_tokens, report.last_activity or 0
