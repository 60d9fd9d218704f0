"""The systemd user units."""

import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path

from cachesafe.places import Places
from cachesafectl import BUNDLED
from cachesafectl.failure import CommandError
from cachesafectl.install.steps import Step, plan_write

SOCKET_UNIT = "cachesafe.socket"
SERVICE_UNIT = "cachesafe.service"

_HOME_KEY = "X-HarnessHome"  # systemd ignores keys that start with X-.


@cache
def get_unit_directory() -> Path:
    """Return the user unit directory.

    systemd resolved it at login, so this shell's XDG_CONFIG_HOME may differ.
    """
    unit_path = run_systemctl("show", "--property=UnitPath", "--value").stdout if has_user_manager() else ""
    for path in map(Path, shlex.split(unit_path)):
        if path.name == "user.control":  # The first one is a sibling of the user unit directory.
            return path.with_name("user")
    config_home = os.environ.get("XDG_CONFIG_HOME")
    has_units = config_home and os.path.exists(f"{config_home}/systemd/user/{SOCKET_UNIT}")
    return Path(config_home if config_home and has_units else Path.home() / ".config", "systemd/user")


def run_systemctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["systemctl", "--user", *arguments], capture_output=True, text=True, check=False)


def has_user_manager() -> bool:
    return shutil.which("systemctl") is not None and run_systemctl("show-environment").returncode == 0


def is_listening() -> bool:
    return all(run_systemctl(query, SOCKET_UNIT).returncode == 0 for query in ("is-enabled", "is-active"))


def is_installed_for(places: Places) -> bool:
    """Return whether the socket unit listens on `places.socket`. Otherwise it is another installation's."""
    unit = get_unit_directory() / SOCKET_UNIT
    return unit.is_file() and _format_listen_line(places) in unit.read_text().splitlines()


def list_homes() -> list[Path]:
    """Return the harness homes recorded in the socket unit. All homes share one pair of units."""
    unit = get_unit_directory() / SOCKET_UNIT
    home_values = re.findall(rf"^{_HOME_KEY}=(.*)$", unit.read_text(), re.MULTILINE) if unit.is_file() else []
    return [Path(home) for home in home_values]


def read_journal_tail() -> str:
    """Return the service's last journal lines, joined into one line."""
    if shutil.which("journalctl") is None:
        return ""
    command = ["journalctl", "--user", f"--unit={SERVICE_UNIT}", "--lines=6", "--output=cat", "--quiet"]
    return " | ".join(
        subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines()
    )


def render_units(places: Places, command: list[str], harness_homes: list[Path]) -> dict[str, str]:
    """Return the text of each unit, by name, for a daemon that runs `command` and serves `harness_homes`."""
    # ExecStart's first word cannot contain quotes, and `env` parses a path with `=` as a variable.
    arguments = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
    command_line = " ".join(_quote_word(word).replace("$", "$$") for word in arguments)
    home_lines = [f"{_HOME_KEY}={home}" for home in sorted(harness_homes)]
    variables = (f"CACHESAFE_SOCKET={places.socket}", f"CACHESAFE_STATE_DIR={places.state}")
    service_lines = f"ExecStart={command_line}\nEnvironment={' '.join(map(_quote_word, variables))}"
    return {
        SOCKET_UNIT: _render_template(
            SOCKET_UNIT, "ListenStream", "\n".join([_format_listen_line(places), *home_lines])
        ),
        SERVICE_UNIT: _render_template(SERVICE_UNIT, "ExecStart", service_lines),
    }


def plan_activation(places: Places, command: list[str], harness_homes: list[Path]) -> list[Step]:
    expected_files = {
        get_unit_directory() / name: text.encode()
        for name, text in render_units(places, command, harness_homes).items()
    }
    steps = plan_write(f"write {SOCKET_UNIT} and {SERVICE_UNIT} in {get_unit_directory()}", expected_files)
    if steps:
        # A running socket keeps its old path until it is started again.
        steps += [
            Step(
                "stop the units if they are running", lambda: run_systemctl("stop", SOCKET_UNIT, SERVICE_UNIT)
            )
        ]
        steps += [_make_systemctl_step("daemon-reload")]
    if steps or not is_listening():
        # A unit over its start limit needs `reset-failed`, which fails harmlessly on a new unit.
        steps += [
            Step(
                "clear any failure of the units",
                lambda: run_systemctl("reset-failed", SOCKET_UNIT, SERVICE_UNIT),
            )
        ]
        steps += [_make_systemctl_step("enable", "--now", SOCKET_UNIT)]
    return steps


def plan_removal(places: Places) -> list[Step]:
    if not is_installed_for(places):
        return []

    def delete_units() -> None:
        for name in (SOCKET_UNIT, SERVICE_UNIT, f"sockets.target.wants/{SOCKET_UNIT}"):
            (get_unit_directory() / name).unlink(missing_ok=True)

    deletion = Step(f"delete {SOCKET_UNIT} and {SERVICE_UNIT} from {get_unit_directory()}", delete_units)
    if not has_user_manager():
        return [deletion]
    stop_steps = [
        _make_systemctl_step("disable", "--now", SOCKET_UNIT),
        _make_systemctl_step("stop", SERVICE_UNIT),
    ]
    return [*stop_steps, deletion, _make_systemctl_step("daemon-reload")]


def _make_systemctl_step(*arguments: str) -> Step:
    command = f"systemctl --user {' '.join(arguments)}"

    def run_command() -> None:
        if (result := run_systemctl(*arguments)).returncode != 0:
            raise CommandError(
                f"`{command}` failed: {result.stderr.strip()}\n"
                "Fix that and retry, or install with `--no-service`."
            )

    return Step(f"run {command}", run_command)


def _format_listen_line(places: Places) -> str:
    return f"ListenStream={places.socket.replace('%', '%%')}"


def _render_template(unit: str, key: str, replacement: str) -> str:
    return re.sub(
        rf"^{key}=.*$", lambda _: replacement, (BUNDLED / "systemd" / unit).read_text(), flags=re.MULTILINE
    )


def _quote_word(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
