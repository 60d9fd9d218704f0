"""The sandboxes for OpenCode."""

from email.message import Message
from typing import Any

from cachesafectl.demo.directory_plugin import MAX_OUTPUT_TOKENS, DirectoryPluginSandbox
from cachesafectl.demo.script import Call, Reply
from cachesafectl.harnesses.opencode.harness import OpenCode2Harness, OpenCodeHarness
from cachesafed.api import get_dialect

_DISABLED_FEATURES = (
    "AUTOUPDATE",
    "MODELS_FETCH",
    "LSP_DOWNLOAD",
    "DEFAULT_PLUGINS",
    "CLAUDE_CODE",
    "EXTERNAL_SKILLS",
    "FREE_MODELS",
    "FILEWATCHER",
)
_LOCAL_PROVIDERS = ("lmstudio", "ollama", "vllm")
"""Version 2 probes their ports, unless their plugins are removed."""
_PLUGIN_SDK = "@opencode-ai/plugin"
_SUMMARY_HEADER = "x-mock-summary"


class OpenCodeSandbox(DirectoryPluginSandbox):
    harness = OpenCodeHarness()

    def __init__(self, executable: str, window: int = 1_000_000) -> None:
        super().__init__(executable, window, _identify_request, ".config/opencode")
        self.environment |= {f"OPENCODE_DISABLE_{feature}": "1" for feature in _DISABLED_FEATURES}
        # Version 1 tries to install its plugin SDK from npm in each config directory.
        self.environment["npm_config_offline"] = "true"
        # Version 2 rejects a summary that has none of its headings.
        self.provider.summary = Reply(text=f"## Objective\n{self.provider.summary.text.partition('\n')[2]}")

    def make_shell_call(self, command: str) -> Call:
        return Call(get_dialect("opencode", self.harness.major_version).shell_tool, {"command": command})

    def make_read_call(self, path: object, **line_range: int) -> Call:
        path_argument = get_dialect("opencode", self.harness.major_version).path_argument
        return Call("read", {path_argument: str(path), **line_range})

    def make_edit_call(self, path: object, old: str, new: str) -> Call:
        return Call("edit", {**self.make_read_call(path).arguments, "oldString": old, "newString": new})

    def prepare_command(self) -> list[str]:
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": self.provider.url, "apiKey": "not-a-key"},
            "models": self._describe_models(modalities={"input": ["text", "image"], "output": ["text"]}),
        }
        agents = {"title": {"disable": True}, "compaction": {"model": "mock/summary"}}
        base_settings = {
            "autoupdate": False,
            "share": "disabled",
            "snapshot": False,
            "enabled_providers": ["mock"],
            "model": "mock/scripted",
            "provider": {"mock": provider},
        }
        self.write_json(
            "opencode.json",
            base_settings | self.settings | {"agent": agents | self.settings.get("agent", {})},
        )
        # Otherwise each start tries to install the SDK. If OpenCode exits meanwhile, the next start waits
        # 60 seconds for the stale lock.
        (self.home / "node_modules").mkdir(exist_ok=True)
        self.write_json("package-lock.json", {"packages": {"": {"dependencies": {_PLUGIN_SDK: "*"}}}})
        return [self.executable, "run"]

    def _describe_models(self, **fields: Any) -> dict[str, Any]:
        model = {"limit": {"context": self.window, "output": MAX_OUTPUT_TOKENS}, **fields}
        # A summary request is distinguishable only if it uses a separate model.
        return {"scripted": model, "summary": {**model, "headers": {_SUMMARY_HEADER: "1"}}}


class OpenCode2Sandbox(OpenCodeSandbox):
    harness = OpenCode2Harness()

    def prepare_command(self) -> list[str]:
        provider = {
            "package": "aisdk:@ai-sdk/openai-compatible",
            "settings": {"baseURL": self.provider.url, "apiKey": "not-a-key"},
            "models": self._describe_models(),
        }
        agents = {"title": {"disabled": True}, "compaction": {"model": "mock/summary"}}
        removals = [f"-opencode.provider.{name}" for name in _LOCAL_PROVIDERS]
        base_settings = {
            "update": "disable",
            "share": "disabled",
            "snapshots": False,
            "model": "mock/scripted",
            "providers": {"mock": provider},
        }
        merged_settings = {
            "agents": agents | self.settings.get("agents", {}),
            "plugins": removals + self.settings.get("plugins", []),
        }
        self.write_json("opencode.json", base_settings | self.settings | merged_settings)
        # Without `--standalone`, it starts a service that outlives the sandbox.
        return [self.executable, "run", "--standalone"]


def _identify_request(headers: Message) -> tuple[str, bool]:
    return headers.get("x-opencode-session-id", ""), _SUMMARY_HEADER in headers
