"""Parses the lines of a pi log (format 1 to 3) into entries. An entry's seq is its event's index, from 1."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

import msgspec

from cachesafe.wire import Count, Usage
from cachesafectl.logs import entries
from cachesafectl.logs.entries import Dollars, Entry, Message, Reply, Result
from cachesafectl.logs.log import LineLog, LogFile
from cachesafectl.logs.notices import parse_notice

type Time = Annotated[datetime, msgspec.Meta(tz=True)]

_IGNORED_TYPES = ("model_change", "usage", "custom", "label")


class _CamelCaseStruct(msgspec.Struct, rename="camel", gc=False):
    pass


class _Cost(_CamelCaseStruct):
    total: Dollars | None = None


class _Usage(_CamelCaseStruct):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    cache_write_for_an_hour: Count = msgspec.field(default=0, name="cacheWrite1h")
    cost: _Cost | None = None


class _Block(_CamelCaseStruct):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    arguments: Any = None


class _UsageSource(_CamelCaseStruct):
    provider: str | None = None
    model: str | None = None
    response_model: str | None = None
    usage: _Usage | None = None
    content: str | list[_Block] = ""


class _Message(_UsageSource):
    role: str = ""
    stop_reason: str | None = None
    tool_call_id: str = ""
    tool_name: str = "unknown"
    is_error: bool = False
    output: str = ""
    """The output of a shell command that the user ran."""
    exclude_from_context: bool | None = None
    """True for a `!!` command, whose output is never sent."""


class _Event(_UsageSource, kw_only=True):
    type: str
    timestamp: Time
    id: str | None = None
    parent_id: str | None = None
    message: _Message = msgspec.field(default_factory=_Message)
    summary: str = ""
    name: str | None = None
    target_id: str | None = None
    replacement: _UsageSource | None = None


class PiLog(LineLog):
    harness = "pi"

    def __init__(
        self, file: LogFile, session: str, project: str | None, version: int, fork_time: datetime | None
    ) -> None:
        """In a fork, the entries older than `fork_time` are copies of the parent's."""
        super().__init__(file, session, project, version)
        self._fork_time = fork_time
        self._seq = 0
        self._seqs_by_id: dict[str | None, int] = {}
        self._prompt_seq: int | None = None
        self._leaf_id: str | None = None
        self._arguments_by_call_id: dict[str, Any] = {}
        self._route: tuple[str | None, str | None] = (None, None)
        self._decode = msgspec.json.Decoder(_Event).decode

    def __iter__(self) -> Iterator[Entry]:
        yield from super().__iter__()
        if self._fork_time:  # The fork has no entry of its own.
            yield Entry(self._seq, entries.SEED_END, inherited=True)

    def parse_line(self, line: bytes) -> list[Entry]:
        event = self._decode(line)
        self._seq += 1
        implied_entries = []
        if self._fork_time and event.timestamp >= self._fork_time:
            implied_entries.append(self._make_entry(event, entries.SEED_END, inherited=True))
            self._fork_time = None
        # An unknown `parent_id` means that a corrupt line was skipped, not that the session branched.
        parent_seq = self._seqs_by_id.get(event.parent_id, 0)
        if event.parent_id != self._leaf_id and (event.parent_id is None or parent_seq):
            implied_entries.append(self._make_entry(event, entries.BRANCH, replaces=parent_seq))
        self._seqs_by_id[event.id], self._leaf_id = self._seq, event.id
        if event.usage:
            implied_entries.append(self._make_usage_entry(event, entries.SIDE_REQUEST, event))
        if event.message.role == "toolResult" and event.message.usage:
            implied_entries.append(self._make_usage_entry(event, entries.SIDE_REQUEST, event.message))
            implied_entries[-1].reason = entries.TOOL_USAGE
        if event.type == "message":
            self.set_hash_key(line)  # Its id is random, and its text private.
        entry = self._parse_message(event) if event.type == "message" else self._parse_other_event(event)
        return [*implied_entries, entry] if entry else implied_entries

    def _parse_other_event(self, event: _Event) -> Entry | None:
        match event.type:
            case "compaction":
                return self._make_entry(event, entries.SUMMARY, chars=len(event.summary))
            case "branch_summary" | "custom_message":
                content = Message(event.summary or _join_text(event.content), is_from_user=False)
                reason = entries.BRANCH_SUMMARY if event.type == "branch_summary" else None
                return self._make_entry(event, entries.MESSAGE, content=content, reason=reason)
            case "thinking_level_change":
                return self._make_entry(event, entries.SETTINGS, reason="change")
            case "context_edit":
                content = Message(_join_text(event.replacement.content) if event.replacement else "", False)
                target_seq = self._seqs_by_id.get(event.target_id, 0)
                return self._make_entry(event, entries.CONTEXT_EDIT, replaces=target_seq, content=content)
            case "session_info":
                self.title = event.name
            case event_type if event_type not in _IGNORED_TYPES:
                self.count_unknown_event(event_type)
        return None

    def _parse_message(self, event: _Event) -> Entry | None:
        message = event.message
        if message.exclude_from_context:
            return None
        match message.role:
            case "assistant":
                return self._parse_reply(event, message)
            case "toolResult":
                return self._parse_result(event, message)
            case "system":
                previous_seq, self._prompt_seq = self._prompt_seq, self._seq
                return self._make_entry(event, entries.SYSTEM_PROMPT, replaces=previous_seq)
        content = Message(message.output or _join_text(message.content), is_from_user=message.role == "user")
        # Older versions log no system prompt, and may build another before any turn.
        reason = entries.PROMPT_NOT_LOGGED if self._prompt_seq is None else None
        return self._make_entry(event, entries.MESSAGE, content=content, reason=reason)

    def _parse_reply(self, event: _Event, message: _Message) -> Entry:
        self._route = (message.provider, message.model)
        if message.stop_reason in ("error", "aborted"):
            return self._make_usage_entry(event, entries.FAILED_ATTEMPT, message)
        blocks = [] if isinstance(message.content, str) else message.content
        calls = {block.id: block.arguments for block in blocks if block.type == "toolCall"}
        self._arguments_by_call_id = calls
        entry = self._make_usage_entry(event, entries.REPLY, message)
        reasoning = "".join(block.thinking for block in blocks)
        entry.content = Reply(_join_text(message.content), reasoning, list(calls.values()))
        return entry

    def _parse_result(self, event: _Event, message: _Message) -> Entry:
        text, call_id = _join_text(message.content), message.tool_call_id
        entry = self._make_entry(
            event, entries.RESULT, chars=len(text), hash=self.compute_hash(text.encode())
        )
        entry.is_cut = parse_notice(text) is not None
        # The tool name of a failed call may be arbitrary model output, which a trace must omit.
        entry.tool = None if message.is_error else message.tool_name
        entry.content = Result(
            call_id, message.tool_name, self._arguments_by_call_id.get(call_id), text, message.is_error
        )
        return entry

    def _make_usage_entry(self, event: _Event, entry_type: str, source: _UsageSource) -> Entry:
        entry = self._make_entry(event, entry_type, model=source.model or self._route[1])
        if source.response_model:
            entry.requested_model, entry.model = entry.model, source.response_model
        if usage := source.usage:
            provider = source.provider or self._route[0]
            entry.usage = Usage(usage.input + usage.cache_write, usage.cache_read, provider)
            entry.output_tokens, entry.cache_write_tokens = usage.output, usage.cache_write
            entry.cost = usage.cost.total if usage.cost else None
            if usage.cache_write_for_an_hour:
                entry.caches_for_an_hour = True
                entry.short_cache_write_tokens = max(usage.cache_write - usage.cache_write_for_an_hour, 0)
        return entry

    def _make_entry(self, event: _Event, entry_type: str, **fields: Any) -> Entry:
        return Entry(self._seq, entry_type, max(round(event.timestamp.timestamp() * 1000), 0), **fields)


def _join_text(content: str | list[_Block]) -> str:
    return content if isinstance(content, str) else "".join(block.text for block in content)
