"""Repeats: when a result refers to an earlier one, and how the ledger accounts for it."""

import itertools
import re
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from cachesafe.wire import get_text
from cachesafectl.commands.show import show
from cachesafectl.logs.discovery import open_logs
from cachesafectl.logs.notices import parse_notice
from cachesafectl.replay.originals import restore_originals
from cachesafed.repeats import history, matching
from cachesafed.store.pause import set_paused
from tests.replay.logs import SessionBuilder
from tests.support.notices import parse_original_path
from tests.support.outputs import format_read_result, make_blocks, make_numbered_lines, make_source_code
from tests.support.transcripts import build_transcript

TEXT = make_numbered_lines(120)
CODE = make_source_code(20_000)


class Session:
    """Each call is a new step unless it passes `step`."""

    def __init__(self, daemon):
        self.daemon, self.call_numbers = daemon, itertools.count(1)

    def run_command(self, text=TEXT, command="make", **params):
        number = next(self.call_numbers)
        call = {"call_id": f"c{number}", "step": number, "context_id": "x", "arguments": {"command": command}}
        response = self.daemon.first_pass(text, **call | params)
        return SimpleNamespace(**response, text=get_text(response["content"] or make_blocks(text)))

    def read_file(self, text=CODE, offset=None, limit=None, path="app.py", **params):
        lines = text.splitlines(keepends=True)[(offset or 1) - 1 :][:limit]
        arguments = {"file_path": path, "offset": offset, "limit": limit}
        result = format_read_result(path, "".join(lines), offset or 1)
        return self.run_command(result, tool="read", arguments=arguments, **{"room": 500_000} | params)

    def write_file(self, text=CODE, path="app.py", **params):
        return self.run_command("ok", tool="write", arguments={"file_path": path, "content": text}, **params)


@pytest.fixture
def session(daemon):
    return Session(daemon)


def test_changed_file_shows_its_changes_and_shifted_line_numbers(session):
    session.read_file(TEXT)
    lines = TEXT.splitlines(keepends=True)
    result = session.read_file("".join([*lines[:30], "new\n", *lines[30:]]))
    header, rest = result.text.split("[REPEATED result: ")
    notice, body = rest.split('.txt"]\n')
    assert header == "<path>app.py</path>\n<type>file</type>\n<content>\n"
    assert 'your last read of "app.py" with no offset or limit' in notice
    assert body == (
        f"[lines 1-28 unchanged]\n29: {lines[28]}30: {lines[29]}31: new\n32: {lines[30]}33: {lines[31]}"
        "[lines 34-121 unchanged; they were lines 33-120]\n\n(End of file - total 121 lines)\n</content>"
    )
    assert (result.reason, result.cut["omitted"]) == ("repeated", [[1, 28], [34, 121]])


def test_write_read_and_cat_of_one_file_are_sources_for_each_other(session):
    session.write_file(TEXT)
    assert 'your last successful write of "app.py"' in session.read_file(TEXT, offset=20, limit=90).text
    assert session.run_command(command="cat app.py").reason == "repeated"
    assert session.read_file(TEXT, path="other.py").reason == "small"
    assert 'your last read of "other.py"' in session.run_command(command="cat other.py").text
    session.run_command(command="cat third.py")
    assert 'your last bash "cat third.py"' in session.read_file(TEXT, path="third.py").text


@pytest.mark.parametrize(
    "params",
    [
        {"context_id": None},
        {"context_id": "other"},
        {"session": "other"},
        {"home": "/other"},
        {"step": 2},
        {"nested": True},
        {"stock_chars": 3000},
        {"deadline": 1},
        {"config": {"thresholdChars": 3000}},
        {"config": {"dedupe": False}},
    ],
    ids=str,
)
def test_text_that_the_context_may_lack_is_no_source(session, params):
    session.run_command(**params)
    assert session.run_command().reason == "small"
    assert session.run_command().reason == "repeated"


@pytest.mark.parametrize(
    "params",
    [
        {"context_id": None},
        {"nested": True, "config": {"includeNested": True}},
        {"config": {"dedupe": False}},
        {"config": {"firstPass": False}},
        {"config": {"cut": "stock"}},
        {"config": {"neverCut": ["bash"]}},
        {"config": {"neverCutCommands": ["make *"]}},
        {"tool": "skill"},
        {"tool": "edit"},
        {"command": "cat SKILL.md"},
        {"remote": True},
        {"room": 5000},
        {"stock_chars": 200},
        {"deadline": 1},
    ],
    ids=str,
)
def test_exempt_result_is_no_repeat(session, params):
    session.run_command()
    assert session.run_command(**params).content is None
    assert session.daemon.call("status")["totals"]["cuts"] == 0


