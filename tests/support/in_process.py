"""The daemon without its socket: the real dispatcher, ledger and originals store."""

import json

from cachesafed.service import Peer, Service
from cachesafed.store.database import Ledger
from cachesafed.transport.rpc import Dispatcher
from tests.support.outputs import make_blocks


class RpcError(Exception):
    pass


def make_request(method, params=None, request_id=1):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params or {}}


class InProcessDaemon:
    def __init__(self, state):
        state.mkdir(exist_ok=True)
        self.state = state
        self.ledger = Ledger.open_as_owner(state)
        self.service = Service(state, self.ledger)
        self.peer = Peer()
        self.service.peers.add(self.peer)
        self._dispatcher = Dispatcher(self.service)

    def send(self, message):
        response = self._dispatcher.handle_request(
            self.peer, message if isinstance(message, bytes) else json.dumps(message).encode()
        )
        return response and json.loads(response)

    def call(self, method, **params):
        response = self.send(make_request(method, params))
        if "error" in response:
            raise RpcError(response["error"]["message"])
        return response["result"]

    def record(self, *events, first=0, session="s", **params):
        """Record `events` from seq `first`. Each is an event type, or a dict without `seq`."""
        numbered_events = [
            {"seq": seq} | (event if isinstance(event, dict) else {"type": event})
            for seq, event in enumerate(events, first)
        ]
        return self.call("record", session=session, events=numbered_events, **params)["next_seq"]

    def get_verdict(self, seq, head, session="s", **params):
        response = self.call("should_prune", session=session, seq=seq, head=head, **params)
        return response["prune"], response["state"]

    def first_pass(self, text, **params):
        call = {"session": "s", "call_id": "c", "tool": "bash", "arguments": {"command": "make"}}
        return self.call("first_pass", **(call | {"content": make_blocks(text)} | params))

    def get_session_status(self, session="s"):
        (session_status,) = self.call("status", session=session)["sessions"]
        return session_status
