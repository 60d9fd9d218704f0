"""The shown lines and the retrieval calls together cover the original, and every number is correct."""

import json
import re
import subprocess

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cachesafe.wire import get_text
from cachesafed.config import STOCK_BUDGET, STOCK_MARKER, Budget
from tests.support.notices import QUOTED, parse_missing_range, parse_retrieval_calls, strip_notice
from tests.support.outputs import ORIGINAL, cut_content, cut_text, format_read_result, make_blocks

DIRECTORY = "/home/dev/work/shop/internal/storage/"
FRAGMENTS = [
    "plain words ",
    "\t",
    "汉字",
    "😀",
    "\0",
    "\N{LINE SEPARATOR}",
    "\f",
    "ERROR: broken ",
    " a.py:3 ",
    '{"k":1},',
    "     ",
    "--- PASS: TestA ",
    "\x1b[31mred\x1b[0m ",
    "12%\r",
    "src/a.py:3:",
    f"{DIRECTORY}b.go",
    f"{DIRECTORY}c.go:7:\t",
]
MALFORMED_FRAGMENTS = [
    *FRAGMENTS,
    "\n",
    "\n",
    "\r",
    "\r\n",
    "\x1b[31m",
    "\x1b",
    "\x1b]0;",
    "\b\b\b\b",
    "\n[output truncated; full output: /tmp/a]\n",
    STOCK_MARKER,
    "\ndiff --git a/x b/x\n@@ -1\n",
]
MALFORMED_FRAGMENTS += [
    "\ncommit 1234567\n",
    "\ndef f():\n",
    "[INCOMPLETE",
    "\n[exit code: 1]",
    "\n 12\t",
    "{",
    '"a":',
    "\n| ",
]

lines = st.tuples(
    st.lists(st.sampled_from(FRAGMENTS), max_size=5).map("".join), st.sampled_from([1] * 8 + [20, 300])
)
line_runs = st.lists(st.tuples(lines, st.integers(1, 150)), min_size=1, max_size=10)
budgets = st.just(STOCK_BUDGET) | st.builds(
    lambda head, tail, extra_chars: Budget(max(head + tail + 39 + extra_chars, 2000), head, tail),
    st.integers(0, 5000),
    st.integers(0, 2000),
    st.integers(0, 3000),
)


@st.composite
def draw_text(draw):
    line_end = draw(st.sampled_from(["\n", "\r\n"]))
    text = "".join(
        f"{words * max_chars}{line_end}" * (count if max_chars == 1 else 2)
        for (words, max_chars), count in draw(line_runs)
    )
    text *= draw(st.sampled_from([8_200, 12_000, 70_000, 200_000])) // len(text) + 1
    return text + draw(st.sampled_from(["", "no final newline", "[exit code: 1]"]))


@pytest.fixture(autouse=True)
def assert_no_fallback(caplog):
    yield
    assert not caplog.get_records("call")


def split_lines(text):
    return text.removesuffix("\n").split("\n")


def create_normalizer(cut):
    """Return a function that maps an original and its excerpt in `cut` to equal text."""
    transforms = "".join(re.findall(r"^Folded away: .*", cut, re.M))
    prefix = re.search(f"the path ({QUOTED})", transforms)

    def normalize_text(text):
        text = text.replace("…/", json.loads(prefix[1])) if prefix else text
        text = re.sub(r"\x1b\[\d+m", "", text) if "colour" in transforms else text
        return text.replace(" ", "") if "indentation" in transforms else text

    return normalize_text


def assert_lines_match(cut, expected, missing, fetched):
    """Assert that each `expected` line is shown or inside a marker, in order and with its number."""
    number, shown, normalize_text, file = 1, 0, create_normalizer(cut), None
    body = strip_notice(cut)
    for line in split_lines(body):
        if marker := re.fullmatch(r"\[lines? (\d+)(?:-(\d+))? cut\]", line):
            assert int(marker[1]) == number
            assert number in missing
            number = int(marker[2] or marker[1]) + 1
            assert number - 1 in missing
            continue
        if label := re.match(r" *(\d+): ", line):
            if " cut]" not in body and int(label[1]) > number:
                assert number in missing
                number = int(label[1])
                assert number - 1 in missing
            assert int(label[1]) == number
            line = line[label.end() :]
        if "path of the hit above" in cut and line.startswith(("…:7:", "…:3:")):
            line = file + line[1:]
        file = line.partition(":")[0]
        line, original_text = (
            normalize_text(line).rstrip("\r"),
            normalize_text(expected[number - 1]).rstrip("\r"),
        )
        if line.startswith("…") or line.endswith("…"):
            assert number in missing
            assert all(update in original_text for update in re.split("[…\r]", line))
        elif line != original_text:
            assert "progress frames" in cut
            assert number in fetched
            assert set(line.split("\r")) <= set(original_text.split("\r"))
            assert original_text.endswith(line.rpartition("\r")[2])
        number, shown = number + 1, shown + 1
    assert number == len(expected) + 1 or (
        " cut]" not in body and number in missing and len(expected) in missing
    )
    if counts := re.findall(r"^  ([\d,]+) ", cut.removesuffix(body), re.M):
        assert sum(int(count.replace(",", "")) for count in counts) == len(expected) - shown


