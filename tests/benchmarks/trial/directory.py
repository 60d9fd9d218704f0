"""The layout of a trial directory, and the daemon that belongs to it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from cachesafe import wire
from cachesafe.connection import Connection, DaemonError

DAEMON_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.05


class TrialDirectory:
    def __init__(self, path):
        self.path = Path(path).resolve()
        self.bin_directory = self.path / "bin"
        self.state_directory = self.path / "state"
        self.settings_path = self.state_directory / "trial.json"
        self.socket_path = self.state_directory / "socket"

    def read_settings(self):
        """Return the trial's `arm`, `set` and `prompts`."""
        return json.loads(self.settings_path.read_text())

    def get_project_directory(self, job_number):
        return self.path / "projects" / str(job_number)

    def get_log_path(self, job_number):
        return self.state_directory / f"calls-{job_number}.jsonl"

    def read_log(self, job_number):
        return [json.loads(line) for line in self.get_log_path(job_number).read_text().splitlines()]

    def call_daemon(self, method, params, result_type):
        """Raise `DaemonError` on failure. The stub would return uncut results, and invalidate the trial."""
        with closing(Connection(str(self.socket_path), DAEMON_TIMEOUT_SECONDS)) as connection:
            return connection.call(method, params, result_type)

    def get_daemon_pid(self):
        """Return the pid that the daemon on `socket_path` reports, or None if none is listening."""
        try:
            return self.call_daemon("status", wire.StatusQuery(), dict)["daemon"]["pid"]
        except DaemonError:
            return None

    def start_daemon(self):
        if self.get_daemon_pid():
            return
        environment = os.environ | {
            "CACHESAFE_STATE_DIR": str(self.state_directory / "data"),
            "CACHESAFE_SOCKET": str(self.socket_path),
        }
        log_path = self.state_directory / "daemon.log"
        with log_path.open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "cachesafed"],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(lambda: process.poll() is not None or self.get_daemon_pid())
        if process.returncode is not None:
            raise SystemExit(f"the daemon exited with status {process.returncode}: {log_path.read_text()}")

    def stop_daemon(self):
        if pid := self.get_daemon_pid():
            os.kill(pid, signal.SIGTERM)
            wait_until(lambda: self.get_daemon_pid() is None)


def wait_until(predicate):
    deadline = time.monotonic() + DAEMON_TIMEOUT_SECONDS
    while not predicate():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the daemon did not start or stop within {DAEMON_TIMEOUT_SECONDS} s")
        time.sleep(POLL_INTERVAL_SECONDS)
