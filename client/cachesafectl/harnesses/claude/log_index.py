"""The first pass over a Claude Code log, which decodes no content.

It assigns each event to its agent, drops repeated events and those that affect no request, and finds the
branches. Its result is enough to skip a copy of a log whose requests have all been counted.
"""

import codecs
import json
import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cachesafectl.harnesses.claude.log_schema import EventHeader, TokenUsage, decode_header
from cachesafectl.logs.lines import MAX_LINE_BYTES
from cachesafectl.logs.log import DECODE_ERRORS
from cachesafed.api import decode_well_formed

_CONTENT_TYPES = frozenset({"user", "assistant", "attachment", "api-request", "api-request-shape"})
_COMPACTION_SUBTYPES = ("compact_boundary", "microcompact_boundary")
_SYNTHETIC_MODEL = "<synthetic>"
"""The model of a reply that Claude Code wrote itself, such as the text of an API error."""


@dataclass
class AgentIndex:
    """The events of one context: the main agent's or a subagent's. An event's number is its index, from 1."""

    paths: list[Path] = field(default_factory=list)
    offsets: array[int] = field(default_factory=lambda: array("q"))
    sizes: array[int] = field(default_factory=lambda: array("q"))
    request_keys: array[int] = field(default_factory=lambda: array("q"))
    branch_points: dict[int, int] = field(default_factory=dict)
    """Maps the number of a branch's first event to that of the event it continues from, or to 0."""
    resume_points: set[int] = field(default_factory=set)
    """The numbers of the first events after each resume."""
    late_usages: dict[str, TokenUsage] = field(default_factory=dict)
    """By reply id, a usage that was completed in a repeated event or after the next reply began."""


class _Position(NamedTuple):
    agent_id: str | None
    event_number: int
    reply_id: str | None
    """The latest reply among the event and its ancestors."""


