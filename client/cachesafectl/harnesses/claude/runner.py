"""The sandbox for Claude Code."""

from email.message import Message

from cachesafectl.demo.directory_plugin import DirectoryPluginSandbox
from cachesafectl.demo.script import Call
from cachesafectl.harnesses.claude.harness import ClaudeHarness

_SWITCHES = (
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_GATEWAY_HINT_HEADERS",  # Marks each summary request.
)


class ClaudeSandbox(DirectoryPluginSandbox):
    harness = ClaudeHarness()

    def __init__(self, executable: str, window: int = 1_000_000) -> None:
        super().__init__(executable, window, _identify_request, ".claude")
        self.environment |= dict.fromkeys(_SWITCHES, "1")
        self.environment |= {"ANTHROPIC_API_KEY": "not-a-key", "ANTHROPIC_BASE_URL": self.provider.url}
        self.allowed_tools = ["Bash", "Edit", "Write"]

    def make_shell_call(self, command: str) -> Call:
        return Call("Bash", {"command": command})

    def make_read_call(self, path: object, **line_range: int) -> Call:
        return Call("Read", {"file_path": str(path), **line_range})

    def make_edit_call(self, path: object, old: str, new: str) -> Call:
        return Call("Edit", {"file_path": str(path), "old_string": old, "new_string": new})

    def prepare_command(self) -> list[str]:
        self.environment["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(self.window)
        self.write_json("settings.json", self.settings)
        allowed_tools = f"--allowedTools={','.join(self.allowed_tools)}"
        return [self.executable, "--print", "--permission-mode=default", allowed_tools]


def _identify_request(headers: Message) -> tuple[str, bool]:
    """Name a subagent's session as the mod does."""
    agent = headers.get("x-claude-code-agent-id")
    session = f"agent-{agent}" if agent else headers.get("x-claude-code-session-id", "")
    return session, "x-claude-code-compaction" in headers
