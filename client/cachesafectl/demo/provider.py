"""A mock model provider on loopback. It runs scripts, simulates a prefix cache and detects rewrites."""

import contextlib
import itertools
import json
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from cachesafectl.demo.apis import APIS, Api, Json, Response
from cachesafectl.demo.billing import CHARS_PER_TOKEN, Bill, PrefixCache
from cachesafectl.demo.script import Reply, Script
from cachesafed.api import decode_well_formed

type RequestIdentifier = Callable[[Message], tuple[str, bool]]
"""Maps a request's headers to its session id and whether it is a summary request."""

_SUMMARY = Reply(text="## Current Work\n- Running commands and reading their output.")


@dataclass
class _Conversation:
    script: Script | None
    pending_call_ids: list[str] | None = None
    """The call ids of the last reply; None before the first reply."""
    sent_results: dict[str, str] = field(default_factory=dict)

    def get_next_reply(self, results: dict[str, str]) -> Reply:
        if self.script is not None:
            with contextlib.suppress(StopIteration):
                if self.pending_call_ids is None:
                    return next(self.script)
                return self.script.send([results.get(call_id, "") for call_id in self.pending_call_ids])
        return Reply(text="Done.")


class Provider:
    def __init__(self, max_tokens: int, identify_request: RequestIdentifier) -> None:
        self.identify_request = identify_request
        self.max_tokens = max_tokens
        """A longer request is rejected with a context overflow error."""
        self.bill = Bill()
        self.summary = _SUMMARY
        self.scripts: deque[Script] = deque()
        """Each new session takes the next script."""
        self.script_error: Exception | None = None
        """The exception that a script raised, to re-raise in the thread that waits for the harness."""
        self.latest_session = ""
        self._conversations: dict[str, _Conversation] = {}
        self.cache = PrefixCache()
        self._call_ids = (f"call_{number}" for number in itertools.count(1))
        self._lock = threading.Lock()
        self._server = _Server(self)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    def assign_script(self, session: str, script: Script) -> None:
        conversation = self._conversations.setdefault(session, _Conversation(None))
        conversation.script, conversation.pending_call_ids = script, None

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def handle_request(self, api: Api, session: str, body: Json, is_summary: bool) -> Response | None:
        """Bill the request `body` and return the next reply of `session`, or None on context overflow."""
        with self._lock:
            if session not in self._conversations:
                script = self.scripts.popleft() if self.scripts and not is_summary else None
                self._conversations[session] = _Conversation(script)
            conversation, results = self._conversations[session], dict(api.iter_tool_results(body))
            for call_id, text in results.items():
                if conversation.sent_results.setdefault(call_id, text) != text:
                    self.bill.rewritten_call_ids.add(call_id)
            charge = self.cache.charge_request(body["model"], api.split_request(body), self.max_tokens)
            if charge is None:
                self.bill.overflow_count += 1
                return None
            self.bill.charges.append(charge)
            self.bill.summary_count += is_summary
            reply = self.summary if is_summary else conversation.get_next_reply(results)
            calls = {next(self._call_ids): call for call in reply.calls}
            if not is_summary:
                conversation.pending_call_ids, self.latest_session = list(calls), session
            output_tokens = (len(reply.text) + len(json.dumps(reply.calls))) // CHARS_PER_TOKEN
            return Response(
                reply.text or ("" if calls else "Done."), calls, *charge, output_tokens, body["model"]
            )


class _Server(ThreadingHTTPServer):
    def __init__(self, provider: Provider) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider

    def handle_error(self, *_: object) -> None:
        """Ignore the connection error from a harness that is killed during a request."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_POST(self) -> None:
        provider = self.server.provider
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if (api := APIS.get(self.path.partition("?")[0])) is None:
            return self._send_error(404, f"this provider does not serve {self.path}")
        try:
            session, is_summary = provider.identify_request(self.headers)
            # A harness that truncates a long line may split a surrogate pair.
            request = decode_well_formed(body, msgspec.json.decode)
            response = provider.handle_request(api, session, request, is_summary)
        except Exception as error:
            provider.script_error = error
            return self._send_error(400, "the script failed")
        if response is None:
            return self._send_error(
                400, f"This model's maximum context length is {provider.max_tokens} tokens."
            )
        return self._send(200, "text/event-stream", "".join(api.encode_stream(response)))

    def log_message(self, *_: object) -> None:
        pass

    def _send_error(self, status: int, message: str) -> None:
        error = {"type": "invalid_request_error", "message": message}
        self._send(status, "application/json", json.dumps({"type": "error", "error": error}))

    def _send(self, status: int, content_type: str, text: str) -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
