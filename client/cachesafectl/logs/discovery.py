"""Resolves command-line targets to log files, and opens the logs in a file."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from cachesafectl.failure import CommandError
from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs import trace
from cachesafectl.logs.log import Log, LogFile, LogFormatError

LOG_SUFFIXES = (".jsonl", ".zstd", ".zst", ".trace", ".db")
"""Commands refuse to write output to a file with one of these suffixes."""

_DAY_SECONDS = 86400


def list_recent_files(days: int) -> list[Path]:
    """Return every harness's log files that were modified in the last `days` days."""
    files = [
        file for harness in HARNESSES.values() for file in harness.list_log_files(harness.get_log_root())
    ]
    if not files:
        raise CommandError(
            f"there is no session log under {_format_log_roots()}. Pass a log file or directory."
        )
    min_mtime = time.time() - days * _DAY_SECONDS
    recent_files = [file for file in files if _get_mtime(file) > min_mtime]
    if not recent_files:
        raise CommandError(
            f"no log under {_format_log_roots()} changed in the last {days} days. Increase --days."
        )
    return recent_files


def resolve_log_paths(target: str) -> list[Path]:
    """Return the log files for `target`: a file, a directory, or a session id or its prefix."""
    if os.path.isdir(target):
        if files := {file for harness in HARNESSES.values() for file in harness.list_log_files(Path(target))}:
            return sorted(files)
        raise CommandError(
            f"there is no log or trace under {target}. Log file names end in .jsonl or .jsonl.zstd."
        )
    if os.path.exists(target):
        path = Path(target)
        return [path, *(file for harness in HARNESSES.values() for file in harness.list_subagent_files(path))]
    if session_files := [
        file for harness in HARNESSES.values() for file in harness.find_session_files(target)
    ]:
        return session_files
    raise CommandError(
        f"{target} is not a file, a directory or the id of a session under {_format_log_roots()}."
    )


def make_log_filter(targets: tuple[str, ...], days: int) -> Callable[[list[Log]], list[Log]]:
    """Return a function that applies `targets` and `days` to the sessions of a multi-session file.

    It selects a session together with its subagents, at any depth.
    """
    min_mtime = time.time() - days * _DAY_SECONDS
    target_paths = [Path(target).resolve() for target in targets if os.path.exists(target)]

    def is_selected(log: Log) -> bool:
        if log.updated is None or any(map(log.path.resolve().is_relative_to, target_paths)):
            return True
        return log.session.startswith(targets) if targets else log.updated > min_mtime

    def select_logs(logs: list[Log]) -> list[Log]:
        selected: list[Log] = []
        children: defaultdict[str | None, list[Log]] = defaultdict(list)
        for log in logs:
            (selected if is_selected(log) else children[log.parent]).append(log)
        for log in selected:  # Also visits the logs that it appends.
            selected += children.pop(log.session, [])
        return selected

    return select_logs


def open_logs(path: Path, on_progress: Callable[[int], None] = lambda _: None) -> list[Log]:
    """Detect the format of `path` and return its logs. `on_progress` receives the size of each read."""
    file = LogFile(path, on_progress)
    for opener in (trace.open_logs, *(harness.open_logs for harness in HARNESSES.values())):
        if (logs := opener(file)) is not None:
            return logs
    raise LogFormatError("its first line is not a session log's or a trace's header, in UTF-8")


def _get_mtime(file: Path) -> float:
    """Return the later mtime of `file` and its SQLite write-ahead log, or 0 if neither exists."""
    return max((path.stat().st_mtime for path in (file, Path(f"{file}-wal")) if path.exists()), default=0)


def _format_log_roots() -> str:
    return " or ".join(str(harness.get_log_root()) for harness in HARNESSES.values())
