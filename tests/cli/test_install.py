import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from configparser import ConfigParser
from contextlib import suppress
from pathlib import Path

import pytest

from cachesafe import __version__
from cachesafe.places import Places
from cachesafe.stub import Stub
from cachesafectl import BUNDLED
from cachesafectl.daemon.status import fetch_status
from cachesafectl.install import units
from tests.support.cli import (
    create_cut,
    install_fake_systemctl,
    run_cli,
    skip_without_programs,
    snapshot_files,
)
from tests.support.harnesses import IN_HARNESS_MODULE, PREVIOUS_DSH_VERSION
from tests.support.scripts import list_warnings, make_large_data_call, script_calls, wait_until

USER_PATCH = (
    b"\xef\xbb\xbf# mine\r\n- id: tool-todo\r\n  disabled: !!js 'false'\r\n"
    b"- id: cachesafe\r\n  config: {verbose: true}"
)


def read_pins(sandbox):
    return json.loads((sandbox.home / "cachesafe/pins.json").read_text())


def run_large_call(sandbox, **options):
    results = []
    child = sandbox.run_script(script_calls(make_large_data_call(sandbox), into=results), **options)
    return results[0], child


def test_install_keeps_user_rows_and_uninstall_restores_the_patch_file(any_sandbox):
    sandbox, patch = any_sandbox, any_sandbox.home / "cordis.patch.yml"
    patch.write_bytes(USER_PATCH)
    (sandbox.root / "package.json").write_text('{"name": "unrelated-package"}')
    run_cli(sandbox, "install", "--no-service")
    assert [path.read_bytes() for path in sandbox.home.glob("cordis.patch.yml.*")] == [USER_PATCH]
    assert read_pins(sandbox)["command"] is None
    sandbox.start_daemon()
    result, child = run_large_call(sandbox)
    assert result.startswith("[INCOMPLETE")
    assert "cut a result" in list_warnings(child)[0]
    run_cli(sandbox, "uninstall")
    assert patch.read_bytes() == USER_PATCH
    assert not (sandbox.home / "cachesafe").exists()


def test_a_dry_run_and_a_second_run_change_nothing(sandbox):
    assert "would add the cachesafe row" in run_cli(sandbox, "install", "--dry-run").stdout
    assert snapshot_files(sandbox) == {}
    run_cli(sandbox, "install")
    before = snapshot_files(sandbox)
    assert "already installed" in run_cli(sandbox, "install").stdout
    run_cli(sandbox, "uninstall", "--dry-run")
    assert snapshot_files(sandbox) == before


@pytest.mark.parametrize("content", [b"- id: [unclosed\n", b"# caf\xe9\n[]\n", "[]".encode("utf-16")])
def test_an_invalid_patch_file_is_rejected_and_nothing_changes(sandbox, content):
    (sandbox.home / "cordis.patch.yml").write_bytes(content)
    before = snapshot_files(sandbox)
    assert "Nothing was changed" in run_cli(sandbox, "install", status=1).stderr
    assert snapshot_files(sandbox) == before


@pytest.mark.parametrize(("before", "after"), [(None, None), ("", ""), ("# mine\n- id: a\n", "# mine\n[]\n")])
def test_uninstall_leaves_a_valid_patch_file_or_none(sandbox, before, after):
    patch = sandbox.home / "cordis.patch.yml"
    if before is not None:
        patch.write_text(before)
    run_cli(sandbox, "install")
    patch.write_text(patch.read_text().replace("- id: a\n", ""))
    run_cli(sandbox, "uninstall")
    assert (patch.read_text() if patch.exists() else None) == after


