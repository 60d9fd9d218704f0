"""Relays the daemon's socket over stdin and stdout, for a plugin that has no socket API.

It runs until stdin closes, so it exits with its parent. Each line of stdin is one of these:

- `connect`, or `start`, which also starts the daemon if the pins say how. The answer is the line
  `status {"pid": PARENT_PID, "state": DIRECTORY, "error": MESSAGE_OR_NULL}`.
- `close`, which closes the socket.
- A request, which goes to the daemon unchanged.

Each response goes to stdout unchanged, and the line `closed` follows the end of a connection.
"""

import os
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
lazy import subprocess

import msgspec

from cachesafe.places import Places, find_places

_START_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 0.025
_RETRY_DELAY_SECONDS = 30
_SEND_TIMEOUT_SECONDS = 30
"""Bounds how long a daemon that has stopped reading can keep the bridge from seeing the end of stdin."""


class Bridge:
    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._reader: threading.Thread | None = None
        self._next_start_time = 0.0

    def handle_line(self, line: bytes) -> None:
        if line in (b"connect\n", b"start\n"):
            self._connect(may_start=line == b"start\n")
        elif line == b"close\n":
            self.close()
        elif self._socket:
            try:
                self._socket.sendall(line)
            except OSError:
                self.close()

    def close(self) -> None:
        """Close the socket, and wait until all of its output has been written."""
        if self._socket and self._reader:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._reader.join()
            self._socket.close()
        self._socket = None

    def _connect(self, *, may_start: bool) -> None:
        self.close()
        # The pins are read each time, because `install` and `uninstall` change them.
        places, error = find_places(), None
        self._socket = _open_socket(places.socket)
        if not self._socket and may_start and places.command and time.monotonic() >= self._next_start_time:
            try:
                self._socket = _start_daemon(places.command, places)
            except OSError as cause:
                self._next_start_time = time.monotonic() + _RETRY_DELAY_SECONDS
                error = f"could not start the daemon with {places.command[0]}: {cause}"
        elif not self._socket:
            error = f"no daemon at {places.socket}"
        status = {"pid": os.getppid(), "state": places.state, "error": error}
        _write_line(b"status %b\n" % msgspec.json.encode(status))
        if self._socket:
            self._reader = threading.Thread(target=_relay_responses, args=[self._socket], daemon=True)
            self._reader.start()


def _open_socket(path: str) -> socket.socket | None:
    peer = socket.socket(socket.AF_UNIX)
    # `settimeout` would also limit the reader's wait for a response.
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", _SEND_TIMEOUT_SECONDS, 0))
    try:
        peer.connect(path)
    except OSError:
        peer.close()
        return None
    return peer


def _start_daemon(command: list[str], places: Places) -> socket.socket:
    """Run `command` and connect to `places.socket`. Raise `OSError` if the daemon does not listen."""
    environment = {
        "HOME": os.path.expanduser("~"),
        "CACHESAFE_SOCKET": places.socket,
        "CACHESAFE_STATE_DIR": places.state,
    }
    # The daemon outlives the harness, so it inherits no stdio, working directory or API key. A harness
    # ends its child's whole process tree, so the daemon is started by a shell that exits at once.
    subprocess.run(
        ["/bin/sh", "-c", '"$@" </dev/null >/dev/null 2>&1 &', "sh", *command],
        env=environment,
        cwd="/",
        start_new_session=True,
        check=False,
    )
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
        if peer := _open_socket(places.socket):
            return peer
    raise TimeoutError("it did not listen")


def _relay_responses(peer: socket.socket) -> None:
    with suppress(OSError), peer.makefile("rb") as responses:
        for line in responses:
            if line.endswith(b"\n"):
                _write_line(line)
    with suppress(OSError):
        _write_line(b"closed\n")


def _write_line(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def main() -> None:
    bridge = Bridge()
    for line in sys.stdin.buffer:
        bridge.handle_line(line)
    bridge.close()


if __name__ == "__main__":
    main()
