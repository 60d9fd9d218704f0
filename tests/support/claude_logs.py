"""Generates Claude Code logs."""

import json
import uuid
from datetime import UTC, datetime, timedelta

MODEL = "claude-opus-4-6"
START_TIME = datetime(2026, 12, 1, tzinfo=UTC)


class ClaudeLogBuilder:
    """Appends events to one chain. Each request reads the previous request's input from the cache."""

    def __init__(self, session=None, model=MODEL, **fields):
        self.session, self.model, self.fields = session or str(uuid.uuid4()), model, fields
        self.events, self.leaf = [], None
        self.cached_tokens, self.new_tokens, self.time = 0, 10_000, START_TIME

    def add_event(self, event_type, **fields):
        self.time += timedelta(seconds=1)
        event = {
            "parentUuid": self.leaf,
            "isSidechain": False,
            "cwd": "/shop",
            "sessionId": self.session,
            "type": event_type,
            "uuid": str(uuid.uuid4()),
            "timestamp": self.time.isoformat(),
        }
        self.events.append(event | self.fields | fields)
        self.leaf = event["uuid"]
        return self.events[-1]

    def add_prompt(self, text="Fix the build.", **fields):
        return self.add_event("user", message={"role": "user", "content": text}, **fields)

    def add_reply(self, *blocks, **usage):
        """Add one event for each of `blocks`. Only the last has the final output token count."""
        reply_id, blocks = uuid.uuid4().hex, blocks or [{"type": "text", "text": "Done."}]
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": self.cached_tokens,
            "cache_creation_input_tokens": self.new_tokens,
            "output_tokens": 100,
        } | usage
        for block in blocks:
            block_usage = usage if block is blocks[-1] else usage | {"output_tokens": 1}
            message = {"id": f"msg_{reply_id}", "model": self.model, "content": [block], "usage": block_usage}
            self.add_event("assistant", requestId=f"req_{reply_id}", message=message)
        self.cached_tokens = usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"]
        self.new_tokens = 100

    def add_result(self, call, content, **fields):
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": content} | fields
        self.add_event("user", message={"role": "user", "content": [result]})
        self.new_tokens += len(json.dumps(content)) // 4

    def add_step(self, text="ok", tool="Bash", **arguments):
        call = make_tool_call(tool, **arguments or {"command": "make"})
        self.add_reply({"type": "thinking", "thinking": "Next."}, call)
        self.add_result(call, text)
        return call

    def add_turn(self, step_count=2):
        self.add_prompt()
        for _ in range(step_count - 1):
            self.add_step()
        self.add_reply()
        return self

    def add_compaction(self, trigger="auto"):
        self.leaf = None
        self.add_event("system", subtype="compact_boundary", compactMetadata={"trigger": trigger})
        self.add_prompt("A summary.", isCompactSummary=True)
        self.cached_tokens, self.new_tokens = 0, 11_000

    def fork(self, *, keeps_session_ids):
        fork = ClaudeLogBuilder()
        session_field = {} if keeps_session_ids else {"sessionId": fork.session}
        fork.events = [event | session_field for event in self.events]
        fork.leaf, fork.cached_tokens, fork.new_tokens = self.leaf, self.cached_tokens, self.new_tokens
        fork.time = self.time + timedelta(seconds=30)
        return fork

    def create_subagent(self, **fields):
        return ClaudeLogBuilder(self.session, isSidechain=True, **fields)

    def write_log(self, directory):
        agent_id = self.fields.get("agentId")
        name = f"{self.session}/subagents/agent-{agent_id}" if agent_id else self.session
        return write_events(directory / f"{name}.jsonl", self.events)


def make_tool_call(tool, **arguments):
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool, "input": arguments}


def write_events(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return path