def assert_characters_match(cut, text):
    position, normalize_text = 0, create_normalizer(cut)
    parts = re.split(r"\[characters? (\d+)(?:-(\d+))? cut\]\n", strip_notice(cut))
    for shown, first, last in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        original_text = normalize_text(text[position : int(first) - 1])
        assert normalize_text(shown) in (original_text, original_text + "\n")
        position = int(last or first)
    assert normalize_text(parts[-1]) == normalize_text(text[position:])


def collect_read_lines(calls, expected):
    fetched = set()
    for call in calls:
        offset, limit = call.arguments["offset"], call.arguments["limit"]
        page_lines = [line.removesuffix("\r") for line in expected[offset - 1 : offset - 1 + limit]]
        # The last read may extend past the omitted span, where the limits do not matter.
        page_lines = page_lines[: -len(calls)] if call is calls[-1] and len(calls) > 1 else page_lines
        assert limit <= 2000
        assert len("\n".join(page_lines).encode()) <= 50 * 1024
        assert all(len(line.encode("utf-16-le")) <= 4000 for line in page_lines)
        fetched.update(range(offset, offset + limit))
    return fetched


def run_retrieval_commands(calls, text):
    """Run `calls`, and return the offsets in `text` of the first and last characters that they print."""
    pages = [subprocess.check_output(["bash", "-c", call.arguments["command"]]) for call in calls]
    start = int(re.search(r"\+(\d+)", calls[0].arguments["command"])[1]) - 1
    assert all(len(page) <= 48_000 for page in pages)
    overlap = 0 if all(map(bytes.isascii, pages)) else 3
    fetched = pages[0] + b"".join(page[overlap:] for page in pages[1:])
    data = text.encode()
    assert data[start:].startswith(fetched)
    return len(data[:start].decode()), len(data[: start + len(fetched)].decode(errors="ignore")) - 1


@given(text=draw_text(), budget=budgets, name=st.sampled_from(["plain", 'it\'s a "$(touch x)" `id`\n汉']))
def test_excerpt_and_retrieval_calls_cover_the_original(tmp_path, text, budget, name):
    original = tmp_path / name
    original.write_bytes(text.encode())
    cut = cut_text(text, kind="output", original=str(original), budget=budget)
    assume(not cut.startswith("[INCOMPLETE:"))
    expected = split_lines(text)
    assert len(cut) <= budget.threshold_chars
    assert f": {len(text):,} characters, {len(expected):,} line" in cut
    is_complete = "Every line is shown" in cut
    unit, first, last = ("line", 1, 0) if is_complete else parse_missing_range(cut)
    calls = [] if is_complete and "progress frames" not in cut else parse_retrieval_calls(cut)
    fetched = set()
    if calls and calls[0].tool == "read":
        fetched = collect_read_lines(calls, expected)
    elif calls:
        start, end = run_retrieval_commands(calls, text)
        assert unit == "line" or (start < first and last <= end + 1)
        fetched = set(range(text.count("\n", 0, start) + 1, text.count("\n", 0, end) + 2))
    if unit == "line":
        assert fetched >= set(range(first, last + 1))
        assert_lines_match(cut, expected, range(first, last + 1), fetched)
    else:
        assert fetched >= {text.count("\n", 0, offset - 1) + 1 for offset in (first, last)}
        assert_characters_match(cut, text)


@given(draw_text())
def test_a_read_is_cut_under_the_files_own_line_numbers(text):
    expected = [row.removesuffix("\r")[:2000] for row in split_lines(text[:40_000])][:2000]
    result = format_read_result("/a/file", "\n".join(expected) + "\n")
    assume(len(result) > 8192)
    cut = cut_text(result, kind="output", tool="read")
    _, first, last = parse_missing_range(cut)
    rows = strip_notice(cut).rpartition("\n(End of file")[0]
    for number, row in re.findall(r"^(\d+): ([^\n]*)$", rows, re.M):
        assert row == expected[int(number) - 1]
    assert {int(n) for n in re.findall(r"^(\d+): ", rows, re.M)} | set(range(first, last + 1)) == set(
        range(1, len(expected) + 1)
    )
    assert parse_retrieval_calls(cut)[0].arguments == {
        "file_path": "/a/file",
        "offset": first,
        "limit": last - first + 1,
    }
    assert len(cut) <= 8192


malformed_texts = st.lists(
    st.tuples(st.lists(st.sampled_from(MALFORMED_FRAGMENTS), max_size=6).map("".join), st.integers(1, 400)),
    max_size=6,
).map(lambda runs: "".join(fragment * count for fragment, count in runs))
malformed_blocks = malformed_texts.map(lambda text: make_blocks(text)[0]) | st.builds(
    dict, type=st.just("image"), id=st.integers()
)


@given(
    st.lists(malformed_blocks, min_size=1, max_size=5),
    st.integers(39, 9000),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_any_content_fits_any_budget_with_other_blocks_in_order(
    content, threshold, head_fraction, tail_fraction
):
    assume(len(get_text(content)) > threshold)
    head = int((threshold - 39) * head_fraction)
    cut = cut_content(
        content, kind="output", budget=Budget(threshold, head, int((threshold - 39 - head) * tail_fraction))
    )
    if cut is None:
        assert threshold < 700
        return
    assert get_text(cut).startswith("[INCOMPLETE")
    assert ORIGINAL in get_text(cut)
    assert len(get_text(cut)) <= threshold
    assert [block for block in cut if block["type"] != "text"] == [b for b in content if b["type"] != "text"]
