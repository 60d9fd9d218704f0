import os
import time

import click
import msgspec

from cachesafe import pluralize_count
from cachesafe.wire import Guard, HarnessStatus, SessionStatus, Status
from cachesafectl.doctor.overview import Fault, fetch_overview, find_faults, get_directory_size
from cachesafectl.output import format_percent, format_seq, print_json, print_line, print_table
lazy from cachesafectl.report.prefix_breaks import estimate_break_cost, format_breaks

MAX_LISTED_SESSIONS = 20

_SESSION_COLUMNS = (
    *("session", "harness", "project", "active", "guard", ">head", ">watermark", ">fresh"),
    *(">cuts", ">read-backs", ">saved chars", ">refused", ">hits"),
)
_HEALTH_COLOURS = {"needs attention": "red", "paused": "yellow", "ready": "green", "working": "green"}

_GUARD_STATES: dict[Guard | None, tuple[str, str | None]] = {
    "guarded": ("guarded", None),
    "off": ("NOT guarded: guardedPruner is false, or the harness requires its pruner", "yellow"),
    "no pruner": ("it has no pruner to guard", None),
    "unsupported": ("NOT guarded: this version of the harness is not supported", "red"),
    None: ("connected; the guard starts with an agent's first step", None),
}


@click.command()
@click.argument("session", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print every session as JSON.")
def status(session: str | None, as_json: bool) -> None:
    """Show cachesafe's health, its totals, and each session's watermark and prefix breaks.

    SESSION is a session id, its prefix, or `last`.

    \b
    Example:
      cachesafectl status --json | jq '.sessions[0].delivered_watermark'
    """
    response, is_temporary_daemon = fetch_overview(session, limit=None if as_json else MAX_LISTED_SESSIONS)
    faults = find_faults(has_connection=bool(response.harnesses))
    for session_status in response.sessions:
        for prefix_break in session_status.prefix_breaks:
            prefix_break.cost = estimate_break_cost(prefix_break)
    if as_json:
        health = _get_health(response, faults)[0]
        return print_json(msgspec.structs.asdict(response) | {"health": health, "faults": faults})
    _print_health(response, faults, is_temporary_daemon)
    if not session:
        return _print_session_table(response)
    for session_status in response.sessions:
        _print_session_details(session_status)
    return None


def _print_health(response: Status, faults: list[Fault], is_temporary_daemon: bool) -> None:
    daemon, totals = response.daemon, response.totals
    health, headline = _get_health(response, faults)
    print_line(headline, colour=_HEALTH_COLOURS[health], bold=True)
    for fault in faults:
        print_line(f"Fault: {fault.describe()}", colour="red")
    for warning in daemon.warnings:
        print_line(f"Warning: {warning}", colour="yellow")
    # Negative if read-backs added more tokens than the cuts omitted.
    effect = "kept out of" if totals.saved_tokens >= 0 else "added to"
    print_line(
        f"So far: {pluralize_count(totals.cuts, 'cut')}, {pluralize_count(totals.read_backs, 'read-back')},"
        f" and about {abs(totals.saved_tokens):,} tokens {effect} the context."
    )
    print_line(f"State: {get_directory_size(daemon.state) / 1e6:,.1f} MB in {daemon.state}")
    process_text = (
        "starts with the next harness"
        if is_temporary_daemon
        else f"pid {daemon.pid}, started {_format_age(daemon.started)}"
    )
    print_line(f"Daemon: version {daemon.version}, {process_text}")
    for harness in response.harnesses:
        state, colour = _describe_guard(harness)
        name = " ".join(filter(None, (harness.harness, harness.profile)))
        print_line(f"Harness: {name}, pid {harness.pid}, in {harness.home}: {state}", colour=colour)
        if harness.knows_room is False:
            print_line(
                "  The remaining context is unknown, so documents are cut like output.", colour="yellow"
            )


def _get_health(response: Status, faults: list[Fault]) -> tuple[str, str]:
    """Return the health, as a key of `_HEALTH_COLOURS`, and the first line of the output."""
    has_failed_guard = any(_describe_guard(harness)[1] == "red" for harness in response.harnesses)
    if faults or response.daemon.warnings or has_failed_guard:
        paused = ", and it is paused" if response.daemon.paused else ""
        message = f"cachesafe needs attention{paused}: see below, and run `cachesafectl doctor`."
        return "needs attention", message
    if response.daemon.paused:
        return (
            "paused",
            "cachesafe is paused: the guard is on, and nothing is cut until `cachesafectl resume`.",
        )
    if not response.harnesses:
        return (
            "ready",
            "cachesafe is ready. No harness is connected; restart any that started before `install`.",
        )
    return "working", "cachesafe is working."


def _describe_guard(harness: HarnessStatus) -> tuple[str, str | None]:
    if harness.config_error:
        return f"cutting and pruning nothing: {harness.config_error}", "red"
    return _GUARD_STATES[harness.guard]


def _print_session_table(response: Status) -> None:
    if not response.sessions:
        return print_line("No session has been recorded yet.")
    print_line()
    print_table(_SESSION_COLUMNS, map(_make_session_row, response.sessions))
    for session in response.sessions:
        if session.prefix_breaks:
            for line in format_breaks(session.prefix_breaks, by_part=True):
                print_line(f"{session.session}: {line}", colour="yellow")
        if session.backed_off:
            print_line(
                f"{session.session}: temporarily backed off from cutting {', '.join(session.backed_off)}"
            )
        if session.last_resort_cuts:
            print_line(
                f"{session.session}: {pluralize_count(session.last_resort_cuts, 'cut')} as a last resort",
                colour="yellow",
            )
    if older_count := response.session_count - len(response.sessions):
        print_line(f"And {pluralize_count(older_count, 'older session')}; --json lists all.")
    return None


def _make_session_row(session: SessionStatus) -> list[object]:
    return [
        session.session,
        session.harness,
        os.path.basename(session.project) if session.project else None,
        _format_age(session.last_activity),
        session.guard,
        format_seq(session.head),
        format_seq(session.delivered_watermark),
        session.fresh_results,
        session.cuts,
        session.read_backs,
        session.saved_chars,
        session.refused_rewrites,
        format_percent(session.cache_hit_rate),
    ]


def _print_session_details(session: SessionStatus) -> None:
    print_line()
    rows = {
        "harness": session.harness,
        "home": session.home,
        "project": session.project,
        "last activity": _format_age(session.last_activity),
        "guard": _GUARD_STATES[session.guard][0]
        if session.guard
        else "none: no connected harness is running it",
        "head": format_seq(session.head),
        "delivered watermark": format_seq(session.delivered_watermark),
        "fresh results": session.fresh_results,
        "cuts": f"{session.cuts:,} ({session.last_resort_cuts:,} as a last resort)",
        "repeats among them": session.repeats,
        "read-backs": session.read_backs,
        "backed off": ", ".join(session.backed_off) or None,
        "saved": f"{session.saved_chars:,} characters, net of read-backs",
        "refused rewrites": session.refused_rewrites,
        "cache hit rate": format_percent(session.cache_hit_rate),
        "prefix breaks": len(session.prefix_breaks),
    }
    print_table(["session", session.session], rows.items())
    if session.prefix_breaks:
        for line in format_breaks(session.prefix_breaks, by_part=False):
            print_line(f"  {line}", colour="yellow")


def _format_age(timestamp_ms: int) -> str:
    seconds = max(time.time() - timestamp_ms / 1000, 0)
    units = ((86400, "d"), (3600, "h"), (60, "m"))
    size, unit = next(((size, unit) for size, unit in units if seconds >= size), (1, "s"))
    return f"{seconds // size:.0f}{unit} ago"
