"""DeepSeek Harness: installation as a plugin copy and a patch row, log files and default settings."""

import os
from collections.abc import Iterator
from pathlib import Path

from cachesafe.places import get_dsh_home, get_pins_path
from cachesafe.wire import ContextUsage, RawConfig, get_text
from cachesafectl.doctor.findings import Finding
from cachesafectl.failure import CommandError
from cachesafectl.harnesses.base import Harness
from cachesafectl.harnesses.dsh import plugin
from cachesafectl.harnesses.result_text import format_numbered_read, truncate_middle
from cachesafectl.install.steps import Plan, Step
lazy from cachesafectl.gc.log_scan import LogScan
lazy from cachesafectl.harnesses.dsh import checks, log_files, profiles
lazy from cachesafectl.harnesses.dsh.executable import find_dsh
lazy from cachesafectl.harnesses.dsh.patch_file import (
    PatchFile,
    get_patch_path,
    list_files_with_row,
    list_patch_paths,
)
lazy from cachesafectl.harnesses.dsh.rows import (
    ROW_ID,
    Expression,
    convert_node,
    get_field,
    get_text_field,
    iter_mappings,
)
lazy from cachesafectl.harnesses.dsh.runner import DshSandbox
lazy from cachesafectl.logs.entries import Result, Settings
lazy from cachesafectl.logs.log import Log, LogFile
lazy from cachesafed.api import STOCK_BUDGET, apply_stock_cut

# The defaults of the rows `compaction-basic` and `spill-policy`.
_COMPACTION_RATIOS = {"thresholdRatio": 0.8, "retainRatio": 0.16}
_HEADROOM_TOKENS = 65_536
_MAX_INLINE_CHARS = 50_000

_FIRST_FORMAT_WITH_HEADROOM = 4


class DshHarness(Harness):
    name = "dsh"
    title = "DSH"
    has_pruner = True
    hour_cache_setting = "`cacheRetention: long` in the provider's profile"

    def has_executable(self) -> bool:
        return find_dsh() is not None

    def get_home(self) -> Path:
        return get_dsh_home()

    def get_pins_path(self, home: Path) -> Path:
        return get_pins_path(home)

    def is_installed(self, home: Path) -> bool:
        return os.path.exists(get_pins_path(home)) or bool(plugin.list_bundle_profiles(home))

    def is_configured(self) -> bool:
        try:
            return self.is_installed(get_dsh_home()) or (
                get_dsh_home().is_dir() and bool(list_files_with_row())
            )
        except CommandError:
            return True  # An invalid patch file mentions cachesafe, and `check_plugin` reports it.

    def plan_install(self, profile: str | None, *, keep_profiles: bool) -> Plan:
        plugin_copy = plugin.get_copy()
        if "\\" in str(plugin_copy.entry_point.resolve()):
            raise CommandError(
                f"DSH cannot load a plugin from {plugin_copy.entry_point.resolve()}:"
                " Node rejects a backslash in a module path."
                " Nothing was changed; move DSH_HOME to a directory without one."
            )
        # Add the row last: DSH does not start if a row's plugin is missing.
        names = profiles.list_row_profiles() if keep_profiles and profile is None else []
        row_steps = [step for name in names or [profile] for step in profiles.plan_row_insertion(name)]
        return Plan([*plugin_copy.plan_update(), *row_steps], list(profiles.list_install_notes(profile)))

    def plan_update(self, home: Path) -> list[Step]:
        """Skip a `home` without pins: it has only a bundle, which DSH's package manager updates."""
        return plugin.get_copy(home).plan_update() if os.path.exists(get_pins_path(home)) else []

    def plan_uninstall(self, profile: str | None) -> Plan:
        files = list_files_with_row()
        selected = [file for file in files if profile is None or file.path == get_patch_path(profile)]
        steps = [step for file in selected for step in file.plan_remove_row()]
        if remaining := [file for file in files if file not in selected]:
            notes = [f"{file.path} still has the cachesafe row, so the plugin stays." for file in remaining]
            return Plan(steps, notes, is_partial=True)
        notes = [
            f"{file.path} still has your own patch of the cachesafe row, which DSH will warn about."
            for file in selected
            if file.root and any(get_text_field(patch, "id") == ROW_ID for patch in file.root.value)
        ]
        for name in plugin.list_bundle_profiles(get_dsh_home()):
            notes.append(
                f"The profile {name} has the bundle: run `dsh plugin --profile {name} remove cachesafe`."
            )
        return Plan(steps + plugin.get_copy().plan_removal(), notes)

    def check_plugin(self) -> Iterator[Finding]:
        """Read the patch files instead of running DSH, so there is nothing to cache."""
        yield from checks.check_copies()
        yield from checks.check_patch_files()

    def run_checks(self) -> Iterator[Finding]:
        yield from checks.check_copies()
        yield from checks.check_profiles()

    def read_user_config(self) -> tuple[Path, RawConfig] | None:
        """Return the first `config` of a cachesafe row, without `!!js` values, which only DSH can evaluate.

        The home's patch file takes precedence, because a log does not record its profile.
        """
        for file in [PatchFile(path) for path in list_patch_paths() if b"cachesafe" in path.read_bytes()]:
            rows = [
                row
                for row in iter_mappings(file.root)
                if get_text_field(row, "id") == ROW_ID and get_field(row, "config")
            ]
            config = convert_node(get_field(rows[-1], "config")) if rows else None
            if isinstance(config, dict):
                return file.path, {
                    key: value for key, value in config.items() if not isinstance(value, Expression)
                }
            if config is not None and not isinstance(config, Expression):
                raise CommandError(
                    f"the `config` of the cachesafe row must be a mapping. Correct it in {file.path}."
                )
        return None

    def get_log_root(self) -> Path:
        return get_dsh_home() / "sessions"

    def list_log_files(self, directory: Path) -> list[Path]:
        return log_files.list_log_files(directory)

    def find_session_files(self, session: str) -> list[Path]:
        return log_files.find_session_files(self.get_log_root(), session)

    def open_logs(self, file: LogFile) -> list[Log] | None:
        return log_files.open_logs(file)

    def scan_logs(self, log_root: Path) -> LogScan | None:
        return log_files.scan_logs(log_root)

    def get_default_context(self, window: int, settings: Settings, log_version: int) -> ContextUsage:
        if log_version < _FIRST_FORMAT_WITH_HEADROOM:
            return ContextUsage(window=window, settings=_COMPACTION_RATIOS)
        defaults = _COMPACTION_RATIOS | {"headroomTokens": _HEADROOM_TOKENS}
        return ContextUsage(window=window, max_output_tokens=settings.reply_tokens, settings=defaults)

    def prune_result(self, text: str) -> str | None:
        cut = apply_stock_cut([{"type": "text", "text": text}], STOCK_BUDGET)
        return get_text(cut) if cut else None

    def truncate_result(self, result: Result) -> str:
        return result.text if result.tool == "read" else truncate_middle(result.text, _MAX_INLINE_CHARS)

    def format_read(self, path: str, first_line: int, lines: list[str]) -> str:
        return format_numbered_read(path, first_line, lines)

    def create_sandbox(self, window: int) -> DshSandbox:
        if (executable := find_dsh()) is None:
            raise CommandError(
                "there is no `dsh` on PATH. Install DSH, or cachesafe with its extra: pip install '.[demo]'"
            )
        return DshSandbox(executable, window)
