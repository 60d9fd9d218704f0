"""The exclusive lock on a state directory."""

import fcntl
import os
import stat
from contextlib import suppress
from pathlib import Path

FILE_NAME = "daemon.lock"


class ResourceInUseError(Exception):
    """Another process owns the state directory or the socket path."""


class StateLock:
    """The lock file contains its owner's socket path, so a daemon can be found after that setting changes."""

    def __init__(self, state_directory: Path, socket: Path) -> None:
        self._path = state_directory / FILE_NAME
        state_directory.mkdir(parents=True, exist_ok=True)
        mode = state_directory.stat().st_mode
        # A sticky directory, such as /tmp, is shared, so its mode must not change.
        if mode & 0o077 and not mode & stat.S_ISVTX:
            state_directory.chmod(mode & 0o700)
        self._file = self._path.open("ab", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            location = (
                f", at {owner_socket}" if (owner_socket := read_lock_owner_socket(state_directory)) else ""
            )
            raise ResourceInUseError(
                f"another cachesafed is using {state_directory}{location}; stop that one first"
            ) from None
        # The lock works without the socket path, and a full disk must not stop the daemon.
        with suppress(OSError):
            self._file.truncate(0)
            self._file.write(os.fsencode(socket))
        self._inode_id = get_inode_id(self._path)

    def is_intact(self) -> bool:
        return get_inode_id(self._path) == self._inode_id

    def release(self) -> None:
        self._file.close()


def read_lock_owner_socket(state_directory: Path) -> str | None:
    """Return the socket path of the lock's latest owner, which may have exited."""
    try:
        return os.fsdecode((state_directory / FILE_NAME).read_bytes()) or None
    except OSError:
        return None


def get_inode_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode numbers of `path`, or None if it is inaccessible."""
    try:
        file_status = path.stat()
    except OSError:
        return None
    return file_status.st_dev, file_status.st_ino
