"""One interface to a session of each harness, for the audit's tests and its benchmark.

A harness joins with a plugin in `editors/`, and an entry in `SESSION_FACTORIES`.
"""

import random
import shutil
import sqlite3
import struct
import zlib
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from cachesafectl.harnesses.dsh.runner import MODEL
from cachesafed.store.audits import fetch_audits
from cachesafed.store.database import FILE_NAME
from tests.support.claude import ClaudeTestSandbox
from tests.support.driver import DrivenDshSandbox
from tests.support.drop_ins import OpenCode2TestSandbox, OpenCodeTestSandbox, PiTestSandbox
from tests.support.harnesses import CHECKOUT, CURRENT_DSH_VERSION, PREVIOUS_DSH_VERSION, install_dsh

EDITORS = Path(__file__).with_name("editors")
EDITOR_ROW = {"insert": [{"id": "editor", "name": str(EDITORS / "dsh.mjs")}]}


class DropInSession:
    """`editor_path` is where the harness loads a plugin named `editor` from, relative to its home."""

    def __init__(self, sandbox_class, editor_path):
        self.sandbox, self._editor_path = sandbox_class(), editor_path

    def add_cachesafe(self):
        self.sandbox.add_plugin()

    def add_editor(self):
        self.sandbox.add_file(self._editor_path, (EDITORS / f"{self.sandbox.name}.mjs").read_text())

    def run_process(self, script, resume=False):
        """Run `script` as one turn in a new harness process, and return that process after its exit."""
        return self.sandbox.run_script(script, resume=resume)


class ClaudeSession(DropInSession):
    def __init__(self):
        super().__init__(ClaudeTestSandbox, "skills/editor/hooks/index.mjs")
        self._list_warnings = self.sandbox.capture_warnings()

    def add_editor(self):
        self.sandbox.add_mod("editor", "")
        super().add_editor()

    def run_process(self, script, resume=False):
        """Return the mod's new warnings in `stderr`, where the other harnesses print them."""
        start = len(self._list_warnings())
        super().run_process(script, resume)
        return SimpleNamespace(
            stderr="".join(f"cachesafe: {line}\n" for line in self._list_warnings()[start:])
        )


class DshSession:
    """With `api`, the requests go through DSH's pi-ai adapter in that format."""

    def __init__(self, version=CURRENT_DSH_VERSION, profile="sdk", api=None):
        self.sandbox, self._profile = DrivenDshSandbox(install_dsh(version)), profile
        self._provider, self.rows = "deepseek-official", []
        if api:
            route = {
                "api": api,
                "baseURL": self.sandbox.provider.url,
                "apiKeyEnv": "DEEPSEEK_API_KEY",
                "headers": {"x-deepseek-harness-session-id": "s"},
                "models": [{"id": MODEL, "contextWindow": self.sandbox.window}],
            }
            self._provider, self.rows = (
                "mock",
                [{"id": "llm-pi-ai", "config": {"providers": {"mock": route}}}],
            )

    def add_cachesafe(self):
        directory = shutil.copytree(CHECKOUT / "client/dsh", self.sandbox.root / "plugin")
        self.rows.append({"insert": [{"id": "cachesafe", "name": str(directory / "index.mjs")}]})

    def add_editor(self):
        self.rows.append(EDITOR_ROW)

    def run_process(self, script, resume=False):
        harness = self.sandbox.start_harness(*self.rows, profile=self._profile)
        harness.open_session("s", resume=resume, provider=self._provider)
        assert harness.run_turn("s", script) == {"kind": "completed"}
        harness.stop()
        return harness.child


SESSION_FACTORIES = {
    "pi": partial(DropInSession, PiTestSandbox, "extensions/editor.js"),
    "claude": ClaudeSession,
    "opencode": partial(DropInSession, OpenCodeTestSandbox, "plugins/editor.js"),
    "opencode2": partial(DropInSession, OpenCode2TestSandbox, "plugins/editor.js"),
    "dsh": DshSession,
    "dsh-pi-ai": partial(DshSession, api="anthropic-messages"),
    f"dsh-{PREVIOUS_DSH_VERSION}": partial(DshSession, PREVIOUS_DSH_VERSION),
    f"dsh-{PREVIOUS_DSH_VERSION}-pi-ai": partial(DshSession, PREVIOUS_DSH_VERSION, api="openai-completions"),
}


def list_breaks(daemon):
    return [found for session in daemon.fetch_status().sessions for found in session.prefix_breaks]


def list_outcomes(daemon, sandbox):
    """Return a string for each session, with the first letter of each audited request's outcome."""
    with closing(sqlite3.connect(sandbox.state / FILE_NAME)) as db:
        db.row_factory = sqlite3.Row
        return [
            "".join(record.outcome[0] for record in fetch_audits(db, status.session))
            for status in daemon.fetch_status().sessions
        ]


def create_image(sandbox, size=250):
    """Write a PNG of `size` by `size` random pixels, and return its path."""
    generator = random.Random(0)
    pixels = b"".join(b"\0" + generator.randbytes(size * 3) for _ in range(size))
    chunks = (
        b"IHDR" + struct.pack(">2I5B", size, size, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(pixels),
        b"IEND",
    )
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    path = sandbox.project / "noise.png"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path
