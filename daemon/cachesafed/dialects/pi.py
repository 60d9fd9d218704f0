"""pi 1.12."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

import msgspec

from cachesafe.wire import ContextUsage, Source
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

# As in "[Showing lines 1-2000 of 5120. Use offset=2001 to continue.]" and "[282 more lines in file. Use …]"
_CONTINUATION_NOTE = re.compile(
    r"\n\n\[(?:Showing lines \d+-\d+ of (?P<total>\d{1,15})[^\n]{0,40}|(?P<more>\d{1,15}) more lines in file)"
    r"\. Use offset=(?P<next>\d{1,15}) to continue\.\]"
)

_UNICODE_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")

_IMAGE_SIGNATURE = re.compile(rb"GIF8[79]a|RIFF.{4}WEBP|BM.{12}[\x0c\x28-\x7c]\0{3}", re.DOTALL)
"""BMP also needs a valid header size. The PNG and JPEG signatures are not valid UTF-8."""


class _PiCompactionSettings(msgspec.Struct, rename="camel"):
    """The `compaction` key of pi's settings, with pi's defaults."""

    enabled: bool = True
    reserve_tokens: int = 16_384
    keep_recent_tokens: int = 20_000
    model_overrides: dict[str, dict[str, Any]] = {}


class Pi(Dialect):
    name = "pi"
    # An entry's type, or a message's role. A reply, a summary and `usage` each follow a request.
    events = EventTypes(
        result="toolResult",
        summary="compaction",
        non_settlement_types=frozenset(
            {
                *("session", "session_info", "label", "model_change", "thinking_level_change"),
                *("system", "user", "bashExecution", "custom", "custom_message", "context_edit"),
            }
        ),
    )

    tools = frozenset(
        {"read", "bash", "powershell", "edit", "write", "grep", "find", "ls", "codemode", "tool_search"}
    )
    has_in_memory_sessions = True
    read_tool = "read"
    path_argument = "path"
    shell_tool = "bash"
    default_limits = ToolLimits(
        read_lines=2000, read_bytes=50 * 1024, read_line_chars=50 * 1024, shell_bytes=48_000, shell_lines=2000
    )

    # A skill arrives through `read`. The rest are the names that extensions give to such tools.
    never_cut = ("skill", "subagent", "subagent_*", "question", "questionnaire", "ask_user*")
    truncation_notes: ClassVar = {
        "Full output: ": re.compile(r"^\[(?:Showing .{1,100} )?Full output: .+\]$", re.M),
        "Could not save the full output: ": re.compile(
            r"^\[.{0,100}Could not save the full output: .+\]$", re.M
        ),
    }
    # A command's exit status, or the limit that a search or a listing reached.
    status_lines = re.compile(
        r"\n\n(?:Command (?:exited|timed out|aborted|terminated)[^\n]{0,300}|\[[^\n]{1,300}\])\Z"
    )

    def parse_read(self, call: Call, text: str) -> ParsedRead | None:
        """Take the path and the first line from `call`: pi prints the file's text without line numbers."""
        path = get_argument(call, self.path_argument)
        if not isinstance(path, str):
            return None
        first_line = max(parse_count(get_argument(call, self.offset_argument)) or 1, 1)
        note = _CONTINUATION_NOTE.fullmatch(text, max(text.rfind("\n\n["), 0))
        if note is None:
            return ParsedRead(path, first_line, text if text.endswith("\n") else f"{text}\n")
        total = int(note["total"] or int(note["next"]) - 1 + int(note["more"]))
        return ParsedRead(
            path,
            first_line,
            f"{text[: note.start()]}\n",
            suffix=note[0][1:],
            file_line_count=total,
            has_more_lines=True,
        )

    def get_compaction_policy(self, context: ContextUsage) -> CompactionPolicy | None:
        if not context.window:
            return None
        overrides = msgspec.convert(context.settings, _PiCompactionSettings).model_overrides
        override = overrides.get(f"{context.provider}/{context.model}", {})
        settings = msgspec.convert(context.settings | override, _PiCompactionSettings)
        reserved_tokens = settings.reserve_tokens if settings.enabled else 0
        return CompactionPolicy(context.window - reserved_tokens, settings.keep_recent_tokens)

    def get_project_directory(self, log_root: Path, project: str | None) -> Path:
        if not project:
            return log_root
        return log_root / f"--{re.sub(r'[/\\:]', '-', project.removeprefix('/'))}--"

    def resolve_path(self, call: Call, path: str, cwd: str) -> str:
        """pi accepts `~` and file URLs, and `read` tries other Unicode spellings of a missing file's name."""
        if url := re.match(r"file://[^/]*(/.*)", path):
            path = unquote(url[1])
        path = os.path.join(cwd, os.path.expanduser(path) if f"{path}/".startswith("~/") else path)
        if call.tool != self.read_tool:
            return path
        spellings = (
            spelling
            for name in (path, _UNICODE_SPACE.sub(" ", path))
            for form in (
                name,
                re.sub(r"(?i) ([AP]M\.)", "\u202f\\1", name),
                unicodedata.normalize("NFD", name),
            )
            for spelling in (form, form.replace("'", "\u2019"))
        )
        return next(filter(os.path.exists, spellings), path)

    def is_read_as_text(self, prefix: bytes) -> bool:
        return not _IMAGE_SIGNATURE.match(prefix)

    def get_notice_warning(self, source: Source, text: str) -> str | None:
        """Warn about a cut's line numbers, because the model copies text from pi's reads into edits."""
        return "The line numbers are not in the file." if source.tool == self.read_tool else None
