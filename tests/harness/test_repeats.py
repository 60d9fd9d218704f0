"""On DSH, a repeat references only text that the same request holds. The checks share one harness."""

from pathlib import Path

import pytest

from cachesafectl.demo.script import Call
from cachesafectl.harnesses.dsh.runner import make_plugin_row
from tests.support import repeats
from tests.support.repeats import assert_full_read, assert_repeats_start_anew, create_unique_file
from tests.support.scripts import list_warnings, script_calls

HISTORY_EDITORS = Path(__file__).with_name("history_editors.mjs")
COMPACTION_ROW = {"id": "compaction-basic", "config": {"thresholdRatio": 0.4}}
"""The same threshold on both versions, far enough below the window that no request overflows."""


def check_manual_summary(sandbox, harness):
    path = create_unique_file(sandbox)
    harness.run_script(
        script_calls(sandbox.make_read_call(path), *repeats.make_filler_calls(sandbox, 2)), "a"
    )
    harness.call_export(HISTORY_EDITORS, "summarizeSession", "a")
    assert harness.run_turn("a", assert_repeats_start_anew(sandbox, path))["kind"] == "completed"


def check_cleared_results(sandbox, harness):
    harness.call_export(HISTORY_EDITORS, "addResultClearer", str(sandbox.root / "clear.json"))
    for mode, is_earlier in (("log", True), ("log", False), ("request", True)):
        harness.run_script(repeats.check_cleared_source(sandbox, mode, is_cleared_earlier=is_earlier))


def check_abort(sandbox, harness):
    call = sandbox.make_read_call(create_unique_file(sandbox))
    harness.call_export(HISTORY_EDITORS, "abortAfterRead", call.arguments["file_path"])
    harness.open_session("aborted")
    assert harness.run_turn("aborted", script_calls(call))["kind"] == "aborted"
    assert harness.run_turn("aborted", script_calls(call))["kind"] == "completed"


@pytest.mark.breaks_prefix("tool_result")
def test_no_repeat_references_text_that_left_the_context(any_sandbox):
    sandbox, path = any_sandbox, create_unique_file(any_sandbox)
    repeats.install_reference_checker(sandbox)
    daemon, harness = sandbox.start_daemon(), sandbox.start_harness(make_plugin_row(), COMPACTION_ROW)
    harness.run_script(repeats.run_common_checks(sandbox))
    harness.run_script(
        repeats.check_subagent(sandbox, Call("subagent", {"description": "Read", "prompt": "Read."}))
    )
    check_manual_summary(sandbox, harness)
    harness.run_script(repeats.check_summary_before_first_send(sandbox, filler_count=5))
    check_cleared_results(sandbox, harness)
    check_abort(sandbox, harness)

    harness.run_script(assert_full_read(sandbox, path), "parent")
    harness.open_session("fork", parent="parent")
    assert harness.run_turn("fork", assert_repeats_start_anew(sandbox, path))["kind"] == "completed"
    assert all("the cache broke" in line for line in list_warnings(harness.child))
    assert (
        sum(len(session.prefix_breaks) for session in daemon.fetch_status().sessions) == 3
    )  # The clearer's.
    harness.stop()

    harness = sandbox.start_harness(make_plugin_row())
    harness.open_session("parent", resume=True)
    assert harness.run_turn("parent", assert_repeats_start_anew(sandbox, path))["kind"] == "completed"
    harness.run_script(repeats.check_daemon_restart(sandbox, daemon))
