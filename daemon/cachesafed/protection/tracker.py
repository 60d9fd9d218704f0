"""Tracking the unseen lines of one session's files: marking them at a cut, and clearing them once shown."""

import os
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from cachesafe.wire import Source, get_text
from cachesafed.cut.classifier import LOG_FILE, Kind
from cachesafed.cut.excerpt import Cut
from cachesafed.dialects import get_source_dialect
from cachesafed.dialects.dialect import list_calls
from cachesafed.parsed_result import ParsedResult
from cachesafed.protection import files
from cachesafed.protection.session_state import MAX_WATCHED_FILES, SessionState, WatchedFile
from cachesafed.rules import overwrite
from cachesafed.rules.overwrite import FileSize, LineEvent
from cachesafed.store import line_events
from cachesafed.store.database import Ledger
from cachesafed.store.line_events import ResultId

_MIN_COMPARED_CHARS = 500_000
"""The files that a call names are compared with its result up to this size plus twice the result's."""


class SavedCut(NamedTuple):
    """A cut whose ledger row `id` and original exist."""

    id: int
    cut: Cut
    result: ParsedResult
    is_repeat: bool = False
    is_shared: bool = False
    """The original existed before this cut."""

    @property
    def result_id(self) -> ResultId:
        return ResultId(len(get_text(self.cut.content)), self.id)


class FileSnapshot(NamedTuple):
    line_hashes: list[int]
    unseen_groups: list[LineEvent]


class Tracker:
    """Tracks unseen lines for one call, `source`, whose `cwd` must be set."""

    def __init__(self, ledger: Ledger, state: SessionState, source: Source) -> None:
        self.source, self.state, self.dialect = source, state, get_source_dialect(source)
        self._ledger = ledger
        self.is_modified = False
        """`watched_files` has changed during this call."""
        self.patterns = [
            os.path.realpath(pattern)
            for call in list_calls(source)
            for pattern in self.dialect.list_named_paths(call, source.cwd or "/")
        ]
        is_loaded = state.watched_files is not None
        self.watched_files = state.watched_files = state.watched_files or {}
        for path in [] if is_loaded else ledger.read(line_events.list_paths, source, MAX_WATCHED_FILES):
            self.scan_file(path)

    def load_unseen_groups(self, path: str, current_step: int | None = None) -> list[LineEvent]:
        events = self._ledger.read(line_events.list_events, self.source, path)
        return overwrite.list_unseen_groups(events, current_step)

    def scan_file(self, path: str) -> FileSnapshot:
        """Read `path`, compare it with its unseen lines, and update its entry in `watched_files`."""
        self.is_modified = True
        self.watched_files.pop(path, None)
        if not (groups := self.load_unseen_groups(path)):
            return FileSnapshot([], [])
        signature = files.get_signature(path)
        text = files.read_text(path) if signature else ""
        line_hashes, unseen = overwrite.hash_lines(text), set[int]().union(*(g.hashes for g in groups))
        self.watched_files[path] = WatchedFile(
            signature,
            FileSize(len(line_hashes), len(text)),
            line_hashes=array("I", line_hashes),
            absent_hashes=unseen.difference(line_hashes),
            unseen_range=overwrite.find_hash_span(line_hashes, unseen),
            originals={group.original for group in groups if group.original},
        )
        if len(self.watched_files) > MAX_WATCHED_FILES:
            del self.watched_files[next(iter(self.watched_files))]
        return FileSnapshot(line_hashes, groups)

    def list_changed_files(self) -> list[tuple[str, WatchedFile]]:
        watched = self.watched_files.items()
        return [(path, file) for path, file in watched if files.get_signature(path) != file.signature]

    def add_event(self, path: str, event: LineEvent, result_id: ResultId) -> None:
        if event.hashes:
            event = event._replace(step=self.source.step)
            self._ledger.write(line_events.add_event, self.source, result_id, path, event)
            self.scan_file(path)

    def clear_shown_lines(self, text: str, result_id: ResultId, originals: set[str]) -> None:
        """Clear the lines in `text` and in the call's arguments, for the files of the call or `originals`."""
        if not (self.patterns or originals):
            return
        hashes = overwrite.collect_hashes(text, decode_json=bool(originals) or self._may_return_json())
        hashes |= overwrite.collect_argument_hashes(self.source.arguments)
        self.state.add_seen_lines(self.patterns, hashes)
        for path, file in list(self.watched_files.items()):
            if file.originals & originals or files.matches_any(path, self.patterns):
                cleared = set[int]().union(
                    *(group.hashes & hashes for group in self.load_unseen_groups(path))
                )
                self.add_event(path, LineEvent(cleared), result_id)

    def create_unseen_events(
        self, saved: SavedCut, *, trust_earlier_results: bool
    ) -> list[tuple[str, LineEvent]]:
        """Return, for each file that `saved` printed, the event that marks its omitted lines unseen."""
        body, events = saved.result.body, []
        lines = body.text.split("\n") if self.patterns else []
        omitted_text = "\n".join(
            line
            for first, last in saved.cut.omitted
            for line in lines[first - body.first_line : last - body.first_line + 1]
        )
        omitted: set[int] | None = None
        for path, printed_hashes in self._find_printed_files(saved):
            omitted = omitted or overwrite.collect_hashes(omitted_text, decode_json=self._may_return_json())
            hashes = omitted if printed_hashes is None else omitted.intersection(printed_hashes)
            if trust_earlier_results:
                hashes = hashes - self.state.get_seen_lines(path)
            hashes = hashes.difference(*(group.hashes for group in self.load_unseen_groups(path)))
            events.append(
                (path, LineEvent(hashes, saved.result.digest, is_direct_read=body.file is not None))
            )
        return events

    def _find_printed_files(self, saved: SavedCut) -> Iterator[tuple[str, list[int] | None]]:
        """Yield each file that `saved` printed, with its line hashes unless the result is a plain read."""
        remaining_chars, result_hashes = _MIN_COMPARED_CHARS + 2 * len(saved.result.body.text), set[int]()
        for path, signature in dict(files.expand_patterns(self.patterns)).items():
            if self._is_own_log(path, signature, saved.result.kind):
                continue
            if saved.result.body.file is not None:
                yield path, None
            elif text := files.read_text(path, remaining_chars):
                remaining_chars -= len(text)
                result_hashes = result_hashes or overwrite.collect_hashes(
                    saved.result.body.text, decode_json=self._may_return_json()
                )
                if overwrite.is_file_printed(file_hashes := overwrite.hash_lines(text), result_hashes):
                    yield path, file_hashes

    def _is_own_log(self, path: str, signature: files.FileSignature, kind: Kind) -> bool:
        """Return whether `path` is a log that the session's own commands wrote, and so may reset."""
        if path in self.state.redirection_targets:
            return kind == "output" or os.path.splitext(path)[1] in ("", ".txt")
        return bool(LOG_FILE.search(path)) and signature.modified_ns >= self.state.started_ns

    def _may_return_json(self) -> bool:
        """A program or an MCP tool may return a file's lines inside JSON strings."""
        return self.source.tool not in (self.dialect.read_tool, self.dialect.shell_tool)
