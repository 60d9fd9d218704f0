"""Changes to the user's machine, as steps that a dry run can print without running them."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

lazy from cachesafed.api import replace_file


class Step(NamedTuple):
    description: str
    run: Callable[[], object]


class Plan(NamedTuple):
    steps: list[Step]
    notes: list[str]
    is_partial: bool = False
    """True for an uninstall after which some of the harness's profiles keep the plugin."""


def write_atomically(path: Path, data: bytes) -> None:
    # Replace a symlink's target, not the link: the file may be in a dotfiles repository.
    path = path.resolve()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(path, data, stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600)


def find_stale_files(expected_files: dict[Path, bytes]) -> dict[Path, bytes]:
    """Return the entries of `expected_files` that are missing or different on disk."""
    return {
        path: data for path, data in expected_files.items() if not path.is_file() or path.read_bytes() != data
    }


def plan_write(description: str, expected_files: dict[Path, bytes]) -> list[Step]:
    """Return one step that writes `expected_files`, or [] if all are up to date."""
    stale = find_stale_files(expected_files)

    def write_files() -> None:
        for path, data in stale.items():
            write_atomically(path, data)

    return [Step(description, write_files)] if stale else []


def plan_deletion(description: str, paths: list[Path], directory: Path, *subdirectories: Path) -> list[Step]:
    """Return one step that deletes `paths`, or [] if none exists.

    The step also removes `subdirectories` and the parents of `paths` within `directory`, but only if they are
    empty, because they may contain user files.
    """

    def delete_files() -> None:
        for path in paths:
            path.unlink(missing_ok=True)
        parents = {parent for path in paths for parent in path.parents if parent.is_relative_to(directory)}
        # Reverse order puts children before parents. `rmdir` fails on a non-empty directory.
        for candidate in sorted(parents | {*subdirectories}, reverse=True):
            with suppress(OSError):
                candidate.rmdir()

    return [Step(description, delete_files)] if any(map(os.path.lexists, paths)) else []
