"""The sandbox for DSH."""

import json
import tempfile
from collections.abc import Sequence
from email.message import Message
from pathlib import Path
from typing import Any

from cachesafectl import BUNDLED
from cachesafectl.demo.processes import ChildProcess
from cachesafectl.demo.sandbox import Sandbox
from cachesafectl.demo.script import Call, Script
from cachesafectl.failure import CommandError

type Row = dict[str, Any]

MODEL = "deepseek-flash"
MAX_OUTPUT_TOKENS = 8192
PROFILES = ("sdk", "web", "headless")


def make_shell_call(command: str) -> Call:
    return Call("bash", {"command": command, "description": "Run a command"})


def make_read_call(path: object, **line_range: int) -> Call:
    return Call("read", {"file_path": str(path), **line_range})


def make_plugin_row(**config: Any) -> Row:
    row = {"id": "cachesafe", "name": str(BUNDLED / "client/dsh/index.mjs")}
    return {"insert": [{**row, "config": config} if config else row]}


class DshSandbox(Sandbox):
    def __init__(self, executable: str, window: int = 1_000_000) -> None:
        super().__init__(window, _identify_request)
        self.executable = executable
        self.home = self.root / "dsh"
        self.home.mkdir()
        self.environment |= {
            "DSH_HOME": str(self.home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_PERMISSION_MODE": "danger-full-access",
            "DEEPSEEK_API_KEY": "not-a-key",
            "DEEPSEEK_BASE_URL": self.provider.url,
        }

    def make_shell_call(self, command: str) -> Call:
        return make_shell_call(command)

    def make_read_call(self, path: object, **line_range: int) -> Call:
        return make_read_call(path, **line_range)

    def make_edit_call(self, path: object, old: str, new: str) -> Call:
        return Call("edit", {"file_path": str(path), "old_string": old, "new_string": new})

    def run_demo(self, script: Script, *, with_cachesafe: bool, profile: str | None) -> None:
        if profile not in (None, *PROFILES):
            raise CommandError(
                f"the demo cannot run the profile {profile}. Use one of {', '.join(PROFILES)}."
            )
        self.run_script(
            script, *([make_plugin_row()] if with_cachesafe else []), profile=profile or PROFILES[0]
        )

    def run_script(
        self, script: Script, *rows: Row, profile: str = "sdk", session: str = "scripted"
    ) -> ChildProcess:
        """Run `script` as one turn in a new DSH process with the extra `rows`, and wait for it to exit."""
        if profile == "headless":
            self.provider.scripts.append(script)
        else:
            self.provider.assign_script(session, script)
            driver = str(Path(__file__).with_name("driver.mjs"))
            config = {"session": session, "model": MODEL}
            rows = (*rows, {"insert": [{"id": "demo-driver", "name": driver, "config": config}]})
        return self.wait_for_turn(self.start_dsh(profile, rows))

    def start_dsh(self, profile: str, rows: Sequence[Row]) -> ChildProcess:
        # DSH's catalogue entry for the model, with a different context window.
        model = {
            "id": MODEL,
            "contextWindow": self.window,
            "inputModalities": ["text", "image"],
            "systemPromptUpdate": "in-history",
            "toolUpdate": "addition-only",
        }
        provider = {"models": [model], "defaultContextWindow": self.window, "maxTokens": MAX_OUTPUT_TOKENS}
        # Title generation would add a request, and DSH 0.1.5 does not start with that row.
        base_rows = [
            {"id": "llm-deepseek", "config": provider},
            {"id": "session-title-llm", "disabled": True},
        ]
        with tempfile.NamedTemporaryFile("w", dir=self.root, suffix=".yml", delete=False) as patch:
            json.dump([*base_rows, *rows], patch)
        arguments = {"web": ["--no-open", "--port", "0"], "headless": ["Go on."]}.get(profile, [])
        return self.start_process([self.executable, "--profile", profile, "--patch", patch.name, *arguments])


def _identify_request(headers: Message) -> tuple[str, bool]:
    return headers.get("x-deepseek-harness-session-id", ""), "x-deepseek-harness-compact" in headers
