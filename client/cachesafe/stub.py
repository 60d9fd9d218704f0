"""The client stub for a harness written in Python. Its calls fail closed and never raise."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Self

import msgspec

from cachesafe import wire
from cachesafe.connection import Connection, DaemonError, DaemonResponseError, DaemonTimeoutError
from cachesafe.places import find_places

PAUSE_SECONDS = 30
"""Calls are skipped this long after a timeout, so an unresponsive daemon does not delay each one."""

LARGE_REQUEST_CHARS = 128 * 1024
"""A timeout on more text than this is attributed to the request, not to the daemon."""

logger = logging.getLogger("cachesafe")


class Stub:
    """Thread-safe. Each outage is logged once, as a warning."""

    def __init__(self, socket: str | None = None, timeout_ms: int = 1000) -> None:
        self._connection = Connection(socket or find_places().socket, timeout_ms / 1000)
        self._timeout_ms = timeout_ms
        self._lock = threading.Lock()
        self._paused_until = 0.0
        self._active_errors: dict[str, str] = {}
        """The current error messages, keyed by `connection` or by method name."""

    def record(self, params: wire.Record) -> int | None:
        """Send `params.events`. Return the first seq that the ledger lacks, or None if the call failed."""
        result = self._call("record", params, wire.Recorded, lambda result: 0 <= result.next_seq < 2**53)
        return result.next_seq if result else None

    def should_prune(self, params: wire.ShouldPrune) -> wire.Verdict:
        prunable_states = ("fresh", "delivered") if params.last_resort else ("fresh",)

        def is_valid(verdict: wire.Verdict) -> bool:
            return not verdict.prune or verdict.state in prunable_states

        verdict = self._call("should_prune", params, wire.Verdict, is_valid, ignore_pause=params.last_resort)
        return verdict or wire.Verdict(prune=False, state="unprovable")

    def first_pass(self, params: wire.FirstPass) -> wire.Admission:
        def is_valid(result: wire.Admission) -> bool:
            is_consistent = (result.reason in ("cut", "repeated")) == (result.content is not None)
            return is_consistent and _is_cut_of(params.content, result.content)

        request = msgspec.structs.replace(params, deadline=int(time.time() * 1000 + self._timeout_ms))
        admission = self._call("first_pass", request, wire.Admission, is_valid)
        return admission or wire.Admission(content=None, reason="unavailable")

    def check_call(self, params: wire.CheckCall) -> wire.CallVerdict:
        return self._call("check_call", params, wire.CallVerdict) or wire.CallVerdict(refusal=None)

    def prune_content(self, params: wire.PruneContent) -> wire.Pruned:
        def is_valid(result: wire.Pruned) -> bool:
            return _is_cut_of(params.content, result.content)

        pruned = self._call("prune_content", params, wire.Pruned, is_valid, ignore_pause=params.last_resort)
        return pruned or wire.Pruned(content=None)

    def audit(self, params: wire.Audit) -> wire.AuditResult:
        return self._call("audit", params, wire.AuditResult) or wire.AuditResult(audit_id=None)

    def status(self, session: str | None = None) -> wire.Status | None:
        return self._call("status", wire.StatusQuery(session=session), wire.Status)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call[Result](
        self,
        method: str,
        params: wire.Params,
        result_type: type[Result],
        is_valid: Callable[[Result], bool] = lambda _: True,
        ignore_pause: bool = False,
    ) -> Result | None:
        with self._lock:
            if time.monotonic() < self._paused_until and not ignore_pause:
                return None
            try:
                result = self._connection.call(method, params, result_type)
                if not is_valid(result):
                    raise DaemonError(
                        f"invalid {method} response: the result is inconsistent with the request"
                    )
            # TypeError and RecursionError: `params` is not serializable as JSON.
            except (DaemonError, TypeError, RecursionError) as error:
                is_outage = isinstance(error, DaemonError) and not isinstance(error, DaemonResponseError)
                if isinstance(error, DaemonTimeoutError) and not _is_large_request(params):
                    self._paused_until = time.monotonic() + PAUSE_SECONDS
                self._report_failure("connection" if is_outage else method, error)
                return None
            self._paused_until = 0.0
            self._active_errors.pop("connection", None)
            self._active_errors.pop(method, None)
            return result

    def _report_failure(self, error_key: str, error: Exception) -> None:
        if error_key not in self._active_errors and str(error) not in self._active_errors.values():
            logger.warning("cachesafe: %s. Nothing is cut for now; run `cachesafectl doctor`.", error)
        self._active_errors[error_key] = str(error)


def _is_large_request(params: wire.Params) -> bool:
    return len(wire.get_text(getattr(params, "content", []))) > LARGE_REQUEST_CHARS


def _is_cut_of(original: list[wire.Block], cut: list[wire.Block] | None) -> bool:
    return cut is None or (
        wire.find_block_error(cut) is None
        and 0 < len(wire.get_text(cut)) < len(wire.get_text(original))
        and _list_non_text_blocks(cut) == _list_non_text_blocks(original)
    )


def _list_non_text_blocks(content: list[wire.Block]) -> list[wire.Block]:
    return [block for block in content if block["type"] != "text"]
