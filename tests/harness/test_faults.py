"""Under any failure: no delivered result is replaced, no tool call fails, and every cut has its original."""

import json
import random
import resource
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cachesafectl.demo.processes import DaemonProcess, SandboxError
from cachesafectl.demo.script import call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_shell_call
from tests.support.driver import DrivenDshSandbox
from tests.support.fake_daemon import (
    HELLO_RESULT,
    INVALID_RESPONSES,
    respond_after_hello,
    respond_with,
    run_fake_daemon,
)
from tests.support.harnesses import (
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
    make_ranged_read_call,
    script_calls,
    script_until_pressure,
    wait_until,
)

REQUEST_START_TYPES = ("step/start", "compaction/start", "session/end-seed")


def assert_invariants(sandbox, session="*", since_seq=0):
    assert not sandbox.provider.bill.rewritten_call_ids
    watermark = -1
    for event in read_events(find_log_path(sandbox, session)):
        if event["type"] in REQUEST_START_TYPES:
            watermark = event["seq"]
        elif event["type"] == "tool/result" and event["seq"] >= since_seq:
            assert event["surfaceOp"] == "append" or event["surfaceOp"]["startSeq"] > watermark
            assert '"isError": true' not in json.dumps(event)
            if get_result_text(event).startswith("[INCOMPLETE"):
                assert len(parse_original_path(get_result_text(event)).read_text()) == 18_000


def is_large_result_cut(sandbox):
    """Make a call with a large result, and return whether that result was cut."""
    (text,) = yield call_tools(make_large_output_call(sandbox))
    return text.startswith("[INCOMPLETE")


@pytest.mark.parametrize("first_pass", [True, pytest.param(False, marks=pytest.mark.extended)])
def test_invariants_hold_when_the_daemon_is_killed_at_random_moments(sandbox, request, first_pass):
    rng, cut_flags = random.Random(5), []

    def kill_repeatedly():
        for _ in range(request.config.getoption("--kills")):
            daemon = DaemonProcess(sandbox.environment, sandbox.root)
            if rng.random() < 0.8:  # Otherwise, kill it during startup.
                daemon.wait_until_ready()
            time.sleep(rng.uniform(0, 0.5))
            daemon.kill()

    def script():
        with ThreadPoolExecutor(1) as pool:
            kill_future = pool.submit(kill_repeatedly)
            while not kill_future.done() or len(cut_flags) < 12:
                cut_flags.append((yield from is_large_result_cut(sandbox)))
            kill_future.result()

    sandbox.run_script(script(), make_plugin_row(firstPass=first_pass))
    assert_invariants(sandbox)
    assert set(cut_flags) == {True, False} or not first_pass
    assert sandbox.start_daemon().fetch_status().daemon.warnings == []


def test_a_suspended_daemon_times_out_once_and_a_restarted_one_is_used_immediately(sandbox):
    daemon, cut_flags = sandbox.start_daemon(), []

    def script():
        cut_flags.append((yield from is_large_result_cut(sandbox)))
        daemon.process.send_signal(signal.SIGSTOP)
        for _ in range(10):
            cut_flags.append((yield from is_large_result_cut(sandbox)))
        daemon.kill()
        restarted_daemon = sandbox.start_daemon()
        wait_until(lambda: restarted_daemon.fetch_status().harnesses)
        cut_flags.append((yield from is_large_result_cut(sandbox)))

    child = sandbox.run_script(script(), make_plugin_row())
    assert cut_flags == [True, *[False] * 10, True]
    assert ["no response within 1000 ms" in line for line in list_warnings(child)] == [True]
    assert_invariants(sandbox)


def test_a_slow_daemon_is_not_called_for_every_result(sandbox):
    def respond_slowly(request):
        time.sleep(0.6)
        return respond_with({"content": [{"type": "text", "text": "late"}], "reason": "cut", "next_seq": 0})(
            request
        )

    results = []
    with run_fake_daemon(
        sandbox.environment["CACHESAFE_SOCKET"], respond_after_hello(respond_slowly)
    ) as methods:
        child = sandbox.run_script(
            script_until_pressure(sandbox, steps=12, into=results), make_plugin_row(timeoutMs=300)
        )
    assert "late" not in results
    assert len(methods) <= 3
    assert len(list_warnings(child)) == 1


INVALID_HANDLERS = INVALID_RESPONSES | {"unsupported protocol": respond_with(HELLO_RESULT | {"protocol": 2})}


@pytest.mark.parametrize(
    "handler",
    [
        pytest.param(handler, id=name, marks=[pytest.mark.extended] * (index > 1))
        for index, (name, handler) in enumerate(INVALID_HANDLERS.items())
    ],
)
def test_invalid_responses_leave_results_unchanged(sandbox, handler):
    results = []
    with run_fake_daemon(sandbox.environment["CACHESAFE_SOCKET"], handler):
        child = sandbox.run_script(script_until_pressure(sandbox, steps=10, into=results), make_plugin_row())
    assert min(map(len, results)) >= 18_000
    assert list_replacements(find_log_path(sandbox)) == []
    assert len(list_warnings(child)) == 1


