"""Reads a session's messages from the tables of either major version, in version 1's structure.

An upgrade copies each session to version 2's tables under the same id, and leaves the old rows unchanged. The
copy lacks the usage of summaries, so the old rows are read instead of it.
"""

import heapq
import sqlite3
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from cachesafe.wire import Count, Milliseconds
from cachesafectl.harnesses.opencode.database import list_tables
from cachesafectl.logs.entries import Dollars
from cachesafectl.logs.log import DECODE_ERRORS
from cachesafed.api import decode_well_formed


class Time(Struct):
    created: Milliseconds = 0
    streamed: Milliseconds | None = None
    """The time at which the reply ended. `completed` follows its calls too."""
    completed: Milliseconds | None = None
    start: Milliseconds | None = None
    end: Milliseconds | None = None
    compacted: Milliseconds | None = None
    """The time at which the pruner cleared the result."""


class _Cache(Struct):
    read: Count = 0
    write: Count = 0


class _Tokens(Struct):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: _Cache = field(default_factory=_Cache)


class MessageInfo(Struct):
    role: str
    time: Time
    provider: str | None = field(default=None, name="providerID")
    model: str | None = field(default=None, name="modelID")
    tokens: _Tokens = field(default_factory=_Tokens)
    cost: Dollars | None = None
    summary: Any = None
    """True if the reply is a summary."""
    error: Any = None


class _ToolState(Struct):
    status: str = ""
    input: Any = None
    output: str = ""
    error: str = ""
    time: Time = field(default_factory=Time)


class Part(Struct):
    type: str
    text: str = ""
    synthetic: bool = False
    tool: str = "unknown"
    call_id: str = field(default="", name="callID")
    state: _ToolState = field(default_factory=_ToolState)
    harness_version: int = 1


class StoredMessage(NamedTuple):
    id: str
    info: MessageInfo
    parts: list[Part]


class _Text(Struct):
    text: str | None = None
    message: str = ""


class _V2ToolState(Struct):
    status: str = ""
    input: Any = None
    content: list[_Text] = []
    error: _Text = field(default_factory=_Text)


class _V2Part(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = "unknown"
    executed: bool | None = None
    """Absent from a call that version 1 made."""
    state: _V2ToolState = field(default_factory=_V2ToolState)
    time: Time = field(default_factory=Time)

    def convert(self) -> Part:
        state, time = self.state, Time(start=self.time.created, end=self.time.completed)
        output = "\n".join(block.text for block in state.content if block.text is not None)
        converted_state = _ToolState(state.status, state.input, output, state.error.message, time)
        version = 1 if self.executed is None else 2
        return Part(self.type, self.text, False, self.name, self.id, converted_state, version)


class _V2Model(Struct):
    id: str | None = None
    provider: str | None = field(default=None, name="providerID")


class _V2ShellOutput(Struct):
    output: str = ""


class _V2Message(Struct):
    time: Time
    text: str = ""
    summary: str = ""
    output: _V2ShellOutput = field(default_factory=_V2ShellOutput)
    """Of a command that the user ran."""
    content: list[_V2Part] = []
    model: _V2Model = field(default_factory=_V2Model)
    tokens: _Tokens = field(default_factory=_Tokens)
    cost: Dollars | None = None
    error: Any = None


_V2_ROLES = {"assistant": "assistant", "compaction": "assistant"} | dict.fromkeys(
    ("user", "synthetic", "skill", "system", "shell"), "user"
)
"""By row type. A request includes no text of the other types."""

_DECODERS: dict[type, Any] = {
    kind: msgspec.json.Decoder(kind).decode for kind in (MessageInfo, Part, _V2Message, _V2Part)
}


class MessageReader:
    def __init__(
        self, connection: sqlite3.Connection, session: str, on_progress: Callable[[int], None]
    ) -> None:
        self.unreadable_count = 0
        self._connection, self._session, self._on_progress = connection, session, on_progress
        self._tables = list_tables(connection)

    def __iter__(self) -> Iterator[StoredMessage]:
        tables = self._tables
        query = "SELECT id, time_created, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY 2, 1"
        v1_rows = self._connection.execute(query, (self._session,)).fetchall() if "message" in tables else []
        # The upgrade gives some copies a new id, but keeps each time.
        v2_messages = (
            self._iter_v2_messages({time for _, time, _ in v1_rows}) if "session_v2" in tables else ()
        )
        return heapq.merge(
            self._iter_v1_messages(v1_rows), v2_messages, key=lambda message: message.info.time.created
        )

    def _iter_v1_messages(self, rows: list[tuple[str, int, bytes]]) -> Iterator[StoredMessage]:
        for message_id, _, data in rows:
            query = "SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"
            parts = self._select_parts(query, message_id, Part)
            if info := self._decode_row(data, MessageInfo):
                yield StoredMessage(message_id, info, parts)

    def _iter_v2_messages(self, v1_times: set[int]) -> Iterator[StoredMessage]:
        query = (
            "SELECT id, type, time_created, time_updated, CAST(data AS BLOB) FROM session_message"
            " WHERE session_id = ? ORDER BY seq"
        )
        for message_id, row_type, created, updated, data in self._connection.execute(query, (self._session,)):
            if row_type not in _V2_ROLES or created in v1_times:
                continue
            if not (message := self._decode_row(data, _V2Message)):
                continue
            is_summary, model = row_type == "compaction", message.model
            info = MessageInfo(
                _V2_ROLES[row_type],
                message.time,
                model.provider,
                model.id,
                message.tokens,
                message.cost,
                is_summary,
                message.error,
            )
            content = message.content
            if is_summary:
                info.time.completed = updated
            elif row_type == "assistant" and not content and "session_part" in self._tables:
                # The content may have a row for each part instead.
                parts_query = (
                    "SELECT CAST(data AS BLOB) FROM session_part WHERE message_id = ? ORDER BY ordinal"
                )
                content = self._select_parts(parts_query, message_id, _V2Part)
            text = Part("text", message.text or message.summary or message.output.output, row_type != "user")
            yield StoredMessage(message_id, info, [text, *(part.convert() for part in content)])

    def _select_parts[Row](self, query: str, message_id: str, row_type: type[Row]) -> list[Row]:
        rows = self._connection.execute(query, (message_id,))
        return [part for (data,) in rows if (part := self._decode_row(data, row_type))]

    def _decode_row[Row](self, data: bytes, row_type: type[Row]) -> Row | None:
        self._on_progress(len(data))
        try:
            decode: Callable[[bytes], Row] = _DECODERS[row_type]
            return decode_well_formed(data, decode)
        except DECODE_ERRORS:
            self.unreadable_count += 1
            return None
