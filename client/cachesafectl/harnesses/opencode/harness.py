"""OpenCode's paths, databases and default settings."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from cachesafe.places import get_environment_path
from cachesafe.wire import ContextUsage
from cachesafectl.doctor.findings import Finding
from cachesafectl.harnesses import versions
from cachesafectl.harnesses.directory_plugin import DirectoryPluginHarness
from cachesafectl.harnesses.result_text import format_numbered_read, truncate_to_one_end
lazy from cachesafectl.gc.log_scan import LogScan
lazy from cachesafectl.harnesses.opencode import checks, database
lazy from cachesafectl.harnesses.opencode.log_events import OpenCodeLog
lazy from cachesafectl.harnesses.opencode.runner import OpenCode2Sandbox, OpenCodeSandbox
lazy from cachesafectl.logs.entries import Result, Settings
lazy from cachesafectl.logs.log import Log, LogFile, LogFormatError

_EXIT_STATUS = re.compile(r"\n\n<shell_metadata>\nexit code -?\d+\n</shell_metadata>\Z")
"""The suffix that the plugin appends to a cut shell result."""
_V2_EXIT_STATUS = re.compile(r"\nExited with code -?\d+\Z")


class OpenCodeHarness(DirectoryPluginHarness):
    name = "opencode"
    title = "OpenCode"
    tested_version = "1.19.6"
    other_tested_versions = ("2.2.5",)
    plugin_directory = "plugins/cachesafe"
    loaders: ClassVar = {
        "plugins/cachesafe.js": "export { default } from './cachesafe/index.mjs'\n",
        # Version 2 loads plugins in the order of their paths. Version 1 loads no directory.
        "plugin/+cachesafe/index.js": (
            "export { v2Plugin as default } from '../../plugins/cachesafe/index.mjs'\n"
        ),
    }
    summary_result_chars: ClassVar[int | None] = 2000
    hour_cache_setting = """`"cacheControl": {"type": "ephemeral", "ttl": "1h"}` in the model's `options`"""

    def select_version(self, major_version: int | None) -> OpenCodeHarness:
        return OpenCode2Harness() if (major_version or 1) >= 2 else OpenCodeHarness()

    def run_checks(self) -> Iterator[Finding]:
        findings = list(super().run_checks())
        yield from findings
        if (executable := shutil.which(self.name)) and not any(finding.is_failure for finding in findings):
            yield checks.check_load(executable, _query_major_version(executable))
        yield from checks.check_warnings(_get_data_directory() / "log/cachesafe.log")

    def get_home(self) -> Path:
        return (get_environment_path("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"

    def get_log_root(self) -> Path:
        """Return the OPENCODE_DB path if set, or else the directory of every release channel's database."""
        return _get_data_directory() / os.environ.get("OPENCODE_DB", "")

    def list_log_files(self, directory: Path) -> list[Path]:
        return database.list_databases(directory)

    def find_session_files(self, session: str) -> list[Path]:
        databases = self.list_log_files(self.get_log_root())
        return [
            path
            for path in databases
            if any(name.startswith(session) for name in database.list_sessions(path))
        ]

    def open_logs(self, file: LogFile) -> list[Log] | None:
        if not file.first_line.startswith(database.MAGIC):
            return None
        try:
            with database.open_database(file.path) as connection:
                rows = database.fetch_sessions(connection)
        except OSError as error:
            raise LogFormatError(
                f"it is a database, but cannot be read as OpenCode's ({error.strerror})"
            ) from error
        return [OpenCodeLog(file.path, row, file.on_progress) for row in rows]

    def scan_logs(self, log_root: Path) -> LogScan | None:
        return database.scan_logs(log_root)

    def get_default_context(self, window: int, settings: Settings, log_version: int) -> ContextUsage:
        """Reserve a quarter of `window` for output. The dialect caps that at OpenCode's default."""
        return ContextUsage(window=window, max_output_tokens=window // 4)

    def truncate_result(self, result: Result) -> str:
        if result.tool == "read":
            return result.text
        return truncate_to_one_end(_EXIT_STATUS.sub("", result.text), is_tail=result.tool == "bash")

    def format_read(self, path: str, first_line: int, lines: list[str]) -> str:
        return format_numbered_read(path, first_line, lines)

    def create_sandbox(self, window: int) -> OpenCodeSandbox:
        executable = self.find_executable()
        return (OpenCodeSandbox if _query_major_version(executable) == 1 else OpenCode2Sandbox)(
            executable, window
        )


class OpenCode2Harness(OpenCodeHarness):
    """The result formats of version 2. `HARNESSES` reaches it through `select_version`."""

    major_version = 2
    summary_result_chars = None
    hour_cache_setting = """`"cache": {"ttl": "1h"}` in the provider's `settings`"""

    def truncate_result(self, result: Result) -> str:
        if result.tool != "shell":
            return super().truncate_result(result)
        status = _V2_EXIT_STATUS.search(result.text)
        output = result.text[: status.start()] if status else result.text
        return truncate_to_one_end(output, is_tail=True) + result.text[len(output) :]

    def format_read(self, path: str, first_line: int, lines: list[str]) -> str:
        header = f"Read file {path}, lines {first_line}-{first_line + len(lines) - 1}"
        return "\n".join([header, *(f"{number}: {line}" for number, line in enumerate(lines, first_line))])


def _query_major_version(executable: str) -> int:
    """Return 1, or 2 for any other version of `executable`."""
    return 1 if versions.query_version(executable).startswith(("0.", "1.")) else 2


def _get_data_directory() -> Path:
    return (get_environment_path("XDG_DATA_HOME") or Path.home() / ".local/share") / "opencode"
