"""The sandbox for pi."""

from email.message import Message

from cachesafectl.demo.directory_plugin import MAX_OUTPUT_TOKENS, DirectoryPluginSandbox
from cachesafectl.demo.script import Call
from cachesafectl.harnesses.pi.harness import PiHarness


class PiSandbox(DirectoryPluginSandbox):
    harness = PiHarness()

    def __init__(self, executable: str, window: int = 1_000_000) -> None:
        super().__init__(executable, window, _identify_request, ".pi/agent")
        self.environment |= {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}

    def make_read_call(self, path: object, **line_range: int) -> Call:
        return Call("read", {"path": str(path), **line_range})

    def make_edit_call(self, path: object, old: str, new: str) -> Call:
        return Call("edit", {"path": str(path), "edits": [{"oldText": old, "newText": new}]})

    def prepare_command(self) -> list[str]:
        model = {"id": "scripted", "contextWindow": self.window, "maxTokens": MAX_OUTPUT_TOKENS}
        provider = {
            "baseUrl": self.provider.url,
            "api": "openai-completions",
            "apiKey": "not-a-key",
            "compat": {"sendSessionAffinityHeaders": True},
            "models": [{**model, "input": ["text", "image"]}],
        }
        self.write_json("models.json", {"providers": {"mock": provider}})
        self.write_json("settings.json", self.settings)
        return [self.executable, "--provider", "mock", "--model", "scripted", "--print"]


def _identify_request(headers: Message) -> tuple[str, bool]:
    """Treat a request without a session id as a summary: pi disables caching for those."""
    session = headers.get("x-session-affinity", "")
    return session, not session
