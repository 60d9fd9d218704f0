"""The result of scanning a harness's log root for `gc`: the logs that exist, and their content."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cachesafectl.logs.lines import LineReader


class ScannedLog(NamedTuple):
    name: str
    modified_ms: float
    """The modification time, in milliseconds since the epoch."""
    read_chunks: Callable[[], Iterator[bytes]]
    """Yields the decompressed, unparsed bytes, so any format works. Raises OSError on corruption."""


class LogScan(NamedTuple):
    """The logs in one directory or database of a harness."""

    logs: list[ScannedLog]
    has_session: Callable[[str], bool]
    scan_error: str | None = None
    """Why `logs` may be incomplete."""


def is_inaccessible_or_empty(path: Path) -> bool:
    """Return whether `path` is missing, unreadable or an empty directory, like an unused mount point."""
    try:
        return not path.is_file() and not os.listdir(path)
    except OSError:
        return True


def list_files(root: Path, scan_errors: list[str]) -> Iterator[Path]:
    """Yield the files under `root`, following symlinks. Append to `scan_errors` why any may be missing."""
    visited = set()
    for parent, subdirectories, names in os.walk(
        root, followlinks=True, onerror=lambda error: scan_errors.append(str(error))
    ):
        if (real_path := os.path.realpath(parent)) in visited:
            subdirectories.clear()  # Symlinks may form a cycle.
            continue
        visited.add(real_path)
        if os.path.islink(parent) and not subdirectories and not names:
            scan_errors.append(f"the symlink {parent} points to an empty directory")
        for path in (Path(parent, name) for name in names):
            if path.exists():
                yield path
            else:
                scan_errors.append(f"the symlink {path} is broken")


def make_file_log(path: Path) -> ScannedLog:
    return ScannedLog(str(path), path.stat().st_mtime * 1000, partial(_read_chunks, path))


def _read_chunks(path: Path) -> Iterator[bytes]:
    lines = LineReader(path)
    yield from lines.iter_chunks()
    if lines.decompression_error:
        raise OSError("its compressed data is corrupt")
