import stat

import pytest

from cachesafe.wire import get_text
from cachesafed.config import STOCK_MARKER
from cachesafed.store.pause import set_paused
from tests.support.notices import parse_original_path
from tests.support.outputs import make_blocks, make_numbered_lines

# Lines that have no template, so that the cut has the maximum size for a result without errors.
LARGE_TEXT = make_numbered_lines(600).translate(str.maketrans(" ,", "__"))
SOURCE = {"session": "s", "call_id": "c", "tool": "bash", "arguments": {"command": "make"}}


def cut_text(daemon, text=LARGE_TEXT, **params):
    response = daemon.first_pass(text, **params)
    assert response["reason"] == "cut"
    return get_text(response["content"])


def test_equal_results_share_an_original(daemon):
    cuts = [daemon.first_pass(LARGE_TEXT, session=session)["cut"] for session in ("a", "b")]
    assert [(cut["original"], cut["is_shared"]) for cut in cuts] == [
        (cuts[0]["original"], False),
        (cuts[0]["original"], True),
    ]


def test_original_is_saved_unmodified_with_private_mode(daemon):
    original = parse_original_path(cut_text(daemon))
    assert original.read_text() == LARGE_TEXT
    assert (stat.S_IMODE(original.stat().st_mode), stat.S_IMODE(original.parent.stat().st_mode)) == (
        0o600,
        0o700,
    )


def test_modified_original_is_rewritten(daemon):
    original = parse_original_path(cut_text(daemon))
    original.write_text(LARGE_TEXT.upper())
    assert parse_original_path(cut_text(daemon)).read_text() == LARGE_TEXT


def test_session_and_tool_names_do_not_affect_file_paths(daemon):
    cut_text(daemon, session="../../escape", tool="../tool\n/x", call_id="../call")
    files = [
        path.relative_to(daemon.state.parent) for path in daemon.state.parent.rglob("*") if path.is_file()
    ]
    assert {str(file.parent) for file in files} == {"state", "state/originals"}


def test_ledger_contains_no_message_text(daemon):
    cut_text(daemon, arguments={"command": "echo confidential"})
    stored = b"".join(path.read_bytes() for path in daemon.state.glob("ledger*"))
    assert b"confidential" not in stored
    assert b"nothing to see" not in stored


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ({"content": make_blocks("😀" * 8192)}, "small"),
        ({"config": {"tools": {"bash": {"thresholdChars": 50_000}}}}, "small"),
        ({"config": {"firstPass": False}}, "first pass off"),
        ({"nested": True}, "nested"),
        *(
            ({"tool": tool}, "never cut")
            for tool in ("skill", "subagent", "subagent_fork", "ask_user_question")
        ),
        ({"tool": "exit_plan_mode"}, "never cut"),
        ({"tool": "mcp__docs", "config": {"neverCut": ["mcp__*"]}}, "never cut"),
        ({"tool": "read", "arguments": {"file_path": "a", "offset": 2}}, "read-back"),
        ({"arguments": {"command": "sed -n 100,400p a.py"}}, "read-back"),
        ({"tool": "skill", "config": {"neverCut": ["read"]}}, "never cut"),
        ({"tool": "job_output", "arguments": {"job_id": "workflow-1"}}, "never cut"),
        ({"tool": "run_code", "inner_calls": [{"tool": "skill", "arguments": {}}]}, "never cut"),
        ({"tool": "run_code", "inner_calls": [{"tool": "read", "arguments": {"offset": 9}}]}, "read-back"),
        ({"tool": "job_output", "arguments": {"job_id": "subagent-1"}}, "never cut"),
        ({"remote": True}, "out of reach"),
        ({"tools": ["read"], "content": make_blocks("x" * 9000)}, "out of reach"),
        ({"tools": ["web_fetch"]}, "out of reach"),
        ({"config": {"thresholdChars": 60, "headChars": 0, "tailChars": 0}}, "no room"),
    ],
)
def test_result_is_not_cut(daemon, call, reason):
    assert daemon.first_pass(LARGE_TEXT, **call) == {"content": None, "reason": reason}
    assert not (daemon.state / "originals").exists()


def test_nested_result_is_cut_with_include_nested(daemon):
    assert cut_text(daemon, nested=True, config={"includeNested": True}).startswith("[INCOMPLETE")


def test_call_that_references_original_is_not_cut(daemon):
    original = parse_original_path(cut_text(daemon))
    for command in (f"cat {original}", f"cat {original.name}", f"cat {original.parent}/*"):
        assert daemon.first_pass(LARGE_TEXT, arguments={"command": command})["reason"] == "read-back"
    assert daemon.first_pass(LARGE_TEXT, arguments={"command": f"cat {'0' * 32}.txt"})["reason"] == "cut"


