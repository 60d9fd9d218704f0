"""The directories and databases that hold a session's log, and their identities on the file system.

A path does not identify a directory: after an unmount or a move it may name another one. So the daemon
records each identity while the session runs, and `gc` compares it before it treats a missing log as deleted.
"""

import os
import struct
import sys
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple
lazy import ctypes

from cachesafe.wire import Record
from cachesafed.dialects import get_dialect

# From statx(2): the flags, and `stx_mask` and `stx_btime` within the 256 bytes of `struct statx`.
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_STRUCT = struct.Struct("=I76xqI164x")


class Location(NamedTuple):
    identity: str
    is_external: bool
    """A symlink or a mount point: its contents outlive its entry in the parent directory."""


def get_birth_time_ns(path: Path) -> int | None:
    """Return None if `path` is inaccessible or its file system stores no birth time."""
    if not os.path.exists(path):
        return None
    if sys.platform != "linux":
        return max(int(path.stat().st_birthtime * 1e9), 0) or None
    # `os.statx` is absent from Python builds that target an old glibc.
    statx, buffer = getattr(ctypes.pythonapi, "statx", None), ctypes.create_string_buffer(_STATX_STRUCT.size)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, buffer) != 0:
        return None
    mask, seconds, nanoseconds = _STATX_STRUCT.unpack(buffer)
    return (seconds * 10**9 + nanoseconds or None) if mask & _STATX_BTIME else None


def get_identity(path: Path) -> str | None:
    """Return inode and birth time: inode numbers are reused, and device numbers change on a remount."""
    try:
        return f"{path.stat().st_ino}:{birth_time}" if (birth_time := get_birth_time_ns(path)) else None
    except OSError:
        return None


def inspect_locations(batch: Record) -> dict[Path, Location]:
    """Identify `batch.logs`, its parent, and the entries in it that hold the session's log."""
    if not batch.logs or not os.path.isabs(batch.logs) or "\0" in batch.logs:
        return {}
    root = Path(batch.logs)
    paths = [root.parent, root, *get_dialect(batch.harness).list_log_paths(root, batch.project)]
    return {
        path: Location(identity, path.is_symlink() or path.is_mount())
        for path in paths
        if (identity := get_identity(path))
    }


def save_locations(db: Connection, session_id: int, locations: dict[Path, Location]) -> None:
    """Keep a session's first identity for each path: the directory may be replaced while it runs."""
    for path, location in locations.items():
        db.execute(
            "INSERT OR IGNORE INTO log_locations VALUES (?, ?, ?, ?)", (session_id, str(path), *location)
        )
        db.execute(
            "UPDATE log_folders SET identity = ?1 WHERE path = ?2 AND identity IS NOT ?1",
            (location.identity, str(path)),
        )


def delete_locations(db: Connection, session_id: int) -> None:
    db.execute("DELETE FROM log_locations WHERE session_id = ?", (session_id,))


def fetch_locations(db: Connection) -> dict[int, dict[Path, Location]]:
    """Return the recorded locations by session id."""
    locations: dict[int, dict[Path, Location]] = {}
    for row in db.execute("SELECT * FROM log_locations"):
        location = Location(row["identity"], bool(row["is_external"]))
        locations.setdefault(row["session_id"], {})[Path(row["path"])] = location
    return locations
