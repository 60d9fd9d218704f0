"""The data that `status` prints: the daemon's status, plugin faults and the state directory's size."""

import os
from contextlib import suppress
from typing import NamedTuple

import msgspec

from cachesafe.connection import DaemonError, DaemonTimeoutError
from cachesafe.places import find_places
from cachesafe.wire import Status
from cachesafectl import harnesses
from cachesafectl.daemon.status import fetch_status
from cachesafectl.failure import CommandError
from cachesafectl.harnesses import HARNESSES, format_command
from cachesafectl.session_selection import select_sessions
lazy from cachesafectl.daemon.processes import query_temporary_daemon


class Overview(NamedTuple):
    status: Status
    is_temporary_daemon: bool
    """True if no daemon was running, so that one was started for this query and then stopped."""


class Fault(msgspec.Struct):
    """A reason why cachesafe cannot work. `harness` is None if the plugin is installed in no harness."""

    harness: str | None
    subject: str
    message: str
    fix: str | None

    def describe(self) -> str:
        prefix = f"{self.harness}: " if self.harness else ""
        return f"{prefix}{self.message.removesuffix('.')}. Fix: {self.fix}"


def find_faults(*, has_connection: bool = False) -> list[Fault]:
    """Return the failed plugin checks of every configured harness.

    With `has_connection`, no installation is required: a connected harness may have another home.
    """
    harness_names = harnesses.list_configured()
    if not harness_names and not has_connection:
        return [Fault(None, "plugin", "the plugin is not installed in any harness", "cachesafectl install")]
    return [
        Fault(name, finding.subject, finding.message, finding.fix)
        for name in harness_names
        for finding in HARNESSES[name].check_plugin()
        if finding.is_failure
    ]


def fetch_overview(session: str | None, limit: int | None) -> Overview:
    """Fetch the sessions that `session` selects, or else up to `limit` sessions."""
    result = _query_daemon(None if session else limit)
    if session:
        sessions = result.status.sessions
        selected = set(select_sessions([candidate.session for candidate in sessions], session))
        result.status.sessions = [candidate for candidate in sessions if candidate.session in selected]
    return result


def get_directory_size(directory: str) -> int:
    size = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(OSError):  # `gc` may be running.
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


def _query_daemon(limit: int | None) -> Overview:
    places = find_places()
    try:
        try:
            return Overview(fetch_status(places.socket, limit=limit), is_temporary_daemon=False)
        except DaemonError as error:
            if places.command is None or isinstance(error, DaemonTimeoutError):
                raise
        return Overview(query_temporary_daemon(places.command, places, limit), is_temporary_daemon=True)
    except DaemonError as error:
        cause = str(error).removesuffix(".")
        install = f"{format_command('install')} --service"
        next_step = "Run" if places.command else f"Run `{install}`, or `cachesafed` yourself. Then run"
        raise CommandError(
            f"cachesafe is NOT working, so no result is being cut: {cause}.\n"
            f"{next_step} `cachesafectl doctor`."
        ) from error
