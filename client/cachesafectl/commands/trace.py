import sys
from pathlib import Path

import click

from cachesafectl.failure import CommandError
from cachesafectl.logs.discovery import open_logs, resolve_log_paths
from cachesafectl.logs.log import Log, LogFormatError
from cachesafectl.logs.progress import Progress
from cachesafectl.logs.trace import encode_trace_lines
from cachesafectl.output import escape_json_controls, print_line


@click.command()
@click.argument("target", metavar="LOG")
def trace(target: str) -> None:
    """Print a log without its content, to attach to a bug report.

    LOG is a file or a session id. The trace keeps the session id, seqs, times, event types, surface
    operations, tool and model names, sizes, keyed hashes, usage and cost. `report` reads it.

    \b
    Example:
      cachesafectl trace session-0dd710b3 > session.trace.jsonl
    """
    paths = resolve_log_paths(target)
    progress = Progress(paths)
    log = _select_log(target, [log for path in paths for log in _open_logs(path, progress)])
    for line in encode_trace_lines(log):
        sys.stdout.buffer.write(f"{escape_json_controls(line.decode())}\n".encode())
    progress.clear()
    for note in log.notes:
        print_line(f"Note: {note}.", colour="yellow", err=True)


def _open_logs(path: Path, progress: Progress) -> list[Log]:
    try:
        return open_logs(path, progress.advance)
    except LogFormatError as error:
        raise CommandError(f"cannot read {path}: {error}. Pass a session log.") from error


def _select_log(target: str, logs: list[Log]) -> Log:
    """Return the log whose id starts with `target`, or else the only one that is not another's subagent."""
    session_ids = {log.session for log in logs}
    matches = [log for log in logs if log.session.startswith(target)]
    matches = matches or [log for log in logs if log.parent not in session_ids]
    if len(matches) != 1:
        raise CommandError(f"{target} matches {len(matches)} sessions. Pass one session's id or log file.")
    return matches[0]
