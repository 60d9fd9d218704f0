"""A fake daemon with configurable responses, including invalid ones."""

import contextlib
import json
import socketserver
import threading

HELLO_RESULT = {
    "protocol": 1,
    "version": "0.1.0",
    "originals": "/originals",
    "small_chars": 8192,
    "config_error": None,
}


def respond_with(result):
    return lambda request: (
        json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() + b"\n"
    )


def respond_after_hello(handler):
    return lambda request: (respond_with(HELLO_RESULT) if request["method"] == "hello" else handler)(request)


INVALID_RESPONSES = {
    "not JSON": lambda _: b"\x00\xff<html>\n",
    "mismatched id": lambda _: b'{"jsonrpc": "2.0", "id": 987654, "result": {}}\n',
    "null": respond_after_hello(respond_with(None)),
    "wrong types": respond_after_hello(
        respond_with({"content": "cut", "reason": 1, "prune": "yes", "next_seq": "0"})
    ),
    "empty content": respond_after_hello(
        respond_with({"content": [], "reason": "cut", "prune": True, "state": "delivered"})
    ),
    "added image": respond_after_hello(
        respond_with({"content": [{"type": "text", "text": "x"}, {"type": "image"}], "reason": "cut"})
    ),
}


@contextlib.contextmanager
def run_fake_daemon(socket_path, handler):
    """Respond on `socket_path` with `handler(request)`. Yield the list of called method names."""
    methods = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError, ValueError):
                for line in self.rfile:
                    request = json.loads(line)
                    methods.append(request["method"])
                    self.wfile.write(handler(request))

    with socketserver.ThreadingUnixStreamServer(str(socket_path), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield methods
        finally:
            server.shutdown()
