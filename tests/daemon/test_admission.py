"""Admission by kind and by room, and back-off after read-backs."""

import pytest

from cachesafe.wire import get_text
from tests.support.notices import parse_missing_range, parse_original_path, parse_retrieval_calls
from tests.support.outputs import format_read_result, make_blocks, make_numbered_lines, make_source_code

ROOM = 800_000
SOURCE = {"session": "s", "call_id": "c", "tool": "read", "arguments": {"file_path": "/p/app.py"}}


def read_file(daemon, text, path="/p/app.py", first_line=1, line_range=(), **params):
    arguments = {"file_path": path, **dict(line_range)}
    return daemon.first_pass(
        format_read_result(path, text, first_line), tool="read", arguments=arguments, **params
    )


def run_command(daemon, text, command="make", **params):
    return daemon.first_pass(text, arguments={"command": command}, **params)


def get_char_count(response):
    return len(get_text(response["content"]))


def cut_log(daemon, name):
    return get_text(run_command(daemon, make_numbered_lines(600, f"run {name}"), room=ROOM)["content"])


def read_omitted_span(daemon, notice, fraction=1.0):
    (call,) = parse_retrieval_calls(notice)
    path, offset, limit = call.arguments.values()
    lines = (
        parse_original_path(notice)
        .read_text()
        .splitlines(keepends=True)[offset - 1 :][: int(limit * fraction)]
    )
    assert read_file(daemon, "".join(lines), path, offset, call.arguments)["content"] is None


def test_document_is_exempt_and_output_is_cut_with_room(daemon):
    assert read_file(daemon, make_source_code(20_000), room=ROOM)["reason"] == "document"
    assert get_char_count(run_command(daemon, make_numbered_lines(500), room=ROOM)) <= 8192


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"room": 40_000},
        {"room": -5},
        {"room": ROOM, "config": {"wholeChars": 0}},
        {"room": ROOM, "config": {"cut": "stock"}},
        {"room": ROOM, "config": {"tools": {"read": {"thresholdChars": 8000}}}},
    ],
    ids=str,
)
def test_document_is_cut_to_threshold_when_not_exempt(daemon, params):
    assert get_char_count(read_file(daemon, make_source_code(20_000), **params)) <= 8192


@pytest.mark.parametrize(
    ("room", "config", "limit"),
    [(ROOM, {}, 16_384), (100_000, {}, 16_384), (50_000, {}, 8192), (ROOM, {"wholeChars": 25_000}, 12_500)],
)
def test_long_document_has_larger_budget_until_room_is_low(daemon, room, config, limit):
    assert (
        0.9 * limit
        < get_char_count(read_file(daemon, make_source_code(40_000), room=room, config=config))
        <= limit
    )


@pytest.mark.parametrize(
    ("focus", "room", "reason"),
    [
        ("Please review app.py.", ROOM, "document"),
        ("帮我审查app.py", ROOM, "document"),
        ("Please review app.py.", 50_000, "cut"),
        ("I changed the totals. Can you do a quick code review of app.py?", ROOM, "document"),
        ("Audit app.py for injection.", ROOM, "document"),
        ("Fix the npm audit warnings", ROOM, "cut"),
        ("Address the review comments in app.py.", ROOM, "cut"),
        ("Fix the preview in review/app.py.", ROOM, "cut"),
        ("Fix the totals.\nI will review the file.", ROOM, "cut"),
    ],
)
def test_long_document_is_exempt_for_review_request(daemon, focus, room, reason):
    assert read_file(daemon, make_source_code(40_000), room=room, focus=focus)["reason"] == reason


def test_cjk_characters_count_double(daemon):
    def get_reason(word):
        return read_file(daemon, f"# {word * 30}\n" * 400, "/p/notes.md", room=60_000)["reason"]

    assert (get_reason("a"), get_reason("汉")) == ("document", "cut")


def test_parallel_results_of_step_share_two_fifths_of_room(daemon):
    steps = [1, 1, 1, 1, 1, 2]
    reasons = [
        read_file(daemon, make_source_code(20_000), room=90_000, step=step)["reason"] for step in steps
    ]
    assert reasons == [*["document"] * 4, "cut", "document"]


def test_guard_cuts_document_regardless_of_room(daemon):
    content = make_blocks(format_read_result("/p/app.py", make_source_code(20_000)))
    assert (
        get_char_count(daemon.call("prune_content", content=content, source=SOURCE | {"room": ROOM})) <= 8192
    )


def test_cut_does_not_exceed_stock_chars(daemon):
    errors = "".join(f"error: {'ab' * (n % 50)} is broken\n" for n in range(900))
    assert get_char_count(run_command(daemon, errors, stock_chars=3000)) <= 3000


def test_range_from_line_1_is_read_back_only_after_file_is_cut(daemon):
    def get_reason(path):
        return read_file(daemon, make_source_code(20_000), path, line_range={"offset": 1, "limit": 2000})[
            "reason"
        ]

    assert [get_reason("/p/a.py"), get_reason("/p/b.py"), get_reason("/p/a.py")] == [
        "cut",
        "cut",
        "read-back",
    ]
    assert run_command(daemon, make_source_code(20_000), "sed -n 1,900p b.py")["reason"] == "read-back"
    assert run_command(daemon, make_source_code(20_000), "sed -n 1,900p c.py")["reason"] == "cut"