def test_each_outage_logs_one_warning_and_the_ledger_is_backfilled(sandbox):
    cut_flags, daemons = [], []

    def script():
        for _ in range(2):
            cut_flags.append((yield from is_large_result_cut(sandbox)))
            daemons.append(sandbox.start_daemon())
            cut_flags.append((yield from is_large_result_cut(sandbox)))
            daemons[-1].kill()
        yield call_tools(make_shell_call("true"))

    harness = sandbox.start_harness(make_plugin_row())
    harness.open_session("s")
    harness.run_turn("s", script())
    assert cut_flags == [False, True, False, True]
    assert len(list_warnings(harness.child)) == 3
    (sandbox.state / "ledger.sqlite3").write_bytes(b"corrupt" * 1000)
    (sandbox.state / "ledger.sqlite3-wal").unlink()
    daemon, head = sandbox.start_daemon(), read_events(find_log_path(sandbox))[-1]["seq"]
    wait_until(lambda: [session.head for session in daemon.fetch_status().sessions] == [head])
    assert_invariants(sandbox)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_results_are_uncut_while_disk_writes_fail(sandbox):
    daemon, cut_flags = sandbox.start_daemon(), []

    def script():
        for max_file_size in (0, 0, resource.RLIM_INFINITY):
            resource.prlimit(
                daemon.process.pid, resource.RLIMIT_FSIZE, (max_file_size, resource.RLIM_INFINITY)
            )
            yield from script_until_pressure(sandbox, steps=3)
            cut_flags.append((yield from is_large_result_cut(sandbox)))

    child = sandbox.run_script(script(), make_plugin_row())
    assert cut_flags == [False, False, True]
    assert len(list_warnings(child)) == 1
    assert_invariants(sandbox)


def test_an_unwritable_originals_directory_logs_one_warning(sandbox):
    sandbox.start_daemon()
    (sandbox.state / "originals").symlink_to("/dev/null/read-only")
    results = []
    child = sandbox.run_script(
        script_calls(
            make_large_output_call(sandbox),
            make_shell_call("true"),
            make_large_output_call(sandbox),
            into=results,
        ),
        make_plugin_row(),
    )
    assert len(results[0]) == len(results[2]) == 18_000
    assert ["cannot save originals" in line for line in list_warnings(child)] == [True]


def test_the_daemon_recovers_when_the_state_directory_is_deleted_mid_session(sandbox):
    daemon = sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row())
    harness.open_session("s")
    harness.run_turn("s", script_until_pressure(sandbox, steps=4))
    deletion_seq = read_events(find_log_path(sandbox))[-1]["seq"]
    shutil.rmtree(sandbox.state)
    assert harness.run_turn("s", script_until_pressure(sandbox, steps=16)) == {"kind": "completed"}
    wait_until((sandbox.state / "daemon.lock").exists)
    harness.run_turn("s", script_calls(make_large_output_call(sandbox)))
    harness.stop()
    assert daemon.fetch_status().sessions[0].head == read_events(find_log_path(sandbox))[-1]["seq"]
    assert_invariants(sandbox, since_seq=deletion_seq)


@pytest.mark.parametrize(
    "lost_frame_count",
    [0, pytest.param(2, marks=[pytest.mark.breaks_prefix("tool_result"), pytest.mark.extended])],
    ids=["mid-request", "before a flush"],
)
def test_invariants_hold_when_the_harness_is_killed_and_resumed(any_sandbox, lost_frame_count):
    sandbox = any_sandbox
    daemon = sandbox.start_daemon()
    first_harness = sandbox.start_harness(make_plugin_row(firstPass=False))
    first_harness.open_session("s")

    def script():
        yield from script_calls(*(make_large_output_call(sandbox) for _ in range(5)))
        time.sleep(0.3)  # Let the ledger record events that the log will lose.
        first_harness.child.kill()

    with pytest.raises(SandboxError):
        first_harness.run_turn("s", script())
    log = find_log_path(sandbox)
    log.write_bytes(log.read_bytes().rsplit(b"\x28\xb5\x2f\xfd", lost_frame_count)[0])
    last_logged_seq = read_events(log)[-1]["seq"]
    assert (daemon.fetch_status().sessions[0].head > last_logged_seq) or not lost_frame_count
    second_harness = sandbox.start_harness(make_plugin_row(firstPass=False))
    second_harness.open_session("s", resume=True)
    assert second_harness.run_turn("s", script_until_pressure(sandbox, steps=16)) == {"kind": "completed"}
    second_harness.stop()
    (session,) = daemon.fetch_status().sessions
    assert session.refused_rewrites > 0
    assert session.head == read_events(log)[-1]["seq"]
    resume_seq = next(event["seq"] for event in read_events(log) if event["type"] == "session/end-seed")
    if lost_frame_count:  # The harness itself replaces a lost result with "outcome unknown".
        sandbox.provider.bill.rewritten_call_ids.discard("call_5")
    assert_invariants(sandbox, since_seq=resume_seq)


@pytest.mark.extended
def test_two_harnesses_with_one_session_id_share_a_daemon(sandbox):
    daemon = sandbox.start_daemon()
    barrier = threading.Barrier(2, timeout=60)

    def run_session(session_sandbox, steps):
        def script():
            barrier.wait()
            yield from script_calls(
                *(
                    make_large_output_call(session_sandbox)
                    if step % 2
                    else make_ranged_read_call(session_sandbox)
                    for step in range(steps)
                )
            )

        session_sandbox.run_script(script(), make_plugin_row(firstPass=False))

    with DrivenDshSandbox(install_dsh(), window=128_000) as other_sandbox, ThreadPoolExecutor(2) as pool:
        other_sandbox.environment["CACHESAFE_SOCKET"] = sandbox.environment["CACHESAFE_SOCKET"]
        list(pool.map(run_session, (sandbox, other_sandbox), (14, 17)))
        expected_heads = {
            str(session_sandbox.home): read_events(find_log_path(session_sandbox))[-1]["seq"]
            for session_sandbox in (sandbox, other_sandbox)
        }
        assert {session.home: session.head for session in daemon.fetch_status().sessions} == expected_heads
        assert_invariants(sandbox)
        assert_invariants(other_sandbox)
