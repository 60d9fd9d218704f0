"""The client of the daemon's `status` method."""

from contextlib import closing

from cachesafe.connection import Connection
from cachesafe.wire import Status, StatusQuery

TIMEOUT_SECONDS = 5
"""Long enough for systemd to start the daemon on a busy machine."""


def fetch_status(socket: str, session: str | None = None, limit: int | None = None) -> Status:
    with closing(Connection(socket, TIMEOUT_SECONDS)) as connection:
        return connection.call("status", StatusQuery(session=session, limit=limit), Status)
