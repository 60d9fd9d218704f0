import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from sqlite_utils import Database

from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_shell_call
from cachesafed.store import schema
from tests.support.cli import create_cut, run_cli
from tests.support.driver import DrivenDshSandbox
from tests.support.harnesses import find_log_path, install_dsh
from tests.support.scripts import make_large_data_call, script_calls


@pytest.fixture
def running_daemon(sandbox):
    return sandbox.start_daemon()


def count_originals(sandbox):
    return len(list(sandbox.state.glob("originals/*")))


def delete_log(sandbox, session):
    shutil.rmtree(find_log_path(sandbox, session).parent)


def test_an_original_is_deleted_only_after_the_last_log_that_references_it(sandbox, running_daemon):
    harness = sandbox.start_harness(make_plugin_row())
    for session in ("parent", "other"):
        harness.open_session(session)
        harness.run_turn(session, script_calls(make_large_data_call(sandbox)))
    harness.open_session("fork", parent="parent")
    harness.run_turn("fork", script_calls(make_shell_call("true")))
    delete_log(sandbox, "other")
    assert "Freed 0 sessions and 0 originals" in run_cli(sandbox, "gc").stdout  # It is still running.
    harness.child.kill()
    delete_log(sandbox, "parent")
    assert "Would free 1 session and 1 original" in run_cli(sandbox, "gc", "--dry-run").stdout
    assert count_originals(sandbox) == 2
    run_cli(sandbox, "gc")
    assert count_originals(sandbox) == 1
    delete_log(sandbox, "fork")
    run_cli(sandbox, "gc")
    assert (count_originals(sandbox), running_daemon.fetch_status().sessions) == (0, [])


@pytest.mark.extended
def test_another_homes_originals_are_kept_while_that_home_is_missing(sandbox, running_daemon):
    with DrivenDshSandbox(install_dsh()) as other:
        other.environment["CACHESAFE_SOCKET"] = sandbox.environment["CACHESAFE_SOCKET"]
        other.run_script(script_calls(make_large_data_call(other)), make_plugin_row())
        sandbox.run_script(script_calls(make_large_data_call(sandbox)), make_plugin_row())
        run_cli(sandbox, "gc")
        assert count_originals(sandbox) == 2
    delete_log(sandbox, "scripted")
    assert "Could not read all of" in run_cli(sandbox, "gc").stdout
    assert count_originals(sandbox) == 2  # The deleted log may have moved there.
    run_cli(sandbox, "gc", "--older-than", "0s")
    assert count_originals(sandbox) == 0


def test_originals_older_than_the_ledger_are_deleted_only_by_older_than(sandbox, running_daemon):
    sandbox.run_script(script_calls(make_large_data_call(sandbox)), make_plugin_row())
    running_daemon.stop()
    delete_log(sandbox, "scripted")
    (sandbox.state / "ledger.sqlite3").unlink()
    sandbox.start_daemon().stop()
    run_cli(sandbox, "gc")
    run_cli(sandbox, "gc", "--older-than", "30d")
    (original,) = sandbox.state.glob("originals/*")
    os.utime(original, (time.time() - 31 * 86400,) * 2)
    run_cli(sandbox, "gc", "--older-than", "30 days")
    assert count_originals(sandbox) == 0


def test_an_unknown_log_format_or_an_empty_mount_point_keeps_the_original(sandbox, running_daemon):
    sandbox.run_script(script_calls(make_large_data_call(sandbox)), make_plugin_row())
    log = find_log_path(sandbox)
    log.rename(log.with_name("session.v5.jsonl.gz"))
    run_cli(sandbox, "gc")
    sandbox.home.rename(sandbox.root / "unmounted")
    sandbox.home.mkdir()
    run_cli(sandbox, "gc")
    assert count_originals(sandbox) == 1


def test_the_project_directory_of_a_real_session_is_identified(sandbox, running_daemon):
    sandbox.project = sandbox.project / "my café~"
    sandbox.project.mkdir()
    sandbox.run_script(script_calls(make_large_data_call(sandbox)), make_plugin_row())
    directory = find_log_path(sandbox).parent.parent
    directory.rename(sandbox.root / "unmounted")
    directory.mkdir()
    assert "replaced, moved or unmounted" in run_cli(sandbox, "gc").stdout
    assert count_originals(sandbox) == 1
    (sandbox.root / "unmounted").replace(directory)
    delete_log(sandbox, "scripted")
    assert "Freed 1 session and 1 original" in run_cli(sandbox, "gc").stdout


