import json
import os

import pytest

from cachesafe.places import find_places
from cachesafe.stub import Stub
from tests.support.harnesses import IN_HARNESS_MODULE

PINS = {"socket": "/pinned/sock", "state": "/pinned/state"}
CASES = [
    ({}, None, ("/h/.local/state/cachesafe/cachesafe.sock", "/h/.local/state/cachesafe")),
    ({"XDG_STATE_HOME": "/x", "XDG_RUNTIME_DIR": ""}, None, ("/x/cachesafe/cachesafe.sock", "/x/cachesafe")),
    (
        {"XDG_RUNTIME_DIR": "/run/u", "CACHESAFE_STATE_DIR": "~/s/"},
        None,
        ("/run/u/cachesafe/cachesafe.sock", "/h/s"),
    ),
    ({"XDG_RUNTIME_DIR": "/run/u", "XDG_STATE_HOME": "/x"}, PINS, ("/pinned/sock", "/pinned/state")),
    ({"CACHESAFE_SOCKET": "/mine.sock"}, PINS, ("/mine.sock", "/pinned/state")),
    ({"CACHESAFE_STATE_DIR": "/scratch"}, PINS, ("/scratch/cachesafe.sock", "/scratch")),
    ({}, "\ufeff" + json.dumps(PINS), ("/pinned/sock", "/pinned/state")),
]
INVALID_PINS = ["", "null", "[]", '{"socket": "/s"}', "\udcff"]
INVALID_PINS += [
    PINS | override for override in ({"state": ""}, {"socket": "/\0"}, {"command": []}, {"command": "x"})
]
USER_PINS = {"socket": "/users/sock", "state": "/users/state"}
# The user's pins apply if the harness home has no valid pins.
USER_PINS_CASES = [(PINS, PINS), (None, USER_PINS), *((pins, USER_PINS) for pins in INVALID_PINS)]


def test_python_and_plugin_resolve_same_paths(sandbox):
    harness = sandbox.start_harness()
    (sandbox.root / ".config/cachesafe").mkdir(parents=True)
    (sandbox.root / ".config/cachesafe/pins.json").write_text(json.dumps(USER_PINS))
    user_pins_cases = [
        ({"HOME": str(sandbox.root)}, pins, tuple(expected.values())) for pins, expected in USER_PINS_CASES
    ]
    for index, (variables, pins, expected) in enumerate(CASES + user_pins_cases):
        home = sandbox.root / f"home-{index}"
        (home / "cachesafe").mkdir(parents=True)
        if pins is not None:
            text = pins if isinstance(pins, str) else json.dumps(pins)
            (home / "cachesafe/pins.json").write_text(text, errors="surrogateescape")
        environment = {"HOME": "/h", "DSH_HOME": str(home), **variables}
        plugin_places = harness.call_export(IN_HARNESS_MODULE, "findPlacesWithEnvironment", environment)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "environ", environment)
            python_places = find_places()
        assert (
            (python_places.socket, python_places.state)
            == (plugin_places["socket"], plugin_places["state"])
            == expected
        )


def test_stub_does_not_raise_on_invalid_pins(tmp_path, monkeypatch):
    (tmp_path / "cachesafe").mkdir()
    (tmp_path / "cachesafe/pins.json").write_text("{")
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "DSH_HOME": str(tmp_path)})
    assert Stub().status() is None
