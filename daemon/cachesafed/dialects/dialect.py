"""A dialect: the daemon's knowledge of one harness.

The rules and the cuts contain no harness, tool or event names. They get the event types, the tool names and
limits, and the read format from a dialect. To add a harness, subclass `Dialect` in a module of this package,
and add an instance to `DIALECTS`.
"""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import msgspec

from cachesafe.wire import ContextUsage, InnerCall, Source, Usage
from cachesafed.dialects.patch_format import list_replaced_files
from cachesafed.shell import FileWrite, ShellAnalysis, analyze_command

_MAX_PATH_CHARS = 4096
_PATH_ARGUMENT = re.compile("path|file", re.IGNORECASE)

type Call = Source | InnerCall


class EventTypes(NamedTuple):
    """The types of the events that the plugin records."""

    result: str
    non_settlement_types: frozenset[str]
    """Known not to send the history. Any other type, known or not, is a settlement."""
    reply: str = "assistant"
    summary: str | None = None
    prompt: str | None = None
    """Sets the system prompt. Each one after the first is an update."""
    update: str | None = None
    """Changes the prompt or the tools from inside the history."""


class ToolLimits(NamedTuple):
    read_lines: int
    read_bytes: int
    read_line_chars: int
    """In UTF-16 units. A longer line is clipped."""
    shell_bytes: int
    """The maximum output size that the harness does not truncate."""
    shell_lines: int | None = None


class CompactionPolicy(NamedTuple):
    """When a harness compacts its context, in tokens."""

    threshold: int
    retained_tokens: int = 0
    """How many tokens at the end of the history a summary keeps."""
    is_overflow_only: bool = False
    """The harness compacts only after the provider rejects a request, and then always summarises."""


class ParsedRead(NamedTuple):
    """A parsed result of the read tool."""

    file: str
    first_line: int
    text: str
    """The file's lines without the harness's numbering, each with a line terminator."""
    prefix: str = ""
    suffix: str = ""
    file_line_count: int | None = None
    """The file's total line count, if the result states it."""
    has_more_lines: bool = False
    """The result states that the file continues after `text`."""


