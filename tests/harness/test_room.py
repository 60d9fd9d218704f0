"""The context usage that the plugin reports, and the daemon's use of the remaining tokens (`room`)."""

import random

import msgspec
import pytest

from cachesafe.wire import ContextUsage
from cachesafectl.demo.script import call_tools
from cachesafectl.harnesses.dsh.runner import (
    MAX_OUTPUT_TOKENS,
    make_plugin_row,
    make_read_call,
    make_shell_call,
)
from cachesafed.dialects import get_dialect
from tests.support.fake_daemon import respond_after_hello, respond_with, run_fake_daemon
from tests.support.harnesses import (
    CURRENT_DSH_VERSION,
    IN_HARNESS_MODULE,
    find_log_path,
    get_result_text,
    install_dsh,
    list_replacements,
)
from tests.support.scripts import (
    create_source_file,
    list_warnings,
    make_large_output_call,
    make_ranged_read_call,
    script_calls,
    wait_until,
)

CUSTOM_COMPACTION_CONFIG = {
    "thresholdRatio": 0.9,
    "modelPolicies": [{"provider": "deepseek-official", "model": "deepseek-flash", "thresholdRatio": 0.3}],
}
THRESHOLD_CASES = {
    # The context window, the compaction row's patch, and the expected thresholds on 0.2.1 and 0.1.5.
    "1M": (1_000_000, {}, 800_000, 800_000),
    "128K": (128_000, {}, 128_000 - MAX_OUTPUT_TOKENS - 65_536, 102_400),
    "64K": (64_000, {}, 64_000 - MAX_OUTPUT_TOKENS, 51_200),
    "custom ratio": (1_000_000, {"config": CUSTOM_COMPACTION_CONFIG}, 300_000, 300_000),
    "not automatic": (200_000, {"config": {"auto": False}}, *[200_000 - MAX_OUTPUT_TOKENS] * 2),
}


@pytest.mark.parametrize(
    ("window", "patch", "current_threshold", "previous_threshold"),
    THRESHOLD_CASES.values(),
    ids=THRESHOLD_CASES,
)
def test_the_dialect_computes_the_room_from_what_the_plugin_sends(
    any_sandbox, window, patch, current_threshold, previous_threshold
):
    sandbox, params_by_method = any_sandbox, {"first_pass": [], "record": []}

    def handle_request(request):
        params = request["params"]
        params_by_method.get(request["method"], []).append(params)
        seq = params["events"][-1]["seq"] + 1 if "events" in params else 0
        return respond_with(
            {"content": None, "reason": "small", "next_seq": seq, "prune": False, "state": "delivered"}
            | {"refusal": None}
        )(request)

    def script():
        yield call_tools(
            make_large_output_call(sandbox, 9000),
            make_large_output_call(sandbox, 9000),
            text="Now for the invoices.",
        )
        yield call_tools(make_large_output_call(sandbox, 60_000))
        yield call_tools(make_shell_call("printf 😀😀"))

    sandbox.set_context_window(window)
    with run_fake_daemon(sandbox.environment["CACHESAFE_SOCKET"], respond_after_hello(handle_request)):
        harness = sandbox.start_harness(make_plugin_row(), {"id": "compaction-basic", **patch})
        harness.call_export(IN_HARNESS_MODULE, "recordTokenCounts")
        harness.open_session("s")
        harness.run_turn("s", script(), text=f"Fix the totals. {'x' * 5000} Thanks.")
        token_counts = harness.call_export(IN_HARNESS_MODULE, "getTokenCounts")
        harness.stop()
    first_call, parallel_call, later_call, small_call = params_by_method["first_pass"]
    threshold = (
        current_threshold if sandbox.executable == install_dsh(CURRENT_DSH_VERSION) else previous_threshold
    )
    contexts = [
        msgspec.convert(call["context"], ContextUsage) for call in (first_call, parallel_call, later_call)
    ]
    assert list(map(get_dialect("dsh").compute_room, contexts)) == [
        threshold - token_counts[n] for n in (0, 0, 2)
    ]
    assert first_call["step"] == parallel_call["step"] < later_call["step"]
    assert later_call["user_text"].startswith("Fix the totals.")
    assert later_call["assistant_text"].endswith("Now for the invoices.")
    assert 45_000 < later_call["stock_chars"] <= 50_000
    assert not {"user_text", "context", "stock_chars"} & small_call.keys()
    events = [event for record in params_by_method["record"] for event in record["events"]]
    assert [event["chars"] for event in events if "chars" in event][-1] == 2
    assert {event["usage"]["provider"] for event in events if "usage" in event} == {"deepseek-official"}


