"""The base class of harnesses that load every plugin in a directory, so `install` edits no user file.

The plugin's config is a separate file, `cachesafe.json` in the harness's home.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from cachesafe.places import get_user_pins_path
from cachesafe.wire import RawConfig
from cachesafectl.doctor.findings import Finding, make_failure
from cachesafectl.failure import CommandError
from cachesafectl.harnesses import versions
from cachesafectl.harnesses.base import Harness
from cachesafectl.install.plugin_copy import PluginCopy
from cachesafectl.install.steps import Plan, Step, find_stale_files, plan_deletion, plan_write
lazy from cachesafed.api import ConfigError, parse_config

CONFIG_FILE = "cachesafe.json"


class DirectoryPluginHarness(Harness):
    tested_version: ClassVar[str]
    other_tested_versions: ClassVar[tuple[str, ...]] = ()
    plugin_directory: ClassVar[str]
    """Relative to the home."""
    loaders: ClassVar[dict[str, str]] = {}
    """The text of each file that imports the plugin, keyed by its path relative to the home."""

    def find_executable(self) -> str:
        if executable := shutil.which(self.name):
            return executable
        raise CommandError(f"there is no `{self.name}` on PATH. Install {self.title} first.")

    def is_installed(self, home: Path) -> bool:
        return self.get_plugin_copy(home).entry_point.is_file()

    def is_configured(self) -> bool:
        home = self.get_home()
        has_loader = any(map(self._is_cachesafe_loader, self._get_loader_files(home)))
        return (
            has_loader or self.is_installed(home) or (home / self.plugin_directory / "package.json").is_file()
        )

    def get_pins_path(self, home: Path) -> Path:
        return get_user_pins_path()

    def read_plugin_files(self, home: Path) -> dict[Path, bytes]:
        return self.get_plugin_copy(home).read_files() | self._get_loader_files(home)

    def plan_install(self, profile: str | None, *, keep_profiles: bool) -> Plan:
        self.reject_profile(profile)
        home = self.get_home()
        for path in self._get_loader_files(home):
            if path.exists() and not self._is_cachesafe_loader(path):
                raise CommandError(
                    f"{path} was not created by cachesafe. Nothing was changed; rename that file."
                )
        steps = self.plan_update(home)
        notes = [] if self.is_present() else [f"{self.title} has not been run here, and is not on PATH."]
        return Plan(
            steps,
            [*notes, f"No config is required. Optional keys go in {home / CONFIG_FILE}."] if steps else [],
        )

    def plan_update(self, home: Path) -> list[Step]:
        steps = self.get_plugin_copy(home).plan_update()
        for path, text in self._get_loader_files(home).items():
            if not path.exists() or self._is_cachesafe_loader(path):
                steps += plan_write(f"write {path}, which loads it", {path: text})
        return steps

    def plan_uninstall(self, profile: str | None) -> Plan:
        self.reject_profile(profile)
        home = self.get_home()
        loader_paths = [path for path in self._get_loader_files(home) if self._is_cachesafe_loader(path)]
        steps = []
        for path in loader_paths:
            steps += plan_deletion(f"delete {path}", [path], home / path.relative_to(home).parts[0])
        steps += self.get_plugin_copy(home).plan_removal()
        has_config = steps and (home / CONFIG_FILE).exists()
        return Plan(steps, [f"Your {home / CONFIG_FILE} is kept."] if has_config else [])

    def check_plugin(self) -> Iterator[Finding]:
        yield from self._check_files()

    def run_checks(self) -> Iterator[Finding]:
        yield from self._check_files()
        yield self._check_executable()

    def _check_files(self) -> Iterator[Finding]:
        home, install = self.get_home(), self.format_command("install")
        if not self.is_installed(home) or find_stale_files(self._get_loader_files(home)):
            yield make_failure("plugin", f"{self.title} does not load it from {home}", install)
        else:
            yield self.get_plugin_copy(home).check_files(install)
        try:
            path, raw_config = self.read_user_config() or (None, None)
            if raw_config not in (None, {}):  # The defaults are valid, and importing the parser is slow.
                parse_config(raw_config)
            yield Finding(
                "config", f"{path} is valid" if path else f"the defaults; there is no {CONFIG_FILE}"
            )
        except (ConfigError, CommandError) as error:
            yield make_failure("config", str(error), f"correct {home / CONFIG_FILE}")

    def _check_executable(self) -> Finding:
        if (executable := shutil.which(self.name)) is None:
            return Finding(self.name, "not on PATH, so its version is unknown", fix="put it on PATH")
        try:
            version = versions.query_version(executable)
        except CommandError as error:
            return make_failure(self.name, str(error), f"reinstall {self.title}")
        return self._check_version(version)

    def _check_version(self, version: str) -> Finding:
        if version in (self.tested_version, *self.other_tested_versions):
            return Finding(self.name, f"version {version}")
        message = f"cachesafe has not been tested with version {version}"
        return Finding(self.name, message, fix=self.format_command("demo"))

    def read_user_config(self) -> tuple[Path, RawConfig] | None:
        path = self.get_home() / CONFIG_FILE
        try:
            raw_config: Any = json.loads(path.read_text(encoding="utf-8-sig").strip() or "{}")
        except FileNotFoundError, NotADirectoryError:
            return None
        except (OSError, ValueError, RecursionError) as error:
            raise CommandError(f"{path} cannot be read as JSON in UTF-8: {error}") from error
        return path, raw_config

    def reject_profile(self, profile: str | None) -> None:
        if profile is not None:
            raise CommandError(f"{self.title} has no profiles. Omit --profile.")

    def get_plugin_copy(self, home: Path) -> PluginCopy:
        return PluginCopy(self.name, home / self.plugin_directory)

    def _get_loader_files(self, home: Path) -> dict[Path, bytes]:
        return {home / name: text.encode() for name, text in self.loaders.items()}

    def _is_cachesafe_loader(self, loader: Path) -> bool:
        return loader.is_file() and b"cachesafe/index.mjs" in loader.read_bytes()
