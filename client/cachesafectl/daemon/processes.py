"""Finding, starting and stopping daemon processes."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from cachesafe import __version__
from cachesafe.connection import DaemonError
from cachesafe.places import Places, find_pins
from cachesafe.wire import DaemonStatus, Status
from cachesafectl.daemon.status import fetch_status
from cachesafectl.failure import CommandError
from cachesafectl.install.steps import Step
from cachesafed.api import read_lock_owner_socket

_START_TIMEOUT_SECONDS = 10
"""Equal to the plugin's timeout."""

_STOP_TIMEOUT_SECONDS = 5
_POLL_INTERVAL_SECONDS = 0.02


def find_running_daemons(places: Places) -> dict[str, DaemonStatus]:
    """Return the daemons that use `places.socket` or `places.state`, keyed by socket path."""
    pins = find_pins()
    daemons: dict[str, DaemonStatus] = {}
    sockets = {places.socket, pins.socket if pins else None, read_lock_owner_socket(Path(places.state))}
    for socket in filter(None, sockets):
        with suppress(DaemonError):
            daemon = fetch_status(socket, limit=0).daemon
            if socket == places.socket or daemon.state == places.state:
                daemons[socket] = daemon
    return daemons


def make_start_step(command: list[str], places: Places) -> Step:
    def start_daemon() -> None:
        with suppress(DaemonError):  # `doctor` reports the cause, and the plugin retries.
            _wait_for_status(_spawn_daemon(command, places, subprocess.DEVNULL), places, 0)

    return Step(f"start the daemon (version {__version__})", start_daemon)


def query_temporary_daemon(command: list[str], places: Places, limit: int | None = 0) -> Status:
    """Start a daemon with `command`, fetch its status with up to `limit` sessions, and stop it.

    Raise `DaemonError` with the last line of its stderr if it does not start.
    """
    child = _spawn_daemon(command, places, subprocess.PIPE)
    try:
        if status := _wait_for_status(child, places, limit):
            return status
    finally:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_TIMEOUT_SECONDS)
        child.kill()
        last_stderr_line = child.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
    raise DaemonError(last_stderr_line or f"it exited with status {child.returncode} before listening")


def make_stop_step(daemon: DaemonStatus, socket: str) -> Step:
    def stop_daemon() -> None:
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        with suppress(ProcessLookupError):
            os.kill(daemon.pid, signal.SIGTERM)
            while os.path.exists(socket):
                os.kill(daemon.pid, 0)
                if time.monotonic() > deadline:
                    raise CommandError(f"the daemon did not stop. Run `kill -9 {daemon.pid}`, then retry.")
                time.sleep(_POLL_INTERVAL_SECONDS)

    return Step(f"stop the daemon (version {daemon.version}, pid {daemon.pid})", stop_daemon)


def _spawn_daemon(command: list[str], places: Places, stderr: int) -> subprocess.Popen[bytes]:
    """Start `command` detached, with the same environment as the plugin uses."""
    environment = {
        "HOME": str(Path.home()),
        "CACHESAFE_SOCKET": places.socket,
        "CACHESAFE_STATE_DIR": places.state,
    }
    try:
        return subprocess.Popen(
            command,
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            start_new_session=True,
        )
    except OSError as error:
        raise DaemonError(f"cannot run {command[0]}: {error.strerror}") from error


def _wait_for_status(child: subprocess.Popen[bytes], places: Places, limit: int | None) -> Status | None:
    """Poll `places.socket` for a status. Return None if `child` exits or the timeout expires."""
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while child.poll() is None and time.monotonic() < deadline:
        with suppress(DaemonError):
            return fetch_status(places.socket, limit=limit)
        time.sleep(_POLL_INTERVAL_SECONDS)
    return None
