"""A harness needs only a dialect, a registered class and a plugin."""

import json
import shutil
import subprocess
import sys

import pytest

from cachesafectl import BUNDLED
from tests.support.cli import install_fake_systemctl, run_cli

REGISTRATION = """
from pathlib import Path
from cachesafectl.harnesses import HARNESSES
from cachesafectl.harnesses.directory_plugin import DirectoryPluginHarness
from cachesafectl.install import plugin_copy
from cachesafed.dialects import DIALECTS
from cachesafed.dialects.dialect import Dialect

class ToyDialect(Dialect):
    name = "toy"
    parse_read = None

class ToyHarness(DirectoryPluginHarness):
    name, title, tested_version, plugin_directory = "toy", "Toy", "1.0.0", "addons/cachesafe"
    list_log_files = find_session_files = open_logs = scan_logs = None
    get_default_context = truncate_result = format_read = create_sandbox = None

    def get_home(self):
        return Path.home() / "toy"

    def get_log_root(self):
        return self.get_home() / "logs"

DIALECTS["toy"], HARNESSES["toy"] = ToyDialect(), ToyHarness()
plugin_copy.BUNDLED = Path(__file__).parent
"""


@pytest.fixture
def toy_sandbox(sandbox):
    site = sandbox.root / "site"
    shutil.copytree(BUNDLED / "client/dsh", site / "client/dsh")
    (site / "client/toy").mkdir()
    for name in ("index.mjs", "package.json"):
        (site / "client/toy" / name).write_text("{}")
    (site / "sitecustomize.py").write_text(REGISTRATION)
    (sandbox.root / "toy").mkdir()
    sandbox.environment["PYTHONPATH"] = str(site)
    return sandbox


def find_places_in_subprocess(sandbox, **environment):
    script = "from cachesafe.places import *; print(msgspec.json.encode(find_places()).decode())"
    environment |= {"HOME": str(sandbox.root)}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))


def test_a_new_harness_installs_without_dsh_and_its_pins_are_found(toy_sandbox):
    sandbox = toy_sandbox
    sandbox.home.rmdir()
    assert "Restart Toy" in run_cli(sandbox, "install", "--harness", "toy").stdout
    assert not sandbox.home.exists()
    assert find_places_in_subprocess(sandbox)["socket"] == sandbox.environment["CACHESAFE_SOCKET"]
    assert "toy/addons/cachesafe is up to date" in run_cli(sandbox, "doctor", "--harness", "toy").stdout
    run_cli(sandbox, "uninstall", "--harness", "toy")
    assert not (sandbox.root / ".config/cachesafe").exists()


def test_two_harnesses_share_pins_and_units_until_both_are_uninstalled(toy_sandbox):
    sandbox, moved_socket = toy_sandbox, str(toy_sandbox.root / "moved.sock")
    install_fake_systemctl(sandbox)
    assert "install --harness toy" in run_cli(sandbox, "install").stdout
    run_cli(sandbox, "install", "--harness", "toy")
    sandbox.environment["CACHESAFE_SOCKET"] = moved_socket
    assert "--harness" not in run_cli(sandbox, "install").stdout
    assert (
        find_places_in_subprocess(sandbox)["socket"]
        == find_places_in_subprocess(sandbox, DSH_HOME=str(sandbox.home))["socket"]
        == moved_socket
    )
    run_cli(sandbox, "uninstall")
    assert (sandbox.root / ".config/systemd/user/cachesafe.socket").exists()
    run_cli(sandbox, "uninstall", "--harness", "toy")
    assert [path for path in (sandbox.root / ".config").rglob("*") if path.is_file()] == []
