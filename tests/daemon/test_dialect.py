"""A new dialect, with other tool names and another read format, needs no other code change."""

import re

import pytest

from cachesafe.wire import get_text
from cachesafed.dialects import DIALECTS
from cachesafed.dialects.dialect import Dialect, EventTypes, ParsedRead, ToolLimits, get_argument
from tests.support.in_process import RpcError
from tests.support.outputs import make_numbered_lines

LARGE_TEXT = make_numbered_lines(600)


class ToyDialect(Dialect):
    name = "toy"
    events = EventTypes(result="ToolDone", non_settlement_types=frozenset({"ToolStarted"}))
    read_tool, path_argument, offset_argument, limit_argument = "Read", "target", "start", "count"
    shell_tool, command_argument = "Bash", "script"
    default_limits = ToolLimits(read_lines=250, read_bytes=100_000, read_line_chars=500, shell_bytes=30_000)
    never_cut = ("Task",)

    def parse_read(self, call, text):
        lines = re.findall(r"^ *(\d+)→(.*\n)", text, re.M)
        return ParsedRead(get_argument(call, "target"), int(lines[0][0]), "".join(line for _, line in lines))


@pytest.fixture
def first_pass_call(daemon, monkeypatch):
    monkeypatch.setitem(DIALECTS, "toy", ToyDialect())
    return lambda tool, text, **arguments: daemon.first_pass(
        text, harness="toy", tools=["Read", "Bash"], tool=tool, arguments=arguments
    )


def format_toy_read(text, first=1):
    return "".join(f"{number:6}→{line}\n" for number, line in enumerate(text.splitlines(), first))


def test_shell_retrieval_call_respects_dialect_limits(first_pass_call):
    cut = get_text(first_pass_call("Bash", LARGE_TEXT, script="make")["content"])
    assert int(re.search(r'Read target="/\S+\.txt" start=\d+ count=(\d+)', cut)[1]) <= 250
    assert "to start each time" in cut
    assert first_pass_call("Task", LARGE_TEXT)["reason"] == "never cut"


def test_read_is_cut_and_read_back_is_not(first_pass_call, daemon):
    cut = get_text(first_pass_call("Read", format_toy_read(LARGE_TEXT), target="/a.log")["content"])
    start, count = map(int, re.search(r'Read target="/a.log" start=(\d+) count=(\d+)', cut).groups())
    omitted_text = format_toy_read("\n".join(LARGE_TEXT.splitlines()[start - 1 :][:count]), start)
    assert first_pass_call("Read", omitted_text, target="/a.log", start=start, count=count) == {
        "content": None,
        "reason": "read-back",
    }
    assert (daemon.get_session_status()["harness"], daemon.get_session_status()["read_backs"]) == ("toy", 1)


@pytest.mark.usefixtures("first_pass_call")
def test_unknown_event_type_is_settlement(daemon):
    daemon.record("ToolDone", "ToolStarted", harness="toy")
    assert daemon.get_verdict(0, head=1) == (True, "fresh")
    daemon.record("RequestSent", first=2, harness="toy")
    assert daemon.get_verdict(0, head=2) == (False, "delivered")


def test_unknown_harness_error_names_field(daemon):
    with pytest.raises(RpcError, match=r"one of dsh.*\$\.harness"):
        daemon.first_pass(LARGE_TEXT, harness="toy")
