"""Applies each audited request to its session's stored hashes, and records the outcome."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from cachesafe.wire import Audit, AuditResult, ListUpdate, PrefixBreak
from cachesafed.audit.blocks import BlockHasher, list_system_lines
from cachesafed.audit.comparison import Prefix, decode_blocks, encode_blocks, find_break, is_comparable
from cachesafed.store import audits, sessions
from cachesafed.store.database import Ledger, LedgerError

_ROUTE_PARAMETERS = (
    *("model", "modelId", "speed", "tool_choice", "prompt_cache_key"),
    *("thinking", "thinkingConfig", "reasoning", "reasoning_effort", "output_config"),
    *("toolChoice", "reasoningEffort", "promptMode", "thinking_level", "additionalModelRequestFields"),
    *("enable_thinking", "chat_template_kwargs"),
)
"""A provider keeps a separate cache for each value of these, or renders them into the prompt."""
_MAX_LINE_CHARS = 200
_EMPTY_PREFIX = Prefix(b"", [], [], [], [])


class Auditor:
    def __init__(self, state_directory: Path, ledger: Ledger) -> None:
        self._state_directory = state_directory
        self._ledger = ledger

    def audit_request(self, request: Audit, reported_breaks: set[str]) -> AuditResult:
        """`reported_breaks` has the descriptions that the connection has received, and gains the new one."""
        stored = self._ledger.read(audits.fetch_prefix, request)
        if request.base is not None and (stored is None or stored.audit_id != request.base):
            return AuditResult(None)
        previous = stored.prefix if stored else _EMPTY_PREFIX
        current = self._hash_request(request, previous if request.base is not None else _EMPTY_PREFIX)
        found, outcome = self._compare_requests(request, previous, current)
        audit_id, is_first_break = self._ledger.write(_save_audit, request, current, outcome, found)
        if found is None or not is_first_break or found.description in reported_breaks:
            return AuditResult(audit_id)
        reported_breaks.add(found.description)
        return AuditResult(audit_id, _format_message(found, _find_changed_line(request, current, found)))

    @cached_property
    def _hasher(self) -> BlockHasher:
        try:
            return BlockHasher(audits.load_key(self._state_directory))
        except OSError as error:
            raise LedgerError(f"cannot use the prefix audit's key: {error}") from error

    def _hash_request(self, request: Audit, base: Prefix) -> Prefix:
        hasher = self._hasher
        return Prefix(
            hasher.compute_digest([request.provider, *map(request.parameters.get, _ROUTE_PARAMETERS)]),
            _apply_update(base.history, request.history, hasher.compute_digest),
            _apply_update(
                base.tools, request.tools, lambda element: encode_blocks(hasher.hash_tool(element))
            ),
            _apply_update(
                base.system, request.system, lambda element: encode_blocks(hasher.hash_system(element))
            ),
            _apply_update(
                base.messages, request.messages, lambda element: encode_blocks(hasher.hash_message(element))
            ),
        )

    def _compare_requests(
        self, request: Audit, previous: Prefix, current: Prefix
    ) -> tuple[PrefixBreak | None, audits.Outcome]:
        # With `previous_response_id`, the provider holds most of the prefix.
        if not is_comparable(previous, current) or request.parameters.get("previous_response_id"):
            return None, "not compared"
        if (found := find_break(previous, current, request.time)) is None:
            return None, "unchanged"
        model = request.parameters.get("model") or request.parameters.get("modelId")
        found.model, found.provider = model if isinstance(model, str) else None, request.provider
        found.plugins = request.plugins.get("message" if found.part == "tool_result" else found.part, [])
        line = _find_changed_line(request, current, found)
        if authors := [plugin for plugin, lines in request.added_lines.items() if line in lines]:
            found.plugins, found.is_attributed = authors, True
        return found, "break"


def _apply_update[Hashed](
    base: list[Hashed], update: ListUpdate, hash_element: Callable[[Any], Hashed]
) -> list[Hashed]:
    return [*base[: update.kept], *map(hash_element, update.added)]


def _save_audit(
    db: Connection, request: Audit, prefix: Prefix, outcome: audits.Outcome, found: PrefixBreak | None
) -> tuple[int, bool]:
    """Return the audit's id, and whether `found` is the session's first break in its part."""
    session_id = sessions.find_or_insert_session(db, request).id
    is_first_break = found is not None and not audits.has_break(db, session_id, found.part)
    return audits.insert_audit(db, session_id, request, prefix, outcome, found), is_first_break


def _find_changed_line(request: Audit, current: Prefix, found: PrefixBreak) -> str | None:
    """Return the new text of `found.line`, or None if the system prompt now ends before it."""
    if found.line is None:
        return None
    kept_line_count = len(decode_blocks(current.system[: len(current.system) - len(request.system.added)]))
    lines = [line for element in request.system.added for line in list_system_lines(element)]
    return next(iter(lines[found.line - 1 - kept_line_count :]), None)


def _format_message(found: PrefixBreak, line: str | None) -> str:
    if line is not None and len(line) > _MAX_LINE_CHARS:
        line = f"{line[:_MAX_LINE_CHARS]}…"
    return (
        f"the cache broke: {found.describe()}. About {found.rebilled_tokens:,} tokens are billed again;"
        " `cachesafectl status` lists each break." + ("" if line is None else f' The line is now: "{line}"')
    )
