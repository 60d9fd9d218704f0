"""On Claude Code, a repeat references only text that the same request holds."""

import json

import pytest

from cachesafectl.demo.script import Call, Reply, call_tools
from tests.support import repeats
from tests.support.repeats import assert_full_read, assert_repeats_start_anew, create_unique_file

SUBAGENT_CALL = Call("Agent", {"description": "Read", "prompt": "Read.", "run_in_background": False})


@pytest.mark.parametrize("model", [pytest.param("opus", marks=pytest.mark.extended), "claude-sonnet-4-5"])
def test_no_repeat_references_text_that_left_the_context(claude, model):
    sandbox, finished = claude, []
    sandbox.window = 100_000
    sandbox.options.append(f"--model={model}")
    sandbox.add_plugin()
    repeats.install_reference_checker(sandbox)
    daemon, path = sandbox.start_daemon(), create_unique_file(sandbox)

    def script():
        yield from repeats.run_common_checks(sandbox)
        yield from repeats.check_subagent(sandbox, SUBAGENT_CALL)
        yield from assert_full_read(sandbox, path)
        yield from repeats.check_summary_before_first_send(sandbox, filler_count=6)
        yield call_tools(sandbox.make_shell_call("echo the next summary drops the fillers"))
        yield from assert_repeats_start_anew(sandbox, path)
        finished.append(True)

    def resumed_script():
        yield from assert_repeats_start_anew(sandbox, path)
        yield from repeats.check_daemon_restart(sandbox, daemon)

    sandbox.run_script(script())
    assert finished
    sandbox.run_script(resumed_script(), resume=True)


@pytest.mark.extended
def test_nothing_is_repeated_if_the_provider_clears_old_results(claude):
    edits = {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}
    claude.environment["CLAUDE_CODE_EXTRA_BODY"] = json.dumps(edits)
    claude.add_plugin()
    claude.start_daemon()
    path = create_unique_file(claude)

    def script():
        for _ in range(2):
            yield from assert_full_read(claude, path)
            yield call_tools(claude.make_shell_call("echo next"))

    claude.run_script(script())


def test_a_rewind_and_a_clear_start_a_new_context(claude):
    sandbox, path, finished = claude, create_unique_file(claude), []
    sandbox.add_plugin()
    repeats.install_reference_checker(sandbox)
    daemon = sandbox.start_daemon()

    def script():
        yield Reply(text="The next turn is rewound.")
        yield from assert_full_read(sandbox, path)
        yield Reply(text="Done.")
        yield from assert_repeats_start_anew(sandbox, path)
        finished.append("rewind")

    def cleared_script():
        yield from assert_repeats_start_anew(sandbox, path)
        finished.append("clear")

    sandbox.provider.scripts += [script(), cleared_script()]
    sandbox.run_prompts("Start.", "Read.", "/rewind", "Again.", "/clear", "Once more.")
    assert finished == ["rewind", "clear"]
    assert [session.repeats for session in daemon.fetch_status().sessions] == [1, 1]
