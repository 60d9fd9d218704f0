"""The mod fails closed without its daemon or its bridge."""

import json
import os
import signal
import sys

import pytest

from cachesafectl.demo.script import call_tools
from tests.support.cli import run_cli, run_cli_json
from tests.support.drop_ins import create_failing_log
from tests.support.scripts import create_source_file, script_calls, wait_until


def set_bridge_command(sandbox, command):
    path = sandbox.home / "skills/cachesafe/installation.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"bridge": command}))


def is_cut(sandbox, first_number):
    (result,) = yield call_tools(sandbox.make_shell_call(f"seq {first_number} {first_number + 2999}"))
    assert result.startswith("[INCOMPLETE") or len(result.split()) == 3000
    return result.startswith("[INCOMPLETE")


def test_outages_fail_no_call_and_cuts_resume_afterwards(claude):
    sandbox, path, pid_file = claude, create_source_file(claude, functions=200), claude.root / "bridge.pid"
    sandbox.add_plugin()
    launcher = f'echo $$ > {pid_file}; exec "$0" -m cachesafe.bridge'
    set_bridge_command(sandbox, ["/bin/sh", "-c", launcher, sys.executable])
    list_warnings = sandbox.capture_warnings()
    create_failing_log(sandbox)

    def script():
        assert (yield call_tools(sandbox.make_shell_call("cat build.log")))[0].startswith(
            "<persisted-output>"
        )
        assert not (yield from is_cut(sandbox, 1000))
        daemon = sandbox.start_daemon()
        assert (yield call_tools(sandbox.make_read_call(path)))[0].startswith("[INCOMPLETE")
        daemon.kill()
        (refusal,) = yield call_tools(sandbox.make_write_call(path, "x"))
        assert "cachesafe refused to overwrite" in refusal
        yield from sandbox.follow_retrieval_calls(refusal)
        yield call_tools(sandbox.make_write_call(path, "x"))
        sandbox.start_daemon()
        assert (yield from is_cut(sandbox, 10_000))
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
        yield call_tools(sandbox.make_shell_call("true"))
        assert (yield from is_cut(sandbox, 20_000))

    sandbox.run_script(script())
    assert path.read_text() == "x"
    assert "no daemon" in list_warnings()[0]


@pytest.mark.parametrize(
    ("command", "expected_warning"),
    [
        (["sleep", "60"], "no response within 200 ms"),
        pytest.param(["/nonexistent/python"], "the bridge to the daemon failed", marks=pytest.mark.extended),
    ],
)
def test_a_hung_or_missing_bridge_leaves_results_uncut(claude, command, expected_warning):
    claude.add_plugin(timeoutMs=200)
    set_bridge_command(claude, command)
    list_warnings, results = claude.capture_warnings(), []
    claude.run_script(script_calls(*[claude.make_shell_call("seq 4000")] * 2, into=results))
    assert [len(result.split()) for result in results] == [4000, 4000]
    (warning,) = list_warnings()
    assert expected_warning in warning


@pytest.mark.extended
def test_a_hung_daemon_fails_no_call_and_still_refuses_an_overwrite(claude):
    claude.add_plugin(timeoutMs=2000)
    path, daemon = create_source_file(claude, functions=200), claude.start_daemon()
    list_warnings = claude.capture_warnings()

    def script():
        assert (yield call_tools(claude.make_read_call(path)))[0].startswith("[INCOMPLETE")
        daemon.process.send_signal(signal.SIGSTOP)
        assert not (yield from is_cut(claude, 1000))
        assert "cachesafe refused to overwrite" in (yield call_tools(claude.make_write_call(path, "x")))[0]

    try:
        claude.run_script(script())
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    (warning,) = list_warnings()
    assert "no response within 2000 ms" in warning


def test_cuts_stop_if_claude_code_ignores_a_second_next(claude):
    """A later mod simulates that: it passes on each row as it first saw it."""
    hook = "($, e, next) => next({ ...e, message: (rows[e.uuid] ??= e.message) })"
    claude.add_mod("keeper", f"const rows = {{}}; on('session.append', {hook})", "append")
    claude.add_plugin()
    daemon, list_warnings = claude.start_daemon(), claude.capture_warnings()
    path = create_source_file(claude, functions=200)

    def script():
        assert "net_100 = sum" in (yield call_tools(claude.make_read_call(path)))[0]
        assert "did not log a cut result" in wait_until(list_warnings)[0]
        assert not (yield from is_cut(claude, 1000))
        yield call_tools(claude.make_write_call(path, "x"))

    claude.run_script(script())
    assert path.read_text() == "x"
    assert daemon.fetch_status().totals.cuts == 0
    assert len(list(claude.state.glob("originals/*"))) == 1


def test_the_bridge_starts_a_daemon_that_outlives_the_session(claude):
    assert "starts the daemon on demand" in run_cli(claude, "install", "--harness=claude").stdout
    # Without these environment variables, the bridge must get its paths from the pins.
    for name in ("CACHESAFE_SOCKET", "CACHESAFE_STATE_DIR"):
        del claude.environment[name]

    def script():
        wait_until((claude.root / "cachesafe.sock").exists)
        yield call_tools(claude.make_shell_call("sleep 0.2"))
        assert (yield from is_cut(claude, 1000))

    try:
        claude.run_script(script())
        status = run_cli_json(claude, "status")
        assert (status["totals"]["cuts"], status["harnesses"]) == (1, [])
        assert not any("not running" in warning for warning in status["daemon"]["warnings"])
    finally:
        run_cli(claude, "uninstall", "--harness=claude", "--purge")
