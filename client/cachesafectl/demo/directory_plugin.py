"""The sandbox of a harness that loads its plugin from a directory and runs one turn per process."""

import json
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from cachesafectl.demo.processes import ChildProcess
from cachesafectl.demo.provider import RequestIdentifier
from cachesafectl.demo.sandbox import Sandbox
from cachesafectl.demo.script import Script
from cachesafectl.harnesses.directory_plugin import CONFIG_FILE, DirectoryPluginHarness
from cachesafectl.install.steps import write_atomically

MAX_OUTPUT_TOKENS = 8192


class DirectoryPluginSandbox(Sandbox):
    harness: ClassVar[DirectoryPluginHarness]

    def __init__(self, executable: str, window: int, identify_request: RequestIdentifier, home: str) -> None:
        super().__init__(window, identify_request)
        self.executable = executable
        self.home = self.root / home
        self.home.mkdir(parents=True)
        self.settings: dict[str, Any] = {}
        """The harness's settings, written before its next run."""

    def add_plugin(self, **config: Any) -> None:
        for path, data in self.harness.read_plugin_files(self.home).items():
            write_atomically(path, data)
        self.write_json(CONFIG_FILE, config)

    def write_json(self, name: str, content: object) -> Path:
        (self.home / name).write_text(json.dumps(content))
        return self.home / name

    def run_script(self, script: Script, *options: str, resume: bool = False) -> ChildProcess:
        """Run `script` as one turn in a new harness process, and wait for it to exit.

        `options` are extra command-line arguments. With `resume`, continue the latest session.
        """
        if resume:
            self.provider.assign_script(self.provider.latest_session, script)
        else:
            self.provider.scripts.append(script)
        child = self.start_process(
            [*self.prepare_command(), *(["--continue"] if resume else []), *options, "Go on."]
        )
        child.close_input()
        return self.wait_for_turn(child)

    def run_demo(self, script: Script, *, with_cachesafe: bool, profile: str | None) -> None:
        self.harness.reject_profile(profile)
        if with_cachesafe:
            self.add_plugin()
        self.run_script(script)

    @abstractmethod
    def prepare_command(self) -> list[str]:
        """Write the harness's settings, and return the command that runs one turn."""
