"""The second pass over a Claude Code log, which parses one agent's events into entries."""

import hashlib
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from cachesafe import pluralize_count
from cachesafe.wire import Usage
from cachesafectl.harnesses.claude.log_index import AgentIndex, EventReader
from cachesafectl.harnesses.claude.log_limits import infer_window
from cachesafectl.harnesses.claude.log_schema import (
    ApiMessage,
    Block,
    Event,
    TokenUsage,
    decode_event,
    join_text,
)
from cachesafectl.logs import entries
from cachesafectl.logs.entries import Entry, Message, Reply, Result, Settings
from cachesafectl.logs.log import DECODE_ERRORS, compute_keyed_hash
from cachesafectl.logs.notices import parse_notice
from cachesafed.api import decode_well_formed

_SUBAGENT_TOOLS = ("Agent", "Task")
_SUBAGENT_ID = re.compile(r"agentId: (\w+)")
_CLEARED_RESULT = "[Old tool result content cleared]"
_MAX_CHARS_PER_TOKEN = 12
"""A reply with more characters per output token was logged with an incomplete count."""


def read_side_requests(path: Path) -> list[Entry]:
    """Return the requests outside the conversation, such as summaries. Recent versions log them in `path`."""
    if not path.is_file():
        return []
    side_requests = []
    # Requests overlap, and each one's events form a chain from its `sent` event.
    requests_by_uuid: dict[str | None, Entry | None] = {}
    with path.open("rb") as file:
        for offset, size, header in EventReader(path):
            if header is None:
                continue
            request = requests_by_uuid[header.uuid] = requests_by_uuid.get(header.parent_uuid)
            file.seek(offset)
            with suppress(*DECODE_ERRORS):
                event = decode_well_formed(file.read(size), decode_event)
                if (call := event.attachment) is None:
                    continue
                entry = Entry(0, entries.SIDE_REQUEST, event.time_ms)
                if call.sent:
                    requests_by_uuid[header.uuid] = msgspec.structs.replace(entry, model=call.sent.model)
                elif call.came and call.came.usage:
                    entry = msgspec.structs.replace(
                        request or entry,
                        reason=None if call.source == "compact" else entries.TOOL_USAGE,
                        request_key=event.compute_request_key(call.came),
                    )
                    _set_usage(entry, call.came.usage)
                    side_requests.append(entry)
    return sorted(side_requests, key=lambda entry: entry.time or 0)


def _set_usage(entry: Entry, usage: TokenUsage) -> None:
    written_tokens = entry.cache_write_tokens = usage.cache_creation_input_tokens or 0
    entry.usage = Usage((usage.input_tokens or 0) + written_tokens, usage.cache_read_input_tokens)
    entry.output_tokens = usage.output_tokens or 0
    if usage.cache_creation and (hour_tokens := usage.cache_creation.ephemeral_1h_input_tokens):
        entry.caches_for_an_hour, entry.short_cache_write_tokens = True, max(written_tokens - hour_tokens, 0)
    if usage.server_tool_use:
        entry.web_search_count = usage.server_tool_use.web_search_requests or 0


@dataclass
class _OpenReply:
    """A reply that later events may extend. A call's result can precede the reply's next block."""

    id: str
    entry: Entry
    content: Reply
    usage: TokenUsage | None
    has_stop_reason: bool = False


