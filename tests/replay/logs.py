"""Builders for small synthetic logs in the DSH and pi formats."""

import json
from datetime import UTC, datetime

from cachesafectl.harnesses import HARNESSES

HOUR_MS = 3_600_000
OFF_PEAK_TIME = int(datetime(2026, 12, 21, 20, tzinfo=UTC).timestamp() * 1000)
PEAK_TIME = OFF_PEAK_TIME + 7 * HOUR_MS


def encode_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def make_dsh_log(*events, session="s", version=4, **fields):
    header_record = {"type": "session", "version": version, "id": session} | fields
    return encode_json_lines(
        header_record, *({"seq": seq, "time": OFF_PEAK_TIME} | event for seq, event in enumerate(events))
    )


def make_request(uncached, cached, model="deepseek-flash", provider=None, written_tokens=0, **fields):
    usage = {"inputTokens": uncached, "outputTokens": 1000, "cacheWriteTokens": written_tokens}
    usage |= {} if cached is None else {"cacheReadTokens": cached}
    message = {"source": {"model": model, "provider": provider}}
    return {"type": "assistant/message", "data": {"usage": usage, "message": message}} | fields


def make_header(reason, model="deepseek-flash", tools=("bash",), **fields):
    settings = {"config": {"model": model}, "tools": [{"name": name} for name in tools]} | fields
    return {"type": "request/header", "data": {"reason": reason, "header": settings}}


def make_replacement(event_type, seq=0):
    operation = {"op": "replace", "startSeq": seq, "endSeq": seq}
    message = {"content": [{"type": "text", "text": "\ud83d"}]}
    return {"type": event_type, "surfaceOp": operation, "data": {"message": message}}


class SessionBuilder:
    """Builds a DSH log that is billed at four characters per token, on an ideal prefix cache."""

    def __init__(self, window=1_000_000, model="deepseek-flash"):
        self.events = [{"type": "request/context", "data": {"contextWindow": window}}]
        self._model, self._chars, self._cached = model, 20_000, 0

    def add_user_message(self, text):
        data = {"content": [{"type": "text", "text": text}], "source": {"kind": "user"}}
        self.events.append({"type": "user/message", "data": data})
        self._chars += len(text)
        return self

    def add_step(self, result="ok", reply_text="", tool="bash", **arguments):
        return self.add_call(tool, arguments, result, reply_text)

    def add_call(self, tool, arguments, result, reply_text):
        call = {"callId": f"c{len(self.events)}", "name": tool, "arguments": json.dumps(arguments)}
        reply = make_request(self._chars // 4 - self._cached, self._cached, self._model)
        reply["data"]["message"]["content"] = [
            {"type": "text", "text": reply_text},
            {"type": "tool-call", **call},
        ]
        output_chars = len(reply_text) + len(call["arguments"]) + 2
        reply["data"]["usage"]["outputTokens"] = output_chars // 4
        self._cached = (self._chars + output_chars) // 4
        self._chars += output_chars + len(result)
        message = {"source": {"callId": call["callId"]}, "content": [{"type": "text", "text": result}]}
        self.events += [
            reply,
            {"type": "tool/call", "data": call},
            {"type": "tool/result", "data": {"message": message}},
        ]
        return self

    def add_read(self, path, text, first_line=1, **arguments):
        result_text = HARNESSES["dsh"].format_read(path, first_line, text.split("\n"))
        return self.add_step(result_text, tool="read", file_path=path, **arguments)

    def add_small_steps(self, step_count):
        for _ in range(step_count):
            self.add_step()
        return self

    def write_log(self, path, **fields):
        path.write_bytes(make_dsh_log(*self.events, **fields))
        return path


def make_job_log(count, name="job"):
    return "\n".join(f"12:00:00 INFO {name} finished batch {number} in good time" for number in range(count))


def make_pi_log(*events, **fields):
    """Encode a pi log. By default, each of `events` is a child of the previous one, one second later."""
    header_record = {"type": "session", "version": 3, "id": "p", "timestamp": "2026-12-21T20:00:00Z"} | fields
    linked_events = (
        {"id": f"e{n}", "parentId": f"e{n - 1}" if n else None, "timestamp": f"2026-12-21T20:00:{n:02}Z"}
        | event
        for n, event in enumerate(events)
    )
    return encode_json_lines(header_record, *linked_events)


def make_pi_message(role, content="", **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def make_pi_reply(written_tokens, cached, content=(), **fields):
    usage = {"input": 0, "output": 100, "cacheRead": cached, "cacheWrite": written_tokens}
    return make_pi_message(
        "assistant", list(content), provider="anthropic", model="claude-opus-4-5", usage=usage, **fields
    )
