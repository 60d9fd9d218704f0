"""Base classes for one session's log: its identity, its entries and its parse warnings."""

import codecs
import hashlib
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import msgspec

from cachesafe import pluralize_count
from cachesafectl.logs.entries import Entry
from cachesafectl.logs.lines import LineReader
from cachesafed.api import decode_well_formed

_MAX_LISTED_UNKNOWN_TYPES = 5
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class LogFormatError(Exception):
    """The file is not a supported log. The message is printed after "Cannot read FILE: "."""


def format_path(path: Path) -> str:
    """Return `path` as a string that JSON can encode, replacing invalid UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def compute_keyed_hash(key: bytes, data: bytes) -> str:
    return hashlib.sha256(key + data).hexdigest()[:16]


def format_damage_notes(unreadable_count: int, *, is_truncated: bool) -> list[str]:
    """Describe the skipped lines. If `is_truncated`, `unreadable_count` includes the last line."""
    notes = ["skipped the end of the log, which is truncated or still being written"] if is_truncated else []
    if skipped_count := unreadable_count - is_truncated:
        notes.append(f"skipped {pluralize_count(skipped_count, 'unreadable line')}")
    return notes


class LogFile:
    """An open file whose first line has been read, so that each harness can check for its own header."""

    def __init__(self, path: Path, on_progress: Callable[[int], None]) -> None:
        self.path = path
        self.on_progress = on_progress
        self.lines = LineReader(path, on_progress)
        self.remaining_lines = iter(self.lines)
        line = next(self.remaining_lines, b"")
        if line == b"":
            raise LogFormatError(
                self.lines.decompression_error or "it is empty, or truncated in its first line"
            )
        self.first_line = (line or b"").removeprefix(codecs.BOM_UTF8)

    def decode_header[Header](self, header_type: type[Header]) -> Header | None:
        """Decode the first line as `header_type`. Return None if it does not match."""
        try:
            return decode_well_formed(self.first_line, msgspec.json.Decoder(header_type).decode)
        except DECODE_ERRORS:
            return None


@dataclass
class Log(ABC):
    """A single-pass iterable of entries. `notes` is complete once the iteration ends."""

    harness: ClassVar[str | None]
    """None for a trace, which has no content."""

    path: Path
    session: str
    project: str | None
    version: int
    updated: float | None = None
    """The session's modification time in seconds. Set only if its file contains several sessions."""
    is_orphan_fork: bool = False
    """Inherited requests are not marked: the parent's log was deleted, or the harness never marks them."""
    parent: str | None = None
    """For a subagent, the id of the session that started it."""
    title: str | None = None
    """The harness's own title for the session."""

    @abstractmethod
    def __iter__(self) -> Iterator[Entry]: ...

    @property
    def notes(self) -> list[str]:
        return []


@dataclass(kw_only=True)
class IndexedLog(Log):
    """A log whose requests are known before it is read, so that its copies and forks can be resolved first.

    It holds no open file, because all such logs are opened before any is read.
    """

    request_keys: Sequence[int]
    """The `request_key` of each reply."""
    start_time: float
    """Of the first event that is not known to be inherited, in seconds."""
    end_time: float
    event_count: int

    @abstractmethod
    def merge_copies(self, copies: list[Self]) -> Self:
        """Return one log with the events of all `copies`, which are parts of this session."""


class LineLog(Log):
    """A JSON Lines log. Unparsable lines are skipped, and counted in `notes`."""

    def __init__(self, file: LogFile, session: str, project: str | None, version: int) -> None:
        super().__init__(file.path, session, project, version)
        self._file = file
        self._unreadable_count = 0
        self._is_truncated = False
        self._unknown_type_counts: Counter[str] = Counter()
        self._hash_key = b""

    @abstractmethod
    def parse_line(self, line: bytes) -> list[Entry]: ...

    def __iter__(self) -> Iterator[Entry]:
        for line in self._file.remaining_lines:
            try:
                entries = decode_well_formed(line or b"", self.parse_line)
            except DECODE_ERRORS:
                if not (line and line.isspace()):
                    self._unreadable_count += 1
                    self._is_truncated = line is not None
                continue
            self._is_truncated = False
            yield from entries

    def set_hash_key(self, line: bytes) -> None:
        """Derive the hash key from `line`, on the first call only.

        `line` must contain an unpredictable value that traces omit.
        """
        self._hash_key = self._hash_key or hashlib.sha256(line).digest()

    def compute_hash(self, data: bytes) -> str:
        return compute_keyed_hash(self._hash_key, data)

    def count_unknown_event(self, event_type: str) -> None:
        """Count an event of the unknown `event_type`, for `notes`."""
        is_listed = (
            event_type in self._unknown_type_counts
            or len(self._unknown_type_counts) < _MAX_LISTED_UNKNOWN_TYPES
        )
        self._unknown_type_counts[event_type[:60] if is_listed else "others"] += 1

    @property
    def notes(self) -> list[str]:
        lines = self._file.lines
        notes = [lines.decompression_error] if lines.decompression_error else []
        is_truncated = (self._is_truncated or lines.is_truncated) and not notes
        skipped_count = self._unreadable_count - self._is_truncated
        notes += format_damage_notes(skipped_count + is_truncated, is_truncated=is_truncated)
        if self._unknown_type_counts:
            notes.append(
                f"skipped {pluralize_count(self._unknown_type_counts.total(), 'unknown event')}:"
                f" {', '.join(self._unknown_type_counts)}"
            )
        return notes