def test_a_symlinked_patch_file_keeps_its_link_and_mode(sandbox):
    target = sandbox.root / "dotfiles.yml"
    target.write_text("[]\n")
    target.chmod(0o640)
    (sandbox.home / "cordis.patch.yml").symlink_to(target)
    run_cli(sandbox, "install")
    assert "cachesafe" in target.read_text()
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.extended
def test_a_row_for_all_profiles_replaces_a_row_for_one(any_sandbox):
    sandbox = any_sandbox
    sandbox.start_daemon()
    for index, profile in enumerate((["--profile", "sdk"], ["--harness", "dsh"], ["--profile", "sdk"])):
        run_cli(sandbox, "install", "--no-service", *profile)
        assert (sandbox.home / "cordis.patch.yml").exists() == (index > 0)
        assert run_large_call(sandbox, session=f"session-{index}")[0].startswith("[INCOMPLETE")


def test_a_profiles_config_is_preserved_and_profiles_uninstall_separately(sandbox):
    for profile in ("sdk", "web"):
        run_cli(sandbox, "install", "--profile", profile)
    with (sandbox.home / "profiles/web/cordis.patch.yml").open("a") as patch:
        patch.write("      config: {verbose: true}\n")
    assert "its own settings" in run_cli(sandbox, "install", "--harness", "dsh", status=1).stderr
    assert "still has the cachesafe row" in run_cli(sandbox, "uninstall", "--profile", "sdk").stdout
    assert (sandbox.home / "cachesafe/index.mjs").exists()


def test_the_plugin_loads_as_a_bundle_and_dsh_still_starts_after_install(any_sandbox):
    sandbox, profile = any_sandbox, any_sandbox.home / "profiles/sdk"
    subprocess.run(
        [sandbox.executable, "--profile", "sdk", "--dump-config"],
        env=sandbox.environment,
        check=True,
        capture_output=True,
    )
    # Simulate `dsh plugin add`, which needs pnpm.
    shutil.copytree(BUNDLED / "client/dsh", profile / "node_modules/cachesafe")
    manifest = json.loads((profile / "package.json").read_text())
    manifest["dsh"]["profile"]["bundles"].append("cachesafe")
    (profile / "package.json").write_text(json.dumps(manifest))
    daemon = sandbox.start_daemon()
    assert run_large_call(sandbox, session="bundle")[0].startswith("[INCOMPLETE")
    run_cli(
        sandbox,
        "install",
        "--no-service",
        status=int(PREVIOUS_DSH_VERSION in sandbox.executable),
        PATH=os.path.dirname(sandbox.executable),
    )
    assert run_large_call(sandbox, session="both")[0].startswith("[INCOMPLETE")
    assert [session.cuts for session in daemon.fetch_status().sessions] == [1, 1]


def test_a_profile_name_with_a_path_is_rejected(sandbox):
    assert "not a profile" in run_cli(sandbox, "install", "--profile", "../x", status=1).stderr


def test_install_reports_overridden_pruner_budgets(sandbox):
    (sandbox.home / "cordis.patch.yml").write_text(
        "- id: tool-result-pruner\n  config: {thresholdChars: 20000, headChars: 4096}\n"
    )
    assert "(thresholdChars: 20000)" in run_cli(sandbox, "install").stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_without_systemd_the_plugin_starts_a_detached_daemon_at_the_pinned_paths(sandbox):
    run_cli(sandbox, "install")
    socket = sandbox.environment.pop("CACHESAFE_SOCKET")
    del sandbox.environment["CACHESAFE_STATE_DIR"]
    sandbox.environment["XDG_RUNTIME_DIR"] = str(sandbox.root / "elsewhere")
    harness = sandbox.start_harness()
    wait_until(lambda: Stub(socket).status())
    pid = fetch_status(socket).daemon.pid
    try:
        harness.open_session("s")
        harness.run_turn("s", script_calls(make_large_data_call(sandbox)))
        assert harness.call_export(IN_HARNESS_MODULE, "isPrunerOverridden")
        assert fetch_status(socket).sessions[0].cuts == 1
        assert os.getsid(pid) == pid
        assert b"DEEPSEEK" not in Path(f"/proc/{pid}/environ").read_bytes()
        assert {os.readlink(f"/proc/{pid}/fd/{index}") for index in range(3)} == {"/dev/null"}
        assert f"pid {pid}" in run_cli(sandbox, "status").stdout
        run_cli(sandbox, "uninstall")
        assert not Path(socket).exists()
        # The plugin is still loaded, and must not start another daemon.
        harness.run_turn("s", script_calls(make_large_data_call(sandbox)))
        assert not Path(socket).exists()
        assert "no daemon" in harness.child.stderr
    except BaseException:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        raise


