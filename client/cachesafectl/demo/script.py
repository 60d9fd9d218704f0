"""A script simulates the model: a generator that yields each reply and receives its tool results."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    """An assistant message. A reply without `calls` ends the turn."""

    calls: tuple[Call, ...] = ()
    text: str = ""


type Script = Generator[Reply, list[str]]


def call_tools(*calls: Call, text: str = "") -> Reply:
    return Reply(calls, text)
