"""The listening socket, either inherited from systemd or bound by the daemon."""

import os
import socket
from pathlib import Path

from cachesafed.store.lock import ResourceInUseError, get_inode_id

_FIRST_PASSED_DESCRIPTOR = 3  # SD_LISTEN_FDS_START


class Listener:
    def __init__(self, path: Path) -> None:
        self._is_inherited = os.environ.get("LISTEN_PID") == str(os.getpid()) and "LISTEN_FDS" in os.environ
        self.socket = (
            socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR) if self._is_inherited else _bind_socket(path)
        )
        if self.socket.family != socket.AF_UNIX or not isinstance(self.socket.getsockname(), str):
            raise ResourceInUseError(
                "LISTEN_FDS descriptor 3 must be an AF_UNIX socket bound to a path;"
                f" got {self.socket.getsockname()!r}"
            )
        self.path = Path(self.socket.getsockname())
        self._inode_id = get_inode_id(self.path)
        if self._inode_id and self.path.stat().st_mode & 0o177:
            self.path.chmod(0o600)

    def is_intact(self) -> bool:
        return self._is_inherited or get_inode_id(self.path) == self._inode_id

    def release(self) -> None:
        # systemd's socket must remain, to activate the next daemon.
        if not self._is_inherited and self.is_intact():
            self.path.unlink()


def _bind_socket(path: Path) -> socket.socket:
    path.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(path):
        if not path.is_socket():
            raise ResourceInUseError(
                f"{path} is not a socket; move it, or set CACHESAFE_SOCKET to another path"
            )
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()
            else:
                raise ResourceInUseError(
                    f"a process is listening on {path}; stop it, or set CACHESAFE_SOCKET to another path"
                )
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(str(path))
    except OSError as error:
        listener.close()
        raise OSError(f"cannot listen on {path}: {error}") from error
    return listener
