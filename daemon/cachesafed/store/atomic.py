"""Atomic, durable file replacement."""

import fcntl
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

TEMPORARY_FILE_GLOB = ".????????.part"
"""Matches the temporary files that a killed `replace_file` leaves."""


def replace_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            _sync_descriptor(descriptor)
        os.replace(temporary_path, path)
    except BaseException:
        os.unlink(temporary_path)
        raise


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        _sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def _sync_descriptor(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        # macOS's fsync does not flush the drive's cache. Some file systems, such as SMB, lack F_FULLFSYNC.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
