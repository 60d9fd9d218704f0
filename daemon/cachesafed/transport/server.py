"""The connection server: resource limits, and fair scheduling between clients."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from cachesafe.wire import MAX_REQUEST_BYTES
from cachesafed.service import Peer, Service
from cachesafed.transport.framing import LineBuffer
from cachesafed.transport.rpc import INVALID_REQUEST, SERVER_ERROR, Dispatcher, encode_error_response

MAX_CONNECTIONS = 200
"""A harness needs one. This stays under macOS's default of 256 descriptors."""

MAX_BUFFERED_BYTES = 3 * MAX_REQUEST_BYTES
"""The total for all large requests that are being received or processed."""

MAX_INLINE_BYTES = 128 * 1024
"""A request up to this size runs on the event loop: a thread switch would dominate its cost."""

STALL_TIMEOUT_SECONDS = 0.25
"""A partial large request that is idle this long is dropped when another needs its buffer space."""

WORKER_COUNT = 4


class Server:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.dispatcher = Dispatcher(service)
        self.workers = ThreadPoolExecutor(WORKER_COUNT)
        self.clients: set[ClientProtocol] = set()
        self.buffered_bytes = 0

    def create_protocol(self) -> asyncio.Protocol:
        return ClientProtocol(self)

    def close(self) -> None:
        for client in list(self.clients):
            client.transport.close()
        self.workers.shutdown(cancel_futures=True)


class ClientProtocol(asyncio.Protocol):
    """Processes one connection's requests in order, and pauses reading while one is queued."""

    transport: asyncio.Transport

    def __init__(self, server: Server) -> None:
        self._server = server
        self._peer = Peer()
        self._buffer = LineBuffer()
        self._buffered_bytes = 0
        self._in_flight_bytes = 0
        self._last_receive_time = 0.0
        self._is_busy = self._is_write_paused = self._has_eof = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if len(self._server.clients) >= MAX_CONNECTIONS:
            self._send_error(f"the daemon accepts at most {MAX_CONNECTIONS} connections", SERVER_ERROR)
            self.transport.close()
            return
        self._server.clients.add(self)
        self._server.service.peers.add(self._peer)

    def connection_lost(self, _: Exception | None) -> None:
        self._server.clients.discard(self)
        self._server.service.peers.discard(self._peer)
        self._buffer = LineBuffer()
        self._update_buffered_bytes()

    def data_received(self, data: bytes) -> None:
        self._last_receive_time = time.monotonic()
        if self._server.buffered_bytes + len(data) > MAX_BUFFERED_BYTES:
            for client in list(self._server.clients):
                client.drop_request_if_stalled()
        available_bytes = MAX_BUFFERED_BYTES - self._server.buffered_bytes + self._buffered_bytes
        self._buffer.feed(data, min(MAX_REQUEST_BYTES, max(available_bytes, MAX_INLINE_BYTES)))
        self._process_queue()

    def drop_request_if_stalled(self) -> None:
        if (
            self._buffer.partial_bytes > MAX_INLINE_BYTES
            and time.monotonic() - self._last_receive_time > STALL_TIMEOUT_SECONDS
        ):
            self._buffer.drop_partial()
            self._process_queue()

    def eof_received(self) -> bool:
        self._has_eof = True
        self.data_received(b"\n")
        return True  # Keep the transport open: `nc` and `socat` half-close before they read.

    def pause_writing(self) -> None:
        self._is_write_paused = True

    def resume_writing(self) -> None:
        self._is_write_paused = False
        self._process_queue()

    def _process_queue(self) -> None:
        lines = self._buffer.lines
        if lines and not (self._is_busy or self._is_write_paused):
            self._handle_line(lines.popleft())
            if lines and not self._is_busy:
                # Process one line per loop iteration, so that a long queue does not starve other clients.
                self._is_busy = True
                asyncio.get_running_loop().call_soon(self._resume_queue)
        self._update_buffered_bytes()
        if self.transport.is_closing():
            return
        if lines or self._is_busy:
            self.transport.pause_reading()
        elif self._has_eof:
            self.transport.close()
        elif not self.transport.is_reading():
            self.transport.resume_reading()

    def _handle_line(self, line: bytes | None) -> None:
        if line is None:
            self._send_error(
                "Invalid request: too large. The limit is 64 MiB each, and 192 MiB for all at once",
                INVALID_REQUEST,
            )
        elif len(line) <= MAX_INLINE_BYTES and line.startswith(b"{"):
            self._send_response(self._server.dispatcher.handle_request(self._peer, line))
        elif not line.isspace():
            self._is_busy, self._in_flight_bytes = True, len(line)
            asyncio.get_running_loop().run_in_executor(
                self._server.workers, self._server.dispatcher.handle_request, self._peer, line
            ).add_done_callback(self._send_worker_result)

    def _send_worker_result(self, future: asyncio.Future[bytes | None]) -> None:
        if future.cancelled():
            return
        self._in_flight_bytes = 0
        if future.exception():
            self._send_error("the daemon failed to process the request", SERVER_ERROR)
        else:
            self._send_response(future.result())
        self._resume_queue()

    def _resume_queue(self) -> None:
        self._is_busy = False
        self._process_queue()

    def _send_error(self, message: str, code: int) -> None:
        self._send_response(encode_error_response(message, code))

    def _send_response(self, response: bytes | None) -> None:
        if response is not None and not self.transport.is_closing():
            self.transport.write(response + b"\n")

    def _update_buffered_bytes(self) -> None:
        buffered_bytes = self._buffer.partial_bytes + self._in_flight_bytes
        self._server.buffered_bytes += buffered_bytes - self._buffered_bytes
        self._buffered_bytes = buffered_bytes
