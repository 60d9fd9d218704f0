"""A DSH sandbox with a long-running harness that executes commands through driver.mjs."""

import json
import socket
import tempfile
import time
from pathlib import Path
from typing import Any
from uuid import uuid4

from cachesafectl.demo.processes import (
    START_TIMEOUT_SECONDS,
    TURN_TIMEOUT_SECONDS,
    ChildProcess,
    SandboxError,
)
from cachesafectl.demo.provider import Provider
from cachesafectl.demo.script import Script
from cachesafectl.harnesses.dsh.runner import MODEL, DshSandbox, Row
from tests.support.harnesses import get_cache_environment


class DrivenDshSandbox(DshSandbox):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.environment |= get_cache_environment()

    def set_context_window(self, window: int) -> None:
        """Set the provider's token limit to `window` now, and the context window of later harnesses."""
        self.window = self.provider.max_tokens = window

    def start_harness(self, *rows: Row, profile: str = "sdk") -> HarnessDriver:
        socket_path = Path(tempfile.mkdtemp(dir=self.root)) / "driver.sock"
        module = str(Path(__file__).with_suffix(".mjs"))
        driver_row = {"id": "test-driver", "name": module, "config": {"socket": str(socket_path)}}
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(socket_path))
            listener.listen()
            harness = HarnessDriver(
                self.start_dsh(profile, [*rows, {"insert": [driver_row]}]), listener, self.provider
            )
        self._stack.callback(harness.stop)
        return harness


class HarnessDriver:
    def __init__(self, child: ChildProcess, listener: socket.socket, provider: Provider) -> None:
        self.child = child
        self._provider = provider
        listener.settimeout(0.1)
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while True:
            try:
                channel = listener.accept()[0]
                break
            except TimeoutError:
                if child.process.poll() is not None or time.monotonic() > deadline:
                    raise child.make_error("the harness did not start") from None
        channel.settimeout(TURN_TIMEOUT_SECONDS)
        with channel:
            self._channel = channel.makefile("rw")

    def open_session(
        self,
        session: str,
        *,
        resume: bool = False,
        parent: str | None = None,
        provider: str = "deepseek-official",
        model: str = MODEL,
        preset: str = "standard",
    ) -> None:
        self._send_command(
            "openSession",
            session=session,
            resume=resume,
            parent=parent,
            provider=provider,
            model=model,
            preset=preset,
        )

    def run_turn(self, session: str, script: Script | None = None, text: str = "Go on.") -> dict[str, Any]:
        """Send the user message `text` to `session`, reply with `script`, and return the end reason."""
        if script is not None:
            self._provider.assign_script(session, script)
        reason: dict[str, Any] = self._send_command("runTurn", session=session, text=text)
        return reason

    def run_script(self, script: Script, session: str | None = None, preset: str = "standard") -> None:
        """Run `script` as one turn of a new session. Raise SandboxError unless the turn completes."""
        session = session or str(uuid4())
        self.open_session(session, preset=preset)
        if (reason := self.run_turn(session, script))["kind"] != "completed":
            raise self.child.make_error(f"the turn did not complete: {reason}")

    def call_export(self, module: Path, name: str, argument: Any = None) -> Any:
        """Call the export `name` of `module` inside the harness, as `name(ctx, argument)`."""
        return self._send_command("callExport", module=module.as_uri(), name=name, input=argument)

    def stop(self) -> None:
        self.child.stop()
        self._channel.close()

    def _send_command(self, command: str, **params: Any) -> Any:
        try:
            print(json.dumps({"command": command, **params}), file=self._channel, flush=True)
            line = self._channel.readline()
        except OSError:
            line = ""
        if self._provider.script_error is not None:
            raise self._provider.script_error
        if not line:
            raise self.child.make_error(f"the harness sent no response to {command}")
        response = json.loads(line)
        if "error" in response:
            raise SandboxError(f"{command} failed in the harness: {response['error']}")
        return response.get("result")
