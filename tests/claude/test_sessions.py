"""Cuts, read-backs, overwrite protection and the commands, on the real Claude Code."""

import json
import re

import pytest

from cachesafectl.demo.apis import MessagesApi
from cachesafectl.demo.script import Call, call_tools
from tests.support import mcp_server, repeats
from tests.support.claude import MANAGED_POLICY
from tests.support.cli import run_cli, run_cli_json, snapshot_files
from tests.support.drop_ins import create_failing_log, record_requests
from tests.support.notices import parse_missing_range, parse_original_path
from tests.support.scripts import create_source_file, script_calls

REFUSAL = "cachesafe refused to overwrite"
OLDER_MODEL = "--model=claude-sonnet-4-5"
"""It must read a file before it writes it, and gets reminders inside its results."""


def check_preview_is_replaced(sandbox):
    log = create_failing_log(sandbox)
    (cut,) = yield call_tools(sandbox.make_shell_call("cat build.log"))
    assert len(cut) < 2300
    assert "no symbol parse_header" in cut
    _, first, last = parse_missing_range(cut)
    pages = yield from sandbox.follow_retrieval_calls(cut)
    lines = re.findall(r"^\d+\t(.*)", "\n".join(pages), re.MULTILINE)
    assert lines[: last - first + 1] == log.read_text().split("\n")[first - 1 : last]
    return cut


def check_failure_is_cut(sandbox):
    """Claude Code clips a long failure, so the notice gives a shell command."""
    (cut,) = yield call_tools(sandbox.make_shell_call("cat build.log; exit 3"))
    assert "\nExit code 3\n" in cut
    (page,) = yield from sandbox.follow_retrieval_calls(cut)
    assert len(page) > 9000
    assert page in parse_original_path(cut).read_text()


def check_only_originals_are_permitted(sandbox, original):
    (sandbox.root / "private.txt").write_text("private text\n")
    (link := original.with_name("link.txt")).symlink_to(sandbox.root / "private.txt")
    found, *denials = yield call_tools(
        sandbox.make_shell_call(f"grep -n -C 1 'no symbol' '{original}' | head -5"),
        sandbox.make_read_call(link),
        sandbox.make_read_call(original.parent / "../../private.txt"),
        sandbox.make_shell_call(f"grep -f {sandbox.root}/private.txt '{original}'"),
        sandbox.make_shell_call(f"grep -n text {sandbox.root}/private.txt '{original}'"),
        sandbox.make_shell_call(f"tail -c +1 '{original}' | head -c 9; cat {sandbox.root}/private.txt"),
    )
    link.unlink()
    assert "2801:ERROR" in found
    assert all(re.search("permission|blocked|approval", denial) for denial in denials), denials


def check_overwrite_protection(sandbox, path):
    text = path.read_text()
    for overwrite in (
        Call("mcp__ci__write_file", {"path": str(path)}),
        sandbox.make_shell_call("cat > app.py <<EOF\nx\nEOF"),
        sandbox.make_write_call(path, "x\n"),
    ):
        (refusal,) = yield call_tools(overwrite)
        assert REFUSAL in refusal
    assert path.read_text() == text
    yield from sandbox.follow_retrieval_calls(refusal)
    yield call_tools(sandbox.make_write_call(path, "x\n"))
    assert path.read_text() == "x\n"


