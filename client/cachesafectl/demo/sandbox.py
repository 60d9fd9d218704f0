"""The temporary environment of a harness: a project, a state directory, a provider and child processes."""

import os
import tempfile
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from cachesafectl.demo.processes import ChildProcess, DaemonProcess
from cachesafectl.demo.provider import Provider, RequestIdentifier
from cachesafectl.demo.script import Call, Script


class Sandbox(ABC):
    """Each harness's `runner.py` subclasses this, extends `environment` and adds `run_script`."""

    def __init__(self, window: int, identify_request: RequestIdentifier) -> None:
        self.window = window
        """The context window to configure in the next harness process."""
        self._stack = ExitStack()
        # Not under $TMPDIR: on macOS, a socket path there would exceed the length limit.
        self.root = Path(
            self._stack.enter_context(tempfile.TemporaryDirectory(prefix="cachesafe-", dir="/tmp"))
        )
        self.project, self.state = self.root / "project", self.root / "state"
        for directory in (self.project, self.root / "tmp"):
            directory.mkdir()
        self.provider = Provider(window, identify_request)
        self._stack.callback(self.provider.close)
        # Not inherited, so that the harness gets none of the user's keys, proxies or settings.
        self.environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            "LANG": "C.UTF-8",
            "HOME": str(self.root),
            "TMPDIR": str(self.root / "tmp"),
            "CACHESAFE_STATE_DIR": str(self.state),
            "CACHESAFE_SOCKET": str(self.root / "cachesafe.sock"),
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def make_shell_call(self, command: str) -> Call:
        return Call("bash", {"command": command})

    @abstractmethod
    def make_read_call(self, path: object, **line_range: int) -> Call: ...

    @abstractmethod
    def make_edit_call(self, path: object, old: str, new: str) -> Call: ...

    @abstractmethod
    def run_demo(self, script: Script, *, with_cachesafe: bool, profile: str | None) -> None: ...

    def start_process(self, command: list[str]) -> ChildProcess:
        """Start `command` in the project directory. It is stopped when the sandbox closes."""
        child = ChildProcess(command, self.environment, self.project)
        self._stack.callback(child.stop)
        return child

    def wait_for_turn(self, child: ChildProcess) -> ChildProcess:
        """Wait for `child` to exit. Re-raise the script's exception, or raise if the turn failed."""
        has_completed = child.wait_for_exit()
        if self.provider.script_error is not None:
            raise self.provider.script_error
        if not has_completed:
            raise child.make_error("the turn did not complete")
        return child

    def start_daemon(self) -> DaemonProcess:
        daemon = DaemonProcess(self.environment, self.root)
        self._stack.callback(daemon.stop)
        daemon.wait_until_ready()
        return daemon
