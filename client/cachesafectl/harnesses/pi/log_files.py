"""Detects pi's log files, and scans them for `gc`."""

import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from cachesafectl.gc.log_scan import LogScan, is_inaccessible_or_empty, list_files, make_file_log
from cachesafectl.harnesses.pi.log_events import PiLog, Time
from cachesafectl.logs.log import Log, LogFile, LogFormatError

_LOG_NAME = re.compile(r"\d{4}-\d\d-\d\dT[\d-]+Z_(?P<session>.+)\.jsonl")
_NEWEST_FORMAT = 3


class _Header(msgspec.Struct, rename="camel"):
    type: str
    id: str
    timestamp: Time
    version: int = 1
    cwd: str | None = None
    parent_session: str | None = None
    branched_from: str | None = None
    """The older name for `parent_session`."""


def open_logs(file: LogFile) -> list[Log] | None:
    """Return the log in `file`, or None if `file` has no pi header."""
    header = file.decode_header(_Header)
    if header is None or header.type != "session":
        return None
    if header.version > _NEWEST_FORMAT:
        raise LogFormatError(
            f"it is in pi's log format {header.version}, newer than this version supports; upgrade cachesafe"
        )
    parent = header.parent_session or header.branched_from
    has_parent = parent and (os.path.isfile(parent) or os.path.isfile(file.path.parent / Path(parent).name))
    log = PiLog(file, header.id, header.cwd, header.version, header.timestamp if has_parent else None)
    log.is_orphan_fork = bool(parent) and not has_parent
    return [log]


def scan_logs(log_root: Path) -> LogScan | None:
    """Scan `log_root` for `gc`. Return None if it is inaccessible or is not a pi log file or directory."""
    if is_inaccessible_or_empty(log_root):
        return None
    scan_errors = list[str]()
    files = [path for path in list_files(log_root, scan_errors) if ".jsonl" in path.suffixes]
    files += [log_root] if log_root.is_file() else []
    sessions = {session for path in files for session in _list_session_ids(path)}
    if not (sessions or (log_root.name == "sessions" and (log_root.parent / "auth.json").exists())):
        return None
    return LogScan(
        [make_file_log(path) for path in files],
        sessions.__contains__,
        scan_errors[0] if scan_errors else None,
    )


def _list_session_ids(path: Path) -> list[str]:
    """Return the session ids in `path`: from a generated file name, or else from the header."""
    if name := _LOG_NAME.fullmatch(path.name):
        return [name["session"]]
    with suppress(LogFormatError, OSError):
        return [log.session for log in open_logs(LogFile(path, lambda _: None)) or []]
    return []
