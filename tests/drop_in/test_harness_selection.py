"""Which harnesses `install`, `uninstall` and `doctor` act on."""

import os
import pty
import subprocess

import pytest

from cachesafectl import harnesses
from tests.support.cli import SCRIPTS, install_fake_systemctl, run_cli, snapshot_files

HOMES = {"dsh": ".dsh", "opencode": ".config/opencode", "pi": ".pi/agent"}
ENTRY_POINTS = {
    "dsh": ".dsh/cachesafe/index.mjs",
    "opencode": ".config/opencode/plugins/cachesafe/index.mjs",
    "pi": ".pi/agent/extensions/cachesafe/index.mjs",
}


@pytest.fixture
def empty_sandbox(sandbox):
    """No harness has a home directory, and none is on the PATH that `run_isolated_cli` uses."""
    del sandbox.environment["DSH_HOME"]
    sandbox.environment["PATH"] = str(sandbox.root / "bin")
    return sandbox


def run_isolated_cli(sandbox, *arguments, **options):
    return run_cli(sandbox, *arguments, PATH=sandbox.environment["PATH"], **options)


def create_homes(sandbox, *names):
    for name in names:
        (sandbox.root / HOMES[name]).mkdir(parents=True)


def list_installed(sandbox):
    return [name for name, path in ENTRY_POINTS.items() if (sandbox.root / path).exists()]


@pytest.mark.parametrize(("present", "expected"), [((), "dsh"), (("pi",), "pi"), (("dsh", "pi"), "dsh")])
def test_the_default_is_dsh_unless_only_another_harness_is_present(empty_sandbox, present, expected):
    create_homes(empty_sandbox, *present)
    run_isolated_cli(empty_sandbox, "install")
    assert list_installed(empty_sandbox) == [expected]
    assert (empty_sandbox.root / ".dsh").exists() == (expected == "dsh")
    run_isolated_cli(empty_sandbox, "uninstall")
    assert list_installed(empty_sandbox) == []


def test_several_harnesses_are_listed_without_a_terminal_and_can_be_selected_together(empty_sandbox):
    sandbox, options = empty_sandbox, ["--harness", "opencode", "--harness", "pi"]
    create_homes(sandbox, "opencode", "pi")
    install_fake_systemctl(sandbox)
    assert (
        f"cachesafectl install {' '.join(options)}" in run_isolated_cli(sandbox, "install", status=1).stderr
    )
    assert list_installed(sandbox) == []
    run_isolated_cli(sandbox, "install", *options, "--harness", "pi")
    assert list_installed(sandbox) == ["opencode", "pi"]
    assert "already installed" in run_isolated_cli(sandbox, "install").stdout
    assert run_isolated_cli(sandbox, "doctor", *options, status=1).stdout.count("is up to date") == 2
    assert (
        f"cachesafectl uninstall {' '.join(options)}"
        in run_isolated_cli(sandbox, "uninstall", status=1).stderr
    )
    run_isolated_cli(sandbox, "uninstall", *options, "--purge")
    assert [path for path in snapshot_files(sandbox) if "systemctl" not in path.name] == []


def test_a_terminal_is_prompted_for_the_harness(empty_sandbox):
    create_homes(empty_sandbox, "opencode", "pi")
    controller, terminal = pty.openpty()
    try:
        os.write(controller, b"pi\n")
        command = [SCRIPTS / "cachesafectl", "install"]
        subprocess.run(command, env=empty_sandbox.environment, stdin=terminal, stdout=terminal, check=True)
    finally:
        os.close(terminal)
        os.close(controller)
    assert list_installed(empty_sandbox) == ["pi"]


def test_one_install_updates_every_plugin_and_keeps_the_previous_options(empty_sandbox):
    sandbox = empty_sandbox
    install_fake_systemctl(sandbox)
    options = [argument for name in HOMES for argument in ("--harness", name)]
    run_isolated_cli(sandbox, "install", *options, "--profile", "web", "--no-service")

    def snapshot_installed_files():
        return {path: data for path, data in snapshot_files(sandbox).items() if path.name != "systemctl.log"}

    expected = snapshot_installed_files()
    assert sandbox.root / ".dsh/profiles/web/cordis.patch.yml" in expected
    for arguments in ((), ("--harness", "pi")):
        for path in ENTRY_POINTS.values():
            (sandbox.root / path).write_text("// an older version\n")
        run_isolated_cli(sandbox, "install", *arguments)
        assert snapshot_installed_files() == expected
    assert "pi still has the plugin" in run_isolated_cli(sandbox, "uninstall").stdout
    assert list_installed(sandbox) == ["opencode", "pi"]


def test_demo_defaults_to_a_harness_that_can_run(tmp_path, monkeypatch):
    (tmp_path / ".claude").mkdir()
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "PATH": str(tmp_path)})
    assert (harnesses.detect_default_harness(), harnesses.detect_demo_harness()) == ("claude", "dsh")
