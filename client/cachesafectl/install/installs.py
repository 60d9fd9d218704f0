"""Finding the other installations that use the daemon. They are detected, as a stored list could go stale."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cachesafe.places import Places, read_pins
from cachesafectl.harnesses import HARNESSES
from cachesafectl.install import units
from cachesafed.api import LedgerError, read_inventory


class Install(NamedTuple):
    harness: str
    home: Path
    pins: Path
    places: Places | None
    """None if the plugin was added without `install`, or its pins file is invalid."""

    def uses_state(self, state: str) -> bool:
        return self.places is None or self.places.state == state

    def uses_socket(self, socket: str) -> bool:
        return self.places.socket == socket if self.places else self.home in units.list_homes()


def find_other_installs(excluded_homes: list[Path], state: str) -> list[Install]:
    """Return the installations outside `excluded_homes`.

    Search the homes named by the systemd units, by the ledger in `state` and by this environment.
    """
    known_homes = set(units.list_homes())
    with suppress(LedgerError):  # An unreadable ledger must not stop an install.
        known_homes |= read_inventory(Path(state)).homes
    resolved_exclusions = {home.resolve() for home in excluded_homes}
    installs = []
    for name, harness in HARNESSES.items():
        for home in sorted({*known_homes, harness.get_home()}):
            if home.resolve() not in resolved_exclusions and harness.is_installed(home):
                installs.append(
                    Install(name, home, harness.get_pins_path(home), read_pins(harness.get_pins_path(home)))
                )
    return installs
