"""Context overflows from which stock recovers, so cachesafe must too."""

import signal

import pytest

from cachesafectl.harnesses.dsh.runner import make_plugin_row
from tests.support.harnesses import find_log_path, get_result_text, list_replacements
from tests.support.notices import parse_original_path
from tests.support.scripts import list_warnings, make_large_data_call, make_ranged_read_call, script_calls

COMPLETED = {"kind": "completed"}


def script_six_parallel_reads(sandbox):
    return script_calls(tuple(make_ranged_read_call(sandbox, 42_000) for _ in range(6)))


def assert_last_resort_applied(sandbox, daemon):
    replacements = list_replacements(find_log_path(sandbox))
    assert sandbox.provider.bill.overflow_count
    assert daemon.fetch_status().sessions[0].last_resort_cuts == len(replacements) > 0
    assert all(parse_original_path(get_result_text(event)).exists() for event in replacements)
    assert [found.part for found in daemon.fetch_status().sessions[0].prefix_breaks] == ["tool_result"]


@pytest.mark.breaks_prefix("tool_result")
def test_six_parallel_read_backs_recover(any_sandbox):
    any_sandbox.set_context_window(80_000)
    daemon = any_sandbox.start_daemon()
    child = any_sandbox.run_script(script_six_parallel_reads(any_sandbox), make_plugin_row())
    assert_last_resort_applied(any_sandbox, daemon)
    assert "last resort" in list_warnings(child)[0]


@pytest.mark.breaks_prefix("tool_result")
@pytest.mark.extended
def test_six_parallel_results_recover_on_web_without_the_first_pass(sandbox):
    sandbox.window, sandbox.provider.max_tokens = 1_000_000, 80_000
    daemon = sandbox.start_daemon()
    sandbox.run_script(
        script_calls(tuple(make_large_data_call(sandbox, 42_000) for _ in range(6))),
        make_plugin_row(firstPass=False),
        profile="web",
    )
    assert_last_resort_applied(sandbox, daemon)


@pytest.mark.breaks_prefix("tool_result")
@pytest.mark.extended
def test_history_resumed_onto_a_smaller_window_recovers(any_sandbox):
    sandbox = any_sandbox
    sandbox.set_context_window(1_000_000)
    daemon = sandbox.start_daemon()
    sandbox.run_script(
        script_calls(*(make_ranged_read_call(sandbox, 42_000) for _ in range(12))), make_plugin_row()
    )
    sandbox.set_context_window(90_000)
    harness = sandbox.start_harness(make_plugin_row())
    harness.open_session("scripted", resume=True)
    assert harness.run_turn("scripted") == COMPLETED
    assert_last_resort_applied(sandbox, daemon)


@pytest.mark.parametrize("rows", [[], [make_plugin_row()]], ids=["stock", "cachesafe"])
@pytest.mark.breaks_prefix("tool_result")
def test_a_session_that_fits_only_at_the_stock_size_recovers(sandbox, rows):
    """Forty guided cuts are too large for this window, and forty stock ones are not."""
    sandbox.window, sandbox.provider.max_tokens = 1_000_000, 84_000
    sandbox.start_daemon()
    sandbox.run_script(script_calls(tuple(make_large_data_call(sandbox) for _ in range(40))), *rows)
    assert len(list_replacements(find_log_path(sandbox))) == 40


def test_the_harness_recovery_runs_before_the_last_resort(sandbox):
    sandbox.window, sandbox.provider.max_tokens = 1_000_000, 60_000
    sandbox.start_daemon()
    sandbox.run_script(script_calls(*(make_ranged_read_call(sandbox) for _ in range(12))), make_plugin_row())
    assert sandbox.provider.bill.overflow_count
    assert list_replacements(find_log_path(sandbox)) == []


@pytest.mark.parametrize(
    "is_suspended", [False, pytest.param(True, marks=pytest.mark.extended)], ids=["absent", "suspended"]
)
@pytest.mark.breaks_prefix("tool_result")
def test_an_overflow_with_the_daemon_down_logs_a_warning_and_the_next_turn_recovers(
    any_sandbox, is_suspended
):
    sandbox = any_sandbox
    sandbox.set_context_window(80_000)
    if is_suspended:
        daemon = sandbox.start_daemon()
        daemon.process.send_signal(signal.SIGSTOP)
    harness = sandbox.start_harness(make_plugin_row())
    harness.open_session("s")
    assert (
        harness.run_turn("s", script_six_parallel_reads(sandbox))["error"]["code"]
        == "CONTEXT_WINDOW_EXCEEDED"
    )
    assert "send another message" in list_warnings(harness.child)[-1]
    assert list_replacements(find_log_path(sandbox)) == []
    if is_suspended:
        daemon.process.send_signal(signal.SIGCONT)
    else:
        daemon = sandbox.start_daemon()
    assert harness.run_turn("s") == COMPLETED
    assert not sandbox.provider.bill.rewritten_call_ids or daemon.fetch_status().sessions[0].last_resort_cuts
