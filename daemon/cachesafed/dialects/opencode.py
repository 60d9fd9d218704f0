"""OpenCode 1.19."""

import re
from pathlib import Path
from typing import ClassVar

import msgspec

from cachesafe.wire import ContextUsage
from cachesafed.dialects import numbered_read
from cachesafed.dialects.dialect import Call, CompactionPolicy, Dialect, EventTypes, ParsedRead, ToolLimits

ATTACHMENT_SIGNATURE = re.compile(rb"GIF8|RIFF.{4}WEBP|%PDF-", re.DOTALL)
"""BMP is detected but not attached. The PNG and JPEG signatures are not valid UTF-8."""
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x1f]")
_BINARY_SAMPLE_BYTES = 4096
_MAX_CONTROL_FRACTION = 0.3

_MAX_OUTPUT_TOKENS = 32_000
_MAX_RESERVED_TOKENS = 20_000
_MAX_RETAINED_TOKENS = 15_000


class _OpenCodeCompactionSettings(msgspec.Struct):
    """The `compaction` key of opencode.json."""

    reserved: int | None = None


class OpenCode(Dialect):
    name = "opencode"
    # A message's role, or a result. Each reply follows a request.
    events = EventTypes(result="tool", non_settlement_types=frozenset({"user"}), summary="summary")

    tools = frozenset(
        {
            *("bash", "read", "glob", "grep", "edit", "write", "apply_patch"),
            *("webfetch", "websearch", "lsp", "execute"),
            *("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"),
        }
    )
    has_in_memory_sessions = True
    read_tool = "read"
    path_argument = "filePath"
    read_ends_lines_at_cr = True
    shell_tool = "bash"
    default_limits = ToolLimits(
        read_lines=2000, read_bytes=50 * 1024, read_line_chars=2000, shell_bytes=48_000, shell_lines=2000
    )

    never_cut: ClassVar[tuple[str, ...]] = ("skill", "task", "question", "todowrite", "plan_exit")
    truncation_notes: ClassVar = {
        "Full output saved to: ": re.compile(r"^(?:The tool call .{1,100} )?Full output saved to: .+$", re.M)
    }
    status_lines = re.compile(r"\n\n<shell_metadata>\n[^<]{1,1000}\n</shell_metadata>\Z")

    def parse_read(self, call: Call, text: str) -> ParsedRead | None:
        return numbered_read.parse_numbered_read(text)

    def get_compaction_policy(self, context: ContextUsage) -> CompactionPolicy | None:
        if not context.window:
            return None
        output_tokens = min(context.max_output_tokens or _MAX_OUTPUT_TOKENS, _MAX_OUTPUT_TOKENS)
        threshold = context.window - output_tokens
        if context.max_input_tokens:
            reserved = msgspec.convert(context.settings, _OpenCodeCompactionSettings).reserved
            default = min(output_tokens, _MAX_RESERVED_TOKENS)
            threshold = context.max_input_tokens - (default if reserved is None else reserved)
        return CompactionPolicy(threshold, min(_MAX_RETAINED_TOKENS, threshold // 4))

    def list_log_paths(self, log_root: Path, project: str | None) -> list[Path]:
        return list(log_root.glob("opencode*.db"))

    def is_read_as_text(self, prefix: bytes) -> bool:
        sample = prefix[:_BINARY_SAMPLE_BYTES]
        is_binary = b"\0" in sample or len(_CONTROL_BYTE.findall(sample)) > _MAX_CONTROL_FRACTION * len(
            sample
        )
        return not (is_binary or ATTACHMENT_SIGNATURE.match(sample))
