"""The request and response formats of the Messages and chat completions APIs."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol
from uuid import uuid4

from cachesafectl.demo.billing import Unit
from cachesafectl.demo.script import Call

type Json = dict[str, Any]


class Response(NamedTuple):
    text: str
    calls: dict[str, Call]
    uncached_tokens: int
    cached_tokens: int
    output_tokens: int
    model: str


class Api(Protocol):
    def split_request(self, body: Json) -> list[Unit]:
        """Split the request `body` into units, in the order that a prefix cache matches them."""

    def iter_tool_results(self, body: Json) -> Iterator[tuple[str, str]]:
        """Yield the call id and text of each tool result in `body`."""

    def encode_stream(self, response: Response) -> Iterator[str]: ...


class MessagesApi:
    def split_request(self, body: Json) -> list[Unit]:
        return [
            Unit("system", body.get("system")),
            Unit("tools", body.get("tools")),
            *self._list_blocks(body),
        ]

    def iter_tool_results(self, body: Json) -> Iterator[tuple[str, str]]:
        for _, block in self._list_blocks(body):
            if block["type"] == "tool_result":
                yield (
                    block["tool_use_id"],
                    "".join(part.get("text", "") for part in _to_blocks(block["content"])),
                )

    def encode_stream(self, response: Response) -> Iterator[str]:
        usage = {
            "input_tokens": response.uncached_tokens,
            "cache_read_input_tokens": response.cached_tokens,
            "output_tokens": 0,
        }
        message = {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": response.model,
        }
        yield self._format_event("message_start", message={**message, "content": [], "usage": usage})
        blocks: list[tuple[Json, Json]] = [
            (
                {"type": "tool_use", "id": call_id, "name": call.tool, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)},
            )
            for call_id, call in response.calls.items()
        ]
        if response.text:
            blocks.insert(0, ({"type": "text", "text": ""}, {"type": "text_delta", "text": response.text}))
        for index, (block, delta) in enumerate(blocks):
            yield self._format_event("content_block_start", index=index, content_block=block)
            yield self._format_event("content_block_delta", index=index, delta=delta)
            yield self._format_event("content_block_stop", index=index)
        stop = {"stop_reason": "tool_use" if response.calls else "end_turn"}
        yield self._format_event("message_delta", delta=stop, usage={"output_tokens": response.output_tokens})
        yield self._format_event("message_stop")

    def _list_blocks(self, body: Json) -> list[Unit]:
        """Omit `cache_control`, which moves with each request and is not part of the cached text."""
        return [
            Unit(message["role"], {key: value for key, value in block.items() if key != "cache_control"})
            for message in body["messages"]
            for block in _to_blocks(message["content"])
        ]

    def _format_event(self, event_type: str, **fields: Any) -> str:
        return f"event: {event_type}\ndata: {json.dumps({'type': event_type, **fields})}\n\n"


def _to_blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class ChatCompletionsApi:
    def split_request(self, body: Json) -> list[Unit]:
        system, *messages = (Unit(message["role"], message) for message in body["messages"])
        return [system, Unit("tools", body.get("tools")), *messages]

    def iter_tool_results(self, body: Json) -> Iterator[tuple[str, str]]:
        return (
            (message["tool_call_id"], message["content"])
            for message in body["messages"]
            if message["role"] == "tool"
        )

    def encode_stream(self, response: Response) -> Iterator[str]:
        calls = [
            {
                "index": index,
                "id": call_id,
                "type": "function",
                "function": {"name": call.tool, "arguments": json.dumps(call.arguments)},
            }
            for index, (call_id, call) in enumerate(response.calls.items())
        ]
        delta = {"role": "assistant", "content": response.text, "tool_calls": calls}
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
        usage = {
            "prompt_tokens": response.uncached_tokens + response.cached_tokens,
            "prompt_cache_hit_tokens": response.cached_tokens,
            "prompt_tokens_details": {"cached_tokens": response.cached_tokens},
            "completion_tokens": response.output_tokens,
        }
        yield f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\n"
        yield "data: [DONE]\n\n"


APIS: dict[str, Api] = {"/v1/messages": MessagesApi(), "/chat/completions": ChatCompletionsApi()}
