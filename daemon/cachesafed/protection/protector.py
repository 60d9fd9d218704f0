"""The two layers of overwrite protection, as the cutter and the service call them."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from cachesafe.wire import CheckCall, FirstPass, Record, Source, get_text
from cachesafed.cut.body import Body, Span
from cachesafed.cut.retrieval import NoRetrievalToolError, format_retrieval_call
from cachesafed.dialects import get_dialect
from cachesafed.dialects.patch_format import TARGET_PATTERN
from cachesafed.protection import files
from cachesafed.protection.session_state import SessionState, WatchedFile
from cachesafed.protection.tracker import SavedCut, Tracker
from cachesafed.rules import overwrite
from cachesafed.rules.overwrite import LineEvent
from cachesafed.store import cut_files
from cachesafed.store.database import Ledger
from cachesafed.store.line_events import ResultId
from cachesafed.store.originals import Originals

MAX_SESSIONS = 100
"""Sessions whose state stays in memory. An older one is loaded from the ledger again."""

MAX_WARNINGS = 3
"""For one call. A command such as `rm -r` may empty many files."""

_EDGE_CHARS = 4
"""A page of bytes may start or end inside a character."""


class _Retrieval(NamedTuple):
    """The `call` that reads the lines with `hashes` from `original_text`."""

    call: str
    original_text: str
    hashes: set[int]

    def count_lines(self) -> int:
        """Count the lines in `original_text`, or else those in its JSON strings."""
        line_count = sum(map(self.hashes.__contains__, overwrite.hash_lines(self.original_text)))
        return line_count or len(self.hashes & overwrite.collect_hashes(self.original_text, decode_json=True))


class Protector:
    def __init__(self, ledger: Ledger, originals: Originals) -> None:
        self._ledger, self._originals = ledger, originals
        self._states: dict[tuple[str, str | None], SessionState] = {}
        self._lock = threading.Lock()

    def check_call(self, call: CheckCall) -> str | None:
        """Return the refusal if `call`, which is about to run, would delete unseen lines."""
        with self._track(call) as tracker:
            # A change between two steps is the user's, so it must not be reported after this call.
            if call.step is None or call.step != tracker.state.step:
                tracker.state.step = call.step
                for path, _ in tracker.list_changed_files():
                    tracker.scan_file(path)
            program_chars = len(msgspec.json.encode(call.program)) if call.program else None
            for path, text in tracker.dialect.list_writes(call, call.cwd or "/"):
                # Text that is longer than the program that writes it was computed, perhaps from the file.
                is_literal = text is not None and len(text) <= (program_chars or len(text))
                if is_literal and (refusal := self._check_write(tracker, path, text or "")):
                    return refusal
        return None

    def detect_losses(self, call: FirstPass) -> str:
        """Return a warning for each watched file that has lost unseen lines during `call`, or ""."""
        if not _is_protected(call):
            return ""
        with self._track(call) as tracker:
            warnings = [self._describe_loss(tracker, *changed) for changed in tracker.list_changed_files()]
        warnings = list(filter(None, warnings))
        if len(warnings) > MAX_WARNINGS:
            warnings[MAX_WARNINGS:] = [
                f"cachesafe: {len(warnings) - MAX_WARNINGS} more such files lost lines."
            ]
        return "\n".join(warnings)

    def record_result(
        self, call: FirstPass, saved: SavedCut | None, read_original: tuple[str, str] | None
    ) -> None:
        """Clear the lines that the result of `call` shows, and mark those that its cut `saved` omits.

        `read_original` is the digest and the text of the original that `call` names, if any.
        """
        if not _is_protected(call):
            return
        shown_text = get_text(saved.cut.content if saved else call.content)
        result_id = saved.result_id if saved else ResultId(len(shown_text))
        if saved and saved.is_repeat:
            shown_text, saved = get_text(call.content), None  # The context holds every line.
        elif not saved and call.stock_chars is not None and call.stock_chars < len(shown_text):
            shown_text = ""  # The harness sends an unknown part of it.
        with self._track(call) as tracker:
            for path, text in tracker.dialect.list_writes(call, call.cwd or "/"):
                if text is None:
                    tracker.state.redirection_targets.add(os.path.realpath(path))
            events = tracker.create_unseen_events(saved, trust_earlier_results=True) if saved else []
            if read_original:
                shown_text += "\n" + _expand_to_whole_lines(shown_text, read_original[1])
            tracker.clear_shown_lines(shown_text, result_id, {read_original[0]} if read_original else set())
            for path, event in events:
                tracker.add_event(path, event, result_id)

    def record_replacement(self, source: Source, saved: SavedCut) -> None:
        """Mark the lines that `saved` omits from a logged result. They count once the log shows the cut."""
        with self._track(source) as tracker:
            for path, event in tracker.create_unseen_events(saved, trust_earlier_results=False):
                tracker.add_event(path, event, saved.result_id)

    def apply_events(self, batch: Record, *, has_inherited: bool) -> None:
        """Update a session's state for the summaries and replacements in `batch`."""
        events = get_dialect(batch.harness).events
        with self._lock:
            state = self._states.get((batch.session, batch.home), SessionState())
            for event in batch.events:
                if event.type == events.summary:
                    state.record_summary(event.seq)
                if has_inherited or (event.type == events.result and event.replaces is not None):
                    state.watched_files = None

    @contextmanager
    def _track(self, source: Source) -> Iterator[Tracker]:
        key = source.session, source.home
        with self._lock:
            state = self._states[key] = self._states.pop(key, SessionState())
            if len(self._states) > MAX_SESSIONS:
                del self._states[next(iter(self._states))]
            tracker = Tracker(self._ledger, state, source)
            yield tracker
            if tracker.is_modified:
                _write_offline_index(self._originals.directory.parent, tracker)

    def _check_write(self, tracker: Tracker, path: str, text: str) -> str | None:
        real_path, source = os.path.realpath(path), tracker.source
        groups = tracker.load_unseen_groups(real_path, source.step)
        if not groups or not (signature := files.get_signature(real_path)):
            return None
        if real_path not in tracker.watched_files:
            tracker.scan_file(real_path)  # Only a watched file's lines can be cleared.
        file = tracker.watched_files.get(real_path)
        # A changed file is not scanned here: `detect_losses` compares it with its earlier state.
        line_hashes = (
            file.line_hashes
            if file and file.signature == signature
            else overwrite.hash_lines(files.read_text(real_path))
        )
        deleted = set(line_hashes)
        deleted.difference_update(overwrite.hash_lines(text))
        if isinstance(source, CheckCall) and source.program:
            source = msgspec.structs.replace(source, tool=source.program.tool)
        for group in groups:
            if not (span := overwrite.find_hash_span(line_hashes, deleted & group.hashes)):
                continue
            if group.is_direct_read:
                first, last = span
                limit = min(last - first + 1, tracker.dialect.get_limits(source).read_lines)
                call = tracker.dialect.format_read_call(source, path, first, limit)
                return overwrite.format_refusal(path, f"lines {first}-{last}", call)
            # A secret filter may miss a key in a range of the file, so these come from the original.
            if retrieval := self._locate_in_original(source, group, deleted):
                return overwrite.format_refusal(path, "what was cut", retrieval.call)
        return None

    def _describe_loss(self, tracker: Tracker, path: str, before: WatchedFile) -> str:
        line_hashes, groups = tracker.scan_file(path)
        after = tracker.watched_files.get(path)
        lost = after.absent_hashes - before.absent_hashes if after else set()
        lost -= overwrite.collect_argument_hashes(tracker.source.arguments) if lost else lost
        groups = [group for group in groups if group.hashes & lost]
        if not (after and groups):
            return ""
        if after.signature is None and (new_path := _find_renamed_file(tracker.patterns, before)):
            for group in groups:
                tracker.add_event(new_path, group, ResultId())
            return ""
        if overwrite.is_edited_in_place(before.size, after.size):
            if groups[0].is_direct_read:
                edited = _select_edited_lines(line_hashes, before) - tracker.state.get_seen_lines(path)
                edited = edited.difference(*(group.hashes for group in groups))
                tracker.add_event(path, groups[0]._replace(hashes=edited), ResultId())
            return ""
        retrievals = [
            found for group in groups if (found := self._locate_in_original(tracker.source, group, lost))
        ]
        if not retrievals:
            return ""
        line_count = sum(retrieval.count_lines() for retrieval in retrievals)
        calls = "; then ".join(retrieval.call for retrieval in retrievals)
        return overwrite.format_loss_warning(path, line_count, calls)

    def _locate_in_original(self, source: Source, group: LineEvent, hashes: set[int]) -> _Retrieval | None:
        """Return the call that reads those of `hashes` that the original of `group` holds, if any."""
        digest, selected = group.original or "", hashes & group.hashes
        text = (self._originals.read_intact(digest) or b"").decode()
        lines = text.split("\n")
        span = overwrite.find_line_span(lines, selected)
        first, last = span or (1, len(lines))
        start, end = (sum(map(len, lines[:count])) + count for count in (first - 1, last))
        if span or selected & overwrite.collect_hashes(text, decode_json=True):
            with suppress(NoRetrievalToolError):
                path = str(self._originals.get_path(digest))
                call = format_retrieval_call(Body(text), Span(start, min(end, len(text))), path, source)
                return _Retrieval(call, text, selected)
        return None


