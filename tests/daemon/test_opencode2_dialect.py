"""The dialect of OpenCode 2, and how a request selects it."""

import pytest

from cachesafe.wire import ContextUsage, FirstPass, InnerCall, get_text
from cachesafed.api import DryRun, get_dialect
from tests.support.outputs import make_numbered_lines

DIALECT = get_dialect("opencode", 2)
FOOTER = "[Output truncated. Continue reading with offset: 5]"


def run_first_pass(tool, text, version=2, config=None):
    call = {"session": "s", "call_id": "c", "tool": tool, "arguments": {"command": "make"}}
    content, daemon = [{"type": "text", "text": text}], DryRun(config)
    try:
        return daemon.first_pass(
            FirstPass(**call, harness="opencode", harness_version=version, content=content)
        )
    finally:
        daemon.close()


@pytest.mark.parametrize(
    ("version", "expected"), [(None, "filePath"), (1, "filePath"), (2, "path"), (3, "path")]
)
def test_the_version_selects_the_names_in_the_notice(version, expected):
    assert f"read {expected}=" in get_text(run_first_pass("grep", make_numbered_lines(600), version).content)


def test_a_config_for_version_1_applies_to_the_renamed_tools():
    text = make_numbered_lines(600)
    assert run_first_pass("shell", text).reason == "cut"
    assert run_first_pass("shell", text, config={"neverCut": ["bash"]}).reason == "never cut"
    assert (
        run_first_pass("shell", text, config={"tools": {"bash": {"thresholdChars": 99_000}}}).reason
        == "small"
    )
    assert run_first_pass("subagent", text, config={"mayCut": ["task"]}).reason == "cut"


def test_the_notice_offers_the_shell_for_an_original_with_a_late_nul():
    cut = get_text(run_first_pass("shell", f"{make_numbered_lines(300)}\0{make_numbered_lines(300)}").content)
    assert "run `tail -c" in cut


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Read file a, b, lines 3-4\n3: x\n4: ", ("a, b", 3, "x\n\n", 4, False)),
        (f"Read file a, lines 3-4\n3: x\n4: y\n{FOOTER}", ("a", 3, "x\ny\n", None, True)),
        ("Read file a, lines 3-5\n3: x\n4: y", None),
        ("Read file a, lines 3-4\n3: x\n5: y", None),
        ("Read file a, lines 3-4\n", None),
        ("Read directory a, entries 1-1\nx", None),
    ],
)
def test_parse_read(text, expected):
    read = DIALECT.parse_read(InnerCall(tool="read", arguments={}), text)
    assert (read and (*read[:3], read.file_line_count, read.has_more_lines)) == expected


@pytest.mark.parametrize(
    ("context", "expected_threshold"),
    [
        (ContextUsage(window=200_000), 170_000),
        (ContextUsage(window=64_000), 48_000),
        (ContextUsage(window=20_000), 17_000),
        (ContextUsage(window=400_000, max_input_tokens=200_000), 170_000),
        (ContextUsage(window=200_000, settings={"buffer": "25%", "reserved": 5}), 150_000),
        (ContextUsage(window=200_000, settings={"reserved": 1000}), 199_000),
        (ContextUsage(window=200_000, settings={"buffer": 200_000}), 170_000),
    ],
)
def test_compaction_threshold(context, expected_threshold):
    assert DIALECT.get_compaction_policy(context).threshold == expected_threshold
