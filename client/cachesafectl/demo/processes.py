"""Child processes whose stderr can be read while they run."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from cachesafe.connection import DaemonError
from cachesafe.wire import Status
from cachesafectl.daemon.status import fetch_status

START_TIMEOUT_SECONDS = 60
TURN_TIMEOUT_SECONDS = 600
STOP_TIMEOUT_SECONDS = 10


class SandboxError(Exception):
    pass


class ChildProcess:
    def __init__(self, command: list[str], environment: dict[str, str], working_directory: Path) -> None:
        with tempfile.NamedTemporaryFile(dir=environment["TMPDIR"], suffix=".stderr", delete=False) as stderr:
            self._stderr_path = Path(stderr.name)
            # A harness may exit when its stdin closes.
            self.process = subprocess.Popen(
                command,
                env=environment,
                cwd=working_directory,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
            )

    @property
    def stderr(self) -> str:
        return self._stderr_path.read_text(errors="replace")

    def close_input(self) -> None:
        """Close stdin, for a harness that reads its prompt until EOF."""
        if self.process.stdin:
            self.process.stdin.close()
            self.process.stdin = None

    def wait_for_exit(self) -> bool:
        """Return whether the process exits with status 0 within `TURN_TIMEOUT_SECONDS`."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(TURN_TIMEOUT_SECONDS)
        return self.process.returncode == 0

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.communicate(timeout=STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def make_error(self, message: str) -> SandboxError:
        return SandboxError(f"{message}. End of its stderr:\n{self.stderr[-2000:]}")


class DaemonProcess(ChildProcess):
    def __init__(self, environment: dict[str, str], working_directory: Path) -> None:
        super().__init__([sys.executable, "-m", "cachesafed"], environment, working_directory)
        self._socket = environment["CACHESAFE_SOCKET"]

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.fetch_status()
            except DaemonError:
                time.sleep(0.01)
            else:
                return
        raise self.make_error("the daemon did not start")

    def fetch_status(self) -> Status:
        return fetch_status(self._socket)
