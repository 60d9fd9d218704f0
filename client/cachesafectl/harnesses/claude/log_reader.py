"""The log of one Claude Code agent, read through the index of the files that hold it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Self

import msgspec

from cachesafectl.harnesses.claude.log_events import EventParser, read_side_requests
from cachesafectl.harnesses.claude.log_index import AgentIndex, LogIndex
from cachesafectl.logs.entries import Entry
from cachesafectl.logs.log import DECODE_ERRORS, IndexedLog, LogFormatError, format_damage_notes

_LOG_VERSION = 0
"""The format has no version number."""
_SIDE_REQUEST_LOG = "subagents/model-calls/calls.jsonl.record"
"""Relative to the session's directory."""


class _SubagentMetadata(msgspec.Struct):
    description: str | None = None


@dataclass(kw_only=True)
class ClaudeLog(IndexedLog):
    harness = "claude"

    agent_id: str | None
    index: AgentIndex
    on_progress: Callable[[int], None]
    unreadable_count: int = 0
    is_truncated: bool = False
    usage_notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Entry]:
        side_request_log = self.path.parent / self.path.stem / _SIDE_REQUEST_LOG
        parser = EventParser(self.index, read_side_requests(side_request_log))
        for line in self._read_events():
            self.unreadable_count += not parser.parse_line(line)
            yield from parser.take_complete_entries()
        yield from parser.finish()
        self.usage_notes = parser.format_notes()
        if self.parent is None and not all(map(self._has_subagent_log, parser.subagent_ids)):
            self.usage_notes.append("the bill omits subagents whose logs are missing")

    @property
    def notes(self) -> list[str]:
        return format_damage_notes(self.unreadable_count, is_truncated=self.is_truncated) + self.usage_notes

    def merge_copies(self, copies: list[Self]) -> Self:
        ordered = sorted(copies, key=lambda log: (log.start_time, -log.event_count))
        merged = LogIndex([log.path for log in ordered])
        return replace(
            self,
            index=merged.agents.get(self.agent_id, self.index),
            title=self.title or next((log.title for log in ordered if log.title), None),
            unreadable_count=merged.unreadable_count,
            is_truncated=merged.is_truncated,
        )

    def _read_events(self) -> Iterator[bytes]:
        index = self.index
        for path, events in groupby(zip(index.paths, index.offsets, index.sizes, strict=True), itemgetter(0)):
            with path.open("rb") as file:
                for _, offset, size in events:
                    # A subagent's events may be inline, and the main agent reports the bytes that it skips.
                    self.on_progress(size if self.parent else offset + size - file.tell())
                    file.seek(offset)
                    yield file.read(size)

    def _has_subagent_log(self, agent_id: str) -> bool:
        """Search the directories of all sessions, because a fork refers to its parent's subagents."""
        prefixes = ("", f"{self.path.stem}/subagents/", "*/subagents/")
        return any(any(self.path.parent.glob(f"{prefix}agent-{agent_id}.jsonl")) for prefix in prefixes)


def create_logs(path: Path, on_progress: Callable[[int], None]) -> list[ClaudeLog]:
    """Index `path`, and return a log for each agent that has events in it."""
    log_index = LogIndex([path])
    logs = [
        ClaudeLog(
            path,
            log_index.session if agent_id is None else f"agent-{agent_id}",
            log_index.project,
            _LOG_VERSION,
            is_orphan_fork=True,
            parent=None if agent_id is None else log_index.session,
            title=log_index.title if agent_id is None else _read_subagent_title(path),
            request_keys=index.request_keys,
            start_time=log_index.start_time,
            end_time=log_index.end_time,
            event_count=len(index.offsets),
            agent_id=agent_id,
            index=index,
            on_progress=on_progress,
        )
        for agent_id, index in log_index.agents.items()
        if index.offsets
    ]
    if logs:
        logs[0].unreadable_count, logs[0].is_truncated = log_index.unreadable_count, log_index.is_truncated
    elif log_index.unreadable_count:
        raise LogFormatError("it has no readable message")
    return logs


def _read_subagent_title(log_path: Path) -> str | None:
    with suppress(OSError, *DECODE_ERRORS):
        metadata = log_path.with_suffix(".meta.json").read_bytes()
        return msgspec.json.decode(metadata, type=_SubagentMetadata).description
    return None