def test_cut_is_recognised_by_digest_not_by_notice_text(daemon):
    first_cut, small_budget = cut_text(daemon), {"thresholdChars": 3000, "headChars": 1000, "tailChars": 500}
    assert daemon.first_pass(first_cut, config=small_budget)["reason"] == "already cut"
    assert parse_original_path(cut_text(daemon, first_cut + LARGE_TEXT)).read_text() == first_cut + LARGE_TEXT


def test_stock_cut_saves_original_without_notice(daemon):
    assert cut_text(daemon, config={"cut": "stock"}) == LARGE_TEXT[:4096] + STOCK_MARKER + LARGE_TEXT[-1024:]
    assert [path.read_text() for path in (daemon.state / "originals").iterdir()] == [LARGE_TEXT]


def test_prune_content_stores_original_only_with_source(daemon):
    assert STOCK_MARKER in get_text(daemon.call("prune_content", content=make_blocks(LARGE_TEXT))["content"])
    assert not (daemon.state / "originals").exists()
    assert get_text(
        daemon.call("prune_content", content=make_blocks(LARGE_TEXT), source=SOURCE)["content"]
    ) == cut_text(daemon)


def test_result_is_not_cut_when_original_cannot_be_saved(daemon):
    (daemon.state / "originals").touch()
    assert daemon.first_pass(LARGE_TEXT) == {"content": None, "reason": "unsaved"}
    assert daemon.get_session_status()["cuts"] == 0
    assert "Cannot save originals" in daemon.call("status")["daemon"]["warnings"][0]


def test_last_resort_ignores_modified_original_and_keeps_block_order(daemon):
    image = {"type": "image"}
    for content in (make_blocks(LARGE_TEXT), [*make_blocks(LARGE_TEXT), image, *make_blocks(LARGE_TEXT)]):
        first_cut = daemon.first_pass("", content=content)["content"]
        parse_original_path(get_text(first_cut)).write_text("edited " * 2000)
        second_cut = daemon.call("prune_content", content=first_cut, source=SOURCE, last_resort=True)[
            "content"
        ]
        assert "edited" not in get_text(second_cut)
        assert [block["type"] for block in second_cut] == [block["type"] for block in content]


def test_may_cut_overrides_default_never_cut(daemon):
    assert cut_text(daemon, tool="subagent_fork", config={"mayCut": ["subagent*"]}).startswith("[INCOMPLETE")


def test_pause_disables_cuts_except_last_resort_and_keeps_guard(daemon):
    set_paused(daemon.state, True)
    daemon.record("tool/result", "step/start")
    assert daemon.first_pass(LARGE_TEXT)["reason"] == "paused"
    assert daemon.call("prune_content", content=make_blocks(LARGE_TEXT), source=SOURCE)["content"] is None
    assert daemon.call("prune_content", content=make_blocks(LARGE_TEXT), source=SOURCE, last_resort=True)[
        "content"
    ]
    assert daemon.get_verdict(0, head=1) == (False, "delivered")
    assert daemon.call("status")["daemon"]["paused"]
    set_paused(daemon.state, False)
    assert daemon.first_pass(LARGE_TEXT)["reason"] == "cut"


@pytest.mark.parametrize("end_chars", [0, 100])
def test_last_resort_keeps_notice_with_small_head_and_tail(daemon, end_chars):
    config = {"headChars": end_chars, "tailChars": end_chars}
    response = daemon.call(
        "prune_content", content=make_blocks(LARGE_TEXT), source=SOURCE, config=config, last_resort=True
    )
    last_resort_cut = get_text(response["content"])
    assert last_resort_cut.startswith("[INCOMPLETE")
    assert str(next((daemon.state / "originals").iterdir())) in last_resort_cut


def test_last_resort_cuts_any_result_to_stock_size_once(daemon):
    def cut_as_last_resort(text, **call):
        content = daemon.call(
            "prune_content", content=make_blocks(text), source=SOURCE | call, last_resort=True
        )["content"]
        return content and get_text(content)

    for last_resort_cut in (
        cut_as_last_resort(LARGE_TEXT, tool="skill"),
        cut_as_last_resort(LARGE_TEXT, remote=True),
        cut_as_last_resort(cut_text(daemon)),
    ):
        assert len(last_resort_cut) <= 5159
        assert last_resort_cut.count("[INCOMPLETE") == 1
        assert parse_original_path(last_resort_cut).read_text() == LARGE_TEXT
        assert cut_as_last_resort(last_resort_cut) is None
