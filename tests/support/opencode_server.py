"""A long-running OpenCode, controlled through its HTTP API."""

import base64
import json
import socket
from urllib.request import ProxyHandler, Request, build_opener

from tests.support.scripts import wait_until


class OpenCodeServer:
    def __init__(self, sandbox):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.sandbox = sandbox
        program, *_ = sandbox.prepare_command()
        self.child = sandbox.start_process(
            [program, "serve", "--hostname", "127.0.0.1", "--port", str(self.port)]
        )
        wait_until(self._is_ready, timeout_seconds=60)

    def post(self, path, directory, **body):
        return self.send_request(path, directory, json.dumps(body).encode())

    def send_request(self, path, directory, data=None):
        request = Request(f"http://127.0.0.1:{self.port}{path}?directory={directory}", data)
        request.add_header("Content-Type", "application/json")
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)

    def create_project(self, name, **settings):
        """Create the project `name` with `settings`. Each project gets its own plugin instance."""
        (self.sandbox.project / name).mkdir()
        (self.sandbox.project / name / "opencode.json").write_text(json.dumps(settings))
        return self.sandbox.project / name

    def run_script(self, directory, script, session=None, **options):
        """Run `script` in `directory` and return the session id. A permission prompt causes a timeout."""
        session = session or self.post("/session", directory)["id"]
        self.sandbox.provider.assign_script(session, script)
        self.post(
            f"/session/{session}/message", directory, parts=[{"type": "text", "text": "Go on."}], **options
        )
        if self.sandbox.provider.script_error:
            raise self.sandbox.provider.script_error
        return session

    def summarize_session(self, session, directory):
        self.post(f"/session/{session}/summarize", directory, providerID="mock", modelID="scripted")

    def revert_last_turn(self, session, directory):
        messages = self.send_request(f"/session/{session}/message", directory)
        user_ids = [message["info"]["id"] for message in messages if message["info"]["role"] == "user"]
        self.post(f"/session/{session}/revert", directory, messageID=user_ids[-1])

    def fork_session(self, session, directory):
        """Return the fork's id."""
        return self.post(f"/session/{session}/fork", directory)["id"]

    def reload_plugins(self, session, directory):
        self.post("/instance/dispose", directory)

    def _is_ready(self):
        try:
            with build_opener(ProxyHandler({})).open(
                f"http://127.0.0.1:{self.port}/global/health", timeout=2
            ):
                return True
        except OSError:
            return False


class OpenCode2Server(OpenCodeServer):
    """A session keeps its directory, so only its creation takes one."""

    def __init__(self, sandbox):
        sandbox.environment["OPENCODE_PASSWORD"] = "none"
        super().__init__(sandbox)

    def call_api(self, path, method="POST", **body):
        data = json.dumps(body).encode() if method == "POST" else None
        request = Request(f"http://127.0.0.1:{self.port}/api{path}", data, method=method)
        request.add_header("Content-Type", "application/json")
        request.add_header("Authorization", f"Basic {base64.b64encode(b'opencode:none').decode()}")
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            return json.loads(response.read() or "{}").get("data")

    def create_session(self, directory, **options):
        return self.call_api("/session", location={"directory": str(directory)}, **options)["id"]

    def start_turn(self, session, script):
        self.sandbox.provider.assign_script(session, script)
        self._latest_prompt_id = self.call_api(f"/session/{session}/prompt", text="Go on.")["id"]

    def wait_until_idle(self, session):
        self.call_api(f"/experimental/session/{session}/wait")
        if self.sandbox.provider.script_error:
            raise self.sandbox.provider.script_error

    def run_script(self, directory, script, session=None, **options):
        session = session or self.create_session(directory, **options)
        self.start_turn(session, script)
        self.wait_until_idle(session)
        assert script.gi_frame is None, "the turn ended before the script"
        return session

    def summarize_session(self, session, directory):
        self.call_api(f"/session/{session}/compact")
        self.wait_until_idle(session)

    def revert_last_turn(self, session, directory):
        self.call_api(f"/session/{session}/revert/stage", messageID=self._latest_prompt_id)
        self.call_api(f"/session/{session}/revert/commit")

    def fork_session(self, session, directory):
        return self.call_api(f"/session/{session}/fork")["id"]

    def reload_plugins(self, session, directory):
        self.call_api(f"/debug/location?location[directory]={directory}", "DELETE")

    def _is_ready(self):
        try:
            self.call_api("/session/active", "GET")
        except OSError:
            return False
        return True
