import re
import shlex
import time
from pathlib import Path

import click

from cachesafe import pluralize_count
from cachesafe.places import find_places, make_absolute
from cachesafectl.failure import CommandError
from cachesafectl.gc import collector
from cachesafectl.output import print_line, show_progress
from cachesafed.api import RetentionReason, has_ledger

_REASON_TEXTS = {
    RetentionReason.RUNNING: "running now",
    RetentionReason.RECENT: "more recent than --older-than",
    RetentionReason.LOGGED: "the log still exists",
    RetentionReason.LOG_UNKNOWN: "cannot determine whether the log exists; --older-than overrides",
    RetentionReason.OWNED: "in use by a session that is kept",
    RetentionReason.REFERENCED: "referenced by another log",
    RetentionReason.UNSEARCHED: "possibly referenced by a log that could not be searched",
    RetentionReason.BEFORE_LEDGER: "older than the ledger, so only --older-than applies",
}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _parse_age(age: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(s|m|h|d|w|(?:second|minute|hour|day|week)s?)", age.strip())
    if match is None:
        raise click.BadParameter(f"{age!r} is not an age such as 12h, 30d or 8w")
    return float(match[1]) * _UNIT_SECONDS[match[2][0]]


@click.command()
@click.option(
    "--older-than",
    "age_seconds",
    type=_parse_age,
    metavar="AGE",
    help="Free sessions idle for longer than AGE (12h, 30d, 8w) instead, even if their logs exist.",
)
@click.option(
    "--forget",
    multiple=True,
    metavar="HOME",
    help="Treat the logs missing from this harness home or log directory as deleted.",
)
@click.option("--dry-run", is_flag=True, help="Print what would be freed, without freeing it.")
def gc(age_seconds: float | None, forget: tuple[str, ...], dry_run: bool) -> None:
    """Free the ledger rows and originals of deleted sessions.

    An original is deleted only if no log references it, in any harness home that the daemon has served.

    \b
    Example:
      cachesafectl gc --older-than 90d --dry-run
    """
    places = find_places()
    if not has_ledger(Path(places.state)):
        return print_line(f"Nothing to free: there is no ledger in {places.state}.")
    collection = collector.collect_garbage(
        places,
        cutoff=None if age_seconds is None else (time.time() - age_seconds) * 1000,
        forget=[make_absolute(home) for home in forget],
        dry_run=dry_run,
        on_progress=show_progress,
    )
    return _print_result(collection, dry_run)


def _print_result(collection: collector.CollectionResult, dry_run: bool) -> None:
    verdict = collection.verdict
    sessions = pluralize_count(len(verdict.sessions), "session")
    freed = f"{sessions} and {pluralize_count(len(verdict.originals), 'original')}"
    print_line(f"{'Would free' if dry_run else 'Freed'} {freed} ({collection.freed_bytes / 1e6:,.1f} MB).")
    for reason, reason_text in _REASON_TEXTS.items():
        counts = {"session": verdict.kept_sessions[reason], "original": verdict.kept_originals[reason]}
        if kept := [pluralize_count(count, noun) for noun, count in counts.items() if count]:
            print_line(f"Kept {' and '.join(kept)}: {reason_text}.")
    if collection.foreign_file_count:
        print_line(
            f"Kept {pluralize_count(collection.foreign_file_count, 'file')} in the originals' directory:"
            " not created by cachesafe."
        )
    for path, scan_error in collection.scan_errors.items():
        print_line(f"Could not read all of {path}: {scan_error.message}.", colour="yellow")
        if scan_error.can_forget:
            command = f"cachesafectl gc --forget {shlex.quote(path)}"
            print_line(f"  Restore the logs or, if they were deleted, run `{command}`.")
        else:
            print_line("  Repair or remove that path, then run `cachesafectl gc` again.")
    if collection.ledger_error:
        raise CommandError(
            f"{collection.ledger_error}. The next `cachesafectl gc` deletes the remaining rows."
        )
