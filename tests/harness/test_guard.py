import random

import pytest

from cachesafectl.demo.script import Call, call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_shell_call
from tests.support.cli import run_cli, run_cli_json
from tests.support.driver import DrivenDshSandbox
from tests.support.harnesses import (
    CURRENT_DSH_VERSION,
    IN_HARNESS_MODULE,
    PREVIOUS_DSH_VERSION,
    find_log_path,
    get_result_text,
    install_dsh,
    list_replacements,
    read_events,
)
from tests.support.notices import parse_original_path
from tests.support.scripts import (
    list_warnings,
    make_large_output_call,
    script_calls,
    script_until_pressure,
    wait_until,
)


@pytest.fixture(
    params=[
        (CURRENT_DSH_VERSION, "web"),
        (CURRENT_DSH_VERSION, "sdk"),
        (CURRENT_DSH_VERSION, "headless"),
        (PREVIOUS_DSH_VERSION, "sdk"),
    ],
    ids="-".join,
)
def sandbox_and_profile(request):
    version, profile = request.param
    with DrivenDshSandbox(install_dsh(version), window=128_000) as sandbox:
        yield sandbox, profile


@pytest.mark.extended
def test_stock_rewrites_delivered_results(sandbox_and_profile):
    sandbox, profile = sandbox_and_profile
    sandbox.run_script(script_until_pressure(sandbox), profile=profile)
    assert sandbox.provider.bill.rewritten_call_ids


@pytest.mark.parametrize("first_pass", [pytest.param(True, marks=pytest.mark.extended), False])
def test_the_guard_refuses_rewrites_of_delivered_results(sandbox_and_profile, first_pass):
    sandbox, profile = sandbox_and_profile
    daemon = sandbox.start_daemon()
    child = sandbox.run_script(
        script_until_pressure(sandbox), make_plugin_row(firstPass=first_pass), profile=profile
    )
    (session,) = daemon.fetch_status().sessions
    events = read_events(find_log_path(sandbox))
    assert not sandbox.provider.bill.rewritten_call_ids
    assert session.refused_rewrites > 0
    assert session.head == events[-1]["seq"]
    assert session.delivered_watermark == max(e["seq"] for e in events if e["type"] == "assistant/message")
    assert list_warnings(child) == []


def test_without_a_daemon_results_are_unchanged_and_one_warning_is_logged(sandbox_and_profile):
    sandbox, profile = sandbox_and_profile
    results = []
    child = sandbox.run_script(
        script_until_pressure(sandbox, into=results), make_plugin_row(), profile=profile
    )
    assert list_replacements(find_log_path(sandbox)) == []
    assert min(map(len, results)) >= 18_000
    (warning,) = list_warnings(child)
    assert "cachesafectl doctor" in warning


@pytest.mark.extended
def test_without_the_first_pass_the_guard_cuts_fresh_results_and_the_session_resumes(any_sandbox):
    sandbox = any_sandbox
    daemon = sandbox.start_daemon()
    sandbox.run_script(
        script_calls(*(make_large_output_call(sandbox) for _ in range(20))), make_plugin_row(firstPass=False)
    )
    pruned = list_replacements(find_log_path(sandbox))
    assert pruned
    assert all(len(parse_original_path(get_result_text(event)).read_text()) == 18_000 for event in pruned)
    assert daemon.fetch_status().sessions[0].cuts == len(pruned)
    harness = sandbox.start_harness(make_plugin_row(firstPass=False))
    harness.open_session("scripted", resume=True)
    assert harness.run_turn("scripted", script_until_pressure(sandbox, steps=8)) == {"kind": "completed"}
    assert not sandbox.provider.bill.rewritten_call_ids


def test_prune_content_matches_the_stock_pruner(any_sandbox, daemon):
    rng = random.Random(2)

    def generate_block():
        if rng.random() < 0.25:
            return {"type": "image", "attachment": {"attachmentId": str(rng.random())}}
        return {
            "type": "text",
            "text": "".join(rng.choices("ab\n汉😀𝒳", k=rng.choice([0, 1, 7, 40, 90]))),
            "extra": 1,
        }

    def generate_case():
        head, tail = rng.choice([0, 1, 7, 40, 41]), rng.choice([0, 1, 7, 40])
        config = {
            "thresholdChars": head + 39 + tail + rng.choice([0, 1, 50]),
            "headChars": head,
            "tailChars": tail,
        }
        return {"content": [generate_block() for _ in range(rng.randrange(9))], "config": config}

    cases = [generate_case() for _ in range(1500)]
    expected = any_sandbox.start_harness().call_export(IN_HARNESS_MODULE, "computeStockCuts", cases)
    assert [daemon.call("prune_content", **case)["content"] for case in cases] == expected
    assert 300 < expected.count(None) < 1200


def test_a_fork_does_not_rewrite_results_delivered_in_its_parent(any_sandbox):
    sandbox = any_sandbox
    daemon = sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row())
    harness.open_session("parent")
    harness.run_turn("parent", script_until_pressure(sandbox, steps=6))
    harness.open_session("fork", parent="parent")
    harness.run_turn("fork", script_until_pressure(sandbox, steps=20))
    harness.stop()
    assert list_replacements(find_log_path(sandbox, "fork")) == []
    assert {s.session: s.refused_rewrites > 0 for s in daemon.fetch_status().sessions} == {
        "parent": False,
        "fork": True,
    }


