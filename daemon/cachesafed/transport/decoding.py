"""JSON decoding of a request line, with limits that bound memory use."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

MAX_DEPTH = 200
"""Far above the depth of any tool's arguments, and far below Python's recursion limit."""

MAX_VALUES = 2_000_000
"""A decoded value takes some 60 bytes, so 64 MiB of `[],` would otherwise take gigabytes."""

# Every escape is consumed in order, so the text `\\ud800` is not taken for one.
_UP_TO_LONE_SURROGATE = re.compile(
    rb"((?:[^\\]++|\\[^u]|\\u(?![dD][89a-fA-F])|\\u[dD][89abAB]..\\u[dD][c-fC-F])*+)(\\u[dD]...)?", re.DOTALL
)
_decode_json = msgspec.json.Decoder().decode


class ParseError(Exception):
    pass


class RequestLimitError(Exception):
    pass


def decode_request(line: bytes) -> Any:
    if len(line) > 2 * MAX_VALUES and _has_too_many_values(line):
        raise RequestLimitError(f"a request may hold at most {MAX_VALUES:,} JSON values")
    try:
        message = decode_well_formed(line, _decode_json)
    except RecursionError:
        is_too_deep = True
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ParseError(str(error)) from error
    else:
        is_too_deep = len(line) > 2 * MAX_DEPTH and _is_too_deep(message)
    if is_too_deep:
        raise RequestLimitError(f"a request may nest at most {MAX_DEPTH} levels deep")
    return message


def decode_well_formed[Value](line: bytes, parse: Callable[[Any], Value]) -> Value:
    """Call `parse` on `line`, replacing lone surrogates with U+FFFD.

    Node emits lone surrogates, which msgspec, SQLite and DeepSeek's API reject.
    """
    try:
        return parse(line)
    except msgspec.DecodeError:
        sanitized = bytearray(line)
        for match in _UP_TO_LONE_SURROGATE.finditer(line):
            if match.start(2) >= 0:
                sanitized[match.start(2) : match.end()] = rb"\ufffd"
        return parse(sanitized)


def _has_too_many_values(line: bytes) -> bool:
    if _count_separators(line) <= MAX_VALUES:
        return False
    # Separators inside strings create no values.
    unescaped = line.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 2 * MAX_VALUES:
        return True
    return _count_separators(b"".join(unescaped.split(b'"')[::2])) > MAX_VALUES


def _count_separators(data: bytes) -> int:
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def _is_too_deep(message: Any) -> bool:
    level = [message] if isinstance(message, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True
