"""Finds the first block in which a request differs from the previous one. Pure."""

from itertools import chain
from typing import Literal

import msgspec

from cachesafe.wire import PrefixBreak, RequestPart
from cachesafed.audit.blocks import Block
from cachesafed.rules.admission import CHARS_PER_TOKEN

type Change = Literal["changed", "added", "removed", "moved"]


_BLOCKS_DECODER = msgspec.msgpack.Decoder(list[Block])


class Prefix(msgspec.Struct):
    """The hashes of a request. Each element's blocks stay encoded: most requests are compared as bytes."""

    route: bytes
    """The model and the parameters that select its cache."""
    history: list[bytes]
    tools: list[msgspec.Raw]
    system: list[msgspec.Raw]
    messages: list[msgspec.Raw]

    def list_elements(self) -> list[msgspec.Raw]:
        """Return the elements in the order in which a provider matches them."""
        return [*self.tools, *self.system, *self.messages]


def encode_blocks(blocks: list[Block]) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(blocks))


def decode_blocks(elements: list[msgspec.Raw]) -> list[Block]:
    return list(chain.from_iterable(map(_BLOCKS_DECODER.decode, elements)))


def is_comparable(previous: Prefix, current: Prefix) -> bool:
    """Return False if the model changed, or the harness itself replaced the history."""
    return previous.route == current.route and current.history[: len(previous.history)] == previous.history


def find_break(previous: Prefix, current: Prefix, time: int) -> PrefixBreak | None:
    """Return None if the blocks of one request are a prefix of the other's."""
    old_elements, new_elements = previous.list_elements(), current.list_elements()
    if new_elements[: len(old_elements)] == old_elements:
        return None
    old_blocks, new_blocks = decode_blocks(old_elements), decode_blocks(new_elements)
    pairs = enumerate(zip(old_blocks, new_blocks, strict=False))
    index = next((index for index, (old, new) in pairs if old.digest != new.digest), None)
    if index is None:
        return None
    old_suffix, new_suffix = old_blocks[index:], new_blocks[index:]
    char_count = min(sum(block.char_count for block in suffix) for suffix in (old_suffix, new_suffix))
    parts = (old_suffix[0].part, new_suffix[0].part)
    part: RequestPart = "tools" if "tools" in parts else "system" if "system" in parts else parts[0]
    found = PrefixBreak(part, "", time, round(char_count / CHARS_PER_TOKEN))
    index -= len(decode_blocks(current.tools))
    if part == "tools":
        found.tool, change = _compare_tools(decode_blocks(previous.tools), decode_blocks(current.tools))
        found.description = f"the tool {found.tool or 'without a name'} was {change}"
    elif part == "system":
        found.line = index + 1
        found.description = f"line {found.line} of the system prompt changed"
    else:
        found.message = _find_element_index(previous.messages, index - len(decode_blocks(current.system))) + 1
        found.tool = _find_called_tool(old_blocks, old_suffix[0]) if part == "tool_result" else None
        subject = f"the result of {found.tool or 'a tool'} in message" if part == "tool_result" else "message"
        found.description = f"{subject} {found.message} changed after it was sent"
    return found


def _compare_tools(old_tools: list[Block], new_tools: list[Block]) -> tuple[str | None, Change]:
    """Return the name of the first tool that differs, and how it differs."""
    old_names, new_names = {block.tool for block in old_tools}, {block.tool for block in new_tools}
    for old, new in zip(old_tools, new_tools, strict=False):
        if old.digest == new.digest:
            continue
        if old.tool == new.tool:
            return new.tool, "changed"
        if old.tool not in new_names:
            return old.tool, "removed"
        return new.tool, "moved" if new.tool in old_names else "added"
    if len(new_tools) > len(old_tools):
        return new_tools[len(old_tools)].tool, "added"
    return old_tools[len(new_tools)].tool, "removed"


def _find_element_index(elements: list[msgspec.Raw], block_index: int) -> int:
    return [index for index, element in enumerate(elements) for _ in decode_blocks([element])][block_index]


def _find_called_tool(blocks: list[Block], result: Block) -> str | None:
    calls = (block for block in blocks if result.call_id and block.call_id == result.call_id and block.tool)
    return result.tool or next((call.tool for call in calls), None)