@pytest.mark.parametrize(
    "command",
    [
        "make 2>&1 | tail -n 900",
        "grep -rn x . | head -900",
        "ps | tail -n +2 | head -900",
        "sed -n 2,3p a.py; make",
        "sed -n '2,$p' orders.csv",
        "make | sed -n '3,$p'",
    ],
)
def test_output_without_bounded_line_range_is_cut(daemon, command):
    assert run_command(daemon, make_numbered_lines(600), command)["reason"] == "cut"


def test_focus_is_not_stored(daemon):
    read_file(daemon, make_source_code(20_000), focus="confidential")
    assert not any(b"confidential" in path.read_bytes() for path in daemon.state.rglob("*.*"))


@pytest.mark.parametrize(
    ("fractions", "backs_off"), [([1], False), ([1, 1], True), ([1, 0, 1], False), ([0.5, 0.5, 0.5], False)]
)
def test_two_consecutive_misses_start_back_off(daemon, fractions, backs_off):
    for number, fraction in enumerate(fractions):
        notice = cut_log(daemon, number)
        if fraction:
            read_omitted_span(daemon, notice, fraction)
    assert daemon.get_session_status()["backed_off"] == (["output"] if backs_off else [])
    assert run_command(daemon, make_numbered_lines(600), room=ROOM)["reason"] == (
        "backed off" if backs_off else "cut"
    )


def test_back_off_is_limited_to_kind_session_and_room(daemon):
    for number in range(2):
        read_omitted_span(daemon, cut_log(daemon, number))
    assert read_file(daemon, make_source_code(40_000), room=ROOM)["reason"] == "cut"
    assert run_command(daemon, make_numbered_lines(600), room=ROOM, session="another")["reason"] == "cut"
    assert run_command(daemon, make_numbered_lines(600), room=20_000)["reason"] == "cut"


def test_back_off_expires_and_is_extended_by_another_miss(daemon):
    outcomes = ""
    for number in range(26):
        response = run_command(daemon, make_numbered_lines(600, f"run {number}"), room=ROOM)
        outcomes += "C" if response["content"] else "-"
        if response["content"] and number < 10:
            read_omitted_span(daemon, get_text(response["content"]))
    assert outcomes == "CC----C" + "-" * 16 + "CCC"


def test_extended_back_off_applies_to_any_result_that_fits_room(daemon):
    for number in range(3):
        read_omitted_span(
            daemon,
            get_text(run_command(daemon, make_numbered_lines(600, f"run {number}"), room=20_000)["content"]),
        )
    reasons = [
        run_command(daemon, make_numbered_lines(600), room=room)["reason"] for room in (20_000, 5000, None)
    ]
    assert reasons == ["backed off", "cut", "cut"]


def test_only_lines_of_omitted_span_count_toward_miss(daemon):
    for number in range(2):
        notice = cut_log(daemon, number)
        path, (_, first_line, _) = parse_original_path(notice), parse_missing_range(notice)
        lines = path.read_text().splitlines(keepends=True)
        for _ in range(5):
            run_command(daemon, "".join(lines[: first_line + 150]), f"head -{first_line + 150} {path}")
            run_command(daemon, "".join(lines[::2]), f"grep even {path}")
            read_omitted_span(daemon, notice, 0.3)
    assert (daemon.get_session_status()["read_backs"], daemon.get_session_status()["backed_off"]) == (30, [])


def test_read_back_through_shell_or_printed_file_counts(daemon):
    run_command(daemon, make_numbered_lines(600), "cat run.log")
    read_file(daemon, make_numbered_lines(599), "/p/run.log", first_line=2, line_range={"offset": 2})
    path = parse_original_path(cut_log(daemon, "b"))
    run_command(daemon, path.read_text(), f"cat {path}")
    assert daemon.get_session_status()["backed_off"] == ["output"]


def test_next_page_and_nested_read_are_not_read_backs(daemon):
    notice = get_text(read_file(daemon, make_numbered_lines(600))["content"])
    read_file(daemon, make_numbered_lines(600), first_line=601, line_range={"offset": 601})
    run_command(daemon, make_numbered_lines(600), f"cat {parse_original_path(notice)}", nested=True)
    assert daemon.get_session_status()["read_backs"] == 0


def test_saved_chars_is_relative_to_stock_chars_minus_read_backs(daemon):
    response = run_command(daemon, make_numbered_lines(600), stock_chars=20_000)
    assert daemon.get_session_status()["saved_chars"] == 20_000 - get_char_count(response)
    read_omitted_span(daemon, get_text(response["content"]))
    totals = daemon.call("status")["totals"]
    assert (totals["cuts"], totals["read_backs"]) == (1, 1)
    assert totals["saved_chars"] == daemon.get_session_status()["saved_chars"] < 0


def test_long_document_keeps_definition_named_in_middle_of_plan(daemon):
    padding = "Keep it brief. " * 180
    plan = f"{padding}Fix step_400. {padding}"
    cut_text = get_text(read_file(daemon, make_source_code(40_000), room=ROOM, user_text=plan)["content"])
    assert "sum(rows) + 400\n" in cut_text
    assert "sum(rows) + 450\n" not in cut_text
