"""The test sandbox for Claude Code, with the pinned executable on PATH."""

import json
import re
import subprocess
import sys
import threading
from uuid import uuid4

from cachesafectl.demo.script import Call
from cachesafectl.harnesses.claude.runner import ClaudeSandbox
from tests.support import harnesses
from tests.support.drop_ins import MCP_SERVER, _TestSandboxMixin
from tests.support.scripts import wait_until

MANAGED_POLICY = '--managed-settings={"permissions": {"deny": ["WebFetch"]}}'
"""Any managed setting activates Claude Code's policy mod."""


class ClaudeTestSandbox(_TestSandboxMixin, ClaudeSandbox):
    install_executable = staticmethod(harnesses.install_claude)

    def __init__(self, window=1_000_000):
        super().__init__(window)
        self.options = []
        """Command-line options for each run."""

    def prepare_command(self):
        return [*super().prepare_command(), *self.options]

    def run_prompts(self, *prompts, options=()):
        """Run each of `prompts` as a turn of one process. `/rewind` removes the turn before it."""
        formats = ["--input-format=stream-json", "--output-format=stream-json", "--verbose"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(
            [*self.prepare_command(), *formats, *options], env=self.environment, cwd=self.project, **pipes
        )

        def rewind_turn():
            """Return False if Claude Code is still ending the turn."""
            self._send_control_request("rewind_conversation", target_message_uuid=prompt_id)
            return self._read_message("control_response")["response"]["response"]["rewound"]

        with self._process:
            for prompt in prompts:
                if prompt == "/rewind":
                    wait_until(rewind_turn)
                else:
                    prompt_id, self._turn_end = str(uuid4()), threading.Event()
                    self._send_message(
                        type="user", uuid=prompt_id, message={"role": "user", "content": prompt}
                    )
                    self._read_message("result")
                    self._turn_end.set()
            self._process.communicate()
        if self.provider.script_error:
            raise self.provider.script_error

    def abort_turn(self):
        """Interrupt the current turn of `run_prompts`, and wait for it to end."""
        turn_end = self._turn_end
        self._send_control_request("interrupt")
        assert turn_end.wait(20)

    def _send_message(self, **message):
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def _send_control_request(self, subtype, **fields):
        request = {"subtype": subtype, **fields}
        self._send_message(type="control_request", request_id=str(uuid4()), request=request)

    def _read_message(self, message_type):
        return next(each for each in map(json.loads, self._process.stdout) if each["type"] == message_type)

    def make_write_call(self, path, content):
        return Call("Write", {"file_path": str(path), "content": content})

    def make_subagent_call(self, script):
        """Return the call that starts a subagent, which then runs `script`."""
        self.provider.scripts.append(script)
        return Call("Agent", {"description": "Check", "prompt": "Check it.", "run_in_background": False})

    def add_mcp_server(self, *arguments):
        server = {"command": sys.executable, "args": list(map(str, [MCP_SERVER, *arguments]))}
        self.options += [f"--mcp-config={json.dumps({'mcpServers': {'ci': server}})}"]
        self.environment["ENABLE_TOOL_SEARCH"] = "false"
        self.allowed_tools.append("mcp__ci")
        return Call("mcp__ci__log", {})

    def add_mod(self, name, hooks, position=None):
        """Add a mod whose `register` runs `hooks`. `position` is `prepend` or `append`, relative to ours."""
        self.add_file(f"skills/{name}/.claude-plugin/plugin.json", json.dumps({"name": name}))
        self.add_file(f"skills/{name}/hooks/hooks.json", '{"modules": ["./index.mjs"]}')
        self.add_file(f"skills/{name}/hooks/index.mjs", f"export function register(on) {{ {hooks} }}")
        if position:
            self.settings.setdefault(f"{position}Plugins", []).append(f"{name}@skills-dir")

    def capture_warnings(self):
        """Return a function that lists the mod's warnings, which `--print` writes only to the debug log."""
        path = self.root / "debug.log"
        path.touch()
        self.options += [f"--debug-file={path}"]
        return lambda: re.findall(r"\[cachesafe\] \$\.ui\.log: (.*)", path.read_text())

    def delete_session(self, session):
        (log,) = self.home.glob(f"projects/*/{session}.jsonl")
        log.unlink()