class EventParser:
    def __init__(self, index: AgentIndex, side_requests: list[Entry]) -> None:
        self.subagent_ids: set[str] = set()
        self._index = index
        self._side_requests = deque(side_requests)
        self._entries: deque[Entry] = deque()
        self._seq = 0
        self._seqs_by_event_number = [0]
        self._time_ms: int | None = None
        self._hash_key = b""
        self._reply: _OpenReply | None = None
        self._reply_ids: set[str] = set()
        self._calls: dict[str, Block] = {}
        self._result_seqs: dict[str, int] = {}
        self._shapes: dict[str | None, dict[str, str]] = {}
        self._shape: dict[str, str] = {}
        """The hashes of the current tools and system prompt, as fields of a settings entry."""
        self._model_id: str | None = None
        self._peak_request = Entry(0, entries.REPLY)
        self._has_auto_compaction = False
        self._has_incomplete_usage = False
        self._fast_request_count = 0

    def parse_line(self, line: bytes) -> bool:
        """Parse the next event of the index from `line`. Return False if it is unreadable."""
        event_number = len(self._seqs_by_event_number)
        self._hash_key = self._hash_key or hashlib.sha256(line).digest()  # Traces omit the random uuid.
        if (branch_point := self._index.branch_points.get(event_number)) is not None:
            self._close_reply()
            self._add_entry(entries.BRANCH, replaces=self._seqs_by_event_number[branch_point])
        if event_number in self._index.resume_points:
            self._add_entry(entries.SETTINGS, reason=entries.RESUME, **self._shape)
        event = None
        with suppress(*DECODE_ERRORS):
            event = decode_well_formed(line, decode_event)
        if event:
            self._time_ms = event.time_ms or self._time_ms
            self._parse_event(event)
        self._seqs_by_event_number.append(self._seq)
        return event is not None

    def take_complete_entries(self) -> Iterator[Entry]:
        """Remove and yield the entries that precede the open reply."""
        while self._entries and not (self._reply and self._entries[0] is self._reply.entry):
            yield self._entries.popleft()

    def finish(self) -> Iterator[Entry]:
        """Yield the remaining entries, and the context window that the whole log implies."""
        self._close_reply()
        self._add_side_requests(None)
        window = infer_window(
            self._model_id or self._peak_request.model or "",
            self._peak_request.input_tokens,
            has_auto_compaction=self._has_auto_compaction,
        )
        self._add_entry(entries.SETTINGS, content=Settings(window), **self._shape)
        return self.take_complete_entries()

    def format_notes(self) -> list[str]:
        notes = []
        if self._has_incomplete_usage:
            notes.append("output tokens were logged before the replies ended, so the bill is too low")
        if self._fast_request_count:
            notes.append(
                f"{pluralize_count(self._fast_request_count, 'request')} in fast mode"
                " may have cost more than the list price"
            )
        return notes

    def _parse_event(self, event: Event) -> None:
        if event.message and event.type == "assistant":
            self._parse_reply_blocks(event, event.message)
        elif event.message and event.is_compact_summary:
            self._close_reply()
            self._add_side_requests(self._time_ms)
            self._add_entry(entries.SUMMARY, chars=len(join_text(event.message.content)))
        elif event.message:
            self._parse_user_message(event, event.message)
        elif event.attachment:
            self._model_id = event.attachment.model_id or self._model_id
            if text := "".join(join_text(message.content) for message in event.rendered or ()):
                self._add_entry(entries.MESSAGE, content=Message(text, is_from_user=False))
        elif event.compact_metadata:
            self._has_auto_compaction |= event.compact_metadata.trigger == "auto"
        elif event.microcompact_metadata:
            for seq in filter(
                None, map(self._result_seqs.get, event.microcompact_metadata.compacted_tool_ids)
            ):
                self._add_entry(entries.CONTEXT_EDIT, replaces=seq, content=Message(_CLEARED_RESULT, False))
        elif event.shape:
            self._shapes[event.shape_hash] = {
                "hash": self._compute_hash(bytes(event.shape.tools)),
                "prompt_hash": self._compute_hash(bytes(event.shape.system)),
            }
        elif (shape := self._shapes.get(event.shape_hash, self._shape)) != self._shape:
            self._shape = shape
            self._add_entry(entries.SETTINGS, **shape)

    def _parse_reply_blocks(self, event: Event, message: ApiMessage) -> None:
        blocks = message.content if isinstance(message.content, list) else []
        calls = [block for block in blocks if block.type.endswith("tool_use")]
        self._calls |= {call.id: call for call in calls}
        if (reply_id := event.get_reply_id(message)) not in self._reply_ids:
            self._close_reply()
            self._add_side_requests(self._time_ms)
            self._reply_ids.add(reply_id)
            content, key = Reply(""), event.compute_request_key(message)
            entry = self._add_entry(entries.REPLY, model=message.model, request_key=key, content=content)
            self._reply = _OpenReply(reply_id, entry, content, self._index.late_usages.get(reply_id))
        if (reply := self._reply) is None or reply.id != reply_id:
            return
        reply.content.text += join_text(message.content)
        reply.content.reasoning += "".join(block.thinking for block in blocks)
        reply.content.arguments += [call.input for call in calls]
        reply.has_stop_reason |= message.stop_reason is not None
        if message.usage and message.usage.is_later_than(reply.usage):
            reply.usage = message.usage

    def _close_reply(self) -> None:
        reply, self._reply = self._reply, None
        if reply is None or reply.usage is None:
            return
        entry, content = reply.entry, reply.content
        _set_usage(entry, reply.usage)
        self._fast_request_count += reply.usage.speed == "fast"
        if entry.input_tokens > self._peak_request.input_tokens:
            self._peak_request = Entry(0, entries.REPLY, usage=entry.usage, model=entry.model)
        if not (reply.has_stop_reason or self._has_incomplete_usage):
            chars = len(content.text) + len(content.reasoning) + len(msgspec.json.encode(content.arguments))
            self._has_incomplete_usage = chars > _MAX_CHARS_PER_TOKEN * (entry.output_tokens + 1)

    def _parse_user_message(self, event: Event, message: ApiMessage) -> None:
        blocks = message.content if isinstance(message.content, list) else []
        results = [block for block in blocks if block.type == "tool_result"]
        for block in results:
            self._parse_result(block)
        if text := join_text(message.content):
            is_from_user = not (event.is_meta or results)
            # Older versions log no system prompt, and may build another before any turn.
            reason = entries.PROMPT_NOT_LOGGED if is_from_user and not self._shape else None
            self._add_entry(entries.MESSAGE, content=Message(text, is_from_user), reason=reason)

    def _parse_result(self, block: Block) -> None:
        text, call_id, is_error = join_text(block.content), block.tool_use_id, bool(block.is_error)
        call = self._calls.pop(call_id, None) or Block(name="unknown")
        entry = self._add_entry(entries.RESULT, chars=len(text), hash=self._compute_hash(text.encode()))
        entry.is_cut = parse_notice(text) is not None
        # The tool name of a failed call may be arbitrary model output, which a trace must omit.
        entry.tool = None if is_error else call.name
        entry.content = Result(call_id, call.name, call.input, text, is_error)
        self._result_seqs[call_id] = entry.seq
        if call.name in _SUBAGENT_TOOLS:
            self.subagent_ids.update(_SUBAGENT_ID.findall(text)[-1:])

    def _add_side_requests(self, end_time_ms: int | None) -> None:
        """Add the side requests up to `end_time_ms`, or all of them, under the seq of the next entry."""
        pending = self._side_requests
        while pending and (end_time_ms is None or (pending[0].time or 0) <= end_time_ms):
            self._entries.append(msgspec.structs.replace(pending.popleft(), seq=self._seq + 1))

    def _add_entry(self, entry_type: str, **fields: Any) -> Entry:
        self._seq += 1
        self._entries.append(Entry(self._seq, entry_type, self._time_ms, **fields))
        return self._entries[-1]

    def _compute_hash(self, data: bytes) -> str:
        return compute_keyed_hash(self._hash_key, data)
