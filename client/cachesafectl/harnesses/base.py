"""The interface between the command line and a harness. Subclasses import lazily, for `status`."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from cachesafe.wire import DEFAULT_HARNESS, ContextUsage, RawConfig
lazy from cachesafectl.demo.sandbox import Sandbox
lazy from cachesafectl.doctor.findings import Finding
lazy from cachesafectl.gc.log_scan import LogScan
lazy from cachesafectl.install.steps import Plan, Step
lazy from cachesafectl.logs.entries import Result, Settings
lazy from cachesafectl.logs.log import Log, LogFile
lazy from cachesafed.api import get_dialect


class Harness(ABC):
    name: ClassVar[str]
    """Also the name of its executable, its dialect and its plugin's directory in `client/`."""
    title: ClassVar[str]
    major_version: ClassVar[int | None] = None
    """Selects the dialect, if the harness has several."""
    has_pruner: ClassVar[bool] = False
    """Whether it prunes results by default, before it summarises."""
    summary_result_chars: ClassVar[int | None] = None
    """The length to which a summary request truncates each result. None if it resends the history."""
    hour_cache_setting: ClassVar[str | None] = None
    """The setting that makes it request one-hour cache writes."""
    subagent_hour_cache_setting: ClassVar[str | None] = None
    """None if `hour_cache_setting` also applies to subagents."""

    def select_version(self, major_version: int | None) -> Harness:
        """Return the harness that has the result formats and the limits of `major_version`."""
        return self

    def format_command(self, verb: str) -> str:
        return f"cachesafectl {verb}" + ("" if self.name == DEFAULT_HARNESS else f" --harness {self.name}")

    def is_present(self) -> bool:
        return self.get_home().is_dir() or shutil.which(self.name) is not None

    def has_executable(self) -> bool:
        return shutil.which(self.name) is not None

    @abstractmethod
    def get_home(self) -> Path:
        """Return the harness's settings directory in this environment."""

    @abstractmethod
    def is_installed(self, home: Path) -> bool:
        """Return whether `home` belongs to this harness and has the plugin."""

    @abstractmethod
    def is_configured(self) -> bool:
        """Return whether this environment's home has the plugin, or part of an installation."""

    @abstractmethod
    def get_pins_path(self, home: Path) -> Path:
        """Return the path of the pins file for `home`, which is one of `list_pins_paths()`."""

    @abstractmethod
    def plan_install(self, profile: str | None, *, keep_profiles: bool) -> Plan:
        """Plan the installation in `profile`.

        If `profile` is None, cover all profiles, or with `keep_profiles` only those that have the plugin.
        """

    @abstractmethod
    def plan_update(self, home: Path) -> list[Step]:
        """Return the steps that update the plugin's files in `home`. They edit no user file."""

    @abstractmethod
    def plan_uninstall(self, profile: str | None) -> Plan: ...

    @abstractmethod
    def check_plugin(self) -> Iterator[Finding]:
        """Check that the plugin can work. Must be fast, since `status` calls it."""

    @abstractmethod
    def run_checks(self) -> Iterator[Finding]:
        """Run all checks, for `doctor`."""

    @abstractmethod
    def read_user_config(self) -> tuple[Path, RawConfig] | None:
        """Return the path and the content of the user's cachesafe config for this harness."""

    @abstractmethod
    def get_log_root(self) -> Path:
        """Return the directory or database of the session logs in this environment."""

    @abstractmethod
    def list_log_files(self, directory: Path) -> list[Path]: ...

    @abstractmethod
    def find_session_files(self, session: str) -> list[Path]:
        """Return the log files of the sessions whose id equals, or else starts with, `session`."""

    def list_subagent_files(self, log_path: Path) -> list[Path]:
        """Return the logs of the subagents of `log_path`, if the harness stores them under its name."""
        return []

    @abstractmethod
    def open_logs(self, file: LogFile) -> list[Log] | None:
        """Return a log for each session in `file`, or None if another harness wrote it."""

    @abstractmethod
    def scan_logs(self, log_root: Path) -> LogScan | None:
        """Find every log in `log_root`, for `gc`. Return None if it is not this harness's."""

    @abstractmethod
    def get_default_context(self, window: int, settings: Settings, log_version: int) -> ContextUsage:
        """Return the default compaction settings, lowered if `window` is too small for them."""

    def prune_result(self, text: str) -> str | None:
        """Return `text` as the stock pruner rewrites it, or None if it stays unchanged."""
        return None

    @abstractmethod
    def truncate_result(self, result: Result) -> str:
        """Return the text of `result` as the harness sends it without cachesafe."""

    @abstractmethod
    def format_read(self, path: str, first_line: int, lines: list[str]) -> str:
        """Format `lines` of `path` as the harness's read tool does."""

    def make_read_result(self, call_id: str, path: str, first_line: int, lines: list[str]) -> Result:
        dialect = get_dialect(self.name, self.major_version)
        line_range = {dialect.offset_argument: first_line, dialect.limit_argument: len(lines)}
        text = self.format_read(path, first_line, lines)
        arguments = {dialect.path_argument: path, **line_range}
        return Result(call_id, dialect.read_tool, arguments, text, harness_version=self.major_version)

    @abstractmethod
    def create_sandbox(self, window: int) -> Sandbox:
        """Prepare to run the demo. Raise `CommandError` if the harness's executable is missing."""
