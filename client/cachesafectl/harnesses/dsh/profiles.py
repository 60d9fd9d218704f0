"""Adding the cachesafe row to the patch files of DSH's profiles."""

import subprocess
from collections.abc import Iterator
from contextlib import suppress

from cachesafe.places import get_dsh_home
from cachesafectl.failure import CommandError
from cachesafectl.harnesses.dsh import plugin
from cachesafectl.harnesses.dsh.executable import find_dsh, run_dsh
from cachesafectl.harnesses.dsh.patch_file import (
    PatchFile,
    get_patch_path,
    list_files_with_row,
    list_patch_paths,
)
from cachesafectl.install.steps import Step


def list_row_profiles() -> list[str | None]:
    """Return the profiles that have their own row, or [] if the home's patch file has the row."""
    paths = [file.path for file in list_files_with_row()]
    return [] if get_patch_path(None) in paths else [path.parent.name for path in paths]


def plan_row_insertion(profile: str | None) -> list[Step]:
    """Plan adding the row to `profile`, or to all profiles if it is None.

    No profile may load two rows: DSH 0.1.5 does not start on a duplicate id.
    """
    target = PatchFile(get_patch_path(profile))
    _check_bundle_conflict(profile)
    other_files = [file for file in list_files_with_row() if file.path != target.path]
    if profile is not None:
        home_files = [file for file in other_files if file.path == get_patch_path(None)]
        return (home_files[0] if home_files else target).plan_add_row(plugin.get_copy().entry_point)
    for file in other_files:
        if file.has_configured_row:
            raise CommandError(
                f"{file.path} has a cachesafe row with its own settings, and a profile cannot have two.\n"
                f"Use `--profile {file.path.parent.name}`, or uninstall first and move the settings."
            )
    return [
        *(step for file in other_files for step in file.plan_remove_row()),
        *target.plan_add_row(plugin.get_copy().entry_point),
    ]


def _check_bundle_conflict(profile: str | None) -> None:
    """Raise if `profile` has the bundle on DSH 0.1. In later versions the row overrides the bundle's."""
    for name in plugin.list_bundle_profiles(get_dsh_home()):
        if profile in (None, name) and (executable := find_dsh()):
            with suppress(subprocess.SubprocessError):
                if run_dsh(executable, "--version").startswith("0.1."):
                    raise CommandError(
                        f"the profile {name} has the cachesafe bundle, and this DSH cannot load both.\n"
                        f"Run `dsh plugin --profile {name} remove cachesafe` first."
                    )


def list_install_notes(profile: str | None) -> Iterator[str]:
    for path in list_patch_paths():
        with suppress(CommandError):  # DSH reports errors in the files that `install` does not edit.
            if overrides := plugin.find_budget_overrides(PatchFile(path).root):
                budgets = ", ".join(f"{key}: {value}" for key, value in overrides.items())
                yield (
                    f"{path} configures the stock pruner ({budgets}). cachesafe's budgets replace those;"
                    " to keep yours, put them under `config` in the cachesafe row."
                )
    if profile and not get_patch_path(profile).with_name("package.json").exists():
        yield f"DSH has not run a profile named {profile} here. Check the spelling."
