"""Parses the lines of a DSH log (format 0, 3 or 4) into entries. Only the declared fields are decoded."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from cachesafe.wire import Count, Milliseconds, Usage
from cachesafectl.logs.entries import FAILED_ATTEMPT, SEED_END, Entry, Message, Reply, Result, Settings
from cachesafectl.logs.log import LineLog, LogFile
from cachesafectl.logs.notices import parse_notice
from cachesafed.api import STOCK_MARKER, get_dialect

_KNOWN_TYPES = get_dialect("dsh").events.non_settlement_types | {"step/start", "compaction/start"}
_STREAMING_EVENT_TYPES = ("text-chunks", "reasoning-chunks", "tool-call-chunks")
"""Format 0 logs a reply twice: as these streaming events, and then as a complete message."""
_ATTEMPT_END_TYPES = ("llm/retry", "step/end", "compaction/start")
_MAX_PENDING_CALLS = 1000
_EMPTY_OBJECT = Raw(b"{}")


class _CamelCaseStruct(msgspec.Struct, rename="camel", gc=False):
    pass


class _Replace(_CamelCaseStruct):
    """Format 0 names the bounds `start` and `end`; later formats name them `startSeq` and `endSeq`."""

    start_seq: Count | None = None
    end_seq: Count | None = None
    start: Count | None = None
    end: Count | None = None

    def get_bounds(self) -> tuple[int, int]:
        start, end = (self.start, self.end) if self.start_seq is None else (self.start_seq, self.end_seq)
        if start is None or end is None:
            raise msgspec.ValidationError("surfaceOp needs startSeq and endSeq, or start and end")
        return start, end


class _Event(_CamelCaseStruct):
    type: str
    seq: Count | None = None
    time: Milliseconds | None = None
    data: Raw = _EMPTY_OBJECT
    surface_op: str | _Replace | None = None


class _Usage(_CamelCaseStruct):
    input_tokens: Count
    output_tokens: Count = 0
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count = 0


class _Source(_CamelCaseStruct):
    kind: str | None = None
    provider: str | None = None
    model: str | None = None
    call_id: str = ""
    max_tokens: Count | None = None


class _Block(_CamelCaseStruct):
    type: str = ""
    text: str = ""
    arguments: str = ""
    is_error: bool = False
    content: list[_Block] = []
    """Formats 0 and 3 nest a result's blocks in an outer block."""


class _Message(_CamelCaseStruct):
    source: _Source = msgspec.field(default_factory=_Source)
    content: list[_Block] = []
    is_error: bool = False


class _UsageSource(_CamelCaseStruct):
    usage: _Usage | None = None
    provider: str | None = None
    model: str | None = None
    message: _Message = msgspec.field(default_factory=_Message)
    summary: list[_Block] = []


class _StreamChunk(_CamelCaseStruct):
    chunk: _UsageSource = msgspec.field(default_factory=_UsageSource)


class _Attempt(_UsageSource):
    stream: list[_StreamChunk] = []


class _Result(_CamelCaseStruct):
    message: _Message


class _Call(_CamelCaseStruct):
    call_id: str
    name: str
    arguments: str = ""


class _Tool(_CamelCaseStruct):
    name: str


class _Header(_CamelCaseStruct):
    config: _Source = msgspec.field(default_factory=_Source)
    tools: Raw = Raw(b"[]")
    system: str | None = None


class _Request(_CamelCaseStruct):
    header: _Header = msgspec.field(default_factory=_Header)
    reason: str | None = None
    starts_series: bool = False


class _Context(_CamelCaseStruct):
    context_window: Count | None = None


class _Title(_CamelCaseStruct):
    title: str | None = None


class _SeedEnd(_CamelCaseStruct):
    inherited: bool = False


