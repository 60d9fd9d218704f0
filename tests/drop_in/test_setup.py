"""Installing in pi and OpenCode, with and without DSH."""

import pytest

from tests.support.cli import install_fake_systemctl, run_cli, run_cli_json, snapshot_files
from tests.support.drop_ins import create_failing_log
from tests.support.scripts import script_calls, wait_until


def test_without_dsh_the_plugin_starts_the_daemon(pi):
    pi.home = pi.root / "another home"
    pi.home.mkdir()
    pi.environment["PI_CODING_AGENT_DIR"] = str(pi.home)
    assert "starts the daemon on demand" in run_cli(pi, "install", "--harness", "pi").stdout
    # Without these environment variables, the plugin must get its paths from the pins.
    for name in ("CACHESAFE_SOCKET", "CACHESAFE_STATE_DIR"):
        del pi.environment[name]
    create_failing_log(pi)
    results = []

    def script():
        wait_until(lambda: (pi.root / "cachesafe.sock").exists())
        yield from script_calls(
            pi.make_shell_call("sleep 0.2"), pi.make_shell_call("cat build.log"), into=results
        )

    try:
        pi.run_script(script())
        assert str(pi.state) in results[1]
        assert [session["home"] for session in run_cli_json(pi, "status")["sessions"]] == [str(pi.home)]
    finally:
        run_cli(pi, "uninstall", "--harness", "pi", "--purge")
    assert not (pi.root / ".dsh").exists()
    assert not pi.state.exists()


def test_systemd_units_remain_until_the_last_harness_is_uninstalled(pi):
    install_fake_systemctl(pi)
    unit = pi.root / ".config/systemd/user/cachesafe.socket"
    assert "install --harness pi" in run_cli(pi, "install").stdout
    for harness in ("pi", "opencode"):
        run_cli(pi, "install", "--harness", harness)
    assert "already installed" in run_cli(pi, "install", "--harness", "opencode").stdout
    for harness in ("dsh", "opencode", "pi"):
        assert unit.exists()
        run_cli(pi, "uninstall", "--harness", harness)
    assert [path for path in (pi.root / ".config").rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [((), "was not created by cachesafe"), (("--profile", "web"), "no profiles")],
)
def test_a_refused_install_changes_nothing(opencode, options, expected_error):
    opencode.add_file("plugins/cachesafe.js", "// My own.\n")
    expected_files = snapshot_files(opencode)
    assert expected_error in run_cli(opencode, "install", "--harness", "opencode", *options, status=1).stderr
    run_cli(opencode, "uninstall", "--harness", "opencode")
    assert snapshot_files(opencode) == expected_files


def test_doctor_reports_an_outdated_plugin_and_a_misspelt_tool(pi):
    run_cli(pi, "install", "--harness", "pi")
    pi.add_file("extensions/cachesafe/index.mjs", "")
    pi.write_json("cachesafe.json", {"neverCut": ["bsh"]})
    doctor_output = run_cli(pi, "doctor", "--harness", "pi", status=1).stdout
    assert "is out of date" in doctor_output
    assert "did you mean bash?" in doctor_output
    assert f"pi: version {pi.harness.tested_version}" in doctor_output


def test_commands_default_to_pi_if_only_pi_is_installed(pi):
    run_cli(pi, "install", "--harness", "pi", "--no-service")
    doctor_output = run_cli(pi, "doctor", status=1).stdout
    assert "fix: run `cachesafectl install --harness pi --service`" in doctor_output
    assert "dsh" not in doctor_output.lower()
    assert "install --harness pi" in run_cli(pi, "status", status=1).stderr
    pi.write_json("cachesafe.json", {"thresholdChars": 1500})
    assert len(run_cli(pi, "cut", create_failing_log(pi)).stdout) <= 1500
    assert "uninstalled; restart pi" in run_cli(pi, "uninstall").stdout
    assert not pi.harness.is_installed(pi.home)
