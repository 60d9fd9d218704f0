"""The commands that read logs, on logs that Claude Code wrote."""

import shutil

import pytest

from cachesafectl.demo.script import call_tools
from tests.support.claude import ClaudeTestSandbox
from tests.support.cli import run_cli, run_cli_json
from tests.support.drop_ins import create_failing_log
from tests.support.scripts import script_calls


def run_session(sandbox):
    """Run a preview, a long inline result and a subagent, then a fork that is compacted."""
    log = create_failing_log(sandbox)

    def script():
        yield call_tools(sandbox.make_shell_call(f"cat {log}"), sandbox.make_shell_call("echo ok"))
        yield call_tools(sandbox.make_shell_call(f"head -c 25000 {log}"))
        yield call_tools(
            sandbox.make_subagent_call(script_calls(sandbox.make_shell_call(f"tail -700 {log}")))
        )
        for _ in range(3):
            yield call_tools(sandbox.make_shell_call("echo ok"))

    sandbox.run_script(script())
    sandbox.run_script(script_calls(), "--fork-session", resume=True)
    child = sandbox.start_process([*sandbox.prepare_command(), "--continue", "/compact"])
    child.close_input()
    sandbox.wait_for_turn(child)


def sum_field(sessions, field):
    return sum(session[field] for session in sessions)


def test_report_savings_show_and_gc_agree_with_the_provider():
    with ClaudeTestSandbox() as stock, ClaudeTestSandbox() as sandbox:
        sandbox.add_plugin()
        sandbox.start_daemon()
        estimates, input_tokens = [], []
        for each in (stock, sandbox):
            run_session(each)
            bill, reports = each.provider.bill, run_cli_json(each, "report")["sessions"]
            assert [
                sum_field(reports, field) for field in ("requests", "uncached_tokens", "cached_tokens")
            ] == [
                len(bill.charges),
                bill.uncached_tokens,
                bill.cached_tokens,
            ]
            parent, fork = sorted(reports, key=lambda report: report["first_activity"])
            (subagent,) = parent["subagents"]
            assert (fork["requests"], subagent["parent"]) == (1 + bill.summary_count, parent["session"])
            assert bill.summary_count > 0
            assert parent["cache_drops"] == []
            # Claude Code may log a reply before its output token count arrives.
            assert [note for report in reports for note in report["notes"] if "output" not in note] == []
            input_tokens.append(parent["uncached_tokens"] + parent["cached_tokens"])
            savings = run_cli_json(each, "savings")["sessions"]
            estimates += [saving for saving in savings if saving["session"] == parent["session"]]
        for saving in estimates:
            assert saving["saved_input_tokens"] == pytest.approx(input_tokens[0] - input_tokens[1], rel=0.25)

        call_id = run_cli(sandbox, "show", subagent["session"]).stdout.splitlines()[1].split()[0]
        assert run_cli(sandbox, "show", subagent["session"], call_id, "--seen").stdout.startswith(
            "[INCOMPLETE"
        )
        assert "Freed 0 sessions and 0 originals" in run_cli(sandbox, "gc").stdout
        (project_directory,) = sandbox.home.glob("projects/*")
        shutil.rmtree(project_directory)
        assert "and 3 originals" in run_cli(sandbox, "gc").stdout
