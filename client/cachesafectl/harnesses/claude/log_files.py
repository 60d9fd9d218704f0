"""Finds and opens Claude Code's log files, and scans them for `gc`.

The logs are `PROJECT/SESSION.jsonl` and, for subagents, `agent-ID.jsonl` under `PROJECT/SESSION/subagents`.
"""

import re
from itertools import islice
from pathlib import Path

from cachesafectl.gc.log_scan import LogScan, is_inaccessible_or_empty, list_files, make_file_log
from cachesafectl.harnesses.claude.log_index import EventReader
from cachesafectl.harnesses.claude.log_reader import create_logs
from cachesafectl.logs.log import Log, LogFile

_LOG_NAME = re.compile(r"(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|agent-.+)\.jsonl")
_MAX_SNIFFED_LINES = 20


def list_log_files(directory: Path) -> list[Path]:
    """Return the logs under `directory`, without the other files that subagents keep, such as journals."""
    return sorted(
        path
        for path in directory.rglob("*.jsonl")
        if _LOG_NAME.fullmatch(path.name) or "subagents" not in path.relative_to(directory).parts
    )


def find_session_files(log_root: Path, session: str) -> list[Path]:
    """Return the logs in `log_root` whose id starts with `session`, then those of their subagents."""
    files = list_log_files(log_root)
    matches = [path for path in files if path.stem == session]
    matches = matches or [path for path in files if path.stem.startswith(session)]
    return matches + [file for path in matches for file in list_subagent_files(path)]


def list_subagent_files(log_path: Path) -> list[Path]:
    return sorted(log_path.with_suffix("").rglob("agent-*.jsonl"))


def open_logs(file: LogFile) -> list[Log] | None:
    """Return a log for each agent in `file`, or None if its first lines have no event of Claude Code's.

    There is no header, and the first line may be metadata or damaged.
    """
    path = file.path
    headers = (header for _, _, header in islice(EventReader(path), _MAX_SNIFFED_LINES) if header)
    if not any(
        header.session_id or header.leaf_uuid or header.type == "file-history-snapshot" for header in headers
    ):
        return None
    return list(create_logs(path, file.on_progress))


def scan_logs(log_root: Path) -> LogScan | None:
    """Scan `log_root` for `gc`. Return None if it is inaccessible or is not Claude Code's.

    It is recognised by its name and its project directories, which outlast the logs that expire.
    """
    if log_root.name != "projects" or is_inaccessible_or_empty(log_root):
        return None
    scan_errors = list[str]()
    files = [path for path in list_files(log_root, scan_errors) if ".jsonl" in path.suffixes]
    if not (any(log_root.glob("-*/")) or any(_LOG_NAME.fullmatch(path.name) for path in files)):
        return None
    sessions = {path.name.partition(".jsonl")[0] for path in files}
    return LogScan(list(map(make_file_log, files)), sessions.__contains__, next(iter(scan_errors), None))
