"""Splits the elements of a request into blocks, and reduces each to a keyed hash and a size.

It accepts the Anthropic, OpenAI (chat and Responses), Gemini, Bedrock, Mistral and pi formats. A block is a
tool's definition, a line of the system prompt, or a message's content block or tool call. Cache markers are
ignored.
"""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import msgspec

from cachesafe.wire import RequestPart

_CACHE_MARKERS = frozenset({"cache_control", "cachePoint", "prompt_cache_breakpoint"})
_LOG_KEYS = frozenset({"timestamp", "usage", "details"})
"""pi's own format has these on a message, but the model never sees them."""
_CONTENT_KEYS = ("content", "parts", "tool_calls", "toolCalls")
_ENVELOPE_KEYS = ("function", "toolSpec", "toolUse", "toolResult", "functionCall", "functionResponse")
"""A format may nest a tool's definition, call or result under one of these."""
_CALL_ID_KEYS = ("tool_use_id", "tool_call_id", "call_id", "toolUseId", "toolCallId", "id")
_RESULT_TYPES = (
    "tool_result",
    "tool-result",
    "function_call_output",
    "custom_tool_call_output",
    "function_result",
)
_MAX_NAME_CHARS = 200
_MEDIA_KEYS = frozenset({"source", "image_url", "imageUrl", "inlineData", "image"})
_MEDIA_CHARS = 5000
"""An image costs about as many tokens as this much text, whatever its size in base64."""


class Block(msgspec.Struct, array_like=True, gc=False):
    digest: bytes
    char_count: int
    part: RequestPart
    tool: str | None = None
    """Of a definition or a call."""
    call_id: str | None = None


class BlockHasher:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def compute_digest(self, value: object) -> bytes:
        return blake2b(msgspec.json.encode(value), digest_size=8, key=self._key).digest()

    def hash_tool(self, element: Any) -> list[Block]:
        # A deferred definition enters the prompt only where a message references it.
        return [
            self._make_block("tools", tool, _find_string(tool, "name") or _find_string(tool, "type"))
            for tool in _get_field(element, "functionDeclarations") or [element]
            if not _get_field(tool, "defer_loading") and _remove_markers(tool)
        ]

    def hash_system(self, element: Any) -> list[Block]:
        return [
            Block(self.compute_digest((index == 0, line)), len(line) + 1, "system")
            for index, line in enumerate(list_system_lines(element))
        ]

    def hash_message(self, element: Any) -> list[Block]:
        role = _get_field(element, "role")
        blocks = []
        for value in _split_message(element):
            part: RequestPart = "tool_result" if _is_result(value) else "message"
            call_id = next(filter(None, (_find_string(value, key) for key in _CALL_ID_KEYS)), None)
            blocks.append(self._make_block(part, value, _find_string(value, "name"), call_id, role))
        return blocks

    def _make_block(
        self, part: RequestPart, value: Any, tool: str | None, call_id: str | None = None, role: object = None
    ) -> Block:
        value = _remove_markers(value)
        return Block(self.compute_digest((role, value)), _count_chars(value), part, tool, call_id)


def list_system_lines(element: Any) -> list[str]:
    """Return the lines of `element`: a string, a text block or a system message."""
    if isinstance(element, str):
        return element.split("\n")
    content: Any = next(filter(None, (_get_field(element, key) for key in ("text", *_CONTENT_KEYS))), [])
    children = content if isinstance(content, list) else [content]
    if isinstance(sections := _get_field(element, "sections"), dict):
        children = [*children, *sections.values()]
    return [line for child in children for line in list_system_lines(child)]


def _split_message(message: Any) -> Iterator[Any]:
    """Yield the blocks of `message`. They are compared one by one, so appending one changes no prefix."""
    if not isinstance(message, dict) or _is_result(message):
        yield message
        return
    if fields := _remove_markers({key: message[key] for key in message.keys() - {"role", *_CONTENT_KEYS}}):
        yield fields
    for key in _CONTENT_KEYS:
        yield from _list_content(message.get(key))


def _list_content(content: Any) -> list[Any]:
    """Return `content` as a list of blocks. A harness converts a string to a block to attach a marker."""
    if isinstance(content, str):
        content = [{"type": "text", "text": content}] if content else []
    return list(filter(None, map(_remove_markers, content if isinstance(content, list) else [content])))


def _remove_markers(value: Any) -> Any:
    """Also sort the outer keys of `value`. The model sees the key order only in arguments and schemas."""
    if not isinstance(value, dict):
        return value
    return {
        key: _list_content(value[key]) if key == "content" else value[key]
        for key in sorted(value.keys() - _CACHE_MARKERS - _LOG_KEYS)
        if value[key] is not None
    }


def _is_result(value: Any) -> bool:
    return isinstance(value, dict) and (
        value.get("role") in ("tool", "toolResult")
        or value.get("type") in _RESULT_TYPES
        or "toolResult" in value
        or "functionResponse" in value
    )


def _count_chars(value: Any) -> int:
    if _get_field(value, "type") == "image":
        return _MEDIA_CHARS
    if isinstance(value, dict):
        return sum(
            _MEDIA_CHARS if key in _MEDIA_KEYS else len(key) + _count_chars(item)
            for key, item in value.items()
        )
    return sum(map(_count_chars, value)) if isinstance(value, list) else len(str(value))


def _get_field(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _find_string(value: Any, key: str) -> str | None:
    for parent in (value, *(_get_field(value, envelope) for envelope in _ENVELOPE_KEYS)):
        if isinstance(text := _get_field(parent, key), str):
            return text[:_MAX_NAME_CHARS]
    return None
