"""What is specific to OpenCode 2. A test's sessions share one server, with a plugin instance per project."""

from cachesafectl.demo.script import Call, call_tools
from cachesafectl.logs.log import LogFile
from tests.support import mcp_server, repeats
from tests.support.cli import run_cli_json
from tests.support.drop_ins import create_failing_log
from tests.support.notices import parse_original_path
from tests.support.opencode_server import OpenCode2Server
from tests.support.repeats import assert_full_read, assert_repeats_start_anew, create_unique_file
from tests.support.scripts import create_source_file, script_calls, wait_until

REFUSAL = "cachesafe refused to overwrite"


def check_logs(sandbox, parent):
    """Assert that the logs name the subagent of `parent`, and count each billed request once."""
    database = sandbox.root / ".local/share/opencode/opencode.db"
    logs = sandbox.harness.open_logs(LogFile(database, lambda _: None))
    assert [(log.parent, log.title) for log in logs if log.parent] == [(parent, "Read")]
    reports, bill = run_cli_json(sandbox, "report")["sessions"], sandbox.provider.bill
    assert sum(report["uncached_tokens"] for report in reports) == bill.uncached_tokens
    assert sum(report["cached_tokens"] for report in reports) == bill.cached_tokens


def test_repeats_subagents_and_programs(opencode2):
    sandbox, project = opencode2, opencode2.project
    sandbox.window = 100_000
    sandbox.add_plugin()
    sandbox.add_mcp_server()
    repeats.install_reference_checker(sandbox)
    daemon, server = sandbox.start_daemon(), OpenCode2Server(sandbox)

    def check_programs():
        yield from sandbox.wait_for_mcp_server()
        path = create_source_file(sandbox, functions=200)
        yield call_tools(sandbox.make_read_call(path))
        # The program gets the whole result of its own call.
        code = "const log = await tools.ci.log({}); return `${log.split('\\n').length} lines\\n${log}`"
        (cut,) = yield call_tools(Call("execute", {"code": code}))
        assert len(cut) <= 8192
        assert "4000 lines" in cut
        assert mcp_server.ERROR in cut
        assert "job 1000 " in "".join((yield from sandbox.follow_retrieval_calls(cut)))
        for call in (
            Call("execute", {"code": "await tools.ci.write_file({path: 'app.py'})"}),
            Call("patch", {"patchText": "*** Begin Patch\n*** Add File: app.py\n+x\n*** End Patch"}),
        ):
            assert REFUSAL in (yield call_tools(call))[0]

    def check_revert():
        path, session = create_unique_file(sandbox), server.run_script(project, script_calls())
        server.run_script(project, assert_full_read(sandbox, path), session)
        server.revert_last_turn(session, project)
        server.run_script(project, assert_repeats_start_anew(sandbox, path), session)

    def check_abort():
        session, call = server.create_session(project), sandbox.make_read_call(create_unique_file(sandbox))
        server.start_turn(session, script_calls((call, sandbox.make_shell_call("touch started; sleep 60"))))
        wait_until((project / "started").exists)
        server.call_api(f"/session/{session}/interrupt")
        server.wait_until_idle(session)
        server.run_script(project, script_calls(call), session)

    def check_summary():
        path = create_unique_file(sandbox)
        yield from assert_full_read(sandbox, path)
        yield from repeats.check_summary_before_first_send(sandbox, filler_count=7)
        yield from assert_repeats_start_anew(sandbox, path)

    subagent_call = Call("subagent", {"description": "Read", "prompt": "Read.", "agent": "general"})
    server.run_script(project, repeats.run_common_checks(sandbox))
    parent = server.run_script(project, repeats.check_subagent(sandbox, subagent_call))
    server.run_script(project, check_programs())
    summarized_session = server.run_script(project, check_summary())
    server.fork_session(summarized_session, project)
    check_logs(sandbox, parent)
    check_revert()
    check_abort()
    assert not sandbox.provider.bill.rewritten_call_ids
    assert sandbox.read_warnings() == ""
    plugins = server.call_api(f"/plugin?location[directory]={project}", "GET")
    states = [plugin["state"] for plugin in plugins if plugin["source"]["type"] != "builtin"]
    assert states == [{"status": "active"}] * 2
    assert daemon.fetch_status().harnesses[0].knows_room
    server.run_script(project, repeats.check_daemon_restart(sandbox, daemon))


def test_read_backs_need_no_permission_prompt_and_deny_rules_take_precedence(opencode2):
    sandbox = opencode2
    sandbox.add_plugin()
    sandbox.start_daemon()
    server, log = OpenCode2Server(sandbox), create_failing_log(sandbox)
    grep_call, cuts = sandbox.make_shell_call(f"grep -C 400 ERROR {log}"), []

    def make_rules(**effects):
        return [{"action": action, "resource": "*", "effect": effect} for action, effect in effects.items()]

    def assert_read_back_succeeds(call, expected_line):
        cuts.extend((yield call_tools(call)))
        pages = "".join((yield from sandbox.follow_retrieval_calls(cuts[-1])))
        assert expected_line in pages
        assert "full output saved" not in pages

    def assert_uncut():
        assert "[INCOMPLETE" not in (yield call_tools(grep_call))[0]

    def assert_prompts(call):
        session = server.create_session(project)
        server.start_turn(session, script_calls(call))
        wait_until(lambda: server.call_api(f"/session/{session}/permission", "GET"))
        server.call_api(f"/session/{session}/interrupt")

    project = server.create_project(
        "asks",
        permissions=make_rules(read="ask", external_directory="ask"),
        tool_output={"max_bytes": 40_000},
    )
    (project / "line").write_text(f"{'x' * 19_000}MIDDLE{'x' * 80_000}")
    server.run_script(project, assert_read_back_succeeds(grep_call, "test_build.log_2600 "))
    server.run_script(project, assert_read_back_succeeds(sandbox.make_shell_call("cat line"), "MIDDLE"))
    assert "run `tail" in cuts[1]
    assert_prompts(sandbox.make_read_call(f"{sandbox.state}/originals/../ledger.sqlite3"))
    assert_prompts(sandbox.make_write_call(parse_original_path(cuts[0]), "x"))
    for rules in (make_rules(external_directory="deny"), make_rules(read="deny")):
        server.run_script(project, assert_uncut(), permissions=rules)
    policy = {"action": "tool.use", "resource": f"read:{sandbox.state}/*", "effect": "deny"}
    server.run_script(server.create_project("policy", policies=[policy]), assert_uncut())