class DshLog(LineLog):
    harness = "dsh"

    def __init__(
        self, file: LogFile, session: str, project: str | None, version: int, seed_length: int
    ) -> None:
        """`seed_length` is the number of events that a fork inherited. Format 0 has it only in the header."""
        super().__init__(file, session, project, version)
        self._seed_length = seed_length
        self._pending_calls: dict[str, _Call] = {}
        self._offered_tools: list[str] = []
        self._route = _Source()
        self._pending_attempt: Entry | None = None
        self._decode = msgspec.json.Decoder(_Event).decode
        handlers: list[tuple[str, type[_CamelCaseStruct], Callable[[Entry, Any], None]]] = [
            ("user/message", _Message, self._handle_message),
            ("assistant/message", _UsageSource, self._handle_reply),
            ("assistant/attempt", _Attempt, self._handle_attempt),
            ("assistant/chunk", _StreamChunk, self._handle_chunk),
            ("compaction/summary", _UsageSource, self._handle_summary),
            ("tool/call", _Call, self._handle_call),
            ("tool/result", _Result, self._handle_result),
            ("request/header", _Request, self._handle_request_header),
            ("request/context", _Context, self._handle_request_context),
            ("session/title", _Title, self._handle_title),
            ("session/end-seed", _SeedEnd, self._handle_seed_end),
        ]
        self._handlers = {
            event_type: (msgspec.json.Decoder(data_type).decode, handler)
            for event_type, data_type, handler in handlers
        }

    def parse_line(self, line: bytes) -> list[Entry]:
        event = self._decode(line)
        if event.type in _STREAMING_EVENT_TYPES:
            return []
        if event.seq is None:
            raise msgspec.ValidationError("an event must have a `seq`")
        entry = Entry(event.seq, event.type, event.time)
        operation = event.surface_op
        if operation or event.type in self._handlers:
            self.set_hash_key(line)  # The first message contains a random id.
        if isinstance(operation, _Replace):
            entry.surface_op = "replace"
            entry.replaces, entry.replaces_to = operation.get_bounds()
        elif operation is not None:
            entry.surface_op = "append"
        if handler := self._handlers.get(event.type):
            decode_data, handle_event = handler
            handle_event(entry, decode_data(event.data))
        elif event.type not in _KNOWN_TYPES and not event.type.startswith("plugin:"):
            self.count_unknown_event(event.type)
        return [] if event.type == "assistant/chunk" else [*self._get_implied_entries(entry), entry]

    def _get_implied_entries(self, entry: Entry) -> list[Entry]:
        """Return the fork boundary and failed attempt that precede `entry`, which format 0 does not log."""
        implied = []
        if self._pending_attempt and entry.type in _ATTEMPT_END_TYPES:
            implied.append(self._pending_attempt)
            self._pending_attempt = None
        if 0 < self._seed_length <= entry.seq:
            implied.append(Entry(entry.seq, SEED_END, entry.time, inherited=True))
            self._seed_length = 0
        return implied

    def _handle_message(self, entry: Entry, data: _Message) -> None:
        if entry.replaces is None:
            entry.content = Message(_join_text(data.content), is_from_user=data.source.kind == "user")

    def _handle_reply(self, entry: Entry, data: _UsageSource) -> None:
        self._pending_attempt = None
        self._set_usage(entry, data, data.usage)
        blocks = data.message.content
        calls = [_parse_arguments(block.arguments) for block in blocks if block.type == "tool-call"]
        entry.content = Reply(_join_text(blocks), _join_text(blocks, "reasoning"), calls)

    def _handle_attempt(self, entry: Entry, data: _Attempt) -> None:
        usages = [record.chunk.usage for record in data.stream if record.chunk.usage]
        self._set_usage(entry, data, usages[-1] if usages else data.usage)

    def _handle_chunk(self, entry: Entry, data: _StreamChunk) -> None:
        if data.chunk.usage:
            self._pending_attempt = Entry(entry.seq, FAILED_ATTEMPT, entry.time)
            self._set_usage(self._pending_attempt, data.chunk, data.chunk.usage)

    def _handle_summary(self, entry: Entry, data: _UsageSource) -> None:
        self._set_usage(entry, data, data.usage)
        entry.chars = len(_join_text(data.summary))

    def _set_usage(self, entry: Entry, data: _UsageSource, usage: _Usage | None) -> None:
        source = data.message.source
        entry.model = data.model or source.model or self._route.model
        if usage is None:
            return
        written_tokens = usage.cache_write_tokens
        # Some gateways report the same tokens as both input and cache writes. Count them once.
        uncached = (
            written_tokens if written_tokens == usage.input_tokens else usage.input_tokens + written_tokens
        )
        provider = data.provider or source.provider or self._route.provider
        entry.usage = Usage(uncached, usage.cache_read_tokens, provider)
        entry.usage.cached = get_dialect(self.harness).get_cached_tokens(entry.usage)
        entry.output_tokens, entry.cache_write_tokens = usage.output_tokens, written_tokens

    def _handle_call(self, entry: Entry, data: _Call) -> None:
        if len(self._pending_calls) > _MAX_PENDING_CALLS:
            self._pending_calls.clear()
        self._pending_calls[data.call_id] = data
        entry.tool = self._get_trace_tool_name(data)

    def _handle_result(self, entry: Entry, data: _Result) -> None:
        message = data.message
        text = "".join([inner.text for block in message.content for inner in block.content or (block,)])
        call = self._pending_calls.pop(message.source.call_id, None)
        entry.tool = self._get_trace_tool_name(call) if call else None
        entry.chars, entry.hash = len(text), self.compute_hash(text.encode())
        entry.is_cut = bool(parse_notice(text)) or (entry.replaces is None and STOCK_MARKER in text)
        call = call or _Call(message.source.call_id, "unknown")
        is_error = message.is_error or any(block.is_error for block in message.content)
        entry.content = Result(call.call_id, call.name, _parse_arguments(call.arguments), text, is_error)

    def _get_trace_tool_name(self, call: _Call) -> str:
        """Return the tool name for a trace. An unknown name is model output, which a trace must omit."""
        return call.name if call.name in self._offered_tools else "(not offered)"

    def _handle_request_header(self, entry: Entry, data: _Request) -> None:
        header = data.header
        self._route = header.config
        self._offered_tools = [tool.name for tool in msgspec.json.decode(header.tools, type=list[_Tool])]
        entry.model = header.config.model
        entry.reason = data.reason
        entry.starts_series = data.starts_series or data.reason == "series"
        entry.hash = self.compute_hash(bytes(header.tools))
        entry.prompt_hash = header.system and self.compute_hash(header.system.encode())
        entry.content = Settings(reply_tokens=header.config.max_tokens, tools=self._offered_tools or None)

    def _handle_request_context(self, entry: Entry, data: _Context) -> None:
        entry.content = Settings(window=data.context_window)

    def _handle_title(self, _: Entry, data: _Title) -> None:
        self.title = data.title

    def _handle_seed_end(self, entry: Entry, data: _SeedEnd) -> None:
        entry.inherited = data.inherited


def _join_text(blocks: list[_Block], block_type: str = "text") -> str:
    return "\n".join(block.text for block in blocks if block.type == block_type)


def _parse_arguments(arguments: str) -> Any:
    """Decode `arguments` as JSON. Return it unchanged if the model wrote invalid JSON."""
    try:
        return msgspec.json.decode(arguments)
    except msgspec.DecodeError, RecursionError:
        return arguments
