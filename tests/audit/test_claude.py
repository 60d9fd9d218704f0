"""The prefix audit on what Claude Code itself does to a session, and the report on its log."""

import json
import subprocess

import pytest

from cachesafectl.demo.script import Call, Reply, call_tools
from tests.audit.sessions import SESSION_FACTORIES, create_image, list_breaks, list_outcomes
from tests.support.cli import run_cli, run_cli_json
from tests.support.drop_ins import record_requests
from tests.support.scripts import script_calls

QUESTION = "A side question."
SIDE_REQUEST_HOOK = f"""on('tool.call', {{ command: 'echo fork' }}, async ($, event, next) => {{
  await $.model.complete({{ model: 'haiku', prompt: 'Write a title.' }})
  await $.model.fork({{ prompt: '{QUESTION}' }})
  return next(event)
}}); on('turn.start', {{ text: 'Race.' }}, ($, event, next) => {{
  $.model.fork({{ prompt: '{QUESTION}' }})
  return next(event)
}})"""
CLOCK_HOOK = """let minute = 0
on('turn.complete', async ($, event, next) => {
  minute += 1
  await $.ui.invalidate('prompt.section')
  return next(event)
})
on('prompt.section', { name: 'memory' }, () => ({ text: `It is 10:0${minute}.`, breakPromptCache: true }))"""


@pytest.fixture
def session():
    session = SESSION_FACTORIES["claude"]()
    with session.sandbox:
        session.add_cachesafe()
        yield session


@pytest.mark.parametrize("model", ["opus", pytest.param("claude-sonnet-4-5", marks=pytest.mark.extended)])
def test_a_clean_session_has_no_break(session, model):
    sandbox, side_requests = session.sandbox, []
    sandbox.options.append(f"--model={model}")
    sandbox.environment["ENABLE_TOOL_SEARCH"] = "true"
    sandbox.add_mod("asker", SIDE_REQUEST_HOOK)
    subprocess.run(["git", "init", "--quiet", sandbox.project], check=True)
    daemon, handle_request = sandbox.start_daemon(), sandbox.provider.handle_request

    def handle_side_request(api, session_id, body, is_summary):
        if is_side_request := not body.get("tools") or QUESTION in json.dumps(body["messages"]):
            side_requests.append(bool(body.get("tools")))
        return handle_request(api, session_id, body, is_summary or is_side_request)

    def script():
        yield call_tools(sandbox.make_read_call(create_image(sandbox)), sandbox.make_shell_call("seq 4000"))
        yield call_tools(Call("ToolSearch", {"query": "select:WebFetch"}))
        assert "WebFetch" in [tool["name"] for tool in bodies[-1]["tools"]]
        yield call_tools(sandbox.make_shell_call("echo fork"))
        yield call_tools(sandbox.make_subagent_call(script_calls(sandbox.make_shell_call("seq 9"))))
        yield Reply()
        sandbox.abort_turn()
        yield Reply(text="This reply is never received.")

    sandbox.provider.handle_request = handle_side_request
    bodies = record_requests(sandbox)
    sandbox.provider.scripts.append(script())
    sandbox.run_prompts(
        *("Look.", "Abort.", "Go on.", "Undo.", "/rewind", "Go on.", "/compact", "Go on."),
        *("Race.", "Go on."),
    )
    assert sorted(side_requests) == [False, True, True]
    # The git status, the instructions and the date differ after the resume.
    (sandbox.project / "CLAUDE.md").write_text("Be brief.")
    sandbox.environment["TZ"] = "UTC-24"
    sandbox.run_prompts("Go on.", options=["--continue"])
    sandbox.run_script(script_calls(sandbox.make_shell_call("true")), "--continue", "--fork-session")
    assert list_breaks(daemon) == []
    # One letter for each answered step: not compared, or unchanged. A step that races a fork may be skipped.
    *other_outcomes, main_outcomes = sorted(list_outcomes(daemon, sandbox), key=len)
    assert other_outcomes == ["nu", "nu"]
    assert main_outcomes in ("nuuuuuunnuu", "nuuuuuunnuuu")


@pytest.mark.breaks_prefix("system", "tools")
def test_the_report_names_each_break_with_the_providers_token_count(session):
    """Claude Code itself breaks the prefix when a session resumes with other tools."""
    sandbox, daemon = session.sandbox, session.sandbox.start_daemon()
    sandbox.add_mod("clock", CLOCK_HOOK, "prepend")
    list_warnings, bodies = sandbox.capture_warnings(), record_requests(sandbox)
    sandbox.provider.scripts.append(script_calls(sandbox.make_shell_call("seq 9")))
    sandbox.run_prompts("Look.", "Go on.")
    (warning,) = list_warnings()
    assert warning.endswith('The line is now: "It is 10:01."')
    sandbox.settings["enabledPlugins"] = {"clock@skills-dir": False}
    sandbox.run_prompts("Go on.", options=["--continue", "--disallowedTools=Edit"])
    assert "cache broke" not in json.dumps(bodies)

    system_break, tools_break = breaks = list_breaks(daemon)
    assert (system_break.part, system_break.plugins) == ("system", ["clock"])
    assert tools_break.describe() == "the tool Edit was removed"
    charges = sandbox.provider.bill.charges
    assert [(found.is_measured, found.rebilled_tokens) for found in breaks] == [
        (True, min(sum(charges[index - 1]) - charges[index].cached, charges[index].uncached))
        for index in (2, 3)
    ]
    assert all(found["cost"] > 0 for found in run_cli_json(sandbox, "status")["sessions"][0]["prefix_breaks"])
    (report,) = run_cli_json(sandbox, "report")["sessions"]
    assert [(drop["cause"], drop["proved"], drop["rebilled_tokens"]) for drop in report["cache_drops"]] == [
        (found.part, True, found.rebilled_tokens) for found in breaks
    ]
    output = " ".join(run_cli(sandbox, "report").stdout.split())
    assert all(found.describe() in output for found in breaks)


@pytest.mark.extended
@pytest.mark.breaks_prefix("tool_result")
def test_a_resume_with_another_result_than_was_sent_is_a_break(session):
    sandbox, daemon = session.sandbox, session.sandbox.start_daemon()
    session.run_process(script_calls(sandbox.make_shell_call("seq 4000")))
    (log,) = sandbox.home.glob("projects/*/*.jsonl")
    log.write_text(log.read_text().replace("[INCOMPLETE", "[Old tool result content cleared]"))
    assert "the result of Bash in message" in session.run_process(script_calls(), resume=True).stderr
    assert [found.plugins for found in list_breaks(daemon)] == [[]]
