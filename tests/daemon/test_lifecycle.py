import fcntl
import os
import shutil
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from cachesafe.stub import Stub
from cachesafe.wire import Event, FirstPass, Record
from cachesafectl.daemon.status import fetch_status
from cachesafectl.demo.processes import ChildProcess, DaemonProcess
from cachesafed.store.originals import Originals
from tests.support.cli import skip_without_programs
from tests.support.notices import parse_original_path
from tests.support.outputs import make_blocks, make_numbered_lines
from tests.support.scripts import wait_until

LARGE_CALL = FirstPass(
    session="s", call_id="c", tool="bash", arguments={}, content=make_blocks(make_numbered_lines(600))
)
STEP = Record(session="s", events=[Event(0, "step/start")])


@pytest.fixture
def path(sandbox):
    return Path(sandbox.environment["CACHESAFE_SOCKET"])


@pytest.fixture
def stub(path):
    with Stub(str(path), timeout_ms=20_000) as stub:
        yield stub


def run_failing_daemon(sandbox, **environment):
    daemon = DaemonProcess(sandbox.environment | environment, sandbox.root)
    daemon.process.communicate(timeout=30)
    assert daemon.process.returncode != 0
    assert "Traceback" not in daemon.stderr
    return daemon


def test_created_files_are_accessible_only_to_owner(sandbox, path, stub):
    sandbox.state.mkdir(mode=0o755)
    sandbox.start_daemon()
    stub.first_pass(LARGE_CALL)
    for created_path in (path, sandbox.state, *sandbox.state.rglob("*")):
        assert stat.S_IMODE(created_path.stat().st_mode) == (0o700 if created_path.is_dir() else 0o600), (
            created_path
        )


def test_sigterm_exits_cleanly_with_connected_client(sandbox, path, stub):
    daemon = sandbox.start_daemon()
    stub.record(STEP)
    daemon.stop()
    assert daemon.process.returncode == 0
    assert not path.exists()


def test_restart_after_sigkill_replaces_socket_and_keeps_events(sandbox, path, stub):
    daemon = sandbox.start_daemon()
    stub.record(STEP)
    daemon.kill()
    assert path.exists()
    sandbox.start_daemon()
    assert stub.status().sessions[0].delivered_watermark == 0


def test_second_daemon_cannot_use_state_directory_or_socket(sandbox):
    first = sandbox.start_daemon()
    assert (
        "another cachesafed"
        in run_failing_daemon(sandbox, CACHESAFE_SOCKET=str(sandbox.root / "other.sock")).stderr
    )
    assert (
        "is listening" in run_failing_daemon(sandbox, CACHESAFE_STATE_DIR=str(sandbox.root / "other")).stderr
    )
    assert first.fetch_status().daemon.pid == first.process.pid


def test_regular_file_at_socket_path_is_preserved(sandbox, path):
    path.write_text("mine")
    assert "not a socket" in run_failing_daemon(sandbox).stderr
    assert path.read_text() == "mine"


def test_overlong_socket_path_is_reported(sandbox):
    assert "too long" in run_failing_daemon(sandbox, CACHESAFE_SOCKET=str(sandbox.root / ("s" * 120))).stderr


def test_newer_ledger_is_rejected_unmodified(sandbox):
    sandbox.start_daemon().stop()
    ledger = sandbox.state / "ledger.sqlite3"
    with closing(sqlite3.connect(ledger)) as connection, connection:
        connection.execute(
            "INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('cachesafe', 'from_the_future')"
        )
    before = ledger.read_bytes()
    daemon = run_failing_daemon(sandbox)
    assert "newer cachesafe" in daemon.stderr
    assert (daemon.process.returncode, ledger.read_bytes()) == (os.EX_CONFIG, before)


@pytest.mark.parametrize("intact_bytes", [0, 4096])
def test_corrupt_ledger_is_quarantined_and_originals_are_kept(sandbox, stub, intact_bytes):
    daemon = sandbox.start_daemon()
    original = parse_original_path(stub.first_pass(LARGE_CALL).content[0]["text"])
    daemon.stop()
    ledger = sandbox.state / "ledger.sqlite3"
    ledger.write_bytes(ledger.read_bytes()[:intact_bytes].ljust(ledger.stat().st_size, b"?"))
    daemon = sandbox.start_daemon()
    assert stub.record(STEP) == 1
    assert "corrupt ledger was renamed" in stub.status().daemon.warnings[0]
    assert "corrupt" in daemon.stderr
    assert original.exists()


def test_deleted_state_directory_and_socket_are_recreated(sandbox):
    path = sandbox.state / "cachesafe.sock"
    sandbox.environment["CACHESAFE_SOCKET"] = str(path)
    daemon = sandbox.start_daemon()
    shutil.rmtree(sandbox.state)
    wait_until(path.exists)
    daemon.wait_until_ready()
    with Stub(str(path)) as stub:
        assert stub.record(STEP) == 1
    assert (sandbox.state / "ledger.sqlite3").exists()
    assert "another cachesafed" in run_failing_daemon(sandbox).stderr


def test_readiness_is_sent_to_notify_socket(sandbox):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        sandbox.environment["NOTIFY_SOCKET"] = str(sandbox.root / "notify")
        manager.bind(sandbox.environment["NOTIFY_SOCKET"])
        manager.settimeout(20)
        sandbox.start_daemon()
        assert manager.recv(100) == b"READY=1"


@pytest.mark.skipif(skip_without_programs("systemd-socket-activate"), reason="needs systemd")
def test_inherited_socket_is_served_and_not_unlinked(sandbox):
    path = sandbox.root / "activated.sock"
    command = ["systemd-socket-activate", "-l", str(path), "-E", "CACHESAFE_STATE_DIR", "-E", "HOME"]
    activator = ChildProcess(
        [*command, "/usr/bin/env", sys.executable, "-m", "cachesafed"], sandbox.environment, sandbox.root
    )
    try:
        wait_until(lambda: "Listening" in activator.stderr)
        assert fetch_status(str(path)).daemon.pid == activator.process.pid
    finally:
        activator.stop()
    assert activator.process.returncode == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_help_does_not_start_daemon(sandbox):
    command = [sys.executable, "-m", "cachesafed", "--help"]
    assert b"example" in subprocess.check_output(command, env=sandbox.environment)
    assert not sandbox.state.exists()


def test_original_and_directory_get_full_fsync_on_macos(tmp_path, monkeypatch):
    fsync_calls = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda file, command: fsync_calls.append((os.fstat(file).st_ino, command))
    )
    store = Originals(tmp_path)
    store.save("name", b"text")
    assert fsync_calls == [
        (path.stat().st_ino, 51) for path in (tmp_path, store.get_path("name"), store.directory)
    ]
