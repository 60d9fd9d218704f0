"""The paths of the socket, the state directory and the harness home.

`client/dsh/shared/places.mjs` implements the same rules; a test checks that the two agree.
"""

import os
from pathlib import Path
from typing import Annotated

import msgspec

type _AbsolutePath = Annotated[str, msgspec.Meta(pattern="^/[^\0]*$")]


class Places(msgspec.Struct, frozen=True):
    """Also the format of the pins files, which `install` writes."""

    socket: _AbsolutePath
    state: _AbsolutePath
    command: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    """The command with which the plugin starts the daemon; None if systemd or the user starts it."""


def get_dsh_home() -> Path:
    return get_environment_path("DSH_HOME") or Path.home() / ".dsh"


def plugin_folder(home: Path | None = None) -> Path:
    return (home or get_dsh_home()) / "cachesafe"


def get_pins_path(home: Path | None = None) -> Path:
    return plugin_folder(home) / "pins.json"


def get_user_pins_path() -> Path:
    """Return the fallback pins path. It ignores XDG_CONFIG_HOME, which only some processes have."""
    return Path.home() / ".config/cachesafe/pins.json"


def list_pins_paths() -> list[Path]:
    """Return the pins paths in order of precedence."""
    return [get_pins_path(), get_user_pins_path()]


def find_pins() -> Places | None:
    return next(filter(None, map(read_pins, list_pins_paths())), None)


def find_places() -> Places:
    """Resolve from CACHESAFE_* variables, then pins, then XDG_*, which differ between shell and systemd."""
    state = get_environment_path("CACHESAFE_STATE_DIR")
    places = find_pins()
    if places is None or (state and str(state) != places.state):
        places = _get_default_places(state)
    socket = get_environment_path("CACHESAFE_SOCKET")
    return msgspec.structs.replace(places, socket=str(socket)) if socket else places


def read_pins(file: Path) -> Places | None:
    """Return None if `file` is missing or invalid, so that it cannot break a harness."""
    try:
        return msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=Places)
    except OSError, ValueError, RecursionError, msgspec.DecodeError:
        return None


def list_pins_errors() -> list[str]:
    invalid_files = [file for file in list_pins_paths() if os.path.exists(file) and read_pins(file) is None]
    return [f"{file} is damaged or cannot be read" for file in invalid_files]


def _get_default_places(state: Path | None) -> Places:
    state = state or (get_environment_path("XDG_STATE_HOME") or Path.home() / ".local/state") / "cachesafe"
    runtime_directory = get_environment_path("XDG_RUNTIME_DIR")
    return Places(
        str((runtime_directory / "cachesafe" if runtime_directory else state) / "cachesafe.sock"), str(state)
    )


def get_environment_path(name: str) -> Path | None:
    value = os.environ.get(name, "")
    return make_absolute(value) if value.strip() else None


def make_absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
