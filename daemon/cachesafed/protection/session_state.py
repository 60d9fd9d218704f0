"""What overwrite protection keeps in memory for one session. Losing it never lifts a refusal."""

import time
from array import array
from collections import deque
from dataclasses import dataclass, field

from cachesafed.protection.files import FileSignature, matches_any
from cachesafed.rules.overwrite import FileSize

MAX_WATCHED_FILES = 200
"""Each costs one `stat` before and after a call. Older files are still protected from recognised writes."""

MAX_SEEN_HASHES = 50_000


@dataclass
class WatchedFile:
    """A file with unseen lines, as it was when last read."""

    signature: FileSignature | None
    size: FileSize
    line_hashes: array[int]
    """Kept so that checking a write does not read the file again."""
    absent_hashes: set[int]
    """Unseen lines that it did not have. They may return, as after `git stash pop`."""
    unseen_range: tuple[int, int] | None
    originals: set[str]


@dataclass
class SessionState:
    watched_files: dict[str, WatchedFile] | None = None
    """By real path, oldest first. None until loaded from the ledger."""
    step: int | None = None
    summary_seq: int = -1
    started_ns: int = field(default_factory=time.time_ns)
    redirection_targets: set[str] = field(default_factory=set)
    """Files to which the session's commands sent a program's output."""
    _seen: deque[tuple[list[str], array[int]]] = field(default_factory=deque)
    _seen_count: int = 0

    def add_seen_lines(self, patterns: list[str], hashes: set[int]) -> None:
        """Record that the model saw or wrote `hashes` in a call about the files that `patterns` match."""
        self._seen.append((patterns, array("I", hashes)))
        self._seen_count += len(hashes) + len(patterns)
        while self._seen_count > MAX_SEEN_HASHES:
            old_patterns, old_hashes = self._seen.popleft()
            self._seen_count -= len(old_hashes) + len(old_patterns)

    def get_seen_lines(self, path: str) -> set[int]:
        return set().union(*(hashes for patterns, hashes in self._seen if matches_any(path, patterns)))

    def record_summary(self, seq: int) -> None:
        """Forget the seen lines if the summary at `seq` is new: they have left the model's context."""
        if seq > self.summary_seq:
            self.summary_seq, self._seen, self._seen_count = seq, deque(), 0
