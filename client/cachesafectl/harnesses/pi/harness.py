"""pi's paths, log files and default settings."""

import json
from contextlib import suppress
from pathlib import Path

from cachesafe.places import get_environment_path, make_absolute
from cachesafe.wire import ContextUsage
from cachesafectl.harnesses.directory_plugin import DirectoryPluginHarness
from cachesafectl.harnesses.result_text import truncate_middle, truncate_to_one_end
lazy from cachesafectl.gc.log_scan import LogScan
lazy from cachesafectl.harnesses.pi import log_files
lazy from cachesafectl.harnesses.pi.runner import PiSandbox
lazy from cachesafectl.logs.entries import Result, Settings
lazy from cachesafectl.logs.log import Log, LogFile

_DEFAULT_COMPACTION_TOKENS = {"reserveTokens": 16_384, "keepRecentTokens": 20_000}

# The lengths to which pi truncates the results of MCP tools and of `codemode`.
_MAX_MCP_CHARS = 20 * 1024
_MAX_CODEMODE_CHARS = 40_000


class PiHarness(DirectoryPluginHarness):
    name = title = "pi"
    hour_cache_setting = "PI_CACHE_RETENTION=long"
    tested_version = "1.12.0"
    plugin_directory = "extensions/cachesafe"
    summary_result_chars = 2000

    def get_home(self) -> Path:
        return get_environment_path("PI_CODING_AGENT_DIR") or Path.home() / ".pi/agent"

    def get_log_root(self) -> Path:
        if log_root := get_environment_path("PI_CODING_AGENT_SESSION_DIR"):
            return log_root
        with suppress(OSError, ValueError, LookupError, TypeError):  # pi reports invalid settings.
            settings = json.loads((self.get_home() / "settings.json").read_text(encoding="utf-8-sig"))
            if settings["sessionDir"]:
                return make_absolute(settings["sessionDir"])
        return self.get_home() / "sessions"

    def list_log_files(self, directory: Path) -> list[Path]:
        return sorted(directory.rglob("*.jsonl"))

    def find_session_files(self, session: str) -> list[Path]:
        """Match `session` against the ID in each file name, TIME_ID.jsonl."""
        session_ids = {log: log.stem.partition("_")[2] for log in self.list_log_files(self.get_log_root())}
        exact_matches = [log for log, name in session_ids.items() if name == session]
        return exact_matches or [log for log, name in session_ids.items() if name.startswith(session)]

    def open_logs(self, file: LogFile) -> list[Log] | None:
        return log_files.open_logs(file)

    def scan_logs(self, log_root: Path) -> LogScan | None:
        return log_files.scan_logs(log_root)

    def get_default_context(self, window: int, settings: Settings, log_version: int) -> ContextUsage:
        capped_settings = {
            key: min(tokens, window // 4) for key, tokens in _DEFAULT_COMPACTION_TOKENS.items()
        }
        return ContextUsage(window=window, settings=capped_settings)

    def truncate_result(self, result: Result) -> str:
        if result.tool == "bash":
            return truncate_to_one_end(result.text, is_tail=True)
        if result.tool.startswith("mcp__"):
            return truncate_middle(result.text, _MAX_MCP_CHARS)
        return truncate_middle(result.text, _MAX_CODEMODE_CHARS) if result.tool == "codemode" else result.text

    def format_read(self, path: str, first_line: int, lines: list[str]) -> str:
        return "\n".join(lines)

    def create_sandbox(self, window: int) -> PiSandbox:
        return PiSandbox(self.find_executable(), window)
