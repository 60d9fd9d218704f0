"""`gc` frees the originals of a missing log only if that log was deleted."""

import os
import shlex
import shutil
import sqlite3
import time
import uuid
from contextlib import closing, nullcontext

import pytest

from cachesafe.stub import Stub
from cachesafe.wire import Event, FirstPass, Record
from tests.support.cli import run_cli
from tests.support.disks import fill_disk, mount_tmpfs
from tests.support.notices import parse_original_path
from tests.support.outputs import make_blocks, make_numbered_lines


@pytest.fixture(autouse=True)
def running_daemon(sandbox):
    return sandbox.start_daemon()


def record_cut(sandbox, session, harness, **record_fields):
    """Record a session with one cut result, and return the path of its original."""
    identity = {"session": session, "harness": harness, "home": str(sandbox.home)}
    content = make_blocks(f"{session}\n{make_numbered_lines(600)}")
    with Stub(sandbox.environment["CACHESAFE_SOCKET"], timeout_ms=20_000) as stub:
        stub.record(Record(**identity, **record_fields, events=[Event(0, "user")]))
        cut = stub.first_pass(FirstPass(**identity, call_id="c", tool="bash", arguments={}, content=content))
    time.sleep(0.02)  # File timestamps have a coarser clock than the ledger.
    return parse_original_path(cut.content[0]["text"])


def create_session(sandbox, harness, session, project="shop", logs=None):
    """Write a minimal log in the harness's layout and record a cut. Return the original and the log."""
    root = logs or sandbox.home / "sessions"
    directory = logs or root / f"--{project}--"
    directory.mkdir(parents=True, exist_ok=True)
    if harness == "opencode":
        log = directory / "opencode.db"
        execute_sql(log, "PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS session (id, time_updated)")
        execute_sql(log, f"INSERT INTO session VALUES ('{session}', 1)")
    else:
        log = directory / (
            f"{session}/session.v4.jsonl" if harness == "dsh" else f"2026-01-01T00Z_{session}.jsonl"
        )
        log.parent.mkdir(exist_ok=True)
        log.write_text("{}\n")
        (sandbox.home / "auth.json").touch()
        (sandbox.home / "profiles").mkdir(exist_ok=True)
    return record_cut(sandbox, session, harness, logs=str(root), project=f"/{project}"), log


def execute_sql(database, script):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def erase_identities(sandbox):
    """Leave the rows as a migration from 0.2.0 does."""
    execute_sql(
        sandbox.state / "ledger.sqlite3", "DELETE FROM log_locations; UPDATE log_folders SET identity = NULL"
    )


def run_suggested_command(sandbox):
    output = run_cli(sandbox, "gc").stdout
    assert "Freed 0 sessions and 0 originals" in output
    run_cli(sandbox, *shlex.split(output.split("`")[1])[1:])
    assert "Could not read" not in run_cli(sandbox, "gc").stdout


@pytest.mark.parametrize("has_identities", [True, False])
@pytest.mark.parametrize(("harness", "is_real_mount"), [("dsh", False), ("pi", False), ("pi", True)])
def test_an_empty_mount_point_is_kept_until_forgotten(sandbox, harness, is_real_mount, has_identities):
    other_original, _ = create_session(sandbox, harness, "other", project="blog")
    directory = sandbox.home / "sessions/--shop--"
    with mount_tmpfs(directory) if is_real_mount else nullcontext():
        original, _ = create_session(sandbox, harness, "unmounted")
    if not is_real_mount:
        shutil.rmtree(directory)  # The next directory may reuse the inode.
        directory.mkdir()
    if not has_identities:
        erase_identities(sandbox)
    run_suggested_command(sandbox)
    assert (original.exists(), other_original.exists()) == (False, True)


@pytest.mark.parametrize("harness", ["dsh", "pi"])
def test_a_broken_or_removed_symlink_does_not_prove_deletion(sandbox, harness):
    create_session(sandbox, harness, "other", project="blog")
    link, target = sandbox.home / "sessions/--shop--", sandbox.root / "disk"
    target.mkdir()
    link.symlink_to(target)
    original, _ = create_session(sandbox, harness, "linked")
    target.rename(sandbox.root / "unmounted")
    assert "is broken" in run_cli(sandbox, "gc").stdout
    link.unlink()
    run_suggested_command(sandbox)
    assert not original.exists()


