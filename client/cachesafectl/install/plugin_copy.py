"""A plugin's copy in a harness's home, which survives an upgrade or removal of the Python package."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cachesafe.wire import DEFAULT_HARNESS
from cachesafectl import BUNDLED
from cachesafectl.doctor.findings import Finding, make_failure
from cachesafectl.install.steps import Step, find_stale_files, plan_deletion, plan_write

_SHARED_DIRECTORY = BUNDLED / "client" / DEFAULT_HARNESS / "shared"
"""Inside DSH's plugin, which must be a self-contained bundle. Each installed plugin gets its own copy."""

_MANIFEST = "installed-files.txt"
"""Lists the copy's files, one per line, so that a later version can distinguish them from the user's."""

# The modules of the versions that wrote no manifest. These lists never change.
_UNLISTED_SHARED_MODULES = (
    "admission connection content drop-in launcher local-files notice numbered-read overwrite places "
    "recorder say shell stub views wire"
)
_UNLISTED_MODULES = {
    "dsh": (
        "early-summary first-pass guard harness history index last-resort last-word overwrite-check planner "
        "prompt-watch room session-recorder source stub takeover tools connection launcher places recorder "
        "say"
    ),
    "opencode": "first-pass harness history index permissions pruner session tools",
    "pi": "first-pass harness history index last-word plugin tools",
}


class PluginCopy(NamedTuple):
    harness: str
    directory: Path
    generated_files: Mapping[str, bytes] = {}
    """The content of the files that have no source, keyed by their paths relative to `directory`."""

    @property
    def entry_point(self) -> Path:
        return self.directory / "index.mjs"

    def read_files(self) -> dict[Path, bytes]:
        """Return the expected content of each file of the copy, in write order."""
        source_directory = BUNDLED / "client" / self.harness
        files = {
            self.directory / "shared" / path.name: path for path in sorted(_SHARED_DIRECTORY.glob("*.mjs"))
        }
        # Write the entry point and the manifests last, in case the harness starts during the copy.
        # Without this package.json, the harness may use one from a parent directory.
        modules = sorted(
            source_directory.rglob("*.mjs"), key=lambda path: (path.name == self.entry_point.name, path)
        )
        manifests = sorted(source_directory.rglob("*.json"), reverse=True)
        files |= {
            self.directory / path.relative_to(source_directory): path for path in [*modules, *manifests]
        }
        return {self.directory / name: data for name, data in self.generated_files.items()} | {
            target: source.read_bytes().replace(b"../dsh/shared/", b"./shared/")
            for target, source in files.items()
        }

    def plan_update(self) -> list[Step]:
        expected_files = self.read_files()
        obsolete_paths = [path for path in self._list_installed_files() if path not in expected_files]
        manifest = "".join(f"{path.relative_to(self.directory)}\n" for path in expected_files).encode()
        return [
            *plan_write(f"copy the plugin to {self.directory}", expected_files),
            *plan_deletion("delete the files of an older copy", obsolete_paths, self.directory),
            *plan_write(
                f"list its files in {self.directory / _MANIFEST}", {self.directory / _MANIFEST: manifest}
            ),
        ]

    def plan_removal(self) -> list[Step]:
        paths = [*reversed(self.read_files()), *self._list_installed_files(), self.directory / _MANIFEST]
        return plan_deletion(f"delete the plugin in {self.directory}", paths, self.directory)

    def check_files(self, fix: str) -> Finding:
        if not self.entry_point.is_file():
            return make_failure("plugin", f"{self.entry_point} is missing", fix)
        if find_stale_files(self.read_files()):
            return make_failure("plugin", f"{self.directory} is out of date", fix)
        return Finding("plugin", f"{self.directory} is up to date")

    def _list_installed_files(self) -> list[Path]:
        """Return the files of whichever version is installed. All others in the directory are the user's."""
        manifest = self.directory / _MANIFEST
        if manifest.is_file():
            names = manifest.read_text(encoding="utf-8", errors="replace").splitlines()
        elif self.entry_point.is_file():
            names = [f"shared/{name}.mjs" for name in _UNLISTED_SHARED_MODULES.split()]
            names += [f"{name}.mjs" for name in _UNLISTED_MODULES.get(self.harness, "").split()]
        else:
            names = []
        paths = (Path(os.path.normpath(self.directory / name)) for name in names)
        return [path for path in paths if path.is_relative_to(self.directory) and path.is_file()]
