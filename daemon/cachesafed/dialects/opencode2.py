"""OpenCode 2.2. Its plugin records the same events as version 1's, and it keeps the same database file."""

import os
import re
from typing import ClassVar

import msgspec

from cachesafe.wire import ContextUsage
from cachesafed.dialects.dialect import Call, CompactionPolicy, ParsedRead
from cachesafed.dialects.numbered_read import strip_line_numbers
from cachesafed.dialects.opencode import ATTACHMENT_SIGNATURE, OpenCode

_READ_HEADER = re.compile(
    r"Read file (?P<file>[^\n]{1,4096}), lines (?P<first>\d{1,15})-(?P<last>\d{1,15})\n"
)
_READ_FOOTER = re.compile(r"\n\[Output truncated\. Continue reading with offset: \d{1,15}\]")

_BUFFER_FRACTION = 0.15
_MIN_BUFFER_TOKENS = 16_000
_RETAINED_TOKENS = 15_000


class _CompactionSettings(msgspec.Struct):
    """The `compaction` key of opencode.json."""

    buffer: int | str | None = None
    """A token count, or a percentage of the window."""
    reserved: int | None = None
    """Version 1's name for `buffer`."""

    def get_buffer_tokens(self, window: int) -> int | None:
        if not isinstance(self.buffer, str):
            return self.reserved if self.buffer is None else self.buffer
        percentage = re.fullmatch(r"(\d{1,3}(?:\.\d+)?)%", self.buffer)
        return round(window * float(percentage[1]) / 100) if percentage else None


class OpenCode2(OpenCode):
    min_version = 2

    tools = frozenset(
        {"shell", "read", "glob", "grep", "edit", "write", "patch", "webfetch", "websearch", "execute"}
    )
    renamed_tools: ClassVar = {"bash": "shell", "task": "subagent", "apply_patch": "patch"}
    path_argument = "path"
    read_ends_lines_at_cr = False
    read_rejects_nul = True
    shell_tool = "shell"

    never_cut = ("skill", "subagent", "question", "todowrite")
    truncation_notes: ClassVar = {
        "; full output saved to ": re.compile(r"^\[showing [^\n;]{1,60}; full output saved to .+\]$", re.M)
    }
    status_lines = re.compile(
        r"(?:\n\nCommand exceeded timeout of [^\n]{1,200})?"
        r"\n(?:Exited with code -?\d+|Killed by \w+|Timed out before completion)\Z"
    )

    def parse_read(self, call: Call, text: str) -> ParsedRead | None:
        if not (header := _READ_HEADER.match(text)):
            return None
        footer = _READ_FOOTER.fullmatch(text, text.rfind("\n"))
        first_line, last_line = int(header["first"]), int(header["last"])
        lines = strip_line_numbers(text[header.end() : footer.start() if footer else None], first_line)
        if lines is None or lines.count("\n") != last_line - first_line + 1:
            return None
        suffix, line_count = (footer[0][1:], None) if footer else ("", last_line)
        return ParsedRead(header["file"], first_line, lines, header[0], suffix, line_count, bool(footer))

    def get_compaction_policy(self, context: ContextUsage) -> CompactionPolicy | None:
        if not (window := min(filter(None, (context.window, context.max_input_tokens)), default=0)):
            return None
        buffer = msgspec.convert(context.settings, _CompactionSettings).get_buffer_tokens(window)
        if buffer is None or buffer >= window:
            min_buffer = _MIN_BUFFER_TOKENS if window >= 2 * _MIN_BUFFER_TOKENS else 0
            buffer = max(int(window * _BUFFER_FRACTION), min_buffer)
        return CompactionPolicy(window - buffer, _RETAINED_TOKENS)

    def is_read_as_text(self, prefix: bytes) -> bool:
        return not ATTACHMENT_SIGNATURE.match(prefix)

    def resolve_path(self, call: Call, path: str, cwd: str) -> str:
        return os.path.join(cwd, os.path.expanduser(path) if f"{path}/".startswith("~/") else path)