def test_lifecycle_from_install_to_uninstall(claude):
    sandbox, cuts = claude, []
    sandbox.home = sandbox.root / "José 的 home"
    sandbox.home.mkdir()
    sandbox.state = sandbox.root / "José 的 state"
    sandbox.environment |= {"CLAUDE_CONFIG_DIR": str(sandbox.home), "CACHESAFE_STATE_DIR": str(sandbox.state)}
    files = snapshot_files(sandbox)
    assert "would copy the plugin" in run_cli(sandbox, "install", "--harness=claude", "--dry-run").stdout
    assert snapshot_files(sandbox) == files
    run_cli(sandbox, "install", "--harness=claude", "--no-service")
    sandbox.start_daemon()
    sandbox.allowed_tools = ["Write", "Bash(exit *)"]
    mcp_call, bodies = sandbox.add_mcp_server(), record_requests(sandbox)
    list_warnings, path = sandbox.capture_warnings(), create_source_file(sandbox, functions=200)

    def script():
        cuts.extend((yield call_tools(mcp_call, sandbox.make_read_call(path), text="I need app_total_150.")))
        assert mcp_server.ERROR in cuts[0]
        assert '"type": "image"' in json.dumps(bodies[-1]["messages"])
        assert ("net_150 = sum" in cuts[1], "net_100 = sum" in cuts[1]) == (True, False)
        cut = yield from check_preview_is_replaced(sandbox)
        yield from check_only_originals_are_permitted(sandbox, parse_original_path(cut))
        yield from check_failure_is_cut(sandbox)

    sandbox.run_script(script())
    sent_units = MessagesApi().split_request(bodies[-1])
    sandbox.run_script(check_overwrite_protection(sandbox, path), resume=True)
    assert MessagesApi().split_request(bodies[-1])[2 : len(sent_units)] == sent_units[2:]
    assert list_warnings() == []

    bill, (session,) = sandbox.provider.bill, run_cli_json(sandbox, "status")["sessions"]
    assert (session["harness"], session["home"], session["cuts"]) == ("claude", str(sandbox.home), 4)
    assert session["delivered_watermark"] == session["head"]
    assert session["cache_hit_rate"] == bill.cached_tokens / (bill.cached_tokens + bill.uncached_tokens)
    assert "cat build.log" in run_cli(sandbox, "show", session["session"]).stdout
    (report,) = run_cli_json(sandbox, "report", session["session"])["sessions"]
    assert (report["requests"], report["cached_tokens"]) == (len(bill.charges), bill.cached_tokens)
    assert report["results_cut"] == 4
    assert "mod: it cut a result in a trial session" in run_cli(sandbox, "doctor").stdout

    assert "Freed 0 sessions and 0 originals" in run_cli(sandbox, "gc").stdout
    sandbox.delete_session(session["session"])
    assert "Freed 1 session and 4 originals" in run_cli(sandbox, "gc").stdout
    run_cli(sandbox, "uninstall", "--harness=claude")
    assert not list(sandbox.home.glob("skills/*"))


def test_doctor_names_each_switch_that_turns_the_mod_off(claude):
    run_cli(claude, "install", "--harness=claude", "--no-service")
    claude.write_json(
        "settings.json", {"disableAllHooks": True, "enabledPlugins": {"cachesafe@skills-dir": False}}
    )
    claude.write_json("remote-settings.json", {"allowManagedHooksOnly": True})
    output = run_cli(claude, "doctor", status=1, CLAUDE_CODE_SAFE_MODE="1").stdout
    causes = re.findall(r"^FAIL  mod: (\w+)", output, re.MULTILINE)
    assert causes == [
        "CLAUDE_CODE_SAFE_MODE",
        "disableAllHooks",
        "enabledPlugins",
        "allowManagedHooksOnly",
        "under",
    ]
    assert f'add "Read(/{claude.state}/originals/**)" to permissions.allow' in output


@pytest.mark.extended
def test_after_a_resume_a_cut_file_can_be_read_again_and_then_changed(claude):
    """On resume, Claude Code counts a file as unread if a mod replaced its read."""
    sandbox, path = claude, create_source_file(claude, functions=200)
    sandbox.add_plugin()
    sandbox.start_daemon()
    read_call, edit_call = (
        sandbox.make_read_call(path),
        sandbox.make_edit_call(path, "net_9 = sum", "net_9 = max"),
    )
    sandbox.run_script(script_calls(read_call), OLDER_MODEL)

    def script():
        assert "has not been read yet" in (yield call_tools(edit_call))[0]
        (cut,) = yield call_tools(read_call)
        assert cut.startswith("[INCOMPLETE")
        yield call_tools(edit_call)
        assert "net_9 = max" in path.read_text()
        (refusal,) = yield call_tools(sandbox.make_write_call(path, "x"))
        for _ in range(2):  # Claude Code must not answer that the file is unchanged since the last read.
            assert "net_100 = sum" in "".join((yield from sandbox.follow_retrieval_calls(refusal)))
        yield call_tools(sandbox.make_write_call(path, "x"))

    sandbox.run_script(script(), OLDER_MODEL, resume=True)
    assert path.read_text() == "x"