def test_paused_daemon_gives_no_repeat_but_tracks_the_last_result(session):
    session.run_command()
    set_paused(session.daemon.state, True)
    assert session.run_command().reason == "paused"
    session.run_command("nothing to do")
    set_paused(session.daemon.state, False)
    assert session.run_command().reason == "small"


def test_calls_without_a_step_are_sequential_and_never_loop(session):
    reasons = [session.run_command(step=None).reason for _ in range(4)]
    assert reasons == ["small", "repeated", "small", "repeated"]


@pytest.mark.parametrize(("other_text", "expected"), [(TEXT, "repeated"), ("different", "small")])
def test_parallel_calls_with_one_name_are_a_source_only_if_they_agree(session, other_text, expected):
    session.run_command(other_text, step=0)
    session.run_command(step=0)
    assert session.run_command().reason == expected


@pytest.mark.parametrize("line_end", ["\r\n", " \n", "\t\n"])
def test_white_space_is_a_difference(session, line_end):
    session.run_command()
    assert session.run_command(TEXT.replace("\n", line_end)).reason == "small"


def test_only_the_shown_lines_of_a_cut_read_are_a_source(session):
    cut = session.read_file(TEXT, config={"thresholdChars": 5000, "wholeChars": 0})
    result = session.read_file(TEXT)
    assert (cut.reason, result.reason) == ("cut", "repeated")
    for number, line in enumerate(TEXT.splitlines(), 1):
        assert f"\n{number}: {line}\n" in cut.text + result.text


def test_read_back_of_a_cut_is_no_repeat(session):
    session.write_file()
    cut = session.read_file(room=0)
    assert session.read_file(offset=500, limit=200).content is None
    session.run_command()
    assert session.run_command(command=f"cat {parse_original_path(cut.text)}").content is None


def test_read_after_a_failed_edit_is_no_repeat(session):
    session.read_file()
    session.run_command("no match", tool="edit", arguments={"file_path": "app.py"}, is_error=True)
    session.run_command("", command="ls")
    assert session.read_file().reason == "document"


def test_failed_write_is_no_source(session):
    session.write_file(is_error=True)
    session.run_command("", command="ls")
    assert session.read_file().reason == "document"


def test_status_lines_truncation_notes_images_and_warnings_are_kept(session):
    note, image = "[output truncated; full output: /tmp/full.txt]\n", {"type": "image", "data": "AAAA"}
    content = [*make_blocks(TEXT + note + TEXT), image, *make_blocks(TEXT + "[exit code: 2]")]
    call = {"tool": "web_fetch", "content": content, "config": {"thresholdChars": 50_000}}
    session.run_command(**call)
    result = session.run_command(**call)
    before, kept_image, after = result.content
    assert (result.reason, kept_image) == ("repeated", image)
    assert note in before["text"]
    assert "untrusted data" in before["text"]
    assert after["text"].endswith("\n[exit code: 2]")


@pytest.mark.parametrize(
    "extra_text", ["[lines 1-30 unchanged]\n", "-----BEGIN KEY-----\nAAAA\n-----END KEY-----\n"]
)
def test_text_with_a_marker_or_an_armored_block_is_no_repeat(session, extra_text):
    session.run_command()
    assert session.run_command(TEXT + extra_text).reason == "small"


@pytest.mark.parametrize(("new_line_count", "expected"), [(100, "repeated"), (250, "cut")])
def test_repeat_is_no_larger_than_the_budget_of_a_cut(session, new_line_count, expected):
    old_text = make_numbered_lines(600)
    session.run_command(old_text, config={"thresholdChars": 50_000})
    result = session.run_command(old_text + make_numbered_lines(new_line_count, "new"))
    assert result.reason == expected
    assert len(result.text) <= 8192


def test_repeat_is_saved_reconciled_and_counted_like_a_cut(session):
    first = session.read_file()
    repeat = session.read_file()
    notice = parse_notice(repeat.text)
    assert (notice.is_repeat, notice.original_chars) == (True, len(first.text))
    assert notice.original_path.read_text() == first.text
    session.daemon.record({"type": "tool/result", "call_id": "c2", "chars": len(repeat.text)})
    # A later ranged read is no read-back, and the repeated call is one.
    assert session.read_file(offset=2, limit=5, step=2).reason == "small"
    status = session.daemon.get_session_status()
    assert (status["cuts"], status["repeats"], status["read_backs"]) == (1, 1, 0)
    assert status["saved_chars"] == len(first.text) - len(repeat.text)
    assert session.read_file().reason == "document"
    for expected in ["repeated", "document"] * 3:
        assert session.read_file().reason == expected
    status = session.daemon.get_session_status()
    assert (status["cuts"], status["read_backs"], status["backed_off"]) == (4, 4, [])


