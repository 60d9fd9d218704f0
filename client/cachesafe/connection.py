"""A synchronous JSON-RPC client for the daemon's socket, with a timeout per call. Failures raise."""

import json
import socket
import time
from typing import Any

import msgspec

from cachesafe.wire import MAX_REQUEST_BYTES, Params

_MAX_RESPONSE_BYTES = 2 * MAX_REQUEST_BYTES


class DaemonError(Exception):
    """The daemon was unreachable, timed out, rejected the call or sent an invalid response."""


class DaemonTimeoutError(DaemonError):
    pass


class DaemonResponseError(DaemonError):
    """The daemon is reachable, and returned an error for this call."""


class _ErrorObject(msgspec.Struct):
    message: str


class _Response(msgspec.Struct):
    id: int | None
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: _ErrorObject | None = None


class Connection:
    def __init__(self, path: str, timeout_seconds: float) -> None:
        self.path = path
        self._timeout_seconds = timeout_seconds
        self._socket: socket.socket | None = None
        self._last_id = 0

    def call[Result](self, method: str, params: Params, result_type: type[Result]) -> Result:
        self._last_id += 1
        line = _encode_request({"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params})
        try:
            response = msgspec.json.decode(self._exchange_line(line), type=_Response)
            if response.error is not None:
                raise DaemonResponseError(f"the daemon rejected a call: {response.error.message}")
            if response.id != self._last_id:
                raise ValueError(f"expected id {self._last_id}, got {response.id}")
            return msgspec.json.decode(response.result, type=result_type)
        except BaseException as error:
            # Close the socket, so that a late response cannot be read as the next call's.
            self.close()
            if isinstance(error, TimeoutError):
                raise DaemonTimeoutError(
                    f"no response from {self.path} within {self._timeout_seconds:g} s"
                ) from error
            if isinstance(error, OSError):
                raise DaemonError(f"cannot reach {self.path}: {error.strerror or error}") from error
            if isinstance(error, ValueError | RecursionError | msgspec.DecodeError):
                raise DaemonError(f"invalid response from {self.path}: {error}") from error
            raise

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _exchange_line(self, line: bytes) -> bytes:
        deadline = time.monotonic() + self._timeout_seconds
        peer = self._send_line(line)
        chunks: list[bytes] = []
        received_bytes = 0
        while received_bytes <= _MAX_RESPONSE_BYTES:
            remaining_seconds = deadline - time.monotonic()
            if remaining_seconds <= 0:
                raise TimeoutError
            # `settimeout` is a system call, so skip it while little time has elapsed.
            if remaining_seconds < self._timeout_seconds * 0.95:
                peer.settimeout(remaining_seconds)
            chunks.append(peer.recv(65536))
            if not chunks[-1]:
                raise ConnectionError("the connection was closed")
            if chunks[-1].endswith(b"\n"):
                return b"".join(chunks)
            received_bytes += len(chunks[-1])
        raise ValueError(f"no newline within {_MAX_RESPONSE_BYTES:,} bytes")

    def _send_line(self, line: bytes) -> socket.socket:
        if self._socket is not None:
            try:
                if self._socket.timeout != self._timeout_seconds:
                    self._socket.settimeout(self._timeout_seconds)
                self._socket.sendall(line)
                return self._socket
            except BrokenPipeError:
                self.close()  # The daemon has restarted since the last call.
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(self._timeout_seconds)
        self._socket.connect(self.path)
        self._socket.sendall(line)
        return self._socket


def _encode_request(request: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(request) + b"\n"
    except UnicodeEncodeError:
        # A lone surrogate can be sent only as an escape. The daemon replaces it with U+FFFD.
        return json.dumps(msgspec.to_builtins(request)).encode() + b"\n"
