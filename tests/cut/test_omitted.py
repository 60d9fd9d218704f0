"""`Cut.omitted` lists exactly the lines that a cut does not show in full."""

import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cachesafe.wire import get_text
from cachesafed.config import STOCK_BUDGET, STOCK_MARKER, Budget
from cachesafed.cut.body import parse_body
from cachesafed.cut.guided import create_guided_cut
from cachesafed.cut.stock import create_stock_cut
from tests.support.outputs import ORIGINAL, format_read_result, make_blocks, make_numbered_lines, make_source

TEMPLATES = [
    "row {}",
    "def f{}():",
    "    error: {}",
    "# Title {}",
    "{} " + "word " * 70,
    "{} " + "ab, " * 700,
]
line_lists = st.builds(
    # The delimiters make each line unique, so a substring search shows whether it is complete.
    lambda templates, count: [f"{text.format(f'_{n}_')} <{n}>" for n, text in enumerate(templates * count)],
    st.lists(st.sampled_from(TEMPLATES), min_size=1, max_size=6),
    st.integers(2, 60),
)
formats = st.sampled_from([("dsh", "bash"), ("dsh", "read"), ("opencode", "read"), ("pi", "read")])


def parse_result(text, harness="dsh", tool="bash"):
    """Return the content, body and source of a result that contains `text`. A read starts at line 95."""
    call = make_source(tool, {"path": "/a.py", "offset": 95}, harness=harness)
    content = make_blocks(
        format_read_result("/a.py", text, first=95) if tool == "read" and harness != "pi" else text
    )
    return content, parse_body(content, call), call


def assert_omitted_is_exact(cut, body, lines):
    text, expected = get_text(cut.content), []
    shown = text if STOCK_MARKER in text else text.partition(ORIGINAL)[2]
    for number, line in enumerate(lines, body.first_line):
        if line not in shown:
            expected.append(
                (expected.pop()[0] if expected and expected[-1][1] == number - 1 else number, number)
            )
    assert cut.omitted == expected


@given(line_lists, formats, st.sampled_from(["output", "document"]), st.sampled_from([700, 2000, 8192]))
def test_guided_cut_reports_omitted_lines(lines, result_format, kind, threshold):
    content, body, call = parse_result("\n".join(lines), *result_format)
    assume(len(get_text(content)) > threshold)
    cut = create_guided_cut(content, body, kind, call, ORIGINAL, Budget(threshold, threshold // 2, 100))
    assert_omitted_is_exact(cut, body, lines)


@given(line_lists, formats, st.integers(0, 200), st.integers(0, 200))
def test_stock_cut_reports_omitted_lines(lines, result_format, head_chars, tail_chars):
    content, body, _ = parse_result("\n".join(lines), *result_format)
    cut = create_stock_cut(content, body, Budget(450, head_chars, tail_chars))
    assert (cut is None) == (len(get_text(content)) <= 450)
    if cut:
        assert_omitted_is_exact(cut, body, lines)


def test_line_without_its_progress_updates_is_omitted():
    content, body, call = parse_result(
        "start\n" + "fetching 10%\r" * 900 + "fetching 100%\n\x1b[32mdone\x1b[0m\n"
    )
    assert create_guided_cut(content, body, "output", call, ORIGINAL, STOCK_BUDGET).omitted == [(2, 2)]


@pytest.mark.parametrize("budget", [STOCK_BUDGET, Budget(700, 300, 100)], ids=["full", "brief"])
@pytest.mark.parametrize("tool", ["bash", "read"])
def test_warning_has_its_own_line_within_the_budget(budget, tool):
    warning = "This call removed 12 unseen lines from /a.py."
    content, body, call = parse_result(make_numbered_lines(600), tool=tool)
    text = get_text(create_guided_cut(content, body, "document", call, ORIGINAL, budget, warning).content)
    assert re.search(rf"\.\n{re.escape(warning)}\n(Saved original|For the rest)", text)
    assert len(text) <= budget.threshold_chars
