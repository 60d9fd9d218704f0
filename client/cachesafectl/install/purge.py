"""`uninstall --purge`: deleting the originals and the ledger, if no other harness home uses them."""

import shlex
from pathlib import Path

from cachesafe import pluralize_count
from cachesafe.places import list_pins_errors
from cachesafectl.failure import CommandError
from cachesafectl.gc.log_scan import is_inaccessible_or_empty
from cachesafectl.harnesses import format_command
from cachesafectl.install import installs
from cachesafectl.install.steps import Step, plan_deletion
from cachesafed.api import Originals, list_state_files, read_inventory


def plan_purge(state: Path, uninstalled_homes: list[Path]) -> list[Step]:
    """Plan deleting cachesafe's files in `state`.

    Raise if a home outside `uninstalled_homes` may use them.
    """
    if errors := list_pins_errors():
        raise CommandError(
            f"{errors[0]}, so the state directory is unknown. Run `{format_command('install')}` first."
        )
    inventory = read_inventory(state)
    _check_not_shared(state, uninstalled_homes, inventory.homes)
    originals, other_files, directories = list_state_files(state, inventory)
    originals_directory = Originals(state).directory
    megabytes = sum(path.stat().st_size for path in originals) / 1e6
    return [
        *plan_deletion(
            f"delete {pluralize_count(len(originals), 'original')} ({megabytes:,.1f} MB)"
            f" in {originals_directory}:"
            " the full text of each cut result. Notices in old sessions will refer to missing files",
            originals,
            originals_directory,
        ),
        *plan_deletion(
            f"delete the ledger in {state}: the record of"
            f" {pluralize_count(len(inventory.sessions), 'session')}",
            other_files,
            state,
            *directories,
        ),
    ]


def _check_not_shared(state: Path, uninstalled_homes: list[Path], ledger_homes: set[Path]) -> None:
    for other in installs.find_other_installs(uninstalled_homes, str(state)):
        if other.home in ledger_homes or other.uses_state(str(state)):
            raise CommandError(
                f"{other.home} also keeps its originals in {state}. Nothing was changed.\n"
                "Uninstall there first, or omit --purge."
            )
    for home in sorted(ledger_homes - {*uninstalled_homes}):
        if is_inaccessible_or_empty(home):
            raise CommandError(
                f"{home} has sessions in {state}, and its disk may not be mounted. Nothing was changed.\n"
                f"If it was deleted, run `cachesafectl gc --forget {shlex.quote(str(home))}` first."
            )
