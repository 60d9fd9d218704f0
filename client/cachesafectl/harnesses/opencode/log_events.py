"""Converts the messages of one OpenCode session to entries. Each message and each result gets one seq."""

from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from cachesafe import pluralize_count
from cachesafe.wire import Usage
from cachesafectl.harnesses.opencode.database import SessionRow, open_database
from cachesafectl.harnesses.opencode.messages import MessageInfo, MessageReader, Part
from cachesafectl.logs import entries
from cachesafectl.logs.entries import Entry, Message, Reply, Result
from cachesafectl.logs.log import Log, compute_keyed_hash
from cachesafectl.logs.notices import parse_notice

_CLEARED_RESULT_TEXT = "[Old tool result content cleared]"


class OpenCodeLog(Log):
    harness = "opencode"

    def __init__(self, path: Path, row: SessionRow, on_progress: Callable[[int], None]) -> None:
        super().__init__(path, row.id, row.directory, row.major_version, updated=row.updated / 1000)
        self.parent, self.title = row.parent, row.title
        # In a fork, the messages older than this are copies of the parent's.
        self._created = row.created
        self._on_progress = on_progress
        self._unreadable_count = 0
        self._seq = -1
        self._hash_key = b""
        self._pending_rewrites: list[Entry] = []

    def __iter__(self) -> Iterator[Entry]:
        is_inherited = False
        for info, parts in self._iter_messages():
            self._seq += 1
            was_inherited, is_inherited = is_inherited, info.time.created < self._created
            if was_inherited and not is_inherited:
                yield Entry(self._seq, entries.SEED_END, info.time.created, inherited=True)
            yield from self._pop_rewrites_until(info.time.created)
            if info.role == "user":
                yield self._parse_user_message(info, parts)
                continue
            calls = [part for part in parts if part.state.status in ("completed", "error")]
            yield self._parse_reply(info, parts, calls)
            yield from map(self._parse_result, calls)
        if is_inherited:
            yield Entry(self._seq, entries.SEED_END, self._created, inherited=True)

    @property
    def notes(self) -> list[str]:
        row_count = self._unreadable_count
        return [f"skipped {pluralize_count(row_count, 'unreadable row')}"] if row_count else []

    def _iter_messages(self) -> Iterator[tuple[MessageInfo, list[Part]]]:
        with open_database(self.path) as connection:
            reader = MessageReader(connection, self.session, self._on_progress)
            for message in reader:
                # A message id is random and traces omit it, so it can key the hashes.
                self._hash_key = self._hash_key or message.id.encode()
                yield message.info, message.parts
            self._unreadable_count = reader.unreadable_count

    def _parse_user_message(self, info: MessageInfo, parts: list[Part]) -> Entry:
        is_from_user = any(part.type == "text" and not part.synthetic for part in parts)
        content = Message(_join_text(parts, "text"), is_from_user)
        # The system prompt is not logged, and may differ from one turn to the next.
        reason = entries.PROMPT_NOT_LOGGED
        return Entry(self._seq, entries.MESSAGE, info.time.created, content=content, reason=reason)

    def _parse_reply(self, info: MessageInfo, parts: list[Part], calls: list[Part]) -> Entry:
        tokens, text = info.tokens, _join_text(parts, "text")
        # Version 1 has no `streamed`. Its last call starts when the reply ends.
        last_call_time = max((call.state.time.start or 0 for call in calls), default=0)
        time = info.time.streamed or last_call_time or info.time.completed or info.time.created
        entry = Entry(self._seq, entries.REPLY, time, model=info.model)
        entry.usage = Usage(tokens.input + tokens.cache.write, tokens.cache.read, info.provider)
        entry.output_tokens, entry.cache_write_tokens = tokens.output + tokens.reasoning, tokens.cache.write
        entry.cost = info.cost
        if info.error and not calls:
            entry.type = entries.FAILED_ATTEMPT
        elif info.summary is True:
            entry.type, entry.chars = entries.SUMMARY, len(text)
        else:
            entry.content = Reply(text, _join_text(parts, "reasoning"), [call.state.input for call in calls])
        return entry

    def _parse_result(self, call: Part) -> Entry:
        self._seq += 1
        state = call.state
        if state.time.compacted:
            rewrite = self._make_result_entry(call, _CLEARED_RESULT_TEXT)
            rewrite.time, rewrite.replaces = state.time.compacted, self._seq
            self._pending_rewrites.append(rewrite)
        return self._make_result_entry(call, state.error or state.output)

    def _make_result_entry(self, call: Part, text: str) -> Entry:
        is_error = call.state.status == "error"
        entry = Entry(self._seq, entries.RESULT, call.state.time.end, chars=len(text))
        entry.hash = compute_keyed_hash(self._hash_key, text.encode())
        entry.is_cut = parse_notice(text) is not None
        # The tool name of a failed call may be arbitrary model output, which a trace must omit.
        entry.tool = None if is_error else call.tool
        entry.content = Result(
            call.call_id, call.tool, call.state.input, text, is_error, call.harness_version
        )
        return entry

    def _pop_rewrites_until(self, time: int) -> list[Entry]:
        """Remove and return the pending rewrites up to `time`.

        OpenCode marks a cleared result in its own row, so only the timestamp orders the rewrite.
        """
        due_rewrites = [entry for entry in self._pending_rewrites if (entry.time or 0) <= time]
        if due_rewrites:
            self._pending_rewrites = [entry for entry in self._pending_rewrites if (entry.time or 0) > time]
        return [msgspec.structs.replace(entry, seq=self._seq) for entry in due_rewrites]


def _join_text(parts: list[Part], part_type: str) -> str:
    return "".join(part.text for part in parts if part.type == part_type)
