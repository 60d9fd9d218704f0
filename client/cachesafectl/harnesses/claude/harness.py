"""Claude Code's paths, log files and default settings."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from cachesafe.places import get_environment_path
from cachesafe.wire import ContextUsage
from cachesafectl.doctor.findings import Finding
from cachesafectl.harnesses.directory_plugin import DirectoryPluginHarness
from cachesafectl.install.plugin_copy import PluginCopy
lazy from cachesafectl.gc.log_scan import LogScan
lazy from cachesafectl.harnesses.claude import checks, log_files, log_limits
lazy from cachesafectl.harnesses.claude.runner import ClaudeSandbox
lazy from cachesafectl.logs.entries import Result, Settings
lazy from cachesafectl.logs.log import Log, LogFile

INSTALLATION_FILE = "installation.json"
"""Tells the mod its home and the command of its bridge."""


class ClaudeHarness(DirectoryPluginHarness):
    """A session's id is the stem of its log's name, in the ledger as in the report.

    That is Claude Code's `sessionId` for the main agent, and `agent-` followed by `agentId` for a subagent.
    The mod must send the same ids, with `logs` set to the log root, or `gc` and `show` will not find the log.
    """

    name = "claude"
    title = "Claude Code"
    hour_cache_setting = '`"promptCacheTtl": "1h"` in settings.json'
    subagent_hour_cache_setting = '`"subagentPromptCacheTtl": "1h"` in settings.json'
    tested_version = "2.1.361"
    plugin_directory = "skills/cachesafe"

    def get_home(self) -> Path:
        return get_environment_path("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"

    def get_plugin_copy(self, home: Path) -> PluginCopy:
        installation = {"home": str(home), "bridge": [sys.executable, "-P", "-m", "cachesafe.bridge"]}
        files = {INSTALLATION_FILE: json.dumps(installation).encode()}
        return super().get_plugin_copy(home)._replace(generated_files=files)

    def check_plugin(self) -> Iterator[Finding]:
        yield from super().check_plugin()
        yield from checks.check_switches(self.get_home())

    def run_checks(self) -> Iterator[Finding]:
        findings = [*super().run_checks(), *checks.check_switches(self.get_home())]
        yield from findings
        if self.has_executable() and not any(finding.is_failure for finding in findings):
            yield checks.check_mod_loads(self.create_sandbox(1_000_000), self.get_home())

    def get_log_root(self) -> Path:
        return self.get_home() / "projects"

    def list_log_files(self, directory: Path) -> list[Path]:
        return log_files.list_log_files(directory)

    def find_session_files(self, session: str) -> list[Path]:
        return log_files.find_session_files(self.get_log_root(), session)

    def list_subagent_files(self, log_path: Path) -> list[Path]:
        return log_files.list_subagent_files(log_path)

    def open_logs(self, file: LogFile) -> list[Log] | None:
        return log_files.open_logs(file)

    def scan_logs(self, log_root: Path) -> LogScan | None:
        return log_files.scan_logs(log_root)

    def get_default_context(self, window: int, settings: Settings, log_version: int) -> ContextUsage:
        return log_limits.get_default_context(window)

    def truncate_result(self, result: Result) -> str:
        return log_limits.truncate_result(result)

    def format_read(self, path: str, first_line: int, lines: list[str]) -> str:
        return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first_line))

    def create_sandbox(self, window: int) -> ClaudeSandbox:
        return ClaudeSandbox(self.find_executable(), window)
