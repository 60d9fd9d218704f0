"""The prefix audit on what DSH itself does to a session, and its line in the web interface."""

import json
from pathlib import Path

import pytest

from cachesafectl.demo.script import Call, call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row
from tests.audit.sessions import EDITOR_ROW, create_image, list_breaks, list_outcomes
from tests.support.drop_ins import record_requests
from tests.support.harnesses import IN_HARNESS_MODULE, find_log_path, read_events
from tests.support.scripts import list_warnings, script_calls, script_until_pressure, wait_until

PLUGINS = Path(__file__).with_name("dsh_plugins.mjs")


def test_a_clean_session_has_no_break(sandbox):
    daemon, handle_request, side_requests = sandbox.start_daemon(), sandbox.provider.handle_request, []

    def handle_side_request(api, session, body, is_summary):
        if is_side_request := "tools" not in body:
            side_requests.append(json.dumps(body))
        return handle_request(api, session, body, is_summary or is_side_request)

    def script():
        yield call_tools(Call("read_image", {"file_path": str(create_image(sandbox))}))
        yield call_tools(Call("subagent", {"description": "Look", "prompt": "Look."}))
        (sandbox.project / "AGENTS.md").write_text("Use tabs.")
        skill = sandbox.home / "skills/manual/SKILL.md"
        skill.parent.mkdir(parents=True)
        skill.write_text("---\nname: manual\ndescription: A manual.\n---\nRead it.")
        yield call_tools(sandbox.make_shell_call("seq 1500; touch update-prompt"), text="thinking " * 2000)

    sandbox.provider.handle_request = handle_side_request
    bodies = record_requests(sandbox)
    harness = sandbox.start_harness(make_plugin_row(), {"id": "session-title-llm", "disabled": False})
    harness.call_export(PLUGINS, "addSideRequests")
    harness.call_export(
        IN_HARNESS_MODULE, "addPromptSectionWhenFileExists", str(sandbox.project / "update-prompt")
    )
    harness.open_session("s")
    harness.run_turn("s", script())
    harness.call_export(IN_HARNESS_MODULE, "addTool", {"name": "extra", "content": []})
    harness.run_turn("s")
    assert all(
        text in json.dumps(bodies[-1]["messages"]) for text in ('"image"', "Be brief.", "tool_addition")
    )
    for line in ("/plan", "/plan off", "/compact"):
        assert harness.call_export(PLUGINS, "runCommand", {"session": "s", "line": line})["kind"] == "success"
        harness.run_turn("s")
    harness.open_session("fork", parent="s")
    harness.run_turn("fork", script_calls(sandbox.make_shell_call("true")))
    harness.stop()
    assert any("Side request" not in body for body in side_requests)  # The title.
    assert list_warnings(harness.child) == []
    assert not any(key.startswith("cachesafe") for body in bodies for key in body)
    # One letter for each step's request: not compared, or unchanged.
    # The subagent's report takes a step of its own if it arrives late.
    step_count = sum(event["type"] == "step/start" for event in read_events(find_log_path(sandbox, "s")))
    assert sorted(list_outcomes(daemon, sandbox)) == ["n", "nu", f"n{'u' * (step_count - 2)}n"]


@pytest.mark.breaks_prefix("tools")
def test_the_web_interface_gets_a_line_that_no_request_has(sandbox):
    daemon, bodies = sandbox.start_daemon(), record_requests(sandbox)
    harness = sandbox.start_harness(make_plugin_row(), EDITOR_ROW, profile="web")
    harness.run_script(script_calls(sandbox.make_shell_call("touch tools")), "s")
    (line,) = wait_until(lambda: list_warnings(harness.child))
    harness.run_turn("s")
    harness.stop()
    (event,) = (event for event in read_events(find_log_path(sandbox)) if event["type"] == "command/done")
    assert (f"cachesafe: {event['data']['text']}", event.get("surfaceOp")) == (f"{line}\n", None)
    assert "the cache broke" not in json.dumps(bodies[-1]["messages"])
    assert len(list_breaks(daemon)) == 1
    harness = sandbox.start_harness()
    harness.open_session("s", resume=True)
    assert harness.run_turn("s") == {"kind": "completed"}


@pytest.mark.extended
@pytest.mark.breaks_prefix("tool_result")
def test_the_stock_pruner_breaks_the_prefix_and_no_plugin_is_named(sandbox):
    daemon = sandbox.start_daemon()
    sandbox.run_script(script_until_pressure(sandbox, 14), make_plugin_row(guardedPruner=False), EDITOR_ROW)
    found = list_breaks(daemon)[0]
    assert (found.part, found.tool, found.plugins, found.is_measured) == ("tool_result", "read", [], True)