def test_a_fork_is_protected(claude):
    sandbox, path, results = claude, create_source_file(claude, functions=200), []
    sandbox.add_plugin()
    sandbox.start_daemon()
    sandbox.run_script(script_calls(sandbox.make_read_call(path)))
    parent = sandbox.provider.latest_session
    script = script_calls(sandbox.make_shell_call("echo x > app.py"), into=results)
    sandbox.run_script(script, "--continue", "--fork-session")
    assert sandbox.provider.latest_session != parent
    assert REFUSAL in results[0]


@pytest.mark.extended
def test_two_processes_share_a_home_and_a_daemon(claude):
    claude.add_plugin()
    daemon, path, results = claude.start_daemon(), create_source_file(claude, functions=200), []

    def meet(name, other_name):
        return claude.make_shell_call(f"touch {name}; until [ -e {other_name} ]; do sleep 0.05; done")

    overwrite = claude.make_shell_call("echo x > app.py")
    claude.provider.scripts += [
        script_calls(
            claude.make_read_call(path),
            meet("read", "started"),
            overwrite,
            meet("refused", "written"),
            into=results,
        ),
        script_calls(meet("started", "refused"), overwrite, meet("written", "written")),
    ]
    children = [claude.start_process([*claude.prepare_command(), "Go on."]) for _ in range(2)]
    for child in children:
        child.close_input()
    for child in children:
        claude.wait_for_turn(child)
    # Only the session that received the cut is refused.
    assert REFUSAL in results[2]
    assert path.read_text() == "x\n"
    assert sorted(session.cuts for session in daemon.fetch_status().sessions) == [0, 1]


def test_a_subagent_has_its_own_room_and_session(claude):
    sandbox, results = claude, []
    sandbox.window = 150_000
    sandbox.add_plugin()
    daemon, read_call = sandbox.start_daemon(), sandbox.make_read_call(create_source_file(sandbox))

    def script():
        yield call_tools(sandbox.make_shell_call("true"), text="Hm. " * 60_000)
        yield call_tools(sandbox.make_subagent_call(script_calls(read_call, into=results)))
        yield from script_calls(read_call, into=results)

    sandbox.run_script(script())
    assert [result.startswith("[INCOMPLETE") for result in results] == [False, True]
    logs = {path.stem for path in sandbox.home.glob("projects/**/*.jsonl")}
    assert {session.session for session in daemon.fetch_status().sessions} == logs
    assert len(logs) == 2


@pytest.mark.parametrize(
    "cause", ["deny", *(pytest.param(cause, marks=pytest.mark.extended) for cause in ("ask", "policy"))]
)
def test_nothing_is_cut_if_the_agent_could_not_read_the_original(claude, cause):
    results, list_warnings = [], claude.capture_warnings()
    claude.add_plugin()
    claude.start_daemon()
    if cause == "policy":
        claude.options.append(MANAGED_POLICY)
    else:
        claude.settings["permissions"] = {cause: [f"Read(/{claude.state}/**)"]}
    claude.run_script(script_calls(claude.make_shell_call("seq 4000"), into=results))
    assert results[0].split() == [str(number) for number in range(1, 4001)]
    (warning,) = list_warnings()
    assert f"Read(/{claude.state}/originals/**)" in warning


def test_results_are_cut_under_a_managed_policy_which_hides_requests(claude):
    claude.add_plugin()
    claude.start_daemon()

    def check_cut(first_number):
        (cut,) = yield call_tools(claude.make_shell_call(f"seq {first_number} {first_number + 2999}"))
        assert str(first_number + 1500) in "".join((yield from claude.follow_retrieval_calls(cut)))

    def script():
        yield from repeats.assert_repeats_start_anew(claude, repeats.create_unique_file(claude))
        yield from check_cut(1000)
        yield call_tools(claude.make_subagent_call(check_cut(5000)))

    claude.allowed_tools = ["Bash(seq *)", f"Read(/{claude.state}/originals/**)"]
    claude.run_script(script(), MANAGED_POLICY)


@pytest.mark.extended
def test_a_session_without_a_log_stores_nothing(claude):
    results = []
    claude.add_plugin()
    daemon = claude.start_daemon()
    claude.run_script(
        script_calls(claude.make_shell_call("seq 4000"), into=results), "--no-session-persistence"
    )
    assert results[0].startswith("1\n2\n")
    assert daemon.fetch_status().sessions == []
