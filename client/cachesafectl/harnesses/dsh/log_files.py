"""Detects DSH's log files, and scans them for `gc`."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import msgspec

from cachesafe.wire import Count
from cachesafectl.gc.log_scan import LogScan, is_inaccessible_or_empty, list_files, make_file_log
from cachesafectl.harnesses.dsh.log_events import DshLog
from cachesafectl.logs.log import Log, LogFile, LogFormatError
from cachesafed.api import escape_dsh_directory_name

_LOG_NAME = re.compile(r"session(?:\.v(\d+))?\.jsonl(?:\.zstd)?")
LOG_SUFFIXES = (".jsonl", ".zstd", ".zst", ".trace")
_SUPPORTED_FORMATS = (0, 3, 4)


class _Header(msgspec.Struct, rename="camel"):
    type: str
    version: int
    id: str
    cwd: str | None = None
    seed_length: Count = 0
    parent_session: str | None = None
    origin: str | None = None
    timestamp: None = None
    """Must be absent: only this field distinguishes the headers of other harnesses from DSH's."""


def open_logs(file: LogFile) -> list[Log] | None:
    """Return the log in `file`, or None if `file` has no DSH header."""
    header = file.decode_header(_Header)
    if header is None or header.type != "session":
        return None
    if header.version > max(_SUPPORTED_FORMATS):
        raise LogFormatError(
            f"it is in log format {header.version}, newer than this version supports; upgrade cachesafe"
        )
    if header.version not in _SUPPORTED_FORMATS:
        raise LogFormatError(
            f"it is in log format {header.version}, but only formats 0, 3 and 4 are supported"
        )
    log = DshLog(file, header.id, header.cwd, header.version, header.seed_length)
    log.parent = header.parent_session if header.origin == "subagent" else None
    return [log]


def find_session_files(log_root: Path, session: str) -> list[Path]:
    """Return the logs whose id equals, or else starts with, `session`, then those of their subagents."""
    name = get_directory_name(session)
    directories = [directory for directory in log_root.glob("*/*") if directory.name.startswith(name)]
    directories = [directory for directory in directories if directory.name == name] or directories
    files = [file for directory in directories for file in list_log_files(directory)]
    children = defaultdict(list)
    for project_directory in {directory.parent for directory in directories}:
        for file in set(list_log_files(project_directory)) - set(files):
            with suppress(LogFormatError, OSError):
                for log in open_logs(LogFile(file, lambda _: None)) or []:
                    children[get_directory_name(log.parent or "")].append(file)
    for file in files:  # Also visits the files that it appends.
        files += sorted(children.pop(file.parent.name, []))
    return files


def get_directory_name(session: str) -> str:
    return "~002E" * len(session) if session in (".", "..") else escape_dsh_directory_name(session)


def list_log_files(directory: Path) -> list[Path]:
    """Return the logs under `directory`. For a converted session, return only the newest format."""
    logs = []
    for parent, _, names in os.walk(directory):
        versions = {name: int(match[1] or 0) for name in names if (match := _LOG_NAME.fullmatch(name))}
        newest_version = max(versions.values(), default=0)
        logs += [
            Path(parent, name)
            for name in names
            if name.endswith(LOG_SUFFIXES) and versions.get(name, newest_version) == newest_version
        ]
    return sorted(logs)


def scan_logs(log_root: Path) -> LogScan | None:
    """Scan `log_root` for `gc`. Return None if it is inaccessible or is not a DSH log directory."""
    is_in_home = os.path.isdir(log_root.parent / "profiles")
    if is_in_home and not os.path.lexists(log_root):
        return LogScan([], lambda _: False)  # DSH's home exists, so `log_root` was deleted.
    if is_inaccessible_or_empty(log_root) or not (is_in_home or any(log_root.glob("*/*/session.*"))):
        return None
    logs, directory_names, scan_errors = [], set(), list[str]()
    for path in list_files(log_root, scan_errors):
        if path.name.endswith(LOG_SUFFIXES):
            logs.append(make_file_log(path))
            directory_names.add(path.parent.name)
        elif path.name.startswith("session.") and path.name != "session.lock":
            scan_errors.append(f"{path} is in an unknown format")
    return LogScan(
        logs,
        lambda session: get_directory_name(session) in directory_names,
        scan_errors[0] if scan_errors else None,
    )