def _is_protected(call: FirstPass) -> bool:
    """Paths need `cwd`, and the result of a nested call does not reach the model."""
    return call.cwd is not None and not call.nested


def _select_edited_lines(line_hashes: list[int], before: WatchedFile) -> set[int]:
    first, last = before.unseen_range or (1, 0)
    return set(line_hashes[first - 1 : last]) - {overwrite.BLANK_LINE_HASH}


def _find_renamed_file(patterns: list[str], file: WatchedFile) -> str | None:
    matches = files.expand_patterns(patterns)
    return next(
        (path for path, signature in matches if file.signature and signature[:3] == file.signature[:3]), None
    )


def _expand_to_whole_lines(fragment: str, original: str) -> str:
    """Return the lines of `original` that `fragment`, a page of its bytes, overlaps."""
    interior = fragment[_EDGE_CHARS:-_EDGE_CHARS]
    if not interior or (start := original.find(interior)) < 0:
        return ""
    end = original.find("\n", start + len(interior))
    return original[original.rfind("\n", 0, start) + 1 : end if end >= 0 else None]


def _write_offline_index(state_directory: Path, tracker: Tracker) -> None:
    source, dialect, entries = tracker.source, tracker.dialect, {}
    limit = dialect.get_limits(source).read_lines
    for path, file in tracker.watched_files.items():
        if file.unseen_range:
            refusal = overwrite.format_refusal(
                path, "it again", dialect.format_read_call(source, path, 1, limit)
            )
            entries[path] = cut_files.CutFile(file.unseen_range[0], min(file.unseen_range[1], limit), refusal)
    index = cut_files.CutFileIndex(dialect.read_tool, dialect.write_tool_pattern, TARGET_PATTERN, entries)
    cut_files.write_index(cut_files.get_index_path(state_directory, source.session, source.home), index)