def create_logged_cut(sandbox, home, session):
    """Create a cut and a minimal log that references it. Return the original and the log's directory."""
    directory = home / "sessions/_no-cwd" / session
    directory.mkdir(parents=True)
    original = create_cut(sandbox, home, session)
    (home / "profiles").mkdir(exist_ok=True)
    (directory / "session.v4.jsonl").write_text(f"{original}\n")
    return original, directory


def test_a_log_moved_to_another_home_keeps_its_original_until_that_home_is_forgotten(sandbox, running_daemon):
    other, disk = sandbox.root / "other", sandbox.root / "disk"
    original, directory = create_logged_cut(sandbox, sandbox.home, "moved")
    create_logged_cut(sandbox, other, "resident")
    disk.mkdir()
    directory.rename(disk / "moved")
    (other / "sessions/--linked--").symlink_to(disk)
    (disk / "loop").symlink_to(other / "sessions")
    assert "Kept 1 session and 1 original: referenced by another log" in run_cli(sandbox, "gc").stdout
    assert "still contains 2 logs" in run_cli(sandbox, "gc", "--forget", other, status=1).stderr
    shutil.rmtree(disk)
    assert "is broken" in run_cli(sandbox, "gc").stdout
    shutil.rmtree(other)
    assert f"gc --forget {other}" in run_cli(sandbox, "gc").stdout
    assert "Would free 2 sessions" in run_cli(sandbox, "gc", "--forget", other, "--dry-run").stdout
    assert "has no home" in run_cli(sandbox, "gc", "--forget", sandbox.root / "typo", status=1).stderr
    assert original.exists()
    run_cli(sandbox, "gc", "--forget", f"{other}/")
    assert count_originals(sandbox) == 0
    assert run_cli(sandbox, "gc").stdout == "Freed 0 sessions and 0 originals (0.0 MB).\n"


def test_an_empty_sessions_directory_is_treated_as_a_possible_mount_point(sandbox, running_daemon):
    original, _ = create_logged_cut(sandbox, sandbox.home, "s")
    (sandbox.home / "sessions").rename(sandbox.root / "unmounted")
    (sandbox.home / "sessions").mkdir()
    assert "may not be mounted" in run_cli(sandbox, "gc").stdout
    assert original.exists()
    run_cli(sandbox, "gc", "--forget", sandbox.home)
    assert not original.exists()
    assert "mounted" not in run_cli(sandbox, "gc").stdout


def test_user_files_and_sessions_of_an_unknown_harness_are_kept(sandbox, running_daemon):
    original, directory = create_logged_cut(sandbox, sandbox.home, "deleted")
    shutil.rmtree(directory)
    unknown_home = sandbox.root / "unknown"
    unknown_original = create_cut(sandbox, unknown_home, "theirs")
    (unknown_home / "sessions/--project--").mkdir(parents=True)
    (unknown_home / "sessions/--project--/theirs.jsonl").write_text("{}\n")
    user_files = {original.with_name("my-notes.txt"), original.with_stem("0" * 32)}
    for path in user_files:
        path.write_text("mine")
    assert "Kept 2 files" in run_cli(sandbox, "gc").stdout
    assert set(original.parent.iterdir()) == {unknown_original, *user_files}
    run_cli(sandbox, "gc", "--older-than", "0s")
    assert set(original.parent.iterdir()) == user_files


def test_no_command_migrates_the_ledger_of_an_older_daemon(sandbox):
    sandbox.state.mkdir(mode=0o700)
    with closing(sqlite3.connect(sandbox.state / "ledger.sqlite3")) as connection:
        db = Database(connection)
        schema.migrations.apply(db, stop_before=schema.migrations.pending(db)[1].name)
        with connection:
            connection.execute("INSERT INTO sessions (session, home, last_activity) VALUES ('old', '', 1)")
        expected_schema = db.schema
        assert "is valid" in run_cli(sandbox, "doctor", status=1).stdout
        assert "Nothing was cut" in run_cli(sandbox, "show", "old").stdout
        assert "Freed 1 session" in run_cli(sandbox, "gc", "--older-than", "1d").stdout
        assert db.schema == expected_schema


def test_an_age_without_a_unit_is_rejected(sandbox):
    assert "such as 12h" in run_cli(sandbox, "gc", "--older-than", "30", status=2).stderr