class Dialect(ABC):
    name: ClassVar[str]
    min_version: ClassVar[int] = 0
    """The harness's first major version that has this dialect, if it has several."""
    events: ClassVar[EventTypes]

    read_tool: ClassVar[str]
    path_argument: ClassVar[str]
    offset_argument: ClassVar[str] = "offset"
    limit_argument: ClassVar[str] = "limit"
    read_ends_lines_at_cr: ClassVar[bool] = False
    """`read_tool` treats a lone CR as a line terminator, so its line numbers can differ from a cut's."""
    read_rejects_nul: ClassVar[bool] = False
    """`read_tool` fails if a NUL character precedes the end of the requested lines."""
    shell_tool: ClassVar[str]
    command_argument: ClassVar[str] = "command"
    default_limits: ClassVar[ToolLimits]
    write_tool_pattern: ClassVar[str] = r"^(write|apply_patch|patch)$|(^|_)write_file$"
    """The tools that replace a file's content, including MCP tools. The plugin evaluates this pattern too."""

    has_in_memory_sessions: ClassVar[bool] = False
    """The harness can run a session without a log, for which the plugin omits only `logs`."""

    tools: ClassVar[frozenset[str]] = frozenset()
    """The built-in tool names, which `doctor` uses to detect misspellings in the config."""
    renamed_tools: ClassVar[Mapping[str, str]] = {}
    """Maps an earlier version's tool names, which a config may still use, to this version's."""
    never_cut: ClassVar[tuple[str, ...]] = ()
    """Names or globs of the tools whose results are instructions, answers or reports."""
    truncation_notes: ClassVar[Mapping[str, re.Pattern[str]]] = {}
    """The harness's own truncation notes: a literal for a fast search, mapped to the full pattern."""
    status_lines: ClassVar[re.Pattern[str] | None] = None
    """Matches a command result's trailing status lines, including the preceding newline."""

    @abstractmethod
    def parse_read(self, call: Call, text: str) -> ParsedRead | None:
        """Parse `text`. Return None unless it has the output format of `read_tool`."""

    def get_compaction_policy(self, context: ContextUsage) -> CompactionPolicy | None:
        """Apply the harness's own arithmetic to `context`. Return None if the threshold is unknown."""
        return None

    def compute_room(self, context: ContextUsage) -> int | None:
        """Return the tokens that remain before the harness compacts, or None if that is unknown."""
        try:
            policy = self.get_compaction_policy(context)
        except msgspec.ValidationError:
            return None  # `context.settings` has an unknown format.
        return policy.threshold - context.used_tokens if policy and context.used_tokens else None

    def get_project_directory(self, log_root: Path, project: str | None) -> Path:
        """Return the directory in `log_root` that holds the logs of `project` by default."""
        return log_root

    def list_log_paths(self, log_root: Path, project: str | None) -> list[Path]:
        """Return the directories or databases in `log_root` that may hold a log of `project`."""
        return [self.get_project_directory(log_root, project)]

    def is_read_as_text(self, prefix: bytes) -> bool:
        """Return whether `read_tool` treats a UTF-8 `.txt` file that starts with `prefix` as text."""
        return True

    def get_origin_tool(self, call: Call) -> str:
        """Return the tool that produced the text, which differs if `call` relays another tool's result."""
        return "skill" if isinstance(call, Source) and call.skill_file else call.tool

    def get_notice_warning(self, source: Source, text: str) -> str | None:
        """Return a warning for the notice of this result, such as that `text` is untrusted."""
        return None

    def is_unfinished(self, source: Source, text: str) -> bool:
        """Return whether the model is expected to repeat the call to get more output."""
        return False

    def get_cached_tokens(self, usage: Usage) -> int | None:
        """Return the cached token count of `usage`, or None if it is unknown, which is not a cache miss."""
        return usage.cached

    def get_limits(self, source: Source) -> ToolLimits:
        overrides = msgspec.to_builtins(source.limits) or {}
        return self.default_limits._replace(**overrides)

    def format_read_call(self, source: Source, path: str, offset: int, limit: int) -> str:
        """Format the read of `limit` lines of `path` from line `offset`, for a notice."""
        line_range = f"{self.offset_argument}={offset} {self.limit_argument}={limit}"
        return f"{self.read_tool} {self.path_argument}={quote_json(path)} {line_range}"

    def format_shell_call(self, source: Source, command: str) -> str:
        """Format the shell call that runs `command`, for a notice."""
        return f"run `{command}`"

    def resolve_path(self, call: Call, path: str, cwd: str) -> str:
        """Return the absolute path that `call` means by its argument `path`."""
        return os.path.join(cwd, path)

    def analyze_shell_call(self, call: Call, cwd: str) -> ShellAnalysis:
        workdir = get_argument(call, "workdir")
        return analyze_command(
            self.get_command(call) or "", os.path.join(cwd, workdir if isinstance(workdir, str) else "")
        )

    def list_named_paths(self, call: Call, cwd: str) -> list[str]:
        """Return, as absolute glob patterns, every file that `call` may read or replace."""
        if call.tool == self.shell_tool:
            paths = list(filter(_is_path, self.analyze_shell_call(call, cwd).named_paths))
        else:
            arguments = call.arguments.items() if isinstance(call.arguments, dict) else ()
            values = [value for name, value in arguments if _PATH_ARGUMENT.search(name)]
            names = [name for value in values for name in (value if isinstance(value, list) else [value])]
            paths = [self.resolve_path(call, name, cwd) for name in names if _is_path(name)]
        return paths + [write.path for write in self.list_writes(call, cwd)]

    def list_writes(self, call: Call, cwd: str) -> list[FileWrite]:
        """Return the files whose entire content `call` replaces."""
        if call.tool == self.shell_tool:
            return [write for write in self.analyze_shell_call(call, cwd).writes if _is_path(write.path)]
        if not re.search(self.write_tool_pattern, call.tool) or get_argument(call, "mode") == "append":
            return []
        if isinstance(patch := get_argument(call, "patchText") or get_argument(call, "patch"), str):
            writes = list_replaced_files(patch)
        else:
            path = get_argument(call, self.path_argument) or get_argument(call, "path")
            writes = [(path, str(get_argument(call, "content") or ""))]
        return [
            FileWrite(self.resolve_path(call, path, cwd), text) for path, text in writes if _is_path(path)
        ]

    def get_command(self, call: Call) -> str | None:
        """Return the command of `call`, or None if it is not a shell call."""
        command = get_argument(call, self.command_argument)
        return command if call.tool == self.shell_tool and isinstance(command, str) else None


def _is_path(value: object) -> bool:
    return isinstance(value, str) and len(value) <= _MAX_PATH_CHARS and "\0" not in value


def get_argument(call: Call, name: str) -> Any:
    """Return the argument `name`, or None. `call.arguments` may be any JSON value."""
    return call.arguments.get(name) if isinstance(call.arguments, dict) else None


def parse_count(value: object) -> int | None:
    """Parse `value` as a non-negative integer. Some models pass numbers as strings."""
    digits = str(value).removesuffix(".0")
    return int(digits) if re.fullmatch(r"[0-9]{1,15}", digits) else None


def list_calls(source: Source) -> list[Call]:
    """Return `source` and, if it ran a program, the program's calls."""
    return [source, *source.inner_calls]


def has_tool(source: Source, tool: str) -> bool:
    return source.tools is None or tool in source.tools


def quote_json(text: str) -> str:
    """Return `text` as a single-line JSON string, the format of a tool argument."""
    return json.dumps(text, ensure_ascii=False)
