"""Helpers that run `cachesafectl` as a subprocess in a sandbox."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from cachesafe.stub import Stub
from cachesafe.wire import Event, FirstPass, Record
from tests.support.notices import parse_original_path
from tests.support.outputs import make_blocks, make_numbered_lines

SCRIPTS = Path(sysconfig.get_path("scripts"))


def run_cli(sandbox, *arguments, status=0, **environment):
    """Run `cachesafectl` with `arguments` and extra `environment`, and assert that it exits with `status`."""
    path = f"{sandbox.root / 'bin'}:{SCRIPTS}:{sandbox.environment['PATH']}"
    result = subprocess.run(
        [SCRIPTS / "cachesafectl", *map(str, arguments)],
        env=sandbox.environment | {"PATH": path} | environment,
        cwd=sandbox.project,
        capture_output=True,
        text=True,
    )
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def run_cli_json(sandbox, *arguments, **options):
    return json.loads(run_cli(sandbox, *arguments, "--json", **options).stdout)


def install_fake_systemctl(sandbox, config=None):
    """Add a `systemctl` that always succeeds, with units under `config`. Return the path of its call log."""
    config_home = config or sandbox.root / ".config"
    unit_path = (
        f'"{config_home}/systemd/user.control" /run/user/1/systemd/user.control "{config_home}/systemd/user"'
    )
    call_log, executable = sandbox.root / "systemctl.log", sandbox.root / "bin/systemctl"
    executable.parent.mkdir(exist_ok=True)
    executable.write_text(f'#!/bin/sh\necho "$*" >> {call_log}\n[ "$2" != show ] || echo \'{unit_path}\'\n')
    executable.chmod(0o755)
    return call_log


def skip_without_programs(*programs):
    """Return whether to skip because one of `programs` is missing. Never skip in CI."""
    return not os.environ.get("CI") and not all(map(shutil.which, programs))


def snapshot_files(sandbox):
    return {path: path.read_bytes() for path in sandbox.root.rglob("*") if path.is_file()}


def create_cut(sandbox, home, session):
    """Cut one result of `session`, whose logs are in `home`. Return the path of its original."""
    content = make_blocks(f"{session}\n{make_numbered_lines(600)}")
    identity = {"session": session, "home": str(home)}
    with Stub(sandbox.environment["CACHESAFE_SOCKET"], timeout_ms=20_000) as stub:
        stub.record(Record(**identity, logs=str(home / "sessions"), events=[Event(0, "step/start")]))
        cut = stub.first_pass(FirstPass(**identity, call_id="c", tool="bash", arguments={}, content=content))
    return parse_original_path(cut.content[0]["text"])
