"""The events in a Claude Code log. Decoding skips every field that is not declared here."""

import hashlib
from datetime import datetime
from typing import Annotated, Any

import msgspec

from cachesafe.wire import Count

type Time = Annotated[datetime, msgspec.Meta(tz=True)]


class _CamelCaseStruct(msgspec.Struct, rename="camel", gc=False):
    pass


class _CacheWrites(msgspec.Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class _ServerToolUse(msgspec.Struct, gc=False):
    web_search_requests: Count | None = None


class TokenUsage(msgspec.Struct, gc=False):
    input_tokens: Count | None = None
    """Excludes the tokens that were read from the cache or written to it."""
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: _CacheWrites | None = None
    server_tool_use: _ServerToolUse | None = None
    speed: str | None = None

    def is_later_than(self, other: TokenUsage | None) -> bool:
        """Compare two snapshots of one request's usage, whose counts grow while the reply is streamed."""
        return other is None or self._get_counts() > other._get_counts()

    def _get_counts(self) -> tuple[int, int]:
        inputs = self.input_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens
        return self.output_tokens or 0, sum(filter(None, inputs))


class Block(msgspec.Struct, gc=False):
    type: str = ""
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    is_error: bool | None = None
    content: str | list[Block] | dict[str, Any] | None = None
    """A server tool's result can be an object."""


class _MessageHeader(msgspec.Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: TokenUsage | None = None


class ApiMessage(_MessageHeader):
    content: str | list[Block] | None = None
    stop_reason: str | None = None


class _Hook(_CamelCaseStruct):
    hook_name: str | None = None


class _BaseEvent(_CamelCaseStruct):
    type: str
    subtype: str | None = None
    uuid: str | None = None
    timestamp: Time | None = None
    request_id: str | None = None
    request_ref: str | None = None
    """Claude Code's own id for the request. `request_id` is the provider's, which a gateway may omit."""

    def get_reply_id(self, message: _MessageHeader) -> str:
        """Return the id that the events of one reply share: each content block is a separate event."""
        return f"{message.id or self.uuid} {self.request_id or self.request_ref}"

    def compute_request_key(self, message: _MessageHeader) -> int:
        """Return a key that every copy of the request shares, given its first event."""
        # A gateway's message ids may be unique only within a session.
        time = None if self.request_id or self.request_ref else self.timestamp
        digest = hashlib.blake2b(f"{self.get_reply_id(message)} {time}".encode(), digest_size=7).digest()
        return int.from_bytes(digest) >> 3  # JSON parsers hold 53 bits exactly.


class EventHeader(_BaseEvent):
    """An event without its content."""

    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    parent_uuid: str | None = None
    forked_from: Any = None
    cwd: str | None = None
    message: _MessageHeader | str | None = None
    data: _Hook | str | None = None
    attachment: _Hook | None = None
    custom_title: str | None = None
    ai_title: str | None = None
    summary: str | None = None
    leaf_uuid: str | None = None
    """The event that `summary` is a title for, which is often in another session."""

    @property
    def is_resume_hook(self) -> bool:
        hook = self.attachment or self.data
        return isinstance(hook, _Hook) and hook.hook_name == "SessionStart:resume"


class _ModelIdentity(_CamelCaseStruct):
    model_id: str = ""


class _Attachment(_CamelCaseStruct):
    identity: _ModelIdentity | str | None = None
    source: Any = None
    sent: _MessageHeader | None = None
    came: _MessageHeader | None = None
    """With `source` and `sent`, describes a request outside the conversation."""

    @property
    def model_id(self) -> str | None:
        return self.identity.model_id if isinstance(self.identity, _ModelIdentity) else None


class _Compaction(_CamelCaseStruct):
    trigger: str | None = None
    compacted_tool_ids: list[str] = []


class _RequestShape(msgspec.Struct, gc=False):
    system: msgspec.Raw = msgspec.Raw()
    tools: msgspec.Raw = msgspec.Raw()


class Event(_BaseEvent):
    message: ApiMessage | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    compact_metadata: _Compaction | None = None
    microcompact_metadata: _Compaction | None = None
    attachment: _Attachment | None = None
    rendered: list[Block] | None = None
    """The text that is sent for `attachment`."""
    shape: _RequestShape | None = None
    shape_hash: str | None = None

    @property
    def time_ms(self) -> int | None:
        return max(round(self.timestamp.timestamp() * 1000), 0) if self.timestamp else None


decode_header = msgspec.json.Decoder(EventHeader).decode
decode_event = msgspec.json.Decoder(Event).decode


def join_text(content: str | list[Block] | dict[str, Any] | None) -> str:
    if isinstance(content, list):
        return "".join(block.text for block in content)
    return content if isinstance(content, str) else ""
