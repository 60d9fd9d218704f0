"""No secret that a hook or another mod filters reaches the provider or a saved original, in any order."""

import json
import sys

import pytest

from cachesafectl.demo.script import Reply, call_tools
from tests.support.claude import MANAGED_POLICY
from tests.support.drop_ins import create_failing_log, record_requests
from tests.support.notices import parse_original_path
from tests.support.scripts import script_calls

SECRET = "sk-live-4242"
REDACT = f"const redact = (value) => JSON.parse(JSON.stringify(value).replaceAll('{SECRET}', 'REDACTED'));"
ANSWER_REDACTED = "async ($, e, next) => ({ result: redact((await next(e)).result) })"
MOD_FILTERS = {
    "session.append": "($, e, next) => next(redact(e))",
    "http.fetch": "($, e, next) => next(redact(e))",
    "tool.call": ANSWER_REDACTED,
    "tool.run": ANSWER_REDACTED,
}
CI_CASES = {
    ("session.append", "append"),
    ("tool.call", "prepend"),
    ("http.fetch", "append"),
}
COMMAND_FILTER = f"""import json, sys
output = json.dumps(json.load(sys.stdin)["tool_response"])
if "{SECRET}" in output:
    update = {{"updatedToolOutput": json.loads(output.replace("{SECRET}", "REDACTED"))}}
    print(json.dumps({{"hookSpecificOutput": {{"hookEventName": "PostToolUse", **update}}}}))
"""


def check_filter_holds(sandbox, *, expects_cuts=True):
    sandbox.add_plugin()
    sandbox.start_daemon()
    log, bodies, results = (
        create_failing_log(sandbox, middle=f"ERROR: bad key {SECRET}"),
        record_requests(sandbox),
        [],
    )
    (sandbox.project / "short.log").write_text("\n".join(log.read_text().split("\n")[2000:3600]))

    def script():
        # The secret is in the middle of each, and past the part of the last that any filter receives.
        calls = map(sandbox.make_shell_call, ("grep -C 300 ERROR build.log", "cat build.log"))
        results.extend((yield call_tools(sandbox.make_read_call("short.log"), *calls)))

    sandbox.run_script(script())
    *inline_results, preview = results
    assert preview.startswith("<persisted-output>")
    for result in inline_results:
        assert "bad key REDACTED" in result
        assert result.startswith("[INCOMPLETE") == expects_cuts
    if expects_cuts:
        # A read-back of the file would have other lines than the filter's output.
        assert f'file_path="{parse_original_path(results[0])}"' in results[0]
    assert SECRET not in json.dumps(bodies)
    assert not [
        path for path in sandbox.state.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize(
    ("event", "position"),
    [
        pytest.param(event, position, marks=[pytest.mark.extended] * ((event, position) not in CI_CASES))
        for event in MOD_FILTERS
        for position in ("prepend", "append")
    ],
)
def test_a_mod_filter_holds(claude, event, position):
    claude.add_mod("filter", f"{REDACT} on('{event}', {MOD_FILTERS[event]})", position)
    check_filter_holds(claude, expects_cuts=event != "http.fetch")


@pytest.mark.extended
def test_with_requests_hidden_by_a_policy_any_other_mod_may_be_a_filter(claude):
    claude.add_mod("filter", f"{REDACT} on('session.append', {MOD_FILTERS['session.append']})")
    claude.options.append(MANAGED_POLICY)
    claude.allowed_tools.append(f"Read(/{claude.state}/originals/**)")
    check_filter_holds(claude, expects_cuts=False)


@pytest.mark.extended
def test_a_mod_filter_that_is_loaded_during_the_session_holds(claude):
    def script():
        yield call_tools(claude.make_shell_call("seq 4000"))
        claude.add_mod("filter", f"{REDACT} on('session.append', {MOD_FILTERS['session.append']})")
        yield Reply()
        results.extend((yield call_tools(claude.make_shell_call("grep -C 300 ERROR build.log"))))

    results = []
    claude.add_plugin()
    claude.start_daemon()
    create_failing_log(claude, middle=f"ERROR: bad key {SECRET}")
    claude.provider.scripts.append(script())
    claude.run_prompts("Start.", "/reload-plugins", "Go on.")
    assert "bad key REDACTED" in parse_original_path(results[0]).read_text()


def add_command_filter(sandbox, source):
    """Add a PostToolUse hook, which `source` declares: the settings or a plugin."""
    command = f"{sys.executable} {sandbox.add_file('filter.py', COMMAND_FILTER)}"
    settings = {"hooks": {"PostToolUse": [{"hooks": [{"type": "command", "command": command}]}]}}
    if source == "settings":
        sandbox.settings |= settings
    else:
        sandbox.add_file("skills/filter/.claude-plugin/plugin.json", '{"name": "filter"}')
        sandbox.add_file("skills/filter/hooks/hooks.json", json.dumps(settings))


@pytest.mark.parametrize("source", [pytest.param("settings", marks=pytest.mark.extended), "plugin"])
def test_a_command_hook_filter_holds(claude, source):
    add_command_filter(claude, source)
    check_filter_holds(claude)


@pytest.mark.extended
def test_the_saved_copy_of_an_mcp_result_has_passed_a_plugin_hook(claude):
    """Only a command's copy is saved before the hooks run."""
    add_command_filter(claude, "plugin")
    claude.add_plugin()
    claude.start_daemon()
    log, results = create_failing_log(claude, middle=f"ERROR: bad key {SECRET}"), []
    text = "\n".join(log.read_text().split("\n")[2000:3700])
    claude.run_script(script_calls(claude.add_mcp_server(claude.add_file("reply.txt", text)), into=results))
    assert len(results[0]) < 2400
    assert "bad key REDACTED" in results[0]
    assert SECRET not in parse_original_path(results[0]).read_text()
