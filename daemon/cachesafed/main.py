"""The daemon's entry point: startup, recovery of deleted files, and shutdown."""

import argparse
import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import sys
from pathlib import Path

import uvloop

from cachesafe import __version__
from cachesafe.places import find_places, list_pins_errors
from cachesafed.service import Service
from cachesafed.store.database import Ledger, LedgerError, SchemaVersionError
from cachesafed.store.lock import ResourceInUseError, StateLock
from cachesafed.store.originals import Originals
from cachesafed.transport.listener import Listener
from cachesafed.transport.server import MAX_CONNECTIONS, Server

FILE_CHECK_INTERVAL_SECONDS = 0.5
"""A deleted socket is recreated within a second."""

logger = logging.getLogger(__name__)


class Daemon:
    def __init__(self, state_directory: Path, socket_path: Path) -> None:
        self._state_directory = state_directory
        self._lock = StateLock(state_directory, socket_path)
        self._ledger = Ledger.open_as_owner(state_directory)
        for path in Originals(state_directory).list_temporary_files():
            path.unlink()
        self._server = Server(Service(state_directory, self._ledger))
        self._listener = Listener(socket_path)

    async def run(self) -> None:
        stop_event = asyncio.Event()
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop_signal, stop_event.set)
        await self._listen()
        logger.info(
            "%s listening on %s, state in %s", __version__, self._listener.path, self._state_directory
        )
        _notify_systemd("READY=1")
        try:
            while not stop_event.is_set():
                # A full or read-only disk may recover. Until then, each request reports the error.
                with contextlib.suppress(OSError):
                    await self._restore_files()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stop_event.wait(), FILE_CHECK_INTERVAL_SECONDS)
        finally:
            _notify_systemd("STOPPING=1")
            self._listener.release()
            self._socket_server.close()
            self._server.close()
            self._ledger.close()

    async def _listen(self) -> None:
        loop = asyncio.get_running_loop()
        # By default, closing the server would unlink systemd's socket.
        self._socket_server = await loop.create_unix_server(
            self._server.create_protocol,
            sock=self._listener.socket,
            backlog=MAX_CONNECTIONS,
            cleanup_socket=False,
        )

    async def _restore_files(self) -> None:
        if not self._lock.is_intact():
            stale_lock, self._lock = self._lock, StateLock(self._state_directory, self._listener.path)
            stale_lock.release()
            logger.warning("the state directory %s was deleted; recreated it", self._state_directory)
        self._ledger.close_if_deleted()
        if not self._listener.is_intact():
            self._listener = Listener(self._listener.path)
            self._socket_server.close()
            await self._listen()


def _notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
            notify_socket.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="cachesafed",
        description="Run the cachesafe daemon in the foreground.",
        epilog="example: CACHESAFE_STATE_DIR=~/scratch CACHESAFE_SOCKET=~/scratch/sock cachesafed",
    )
    parser.add_argument("--version", action="version", version=f"cachesafed {__version__}")
    parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="cachesafed: %(message)s")
    os.umask(0o077)
    # A cut allocates many short-lived objects and no cycles, so frequent collection is wasted.
    gc.freeze()
    gc.set_threshold(50_000)
    # Bounds the event loop's wait for the GIL while a worker cuts a large result.
    sys.setswitchinterval(0.001)
    for error in list_pins_errors():
        logger.warning("%s, so it is ignored", error)
    try:
        places = find_places()
        uvloop.run(Daemon(Path(places.state), Path(places.socket)).run())
    except SchemaVersionError as error:
        logger.error("%s", error)
        sys.exit(os.EX_CONFIG)
    except ResourceInUseError as error:
        sys.exit(f"cachesafed: {error}")
    except (LedgerError, OSError) as error:
        sys.exit(f"cachesafed: {error}. Fix that, or change CACHESAFE_STATE_DIR or CACHESAFE_SOCKET.")
