"""The prefix audit on pi's provider formats, and on what pi itself does to a session."""

from pathlib import Path

import pytest

from cachesafectl.demo.script import Reply, call_tools
from tests.audit.sessions import SESSION_FACTORIES, create_image, list_breaks, list_outcomes
from tests.support.scripts import script_calls

APIS = (
    *("anthropic-messages", "openai-responses", "google-generative-ai", "google-interactions"),
    *("mistral-conversations", "bedrock-converse-stream", "pi-messages"),
)
"""The sandbox's own model has the chat format. Azure, Codex and Vertex share a format with one of these."""
PARTS = ("tool_result", "tools", "system")


@pytest.fixture
def session():
    session = SESSION_FACTORIES["pi"]()
    with session.sandbox as sandbox:
        session.add_cachesafe()
        sandbox.add_file("extensions/commands.js", Path(__file__).with_name("pi_commands.mjs").read_text())
        sandbox.environment |= {"MOCK_URL": sandbox.provider.url, "MOCK_APIS": " ".join(APIS)}
        sandbox.environment |= {"AWS_BEDROCK_FORCE_HTTP1": "1", "AWS_EC2_METADATA_DISABLED": "true"}
        yield session


@pytest.mark.breaks_prefix(*PARTS)
def test_each_part_is_named_in_each_format(session):
    """The mock provider rejects most of these formats, so this also audits requests without a reply."""
    sandbox = session.sandbox
    session.add_editor()
    sandbox.settings |= {"cacheWarming": "off", "retry": {"enabled": False}}
    daemon, prompts = sandbox.start_daemon(), ["Look."]
    for api in APIS:
        prompts += [
            f"/test-api {api}",
            "Go on.",
            "Go on.",
            "/test-level high",
            "Go on.",
            "/test-level low",
            "Go on.",
        ]
        prompts += [prompt for part in PARTS for prompt in (f"/test-edit {part}", "Go on.")]
        prompts.append(f"/test-restore {' '.join(PARTS)}")
    script = script_calls(sandbox.make_shell_call("seq 9"), sandbox.make_read_call(create_image(sandbox)))
    sandbox.run_script(script, *prompts, f"/test-api {APIS[0]}")
    breaks = list_breaks(daemon)
    assert [(found.provider, found.part) for found in breaks] == [
        (api, part) for api in APIS for part in PARTS
    ]
    assert {found.tool for found in breaks[::3]} == {"bash"}
    assert {found.tool for found in breaks[1::3]} == {"write"}
    assert {found.describe() for found in breaks[2::3]} == {"line 1 of the system prompt changed (by editor)"}
    assert {found.provider for found in breaks if found.is_measured} == {APIS[0]}
    assert all(found.rebilled_tokens < 10_000 for found in breaks[3:])  # The image is 250 KB in base64.


def test_a_clean_session_has_no_break(session):
    sandbox, warming_requests = session.sandbox, []
    sandbox.settings |= {"compaction": {"keepRecentTokens": 1}, "retry": {"baseDelayMs": 1}}
    daemon, handle_request = sandbox.start_daemon(), sandbox.provider.handle_request

    def handle_warming_request(api, session_id, body, is_summary):
        if is_warming := body.get("max_tokens") == 1:
            warming_requests.append(body)
            (sandbox.project / "warm").touch()
        return handle_request(api, session_id, body, is_summary or is_warming)

    def script():
        yield call_tools(sandbox.make_read_call(create_image(sandbox)))
        yield call_tools(sandbox.make_shell_call("timeout 20 sh -c 'until [ -e warm ]; do sleep 0.1; done'"))
        for _ in range(2):
            yield Reply()
            yield call_tools(sandbox.make_shell_call("seq 9"))

    sandbox.provider.handle_request = handle_warming_request
    commands = ("ask Why?", "tools read bash grep", "level high", "branch", "summarize", "copy")
    prompts = [prompt for command in commands for prompt in ("Go on.", f"/test-{command}")]
    process = sandbox.run_script(script(), f"/test-api {APIS[0]}", *prompts)
    assert warming_requests
    assert process.stderr == ""
    # One letter for each step's request: not compared, or unchanged.
    assert sorted(list_outcomes(daemon, sandbox)) == ["n", "nuuuuuunnn"]


@pytest.mark.extended
@pytest.mark.breaks_prefix("tool_result", "tools", "system")
def test_context_edits_and_stock_changes_without_in_history_updates_are_breaks(session):
    sandbox, daemon = session.sandbox, session.sandbox.start_daemon()
    sandbox.add_file(
        "extensions/clearer/index.js",
        """export default (pi) => pi.on('turn_end', ({turnIndex}, {sessionManager}) => {
          const targetId = sessionManager.getBranch().find(({message}) => message?.role === 'toolResult').id
          const edit = {type: 'context_edit', targetId, replacement: {content: 'x'}}
          if (turnIndex === 1) return {entries: [edit]}
        })""",
    )
    sandbox.run_script(
        script_calls(*[sandbox.make_shell_call("seq 9")] * 2), "Look.", "/test-tools read bash"
    )
    (sandbox.project / "AGENTS.md").write_text("Be brief.")
    sandbox.run_script(script_calls(), "/test-tools read bash", resume=True)
    breaks = list_breaks(daemon)
    assert [found.part for found in breaks] == ["tool_result", "tools", "system"]
    assert (breaks[0].plugins, breaks[2].plugins) == (["clearer"], [])
