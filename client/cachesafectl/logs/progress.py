"""A progress indicator for reading log files. It first appears after `_REFRESH_SECONDS`."""

import time
from pathlib import Path

from cachesafectl.output import show_progress

_REFRESH_SECONDS = 0.25


class Progress:
    def __init__(self, paths: list[Path]) -> None:
        self._total_bytes = sum(path.stat().st_size for path in paths if path.exists())
        self._read_bytes = 0
        self._next_refresh_time = time.monotonic() + _REFRESH_SECONDS
        self._is_shown = False

    def advance(self, byte_count: int) -> None:
        self._read_bytes += byte_count
        if time.monotonic() >= self._next_refresh_time:
            self._next_refresh_time, self._is_shown = time.monotonic() + _REFRESH_SECONDS, True
            total_bytes = max(self._total_bytes, self._read_bytes)
            show_progress(f"reading logs: {self._read_bytes / 1e6:,.0f} of {total_bytes / 1e6:,.0f} MB")

    def clear(self) -> None:
        if self._is_shown:
            show_progress("")
