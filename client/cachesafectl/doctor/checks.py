"""Checks of the daemon, its socket, its systemd units and its state directory."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from cachesafe import __version__
from cachesafe.connection import DaemonError, DaemonTimeoutError
from cachesafe.places import Places, list_pins_errors
from cachesafectl.daemon import processes
from cachesafectl.daemon.status import fetch_status
from cachesafectl.doctor.findings import Finding, make_failure
from cachesafectl.harnesses import format_command
from cachesafectl.install import units
from cachesafed.api import (
    LEDGER_FILE,
    LedgerError,
    Originals,
    SchemaVersionError,
    check_ledger,
    has_ledger,
    list_corruption_warnings,
)

MIN_FREE_BYTES = 100 * 1024 * 1024


def run_checks(places: Places) -> Iterator[Finding]:
    for check in (
        _check_pins,
        _check_daemon,
        _check_units,
        _check_permissions,
        _check_ledger_file,
        _check_free_space,
    ):
        yield from check(places)


def _check_daemon(places: Places) -> Iterator[Finding]:
    restart_fix = (
        f"systemctl --user restart {units.SOCKET_UNIT} {units.SERVICE_UNIT}"
        if units.is_installed_for(places)
        else format_command("install")
        if places.command
        else "stop the old cachesafed process, then run `cachesafed`"
    )
    try:
        status = fetch_status(places.socket, limit=0)
        health = f"is running, pid {status.daemon.pid}"
    except DaemonError as error:
        if isinstance(error, DaemonTimeoutError) or places.command is None:
            yield _report_unreachable_daemon(places, error, restart_fix)
            return
        try:
            status = processes.query_temporary_daemon(places.command, places)
            health = "starts; the plugin starts it with the next harness"
        except DaemonError as cause:
            yield make_failure(
                "daemon", f"it does not start: {cause}", f"fix that, then run `{format_command('install')}`"
            )
            return
    if status.daemon.version == __version__:
        yield Finding("daemon", f"version {__version__} {health}")
    else:
        yield make_failure(
            "daemon", f"it is version {status.daemon.version}; expected {__version__}", restart_fix
        )
    if status.daemon.state != places.state:
        yield make_failure(
            "daemon", f"it keeps its state in {status.daemon.state}, not {places.state}", restart_fix
        )
    for warning in set(status.daemon.warnings) - set(list_corruption_warnings(Path(status.daemon.state))):
        yield make_failure(
            "daemon", warning, f"make {status.daemon.state} writable, or free space on its disk"
        )
    for harness in status.harnesses:
        if harness.config_error:
            yield make_failure(
                "harness",
                f"pid {harness.pid}: {harness.config_error}",
                "correct cachesafe's config there, then restart the harness",
            )
        elif harness.guard == "unsupported":
            yield make_failure(
                "harness",
                f"pid {harness.pid} is not guarded",
                f"upgrade cachesafe, then run `{format_command('demo', harness.harness)}`",
            )


def _report_unreachable_daemon(places: Places, error: DaemonError, restart_fix: str) -> Finding:
    if units.is_installed_for(places):
        journal_tail = units.read_journal_tail()
        return make_failure(
            "daemon", f"{error}. Journal: {journal_tail}" if journal_tail else str(error), restart_fix
        )
    if isinstance(error, DaemonTimeoutError):
        return make_failure("daemon", str(error), "stop the unresponsive cachesafed process with `kill -9`")
    return make_failure(
        "daemon", str(error), f"run `{format_command('install')} --service`, or run `cachesafed` yourself"
    )


def _check_pins(_: Places) -> Iterator[Finding]:
    for error in list_pins_errors():
        yield make_failure(
            "pins", error, f"run `{format_command('install')}`, with the variables you used before"
        )


def _check_units(places: Places) -> Iterator[Finding]:
    if not units.is_installed_for(places):
        yield Finding("units", f"none; {'the plugin starts' if places.command else 'you start'} the daemon")
    elif not units.has_user_manager():
        yield make_failure(
            "units",
            "they are installed, but no systemd user manager responds",
            f"run `{format_command('install')}` from this login",
        )
    elif not units.is_listening():
        yield make_failure(
            "units",
            f"{units.SOCKET_UNIT} is not enabled and active",
            f"systemctl --user enable --now {units.SOCKET_UNIT}",
        )
    else:
        yield Finding("units", f"{units.SOCKET_UNIT} is enabled and active")


def _check_permissions(places: Places) -> Iterator[Finding]:
    state = Path(places.state)
    expected_modes = {
        Path(places.socket): 0o600,
        state: 0o700,
        Originals(state).directory: 0o700,
        state / LEDGER_FILE: 0o600,
    }
    failures = []
    for path, expected_mode in expected_modes.items():
        if not os.path.exists(path):
            continue
        metadata, quoted_path = path.stat(), shlex.quote(str(path))
        if metadata.st_uid != os.getuid():
            failures.append(
                make_failure(
                    "permissions",
                    f"{path} belongs to another user",
                    f"sudo chown {os.getuid()} {quoted_path}",
                )
            )
        elif (mode := metadata.st_mode & 0o777) != expected_mode:
            failures.append(
                make_failure(
                    "permissions", f"{path} has mode {mode:04o}", f"chmod {expected_mode:o} {quoted_path}"
                )
            )
    yield from failures or [Finding("permissions", "only you can access the socket and the state directory")]


def _check_ledger_file(places: Places) -> Iterator[Finding]:
    state = Path(places.state)
    for warning in list_corruption_warnings(state):
        yield Finding("ledger", warning, fix="no action is needed")
    if not has_ledger(state):
        yield Finding("ledger", f"none yet in {state}")
        return
    try:
        check_ledger(state)
    except SchemaVersionError as error:
        yield make_failure("ledger", str(error), "upgrade cachesafe")
    except LedgerError as error:
        yield make_failure(
            "ledger", str(error), f"stop the daemon and move {LEDGER_FILE}* away; the originals are not in it"
        )
    else:
        yield Finding("ledger", f"{state / LEDGER_FILE} is valid")


def _check_free_space(places: Places) -> Iterator[Finding]:
    state = Path(places.state)
    free_bytes = shutil.disk_usage(
        next(directory for directory in (state, *state.parents) if os.path.exists(directory))
    ).free
    message = f"{free_bytes / 1e6:,.0f} MB free for originals"
    yield (
        Finding("disk", message)
        if free_bytes >= MIN_FREE_BYTES
        else make_failure("disk", message, "free disk space, or run `cachesafectl gc`")
    )
