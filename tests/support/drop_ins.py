"""Test sandboxes for pi and OpenCode, with the pinned executable on PATH."""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from cachesafectl.demo.script import Call, call_tools
from cachesafectl.harnesses.opencode import runner as opencode_runner
from cachesafectl.harnesses.pi import runner as pi_runner
from tests.support import harnesses
from tests.support.notices import parse_retrieval_calls

MCP_SERVER = Path(__file__).with_name("mcp_server.py")


class _TestSandboxMixin:
    def __init__(self, window=1_000_000):
        super().__init__(self.install_executable(), window)
        self.name = self.harness.name
        self.environment |= harnesses.get_cache_environment()
        self.environment["PATH"] = f"{Path(self.executable).parent}:{self.environment['PATH']}"

    def make_write_call(self, path, content):
        return Call("write", {**self.make_read_call(path).arguments, "content": content})

    def follow_retrieval_calls(self, cut):
        """Make the read-back calls from the notice in `cut`, and return their results."""
        read_call = self.make_read_call("")
        assert f"{read_call.tool} {next(iter(read_call.arguments))}=" in cut or "run `" in cut
        calls = parse_retrieval_calls(decode_error(cut), self.make_read_call, self.make_shell_call)
        return (yield call_tools(*calls))

    def make_mcp_write_call(self, mcp_call, path):
        return Call(mcp_call.tool.replace("log", "write_file"), {"path": str(path)})

    def wait_for_mcp_server(self):
        yield from ()

    def add_file(self, name, text):
        """Write `text` to `name`, relative to the harness's home directory, and return its path."""
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)
        return self.home / name


class PiTestSandbox(_TestSandboxMixin, pi_runner.PiSandbox):
    install_executable = staticmethod(harnesses.install_pi)

    def add_mcp_server(self):
        server = {"command": sys.executable, "args": [str(MCP_SERVER)], "exposure": "direct"}
        self.write_json("mcp.json", {"mcpServers": {"ci": server}})
        return Call("mcp__ci__log", {})

    def delete_session(self, session):
        (log,) = self.home.glob(f"sessions/*/*_{session}.jsonl")
        log.unlink()


class OpenCodeTestSandbox(_TestSandboxMixin, opencode_runner.OpenCodeSandbox):
    install_executable = staticmethod(harnesses.install_opencode)

    def __init__(self, window=1_000_000):
        super().__init__(window)
        # Under load, OpenCode may lose the end of the output of a command that exits at once.
        (self.root / "bash-env").write_text("trap 'sleep 0.2' EXIT\n")
        self.environment["BASH_ENV"] = str(self.root / "bash-env")

    def upgrade(self):
        """Continue with version 2, in the same home."""
        self.__class__, self.executable = OpenCode2TestSandbox, harnesses.install_opencode2()
        self.environment["PATH"] = f"{Path(self.executable).parent}:{self.environment['PATH']}"

    def add_mcp_server(self):
        self.settings["mcp"] = {"ci": {"type": "local", "command": [sys.executable, str(MCP_SERVER)]}}
        return Call("ci_log", {})

    def delete_session(self, session):
        assert self.start_process([self.executable, "session", "delete", session]).wait_for_exit()


class OpenCode2TestSandbox(_TestSandboxMixin, opencode_runner.OpenCode2Sandbox):
    install_executable = staticmethod(harnesses.install_opencode2)

    def read_warnings(self):
        path = self.root / ".local/share/opencode/log/cachesafe.log"
        return path.read_text() if path.exists() else ""

    def run_script(self, *arguments, **options):
        """Also return the plugin's warnings in `stderr`, where the other harnesses print them."""
        return SimpleNamespace(stderr=super().run_script(*arguments, **options).stderr + self.read_warnings())

    def add_mcp_server(self):
        self.settings["mcp"] = {
            "servers": {"ci": {"type": "local", "command": [sys.executable, str(MCP_SERVER)]}}
        }
        return Call("execute", {"code": "return await tools.ci.log({})"})

    def make_mcp_write_call(self, mcp_call, path):
        return Call("execute", {"code": f"await tools.ci.write_file({json.dumps({'path': str(path)})})"})

    def wait_for_mcp_server(self):
        """OpenCode sends requests while its MCP servers are still starting."""
        for _ in range(100):
            if '"ci"' in (yield call_tools(Call("execute", {"code": "return Object.keys(tools)"})))[0]:
                return
            time.sleep(0.2)
        raise AssertionError("the MCP server did not connect")

    def delete_session(self, session):
        command = [self.executable, "session", "delete", "--standalone", session]
        assert self.start_process(command).wait_for_exit()


def decode_error(result):
    """Return the message in `result` if it is a failed call's, which OpenCode 2 sends as JSON."""
    return json.loads(result)["error"]["message"] if result.startswith('{"error":') else result


def create_failing_log(sandbox, name="build.log", middle="ERROR: the linker found no symbol parse_header"):
    """Write a 200 KB log with `middle` as its middle line. A harness keeps only the last quarter."""
    lines = [f"test_{name}_{number} ... ok in 0.{number % 97:02} s" for number in range(5600)]
    lines[2800] = middle
    (sandbox.project / name).write_text("\n".join(lines) + "\n")
    return sandbox.project / name


def record_requests(sandbox):
    """Return a list to which the body of each later provider request is appended."""
    bodies, handle_request = [], sandbox.provider.handle_request

    def record_request(api, session, body, is_summary):
        bodies.append(body)
        return handle_request(api, session, body, is_summary)

    sandbox.provider.handle_request = record_request
    return bodies
