"""OpenCode's permissions and pruner. A test's sessions share one server, which takes seconds to start."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from cachesafectl.demo.script import call_tools
from tests.support.cli import run_cli, run_cli_json
from tests.support.drop_ins import create_failing_log, record_requests
from tests.support.notices import parse_original_path
from tests.support.opencode_server import OpenCodeServer
from tests.support.scripts import create_source_file, list_warnings, script_calls, wait_until


@pytest.mark.extended
def test_read_backs_need_no_permission_prompt_and_deny_rules_take_precedence(opencode):
    sandbox = opencode
    sandbox.add_plugin()
    sandbox.start_daemon()
    server, log = OpenCodeServer(sandbox), create_failing_log(sandbox)
    grep_call, ledger_path = (
        sandbox.make_shell_call(f"grep -C 400 ERROR {log}"),
        sandbox.state / "ledger.sqlite3",
    )

    def assert_read_back_succeeds():
        (cut,) = yield call_tools(grep_call)
        assert "test_build.log_2600 " in "".join((yield from sandbox.follow_retrieval_calls(cut)))

    def assert_uncut_and_denied():
        (result,) = yield call_tools(grep_call)
        assert "[INCOMPLETE" not in result
        for file in (sandbox.state / "originals").iterdir():
            assert "prevents you from using" in (yield call_tools(sandbox.make_read_call(file)))[0]

    ask_permissions = {"*": "ask", "bash": "allow"}
    agents = {"asker": {"permission": {"external_directory": "ask", **ask_permissions}}}
    agents["denier"] = {"permission": {"external_directory": {f"{sandbox.state}/*": "deny"}}}
    agents_project = server.create_project(
        "first", permission={"external_directory": "ask", "read": "ask"}, agent=agents
    )
    for agent in ("build", "asker"):
        server.run_script(agents_project, assert_read_back_succeeds(), agent=agent)
    server.run_script(agents_project, assert_uncut_and_denied(), agent="denier")
    server.run_script(
        server.create_project("inside", permission={"external_directory": "deny"}), assert_uncut_and_denied()
    )
    read_denied_permissions = {"external_directory": "allow", "read": {"*.txt": "deny"}}
    server.run_script(
        server.create_project("unread", permission=read_denied_permissions), assert_uncut_and_denied()
    )

    # A file outside the originals directory still requires permission, which `opencode run` denies.
    results = []
    child = sandbox.run_script(
        script_calls(sandbox.make_read_call(f"{sandbox.state}/originals/../{ledger_path.name}"), into=results)
    )
    assert f"external_directory ({sandbox.state}/*)" in child.stderr
    assert results == []


@pytest.mark.breaks_prefix("tool_result")
@pytest.mark.extended
def test_the_pruner_is_blocked_unless_automatic_compaction_is_disabled(opencode):
    sandbox = opencode
    sandbox.add_plugin()
    daemon, server, bill = sandbox.start_daemon(), OpenCodeServer(sandbox), sandbox.provider.bill

    def run_until_prune(directory):
        reads = [
            sandbox.make_read_call(create_source_file(sandbox, f"{directory.name}/m{n}.py", 220), offset=2)
            for n in range(8)
        ]
        session = server.run_script(directory, script_calls(tuple(reads)))
        server.run_script(directory, script_calls(), session)
        server.run_script(directory, script_calls(), session)
        time.sleep(0.3)  # The pruner runs after the turn's response.
        return server.run_script(directory, script_calls(), session)

    guarded_session = run_until_prune(server.create_project("held", compaction={"prune": True}))
    assert not bill.rewritten_call_ids
    (status,) = daemon.fetch_status().sessions
    assert (status.session, status.guard) == (guarded_session, "guarded")
    assert "held back" in list_warnings(server.child)[0]

    unguarded_session = run_until_prune(
        server.create_project("free", compaction={"prune": True, "auto": False})
    )
    assert "still rewrites" in list_warnings(server.child)[1]
    assert len(bill.rewritten_call_ids) == status.refused_rewrites > 0
    # The server is still running, so most of the session is only in the write-ahead log.
    (report,) = run_cli_json(sandbox, "report", unguarded_session)["sessions"]
    assert report["delivered_rewrites"] == len(bill.rewritten_call_ids)
    (drop,) = report["cache_drops"]
    assert (drop["cause"], drop["prefix_break"]["tool"]) == ("prune", "read")
    assert len(run_cli_json(sandbox, "report")["sessions"]) == 2

    # A summary request contains only the history that stock would have kept after pruning.
    bodies, directory = record_requests(sandbox), sandbox.project / "held"
    server.run_script(
        directory,
        script_calls(
            sandbox.make_read_call(create_source_file(sandbox, "held/n0.py", 220), offset=2),
            sandbox.make_read_call(create_source_file(sandbox, "held/n1.py", 220), offset=2),
        ),
        guarded_session,
    )
    server.post(f"/session/{guarded_session}/summarize", directory, providerID="mock", modelID="scripted")
    assert "content cleared" in json.dumps(bodies[-1])
    assert "content cleared" not in json.dumps(bodies[:-1])


@pytest.mark.extended
def test_gc_keeps_originals_that_a_fork_or_an_unreadable_database_may_reference(opencode):
    sandbox, results = opencode, []
    sandbox.add_plugin()
    daemon, server = sandbox.start_daemon(), OpenCodeServer(sandbox)
    create_failing_log(sandbox)
    parent = server.run_script(
        sandbox.project, script_calls(sandbox.make_shell_call("cat build.log"), into=results)
    )
    fork = server.post(f"/session/{parent}/fork", sandbox.project)["id"]
    assert [report["requests"] for report in run_cli_json(sandbox, "report")["sessions"]] == [2, 0]
    server.child.stop()
    wait_until(lambda: not daemon.fetch_status().harnesses)
    database = sandbox.root / ".local/share/opencode/opencode.db"

    def delete_session(session):
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("DELETE FROM session WHERE id = ?", (session,))

    delete_session(parent)
    assert "referenced by another log" in run_cli(sandbox, "gc").stdout
    delete_session(fork)
    database.with_name("opencode-dev.db").write_text("not a database")
    assert "Could not read all of" in run_cli(sandbox, "gc").stdout
    assert parse_original_path(results[0]).exists()
    database.with_name("opencode-dev.db").unlink()
    run_cli(sandbox, "gc")
    assert not parse_original_path(results[0]).exists()