def test_the_harness_still_works_after_the_package_is_removed(any_sandbox):
    run_cli(any_sandbox, "install")
    (any_sandbox.home / "cachesafe/pins.json").write_text(
        json.dumps(read_pins(any_sandbox) | {"command": ["/removed/python"]})
    )
    result, child = run_large_call(any_sandbox)
    assert len(result) == 18_000
    assert ["/removed/python" in line for line in list_warnings(child)] == [True]


def test_with_systemd_the_units_are_enabled_and_later_removed(sandbox):
    call_log, unit_directory = install_fake_systemctl(sandbox), sandbox.root / ".config/systemd/user"
    run_cli(sandbox, "install", "--no-service")
    run_cli(sandbox, "install")
    assert not unit_directory.exists()
    run_cli(sandbox, "install", "--service")
    assert re.search("daemon-reload\n.*reset-failed.*\n.*enable --now cachesafe.socket", call_log.read_text())
    assert (
        f"ListenStream={sandbox.environment['CACHESAFE_SOCKET']}\n"
        in (unit_directory / "cachesafe.socket").read_text()
    )
    assert f'"CACHESAFE_STATE_DIR={sandbox.state}"' in (unit_directory / "cachesafe.service").read_text()
    assert read_pins(sandbox)["command"] is None
    run_cli(sandbox, "uninstall")
    assert "--user disable --now cachesafe.socket" in call_log.read_text()
    assert list(unit_directory.iterdir()) == []


def test_two_homes_share_the_units_until_both_are_uninstalled(sandbox):
    install_fake_systemctl(sandbox)
    unit, second = (
        sandbox.root / ".config/systemd/user/cachesafe.socket",
        {"DSH_HOME": str(sandbox.root / "second")},
    )
    run_cli(sandbox, "install")
    refused = run_cli(
        sandbox, "install", status=1, CACHESAFE_SOCKET=str(sandbox.root / "other.sock"), **second
    )
    assert "on another socket" in refused.stderr
    run_cli(sandbox, "install", **second)
    (sandbox.root / "second/cachesafe/pins.json").write_text("damaged")
    run_cli(sandbox, "uninstall")
    assert unit.exists()
    run_cli(sandbox, "uninstall", **second)
    assert not unit.exists()