def make_document_and_log_calls(sandbox):
    source_file, markdown_file, diff_file = (
        create_source_file(sandbox),
        sandbox.project / "guide.md",
        sandbox.project / "change.diff",
    )
    markdown_file.write_text(
        "".join(
            f"## Region {n}\n\nOrders from zone {n} are taxed when they ship, and the invoice shows the rate"
            " that applied on that day. See the table below for the exceptions.\n\n- Books are exempt.\n\n"
            for n in range(110)
        )
    )
    added_lines = "".join(f"+{line}\n" for line in source_file.read_text().splitlines())
    diff_file.write_text(
        f"diff --git a/app.py b/app.py\n--- /dev/null\n+++ b/app.py\n@@ -0,0 +1,500 @@\n{added_lines}"
    )
    log_command = 'for n in $(seq 400); do echo "2026-01-01 12:00:00 INFO served request $n in 3 ms"; done'
    return (
        make_read_call(source_file),
        make_shell_call(f"cat {diff_file}"),
        make_read_call(markdown_file),
        make_shell_call(f"cat {create_source_file(sandbox, 'other.py')}"),
        make_shell_call(log_command),
    )


@pytest.mark.parametrize("window", [1_000_000, pytest.param(64_000, marks=pytest.mark.extended), 32_000])
def test_documents_are_cut_only_on_small_windows_and_logs_always(any_sandbox, window):
    sandbox, results = any_sandbox, []
    sandbox.set_context_window(window)
    daemon = sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row())
    harness.run_script(script_calls(*make_document_and_log_calls(sandbox), into=results))
    assert ["[INCOMPLETE" in result for result in results] == [*[window < 1_000_000] * 4, True]
    wait_until(lambda: daemon.fetch_status().harnesses[0].knows_room)


def test_an_unknown_context_window_causes_document_cuts_and_is_reported(sandbox):
    sandbox.set_context_window(1_000_000)
    daemon, results = sandbox.start_daemon(), []
    harness = sandbox.start_harness(make_plugin_row())
    harness.call_export(IN_HARNESS_MODULE, "hideContextWindow")
    harness.run_script(script_calls(make_read_call(create_source_file(sandbox)), into=results))
    assert "[INCOMPLETE" in results[0]
    wait_until(lambda: daemon.fetch_status().harnesses[0].knows_room is False)


@pytest.mark.parametrize("window", [pytest.param(64_000, marks=pytest.mark.extended), 32_000])
def test_a_typical_session_on_a_small_window_needs_no_last_resort(any_sandbox, window, request):
    sandbox, rng = any_sandbox, random.Random(1)

    def script():
        for step in range(request.config.getoption("--steps")):
            path = create_source_file(sandbox, f"part_{step}.py")
            ranged_read = make_read_call(path, offset=rng.randrange(2, 200), limit=rng.randrange(40, 300))
            call = rng.choice(
                [
                    make_read_call(path),
                    ranged_read,
                    make_large_output_call(sandbox),
                    make_shell_call("ls | tail"),
                    make_shell_call(f"head -30 {path}"),
                ]
            )
            yield call_tools(call, text="I will look at the next part. " * rng.randrange(1, 12))

    sandbox.set_context_window(window)
    daemon = sandbox.start_daemon()
    child = sandbox.run_script(script(), make_plugin_row())
    assert sandbox.provider.bill.summary_count > 0
    assert daemon.fetch_status().sessions[0].last_resort_cuts == 0
    assert not sandbox.provider.bill.rewritten_call_ids
    assert list_warnings(child) == []


def test_at_the_compaction_threshold_the_guard_cuts_a_fresh_uncut_document(sandbox):
    sandbox.set_context_window(200_000)
    daemon, results = sandbox.start_daemon(), []
    ranged_reads = [make_ranged_read_call(sandbox, 40_000) for _ in range(11)]
    sandbox.run_script(
        script_calls((make_read_call(create_source_file(sandbox)), *ranged_reads), into=results),
        make_plugin_row(),
    )
    (replacement,) = list_replacements(find_log_path(sandbox))
    assert "[INCOMPLETE" in get_result_text(replacement) == results[0]
    assert daemon.fetch_status().sessions[0].last_resort_cuts == 0
