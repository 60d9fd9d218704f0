"""Claude Code 2.1."""

import re
from pathlib import Path
from typing import ClassVar

import msgspec

from cachesafe.wire import ContextUsage
from cachesafed.dialects.dialect import (
    Call,
    CompactionPolicy,
    Dialect,
    EventTypes,
    ParsedRead,
    ToolLimits,
    get_argument,
    parse_count,
)

_TOOLS = """
    Bash PowerShell Read Write Edit MultiEdit NotebookEdit Glob Grep LSP WebFetch WebSearch Monitor TaskStop
    ListAgents ScheduleWakeup CronCreate CronDelete CronList EnterWorktree ExitWorktree ListMcpResourcesTool
    ReadMcpResourceTool
"""

# Older versions pad the number, and separate it from the line with an arrow.
_FIRST_NUMBER = re.compile(r" *(\d{1,15})[\t→]")
_NUMBER = re.compile(r"\n *(\d{1,15})[\t→]")
_READ_SUFFIX_START = re.compile(r"\n+(?:<system-reminder>|\[)")

_MAX_SUMMARY_TOKENS = 20_000
_COMPACTION_MARGIN_TOKENS = 13_000


class _ClaudeCompactionSettings(msgspec.Struct, rename="camel"):
    """The fields of Claude Code's context breakdown, which reflect the user's settings."""

    auto_compact_threshold: int | None = None
    is_auto_compact_enabled: bool = True


class Claude(Dialect):
    name = "claude"
    # A message's role, or a result. Each reply follows a request.
    events = EventTypes(result="tool_result", non_settlement_types=frozenset({"user"}), summary="summary")

    tools = frozenset(_TOOLS.split())
    read_tool = "Read"
    path_argument = "file_path"
    shell_tool = "Bash"
    write_tool_pattern = r"^Write$|(^|_)write_file$"
    # Read fails above 25,000 tokens, line numbers included, and dense text has under 2 bytes per token.
    # Above 30,000 characters, Bash returns only a preview.
    default_limits = ToolLimits(
        read_lines=2000, read_bytes=32_000, read_line_chars=32_000, shell_bytes=29_000
    )

    never_cut = (
        *("Skill", "SlashCommand", "ToolSearch", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode"),
        *("Agent", "Task", "TaskOutput", "SendMessage", "Workflow", "ReportFindings"),
        *("TodoWrite", "TaskGet", "TaskList"),
    )
    truncation_notes: ClassVar = {
        "Full output saved to: ": re.compile(r"^Output too large .{1,40} Full output saved to: .+$", re.M),
        "[OUTPUT TRUNCATED": re.compile(r"^\[OUTPUT TRUNCATED - exceeded \d+ token limit\]$", re.M),
        " truncated] ...": re.compile(r"^\.\.\. \[\d+ (?:characters|lines) truncated\] \.\.\.$", re.M),
    }
    # The exit code is not among these: it is the first line of a failed result.
    status_lines = re.compile(r"\nShell cwd was reset to [^\n]{1,1000}\Z")

    def parse_read(self, call: Call, text: str) -> ParsedRead | None:
        """Parse consecutively numbered lines and the notes after them. Take the path from `call`."""
        path, number = get_argument(call, self.path_argument), _FIRST_NUMBER.match(text)
        if not (isinstance(path, str) and number):
            return None
        suffix = _READ_SUFFIX_START.search(text)
        end = suffix.start() if suffix else len(text)
        parts = _NUMBER.split(f"\n{text[:end]}")
        lines, first_line = parts[2::2], int(number[1])
        numbers = range(first_line, first_line + text.count("\n", 0, end) + 1)
        if parts[1::2] != list(map(str, numbers)):
            return None
        # Read numbers the empty string after the file's last line terminator.
        if len(lines) not in (1, parse_count(get_argument(call, self.limit_argument))) and not lines[-1]:
            lines.pop()
        # With `offset=0`, the file's first line is numbered 0.
        return ParsedRead(path, max(first_line, 1), "\n".join(lines) + "\n", suffix=text[end + 1 :])

    def get_compaction_policy(self, context: ContextUsage) -> CompactionPolicy | None:
        settings = msgspec.convert(context.settings, _ClaudeCompactionSettings)
        if settings.auto_compact_threshold:
            return CompactionPolicy(settings.auto_compact_threshold)
        if not context.window:
            return None
        summary_tokens = min(context.max_output_tokens or _MAX_SUMMARY_TOKENS, _MAX_SUMMARY_TOKENS)
        margin_tokens = _COMPACTION_MARGIN_TOKENS if settings.is_auto_compact_enabled else 0
        return CompactionPolicy(context.window - summary_tokens - margin_tokens)

    def get_project_directory(self, log_root: Path, project: str | None) -> Path:
        """Replace each UTF-16 unit of `project` that is not an ASCII letter or digit with a hyphen."""
        return log_root / re.sub(
            r"[^A-Za-z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", project or ""
        )

    def is_read_as_text(self, prefix: bytes) -> bool:
        """Read replaces NUL bytes with spaces."""
        return b"\0" not in prefix
