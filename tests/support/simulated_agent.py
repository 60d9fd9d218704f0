"""An agent that runs real commands on real files, and calls an in-process daemon as a plugin would."""

import itertools
import subprocess

from cachesafe.wire import get_text
from tests.support.notices import parse_retrieval_calls
from tests.support.outputs import format_read_result, make_blocks

_call_numbers = itertools.count()


class SimulatedAgent:
    def __init__(self, daemon, project, session="s"):
        self.daemon, self.project, self.session = daemon, project, session
        self.config = {"wholeChars": 0}
        self.events = []
        self.step = 0

    def call_tool(self, tool, arguments, execute, same_step=False):
        """Return the text that the model would receive: a refusal, or the result of `execute()`."""
        self.step += not same_step
        call_id = f"call_{next(_call_numbers)}"
        call = {"session": self.session, "call_id": call_id, "tool": tool, "arguments": arguments}
        call |= {"cwd": str(self.project), "step": self.step}
        if self.events:
            self.daemon.record(*self.events, session=self.session)
        if refusal := self.daemon.call("check_call", **call)["refusal"]:
            return refusal
        content = make_blocks(execute() or "")
        admission = self.daemon.call("first_pass", **call, content=content, config=self.config)
        text = admission.get("warning", "") + get_text(admission["content"] or content)
        self.events.append({"type": "tool/result", "call_id": call_id, "chars": len(text)})
        return text

    def run_command(self, command, result_filter=str):
        def execute():
            process = subprocess.run(["bash", "-c", command], cwd=self.project, capture_output=True)
            return result_filter(process.stdout.decode(errors="replace"))

        return self.call_tool("bash", {"command": command}, execute)

    def read_file(self, path, offset=None, limit=None):
        def execute():
            lines = (self.project / path).read_text().splitlines(keepends=True)[(offset or 1) - 1 :][:limit]
            return format_read_result(self.project / path, "".join(lines), offset or 1)

        return self.call_tool("read", {"file_path": str(path), "offset": offset, "limit": limit}, execute)

    def write_file(self, path, content="replaced = True\n", **options):
        def execute():
            (self.project / path).write_text(content)

        return self.call_tool("write", {"file_path": str(path), "content": content}, execute, **options)

    def follow_retrieval_calls(self, text):
        """Make the calls that the notice, refusal or warning `text` gives, and return their results."""
        return parse_retrieval_calls(text, read=self.read_file, bash=self.run_command)