class EventReader:
    """Yields the offset, the size and the header of each event in a file, and counts the unreadable lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.unreadable_count = 0
        self.is_truncated = False

    def __iter__(self) -> Iterator[tuple[int, int, EventHeader | None]]:
        """Yield None as the header of an unreadable line."""
        for offset, line in self._read_lines():
            while line and not line.isspace():
                size, header = _decode_first_event(line)
                self.unreadable_count += header is None
                self.is_truncated = header is None and not line.endswith(b"\n")
                yield offset, size, header
                offset, line = offset + size, line[size:]

    def _read_lines(self) -> Iterator[tuple[int, bytes]]:
        with self._path.open("rb", buffering=1 << 18) as file:
            offset = file.seek(len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0)
            while line := file.readline(MAX_LINE_BYTES):
                if len(line) == MAX_LINE_BYTES:
                    while line and not line.endswith(b"\n"):
                        line = file.readline(MAX_LINE_BYTES)
                    yield offset, b"?\n"
                    offset = file.tell()
                else:
                    yield offset, line
                    offset += len(line)


def _decode_first_event(line: bytes) -> tuple[int, EventHeader | None]:
    """Return the size and the header of the first event in `line`. Some versions can omit a line feed."""
    try:
        return len(line), decode_well_formed(line, decode_header)
    except DECODE_ERRORS:
        pass
    try:
        size = json.JSONDecoder().raw_decode(line.decode("latin-1"))[1]
        return size, decode_well_formed(line[:size], decode_header)
    except (ValueError, *DECODE_ERRORS):
        return len(line), None


class LogIndex:
    def __init__(self, paths: list[Path]) -> None:
        """Index `paths` as one log. They are the parts of a session in order, and may overlap."""
        self.agents: dict[str | None, AgentIndex] = {}
        """By agent id, which is None for the main agent."""
        self.project: str | None = None
        self.end_time = 0.0
        self._session: str | None = None
        self._start_times: dict[str, float] = {}
        self._titles: dict[str, str] = {}
        self._summaries: list[EventHeader] = []
        self._positions: dict[str | None, _Position] = {}
        self._current_reply_ids: dict[str | None, str | None] = {}
        self._usages: dict[tuple[str | None, str], TokenUsage | None] = {}
        self._last_sidechain_id: str | None = None
        self.unreadable_count = 0
        for path in paths:
            reader = EventReader(path)
            for offset, size, header in reader:
                if header:
                    self._record_metadata(header)
                    self._index_event(path, offset, size, header)
            self.unreadable_count += reader.unreadable_count
            self.is_truncated = reader.is_truncated
        # A resumed session may begin with its predecessor's events, under the predecessor's id.
        stem = paths[0].stem
        self.session = stem if stem in self._start_times else self._session or stem
        self.start_time = self._start_times.get(self.session, math.inf)

    @property
    def title(self) -> str | None:
        """Return the user's title for the session, or else the latest that Claude Code generated."""
        summaries = (event.summary for event in self._summaries[::-1] if event.leaf_uuid in self._positions)
        return self._titles.get("custom-title") or self._titles.get("ai-title") or next(summaries, None)

    def _record_metadata(self, header: EventHeader) -> None:
        self.project = self.project or header.cwd
        if header.session_id and header.timestamp and not header.forked_from:
            time = header.timestamp.timestamp()
            self._start_times.setdefault(header.session_id, time)
            self.end_time = max(self.end_time, time)
        if header.session_id and header.type in ("user", "assistant") and header.uuid not in self._positions:
            self._session = header.session_id
        elif title := header.custom_title or header.ai_title:
            self._titles[header.type] = title
        elif header.type == "summary" and header.leaf_uuid:
            self._summaries.append(header)

    def _index_event(self, path: Path, offset: int, size: int, header: EventHeader) -> None:
        message = None if isinstance(header.message, str) else header.message
        is_relevant = header.type in _CONTENT_TYPES or header.subtype in _COMPACTION_SUBTYPES
        if message and message.model == _SYNTHETIC_MODEL:
            is_relevant, message = False, None
        if not (is_relevant or header.uuid):
            return
        earlier_copy, parent = self._positions.get(header.uuid), self._positions.get(header.parent_uuid)
        agent_id = earlier_copy.agent_id if earlier_copy else self._find_agent_id(header, parent)
        agent = self.agents.get(agent_id) or self.agents.setdefault(agent_id, AgentIndex())
        current = _Position(agent_id, len(agent.offsets), self._current_reply_ids.get(agent_id))
        is_reply = header.type == "assistant" and message is not None
        reply_id = header.get_reply_id(message) if message and is_reply else None
        is_new_reply = reply_id is not None and (agent_id, reply_id) not in self._usages
        if message and reply_id:
            if is_new_reply and not earlier_copy:
                agent.request_keys.append(header.compute_request_key(message))
            is_late = bool(earlier_copy) or not (is_new_reply or reply_id == current.reply_id)
            self._record_usage(agent_id, reply_id, message.usage, is_late=is_late)
        if earlier_copy:
            return
        # A compaction has no parent, and an unknown parent is on a damaged line. Neither starts a branch.
        if header.subtype in _COMPACTION_SUBTYPES or not header.uuid or (header.parent_uuid and not parent):
            parent = current
        position = parent or _Position(agent_id, 0, None)
        if header.is_resume_hook:
            agent.resume_points.add(len(agent.offsets) + 1)
        if is_relevant:
            agent.paths.append(path)
            agent.offsets.append(offset)
            agent.sizes.append(size)
            # Parallel calls and their results also form a tree, but one within the current reply.
            if is_new_reply or header.type == "user":
                if position.reply_id != current.reply_id:
                    agent.branch_points[len(agent.offsets)] = position.event_number
                self._current_reply_ids[agent_id] = reply_id or position.reply_id
            position = _Position(agent_id, len(agent.offsets), reply_id or position.reply_id)
        if header.uuid:
            self._positions[header.uuid] = position

    def _find_agent_id(self, header: EventHeader, parent: _Position | None) -> str | None:
        """Return the subagent that logged `header`. Old versions have no id, so use its first event's."""
        if header.is_sidechain is None:  # Only the events of the conversation have this field.
            return self._last_sidechain_id if None not in self.agents else None
        if not header.is_sidechain:
            return None
        agent_id = header.agent_id or (parent.agent_id if parent else None)
        if not agent_id and header.parent_uuid and not parent:
            agent_id = self._last_sidechain_id
        self._last_sidechain_id = agent_id or header.uuid
        return self._last_sidechain_id

    def _record_usage(
        self, agent_id: str | None, reply_id: str, usage: TokenUsage | None, *, is_late: bool
    ) -> None:
        if usage and usage.is_later_than(self._usages.get((agent_id, reply_id))):
            self._usages[agent_id, reply_id] = usage
            if is_late:
                self.agents[agent_id].late_usages[reply_id] = usage
        self._usages.setdefault((agent_id, reply_id), None)