@pytest.mark.parametrize("profile", ["sdk", pytest.param("web", marks=pytest.mark.extended)])
def test_parallel_subagents_are_guarded(sandbox, profile):
    daemon = sandbox.start_daemon()
    sandbox.provider.scripts += [script_until_pressure(sandbox, steps=12) for _ in range(3)]
    subagent_call = Call("subagent", {"description": "Look", "prompt": "Look at the output."})
    sandbox.run_script(script_calls((subagent_call,) * 3), make_plugin_row(), profile=profile)
    assert not sandbox.provider.bill.rewritten_call_ids
    assert sum(session.refused_rewrites > 0 for session in daemon.fetch_status().sessions) == 3


@pytest.mark.parametrize("update_step", [1, 5, None], ids=["earlier", "in the same step", "never"])
def test_a_fresh_result_is_not_replaced_if_that_would_merge_a_prompt_update(sandbox, update_step):
    sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row(firstPass=False))
    harness.call_export(
        IN_HARNESS_MODULE, "addPromptSectionWhenFileExists", str(sandbox.root / "update-prompt")
    )

    def script():
        for step in range(6):
            if step == update_step:
                (sandbox.root / "update-prompt").touch()
            yield call_tools(
                make_large_output_call(sandbox, 45_000) if step == 5 else make_shell_call("echo ok"),
                text="thinking " * 2200,
            )

    harness.open_session("s")
    harness.run_turn("s", script())
    harness.stop()
    assert len(list_replacements(find_log_path(sandbox))) == (1 if update_step is None else 0)
    assert sandbox.provider.bill.summary_count == (0 if update_step is None else 1)


@pytest.mark.extended
def test_unloading_restores_the_pruner_and_reloading_overrides_it_again(any_sandbox):
    sandbox = any_sandbox
    sandbox.start_daemon()
    harness = sandbox.start_harness()
    harness.open_session("s")
    harness.run_turn("s", script_until_pressure(sandbox, steps=4))
    for _ in range(2):
        harness.call_export(IN_HARNESS_MODULE, "loadPlugin")
        harness.run_turn("s", script_until_pressure(sandbox, steps=16))
        assert harness.call_export(IN_HARNESS_MODULE, "isPrunerOverridden")
        harness.call_export(IN_HARNESS_MODULE, "unloadPlugin")
        assert not harness.call_export(IN_HARNESS_MODULE, "isPrunerOverridden")
    assert not sandbox.provider.bill.rewritten_call_ids
    harness.run_turn("s", script_until_pressure(sandbox))
    assert sandbox.provider.bill.rewritten_call_ids


def test_a_reload_in_the_middle_of_a_step_leaves_no_step_unguarded(sandbox):
    sandbox.start_daemon()
    harness = sandbox.start_harness()
    harness.call_export(IN_HARNESS_MODULE, "reloadPluginInEachStep")
    harness.open_session("s")
    harness.run_turn("s", script_until_pressure(sandbox, steps=12))
    assert sandbox.provider.bill.summary_count
    assert not sandbox.provider.bill.rewritten_call_ids
    harness.call_export(IN_HARNESS_MODULE, "unloadPlugin")
    assert not harness.call_export(IN_HARNESS_MODULE, "isPrunerOverridden")


def test_only_one_of_two_plugin_instances_is_active_and_the_second_replaces_the_first(sandbox):
    daemon = sandbox.start_daemon()
    harness = sandbox.start_harness()
    harness.open_session("s")
    for _ in range(2):
        harness.call_export(IN_HARNESS_MODULE, "loadPlugin", {"verbose": True})
    harness.run_turn("s", script_calls(make_large_output_call(sandbox)))
    assert len(daemon.fetch_status().harnesses) == 1
    harness.call_export(IN_HARNESS_MODULE, "unloadPlugin")
    harness.run_turn("s", script_calls(make_large_output_call(sandbox)))
    assert ["cut a result of bash: 18000 to" in line for line in list_warnings(harness.child)] == [True, True]
    assert harness.call_export(IN_HARNESS_MODULE, "isPrunerOverridden")


def test_an_invalid_config_is_reported_at_startup_and_the_guard_fails_closed(sandbox):
    sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row(headChars=9000))
    assert "headChars (9000)" in wait_until(lambda: list_warnings(harness.child))[0]
    harness.open_session("s")
    harness.run_turn("s", script_until_pressure(sandbox, steps=12))
    assert "cutting and pruning nothing" in run_cli(sandbox, "status").stdout
    assert list_replacements(find_log_path(sandbox)) == []
    assert len(list_warnings(harness.child)) == 1


@pytest.mark.parametrize(
    ("config", "fault_injector", "expected_guard"),
    [
        ({}, None, "guarded"),
        ({"guardedPruner": False}, None, "off"),
        ({}, "removePruneSession", "unsupported"),
    ],
)
def test_status_reports_the_actual_guard_state(sandbox, config, fault_injector, expected_guard):
    def get_guard_states():
        status = run_cli_json(sandbox, "status")
        return [harness["guard"] for harness in status["harnesses"]], [s["guard"] for s in status["sessions"]]

    sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row(**config))
    wait_until(lambda: get_guard_states() == ([None], []))
    if fault_injector:
        harness.call_export(IN_HARNESS_MODULE, fault_injector)
    harness.open_session("s")
    harness.run_turn("s", script_calls(make_shell_call("true")))
    wait_until(lambda: get_guard_states() == ([expected_guard], [expected_guard]))
    assert any("NOT GUARDED" in line for line in list_warnings(harness.child)) == bool(fault_injector)
    harness.child.kill()
    wait_until(lambda: get_guard_states() == ([], [None]))
