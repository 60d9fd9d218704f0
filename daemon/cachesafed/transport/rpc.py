"""JSON-RPC 2.0: one line in, at most one line out. Errors are translated here, once."""

import logging
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from jsonrpcserver import Error, Result, Success, dispatch_to_serializable

from cachesafe import wire
from cachesafed.config import ConfigError
from cachesafed.dialects import UnknownHarnessError
from cachesafed.service import InvalidParamsError, Peer, Service
from cachesafed.store.database import LedgerError
from cachesafed.transport.decoding import ParseError, RequestLimitError, decode_request

MAX_BATCH_SIZE = 1000

# Error codes of the JSON-RPC specification.
PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603
SERVER_ERROR = -32000

logger = logging.getLogger(__name__)
_encode = msgspec.json.Encoder().encode


class _RpcRequest(msgspec.Struct):
    jsonrpc: Literal["2.0"]
    method: str
    params: dict[str, Any] | list[Any] = {}
    id: int | float | str | None = None


def encode_error_response(message: str, code: int = INVALID_REQUEST, request_id: Any = None) -> bytes:
    return _encode({"jsonrpc": "2.0", "error": {"code": code, "message": message}, "id": request_id})


class Dispatcher:
    def __init__(self, service: Service) -> None:
        self._methods = {
            "hello": _wrap_handler(service.hello, wire.Hello),
            "record": _wrap_handler(service.record, wire.Record),
            "should_prune": _wrap_handler(service.should_prune, wire.ShouldPrune),
            "check_call": _wrap_handler(service.check_call, wire.CheckCall),
            "first_pass": _wrap_handler(service.first_pass, wire.FirstPass),
            "prune_content": _wrap_handler(service.prune_content, wire.PruneContent),
            "audit": _wrap_handler(service.audit, wire.Audit),
            "status": _wrap_handler(service.status, wire.StatusQuery),
        }

    def handle_request(self, peer: Peer, line: bytes) -> bytes | None:
        try:
            message = decode_request(line)
        except ParseError as error:
            return encode_error_response(f"Parse error: {error}", PARSE_ERROR)
        except RequestLimitError as error:
            return encode_error_response(f"Invalid request: {error}")
        return (
            self._handle_batch(peer, message)
            if isinstance(message, list)
            else self._handle_single(peer, message)
        )

    def _handle_batch(self, peer: Peer, batch: list[Any]) -> bytes | None:
        """Dispatch each request separately: jsonrpcserver rejects a batch with one invalid member."""
        if not 0 < len(batch) <= MAX_BATCH_SIZE:
            return encode_error_response(f"Invalid request: a batch holds 1 to {MAX_BATCH_SIZE:,} requests")
        responses, total_bytes = [], 0
        for request in batch:
            if response := self._handle_single(peer, request):
                responses.append(response)
                total_bytes += len(response)
            if total_bytes > wire.MAX_REQUEST_BYTES:
                return encode_error_response(
                    "the responses to this batch exceed 64 MiB; split it", SERVER_ERROR
                )
        return b"[%b]" % b",".join(responses) if responses else None

    def _handle_single(self, peer: Peer, request: Any) -> bytes | None:
        try:
            _validate_request(request)
        except msgspec.ValidationError as error:
            # jsonrpcserver's error would have neither the field name nor the request id.
            request_id = request.get("id") if isinstance(request, dict) else None
            return encode_error_response(
                f"Invalid request: {error}", request_id=request_id if type(request_id) in (int, str) else None
            )
        response = dispatch_to_serializable(
            request,
            self._methods,
            context=peer,
            deserializer=lambda decoded: decoded,
            validator=_validate_request,
        )
        return None if response is None else _encode(response)


def _validate_request(request: Any) -> None:
    msgspec.convert(request, _RpcRequest)


def _wrap_handler(
    handler: Callable[[Peer, Any], msgspec.Struct], params_type: type[wire.Params]
) -> Callable[..., Result]:
    def call_handler(peer: Peer, /, *positional: Any, **params: Any) -> Result:
        try:
            if positional:
                raise InvalidParamsError("parameters must be named")
            return Success(handler(peer, msgspec.convert(params, params_type)))
        except (msgspec.ValidationError, InvalidParamsError, ConfigError, UnknownHarnessError) as error:
            return Error(INVALID_PARAMS, f"Invalid params: {error}")
        except LedgerError as error:
            return Error(SERVER_ERROR, str(error))
        except Exception:
            # jsonrpcserver would send the exception's text, which may quote a result.
            logger.exception("%s failed", handler.__name__)
            return Error(INTERNAL_ERROR, "Internal error; the daemon's log has the details")

    return call_handler