@pytest.mark.skipif(skip_without_programs("systemd-analyze"), reason="needs systemd")
@pytest.mark.parametrize("is_installed", [False, True], ids=["as shipped", "as installed"])
def test_the_units_pass_systemd_analyze_verify(sandbox, is_installed):
    unit_directory = sandbox.root / ".config/systemd/user"
    if is_installed:
        install_fake_systemctl(sandbox)
        run_cli(
            sandbox,
            "install",
            CACHESAFE_STATE_DIR=str(sandbox.root / '100% "odd" $dir'),
            CACHESAFE_SOCKET=str(sandbox.root / "a %b.sock"),
        )
    else:
        shutil.copytree(BUNDLED / "systemd", unit_directory)
    command = ["systemd-analyze", "--user", "verify", "--recursive-errors=no", *unit_directory.iterdir()]
    result = subprocess.run(
        command,
        env=sandbox.environment | {"XDG_RUNTIME_DIR": str(sandbox.root)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0
    assert "cachesafe.s" not in result.stderr


def test_the_units_disable_rate_limits_and_delay_a_restart_after_failure():
    shipped = ConfigParser(interpolation=None)
    shipped.read(BUNDLED.glob("systemd/*"))
    assert shipped["Unit"]["StartLimitIntervalSec"] == shipped["Socket"]["TriggerLimitIntervalSec"] == "0"
    assert shipped["Socket"].getboolean("FlushPending")
    shell, option, script = shlex.split(shipped["Service"]["ExecStopPost"].replace("$$", "$"))
    for service_result, expected_output in (("exit-code", "slept\n"), ("success", "")):
        command = [shell, option, f"sleep() {{ echo slept; }}; {script}"]
        assert (
            subprocess.check_output(command, env={"SERVICE_RESULT": service_result}, text=True)
            == expected_output
        )


def test_the_service_runs_a_python_whose_path_has_an_equals_sign(tmp_path):
    executable = tmp_path / "py=3.11 $x" / "python"
    executable.parent.mkdir()
    executable.symlink_to(sys.executable)
    unit = units.render_units(Places("/s", "/t"), [str(executable), "-c", "print(6 * 7)"], [])[
        units.SERVICE_UNIT
    ]
    (line,) = re.findall("^ExecStart=(.*)", unit, re.MULTILINE)
    assert subprocess.check_output(shlex.split(line.replace("$$", "$"))) == b"42\n"


def test_the_unit_directory_comes_from_systemd_not_from_the_shell(sandbox):
    install_fake_systemctl(sandbox, config=sandbox.root / "at login")
    run_cli(sandbox, "install", XDG_CONFIG_HOME=str(sandbox.root / "shell"))
    assert list(sandbox.root.rglob("cachesafe.socket")) == [
        sandbox.root / "at login/systemd/user/cachesafe.socket"
    ]
    run_cli(sandbox, "uninstall")
    assert list(sandbox.root.rglob("cachesafe.socket")) == []


def test_a_home_with_a_backslash_is_rejected(sandbox):
    assert "backslash" in run_cli(sandbox, "install", status=1, DSH_HOME=str(sandbox.root / "a\\b")).stderr
    assert snapshot_files(sandbox) == {}


def test_a_row_appended_after_installing_in_an_empty_list_loads_and_survives_uninstall(any_sandbox):
    sandbox, patch = any_sandbox, any_sandbox.home / "cordis.patch.yml"
    header, appended_row = "%YAML 1.3\n---\n\t# indented with a tab\n", "- id: tool-todo\n  disabled: true\n"
    patch.write_text(f"{header}[]\n")
    run_cli(sandbox, "install", "--no-service")
    patch.write_text(patch.read_text() + appended_row)
    command = [sandbox.executable, "--profile", "sdk", "--dump-config"]
    assert "cachesafe/index.mjs" in subprocess.check_output(command, env=sandbox.environment, text=True)
    run_cli(sandbox, "uninstall")
    assert patch.read_text() == header + appended_row


@pytest.mark.parametrize(
    ("stale_name", "manifest"),
    [("launcher.mjs", None), ("old/part.mjs", "index.mjs\nold/part.mjs\n../outside.mjs\n")],
)
def test_an_upgrade_deletes_stale_modules_and_keeps_user_files(sandbox, stale_name, manifest):
    directory = sandbox.home / "cachesafe"
    (directory / stale_name).parent.mkdir(parents=True)
    for name in ("index.mjs", stale_name, "mine.mjs", "../outside.mjs"):
        (directory / name).write_text("")
    if manifest:
        (directory / "installed-files.txt").write_text(manifest)
    run_cli(sandbox, "install")
    installed = {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}
    listed = set((directory / "installed-files.txt").read_text().splitlines())
    assert installed - listed == {"installed-files.txt", "mine.mjs", "pins.json"}
    assert stale_name not in installed
    run_cli(sandbox, "uninstall")
    assert list(directory.iterdir()) == [directory / "mine.mjs"]
    assert (sandbox.home / "outside.mjs").exists()


def test_invalid_pins_are_reported_and_install_rewrites_them(sandbox):
    run_cli(sandbox, "install")
    (sandbox.home / "cachesafe/pins.json").write_text('{"socket": ')
    assert "FAIL  pins" in run_cli(sandbox, "doctor", status=1).stdout
    assert "damaged" in run_cli(sandbox, "install").stderr
    assert read_pins(sandbox)["state"] == str(sandbox.state)


def test_doctor_starts_the_daemon_and_reports_a_startup_error(sandbox):
    runtime = sandbox.root / "run"
    sandbox.environment["CACHESAFE_SOCKET"] = str(runtime / "cachesafe.sock")
    run_cli(sandbox, "install")
    assert re.search("ok +daemon: .* starts", run_cli(sandbox, "doctor").stdout)
    runtime.rmdir()  # Succeeds only if the temporary daemon has stopped and removed its socket.
    runtime.write_text("a file where the directory was")
    assert re.search(
        f"FAIL +daemon: it does not start: .*{runtime}", run_cli(sandbox, "doctor", status=1).stdout
    )


def test_install_stops_a_daemon_that_locks_the_state_directory_from_an_old_socket(sandbox):
    old_daemon, moved_socket = sandbox.start_daemon(), str(sandbox.root / "moved.sock")
    run_cli(sandbox, "install", "--no-service", CACHESAFE_SOCKET=moved_socket)
    (sandbox.home / "cachesafe/pins.json").write_text(
        json.dumps(read_pins(sandbox) | {"command": [sys.executable, "-m", "cachesafed"]})
    )
    assert "another cachesafed" in run_cli(sandbox, "doctor", status=1, CACHESAFE_SOCKET=moved_socket).stdout
    assert (
        f"pid {old_daemon.process.pid}" in run_cli(sandbox, "install", CACHESAFE_SOCKET=moved_socket).stdout
    )
    assert old_daemon.process.wait(10) == 0


def test_an_upgrade_starts_the_new_daemon_before_a_running_harness_can_start_the_old_one(sandbox):
    old_daemon_script = "import cachesafe; cachesafe.__version__ = '0.0.1'; import cachesafed.__main__"
    sandbox.start_process([sys.executable, "-c", old_daemon_script])
    wait_until(lambda: os.path.exists(sandbox.environment["CACHESAFE_SOCKET"]))
    assert "it is version 0.0.1;" in run_cli(sandbox, "doctor", status=1).stdout
    run_cli(sandbox, "install")
    try:
        assert fetch_status(sandbox.environment["CACHESAFE_SOCKET"]).daemon.version == __version__
    finally:
        run_cli(sandbox, "uninstall")


def test_purge_lists_its_deletions_and_keeps_user_files(sandbox):
    run_cli(sandbox, "install", "--no-service")
    daemon = sandbox.start_daemon()
    original = create_cut(sandbox, sandbox.home, "s")
    user_files = {
        sandbox.state / "todo.txt",
        original.with_name("my-notes.txt"),
        original.with_stem("0" * 32),
    }
    for path in user_files:
        path.write_text("mine")
    output = run_cli(sandbox, "uninstall", "--purge", "--dry-run").stdout
    assert re.search("would delete 1 original .*full text.*\n.*ledger.*1 session", output)
    assert original.exists()
    run_cli(sandbox, "uninstall", "--purge")
    assert daemon.process.wait(10) == 0
    assert {path for path in sandbox.state.rglob("*") if path.is_file()} == user_files


def test_the_daemon_and_the_originals_are_kept_while_another_home_may_use_them(sandbox):
    second = sandbox.root / "second"
    daemon = sandbox.start_daemon()
    run_cli(sandbox, "install")
    run_cli(sandbox, "install", DSH_HOME=str(second))
    original = create_cut(sandbox, second, "s")
    assert f"{second} also keeps" in run_cli(sandbox, "uninstall", "--purge", status=1).stderr
    assert "still uses the daemon" in run_cli(sandbox, "uninstall").stdout
    assert daemon.process.poll() is None
    shutil.rmtree(second)
    assert "may not be mounted" in run_cli(sandbox, "uninstall", "--purge", status=1).stderr
    assert original.exists()
    run_cli(sandbox, "gc", "--forget", second)
    run_cli(sandbox, "uninstall", "--purge")
    assert not sandbox.state.exists()