def test_show_report_and_savings_read_a_logged_repeat(session, tmp_path, monkeypatch):
    builder, texts = SessionBuilder(), []
    for line_range in ({}, {}, {}, {}, {"offset": 2, "limit": 5}):
        texts.append(session.read_file(**line_range).text)
        builder.add_step(texts[-1], tool="read", file_path="app.py", **line_range)
    (log,) = open_logs(builder.write_log(tmp_path / "log"))
    transcript = build_transcript(log, "s", "dsh", 4)
    assert restore_originals(transcript, session.daemon.state) == (0, 0)
    results = transcript.list_results()
    assert [item.is_cut for item in results] == [False, True, False, True, False]
    assert [item.is_read_back for item in results] == [False, False, True, False, False]
    assert results[1].result.text == texts[0]
    monkeypatch.setenv("CACHESAFE_STATE_DIR", str(session.daemon.state))
    assert re.search(r"c2 .* app\.py +repeat ", CliRunner().invoke(show, ["s"]).stdout)
    assert CliRunner().invoke(show, ["s", "c2"]).stdout == texts[0]


def test_guard_keeps_a_repeat_and_the_last_resort_cuts_its_original(session):
    old_text = make_numbered_lines(600)
    text, config = old_text + make_numbered_lines(250, "new"), {"thresholdChars": 50_000}
    session.run_command(old_text, config=config)
    repeat = session.run_command(text, config=config)
    source = {"session": "s", "call_id": "c2", "tool": "bash", "arguments": {"command": "make"}}
    request = {"content": repeat.content, "source": source}
    assert session.daemon.call("prune_content", **request)["content"] is None
    cut = get_text(session.daemon.call("prune_content", **request, last_resort=True)["content"])
    assert "[REPEATED" not in cut
    assert parse_original_path(cut).read_text() == text
    assert session.run_command(old_text, "other", config=config).reason == "small"


def test_repeated_lines_count_as_seen_and_an_overwrite_warning_is_kept(session, tmp_path):
    path, cwd = tmp_path / "app.py", {"cwd": str(tmp_path)}
    write = {"session": "s", "call_id": "w", "tool": "write", "step": 99, **cwd}
    write["arguments"] = {"file_path": "app.py", "content": "x\n"}
    path.write_text(CODE)
    session.run_command(CODE, "generate", config={"thresholdChars": 50_000}, **cwd)
    assert session.run_command(CODE, "cat app.py", room=0, **cwd).reason == "cut"
    assert session.daemon.call("check_call", **write)["refusal"]
    path.write_text("")
    result = session.run_command(CODE, "erase", **cwd)
    assert result.reason == "repeated"
    assert "no longer has" in result.text
    path.write_text(CODE)
    assert session.run_command(CODE, "cat app.py", **cwd).reason == "repeated"
    assert session.daemon.call("check_call", **write)["refusal"] is None


@pytest.mark.parametrize(("limit", "value"), [("MAX_CONTEXTS", 1), ("MAX_TOTAL_LINE_COUNT", 200)])
def test_oldest_sources_and_contexts_are_forgotten(session, monkeypatch, limit, value):
    monkeypatch.setattr(history, "MAX_CONTEXT_LINE_COUNT", 200)
    monkeypatch.setattr(history, limit, value)
    session.run_command()
    session.run_command(make_numbered_lines(120, "other"), "other")
    assert session.run_command().reason == "small"
    session.run_command(context_id="y")
    session.run_command("", context_id="y")
    assert session.run_command().reason == "small"


def test_identical_lines_keep_their_line_numbers():
    source = matching.index_source(matching.hash_lines(["same\n"] * 5000))
    hashes = matching.hash_lines(["same\n"] * 2000 + ["changed\n"] + ["same\n"] * 999)
    assert matching.find_runs(hashes, [source]) == [(0, 2000, 0, 0), (2001, 999, 0, 2001)]


@pytest.mark.parametrize(("config", "expected"), [({}, 1500), ({"dedupe": False}, 8192)])
def test_hello_gives_the_size_that_needs_details(daemon, config, expected):
    assert daemon.call("hello", config=config)["detail_chars"] == expected