@pytest.mark.parametrize("has_identities", [True, False])
@pytest.mark.parametrize("harness", ["pi", "opencode"])
def test_a_new_session_at_a_moved_projects_path_does_not_prove_deletion(sandbox, harness, has_identities):
    logs = sandbox.root / "shop/.pi/sessions"
    original, _ = create_session(sandbox, harness, "moved", logs=logs)
    (sandbox.root / "shop").rename(sandbox.root / "archive")
    new_original, _ = create_session(sandbox, harness, "new", logs=logs)
    if not has_identities:
        erase_identities(sandbox)
    run_suggested_command(sandbox)
    assert (original.exists(), new_original.exists()) == (False, True)


@pytest.mark.parametrize("has_identities", [True, False])
@pytest.mark.parametrize("harness", ["dsh", "pi"])
def test_deleted_logs_and_project_directories_are_freed(sandbox, harness, has_identities):
    oldest_original, _ = create_session(sandbox, harness, "oldest")
    for session, project in (("sibling", "shop"), ("only", "blog"), ("whole", "wiki")):
        _, log = create_session(sandbox, harness, session, project)
        shutil.rmtree(log.parent) if harness == "dsh" else log.unlink()
    (sandbox.home / "sessions/--wiki--").rmdir()
    if not has_identities:
        erase_identities(sandbox)
    assert "Freed 3 sessions and 3 originals" in run_cli(sandbox, "gc").stdout
    assert oldest_original.exists()


def test_an_emptied_session_directory_is_freed_without_a_scan_error(sandbox):
    _, log = create_session(sandbox, "pi", "only", logs=sandbox.root / "shop/.pi/sessions")
    log.unlink()
    assert "Freed 1 session and 1 original" in run_cli(sandbox, "gc").stdout
    assert "Could not read" not in run_cli(sandbox, "gc").stdout


def test_in_memory_sessions_are_freed_unless_running_or_mentioned(sandbox):
    plugin_fields = {"project": "/shop", "writer": str(uuid.uuid4())}
    freed = [record_cut(sandbox, harness, harness, **plugin_fields) for harness in ("pi", "opencode")]
    kept = [
        record_cut(sandbox, "mentioned", "pi", **plugin_fields),
        record_cut(sandbox, "running", "pi", **plugin_fields),
        record_cut(sandbox, "other-harness", "dsh", **plugin_fields),
        record_cut(sandbox, "other-program", "pi", project="/shop"),
    ]
    create_session(sandbox, "pi", "logged")[1].write_text(str(kept[0]))
    with Stub(sandbox.environment["CACHESAFE_SOCKET"], timeout_ms=20_000) as stub:
        identity = {"session": "running", "harness": "pi", "home": str(sandbox.home)}
        stub.record(Record(**identity, **plugin_fields, guard="no pruner", events=[]))
        run_cli(sandbox, "gc")
    assert [path.exists() for path in freed + kept] == [False] * 2 + [True] * 4


@pytest.mark.parametrize("daemon_state", ["running", "stopped", "killed", "restarted"])
def test_gc_frees_space_on_a_full_disk(sandbox, running_daemon, daemon_state):
    running_daemon.stop()
    with mount_tmpfs(sandbox.state) as disk:
        daemon = sandbox.start_daemon()
        kept_original, _ = create_session(sandbox, "opencode", "kept", logs=disk / "opencode")
        sessions = [create_session(sandbox, "pi", f"deleted-{index}") for index in range(8)]
        for _, log in sessions:
            log.unlink()
        if daemon_state != "running":
            daemon.kill() if daemon_state == "killed" else daemon.stop()
        fill_disk(disk)
        if daemon_state == "restarted":
            assert "Cutting is off" in sandbox.start_daemon().fetch_status().daemon.warnings[0]
            fill_disk(disk)
        assert os.statvfs(disk).f_bavail == 0
        assert "Freed 8 sessions and 8 originals" in run_cli(sandbox, "gc").stdout
        assert list(kept_original.parent.iterdir()) == [kept_original]
