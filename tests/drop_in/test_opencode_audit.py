"""The prefix audit on what OpenCode itself does to a session, in the Anthropic format with cache markers."""

import json

import pytest

from cachesafectl.demo.script import Call, call_tools
from tests.audit.sessions import EDITORS, create_image, list_breaks, list_outcomes
from tests.support.cli import run_cli_json
from tests.support.drop_ins import create_failing_log, record_requests
from tests.support.opencode_server import OpenCode2Server, OpenCodeServer
from tests.support.scripts import script_calls, wait_until

# It supplies the only route to a provider that the config does not list.
AUTH_PLUGIN = """export const auth = async () => ({ auth: {
  provider: 'anthropic',
  methods: [],
  loader: async () => ({ apiKey: 'not-a-key', baseURL: '%s/v1', fetch: async (url, options) =>
    fetch(url, { ...options, body: JSON.stringify({ ...JSON.parse(options.body), signed: true }) }) }),
} })"""


def run_clean_sessions(sandbox, daemon, server, subagent_call):
    """Run a session with a title, an image, a cut, a subagent, a revert, a reload, a summary and a fork."""
    project, bodies = sandbox.project, record_requests(sandbox)
    create_failing_log(sandbox)

    def script():
        yield call_tools(sandbox.make_read_call(create_image(sandbox)))
        assert "[INCOMPLETE" in (yield call_tools(sandbox.make_shell_call("cat build.log")))[0]
        sandbox.provider.scripts.append(script_calls(sandbox.make_shell_call("seq 9")))
        yield call_tools(subagent_call)

    session = server.run_script(project, script())
    server.run_script(project, script_calls(), session)
    for change_history in (server.revert_last_turn, server.reload_plugins, server.summarize_session):
        change_history(session, project)
        server.run_script(project, script_calls(sandbox.make_shell_call("seq 9")), session)
    server.run_script(project, script_calls(), server.fork_session(session, project))
    assert all(marker in json.dumps(bodies) for marker in ('"cache_control"', '"type": "image"'))
    assert sum("tools" not in body or body["model"] == "summary" for body in bodies) >= 2
    # One letter for each step's request: not compared, or unchanged.
    wait_until(lambda: len("".join(list_outcomes(daemon, sandbox))) >= 14)
    assert sorted(list_outcomes(daemon, sandbox)) == ["n", "nu", "nuuuunuuunu"]
    return bodies


def check_report(sandbox, daemon, server):
    """Assert that `report` names a plugin's break, and that `status` has the provider's token count."""
    project, charges = server.create_project("edited"), sandbox.provider.bill.charges
    sandbox.add_file(project / ".opencode/plugins/editor.js", (EDITORS / "opencode.mjs").read_text())
    session = server.run_script(project, script_calls(sandbox.make_shell_call("seq 900")))
    (project / "system").write_text("It is 10:01.")
    server.run_script(project, script_calls(), session)
    wait_until(lambda: any(found.is_measured for found in list_breaks(daemon)))
    (found,) = list_breaks(daemon)
    assert found.describe() == "line 1 of the system prompt changed (by editor)"
    previous, latest = charges[-2:]
    assert found.rebilled_tokens == sum(previous) - latest.cached
    (drop,) = run_cli_json(sandbox, "report", session)["sessions"][0]["cache_drops"]
    assert (drop["proved"], drop["prefix_break"]["description"]) == (True, found.description)
    assert drop["rebilled_tokens"] == found.rebilled_tokens
    bodies = record_requests(sandbox)
    server.run_script(project, script_calls(), session)
    assert found.description not in json.dumps(bodies)


@pytest.mark.breaks_prefix("system", "message")
def test_version_1(opencode):
    sandbox, model = opencode, {"providerID": "anthropic", "modelID": "claude-sonnet-4-6"}
    sandbox.add_plugin()
    credential = {"type": "oauth", "access": "none", "refresh": "none", "expires": 2**42}
    sandbox.add_file(sandbox.root / ".local/share/opencode/auth.json", json.dumps({"anthropic": credential}))
    sandbox.add_file("plugins/auth.js", AUTH_PLUGIN % sandbox.provider.url)
    sandbox.settings |= {
        "enabled_providers": ["mock", "anthropic"],
        "agent": {"title": {"model": "mock/summary"}},
        "permission": {"external_directory": "allow"},
    }
    sandbox.write_json(sandbox.project / "opencode.json", {"model": "/".join(model.values())})
    daemon, server = sandbox.start_daemon(), OpenCodeServer(sandbox)
    task_call = Call("task", {"description": "Count", "prompt": "Count.", "subagent_type": "general"})
    bodies = run_clean_sessions(sandbox, daemon, server, task_call)
    assert all(body["signed"] for body in bodies if body["model"] != "summary")
    check_report(sandbox, daemon, server)

    # Stock OpenCode moves the plan agent's reminder to the latest user message.
    session = server.run_script(sandbox.project, script_calls(), agent="plan")
    server.run_script(sandbox.project, script_calls(), session, agent="plan")
    wait_until(lambda: len(list_breaks(daemon)) == 2)
    assert "message 1 changed after it was sent" in [found.description for found in list_breaks(daemon)]


@pytest.mark.breaks_prefix("system")
def test_version_2(opencode2):
    sandbox = opencode2
    sandbox.add_plugin()
    sandbox.settings["agents"] = {"title": {"model": "mock/summary"}}
    provider = {
        "package": "aisdk:@ai-sdk/anthropic",
        "settings": {"baseURL": f"{sandbox.provider.url}/v1", "apiKey": "not-a-key"},
        "models": {"claude": {"limit": {"context": sandbox.window, "output": 8192}}},
    }
    settings = {"model": "marked/claude", "providers": {"marked": provider}}
    sandbox.write_json(sandbox.project / "opencode.json", settings)
    daemon, server = sandbox.start_daemon(), OpenCode2Server(sandbox)
    subagent_call = Call("subagent", {"description": "Count", "prompt": "Count.", "agent": "general"})
    run_clean_sessions(sandbox, daemon, server, subagent_call)
    assert sandbox.read_warnings() == ""
    check_report(sandbox, daemon, server)


@pytest.mark.extended
@pytest.mark.breaks_prefix("system", "tools", "message")
@pytest.mark.parametrize(
    ("version", "expected_parts"),
    [
        ("opencode", {"date": ["system"], "instructions": ["system"], "mcp": ["tools"]}),
        ("opencode2", {"date": [], "instructions": [], "mcp": ["tools"]}),
    ],
)
def test_stock_breaks_are_reported_without_a_plugin_name(request, version, expected_parts):
    sandbox, parts = request.getfixturevalue(version), {}
    sandbox.add_plugin()
    daemon = sandbox.start_daemon()
    sandbox.environment["TZ"] = "Etc/GMT+12"
    sandbox.run_script(script_calls())

    def resume_session(cause, *calls):
        break_count = len(list_breaks(daemon))
        sandbox.run_script(script_calls(*calls), resume=True)
        parts[cause] = [found.part for found in list_breaks(daemon)[break_count:]]

    sandbox.environment["TZ"] = "Etc/GMT-14"
    resume_session("date")
    (sandbox.project / "AGENTS.md").write_text("Be brief.")
    resume_session("instructions")
    sandbox.add_mcp_server()
    if version == "opencode2":
        sandbox.settings["mcp"]["servers"]["ci"]["codemode"] = False
    resume_session("mcp", sandbox.make_shell_call("sleep 3"))
    assert parts == expected_parts
    assert not any(found.plugins for found in list_breaks(daemon))
