"""For each selector, an output and a text in it that no other selector shows."""

import json
import random

import pytest

from cachesafed.cut.output import selection
from cachesafed.cut.output.ranking import RANKING
from tests.support.notices import strip_notice
from tests.support.outputs import cut_text, make_numbered_lines

REPETITIVE = make_numbered_lines(300)
FOCUS = "Where is order_4711?"
REPORT = "".join(f"note{',' * count}\n" for count in range(30))
"""Enough lines without a template that the output is not regular."""


def make_unique_lines(count, template="{}"):
    """Return `count` distinct lines, so that none is repetitive and no template applies."""
    rng = random.Random(count)
    words = ("".join(rng.choices("bcdghjlmqvwz", k=7)) for _ in range(4 * count))
    return "".join(template.format(" ".join(next(words) for _ in range(4))) + "\n" for _ in range(count))


def pad_with_lines(middle):
    return make_unique_lines(300) + middle + make_unique_lines(301)


NESTED = json.dumps(
    {key: make_unique_lines(300 + len(key)).splitlines() for key in ("first", "archived", "last")}, indent=1
)

RECORDS = json.dumps([{"host": f"h{n}", "port": 80, "tls": n != 147} for n in range(400)], indent=1)

# Late error lines outweigh the early one in `select_error_context`.
LATE_ERRORS = make_unique_lines(60, "error: {}")
LATE_FAILURES = make_unique_lines(60, "FAILED {}")

CASES = {
    "select_first_lines": ("in the first line\n" + pad_with_lines("error: no\n"), "in the first line"),
    "select_head": (make_unique_lines(60) + "in the head\n" + make_unique_lines(600), "in the head"),
    "select_tail": (pad_with_lines("") + REPETITIVE, "row 299 of"),
    "select_near_tail": (
        make_unique_lines(600) + "3 kB over its limit\n" + make_unique_lines(60),
        "3 kB over its limit",
    ),
    "select_failures": (
        pad_with_lines("--- FAIL: TestFirst\n" + make_unique_lines(99) + "--- FAIL: TestFailover\n")
        + LATE_ERRORS,
        "TestFailover",
    ),
    "select_errors": (pad_with_lines("error: disk is full\n") + LATE_FAILURES, "disk is full"),
    "select_details": (
        pad_with_lines("error: no\n" + make_unique_lines(20) + "at shop/cart.py:41\n"),
        "cart.py:41",
    ),
    "select_error_context": (
        pad_with_lines("error: no\n" + make_unique_lines(20, "  {}") + "  the last of it\n"),
        "the last of it",
    ),
    "select_lint_findings": (pad_with_lines("barn/barn.go:6:2: self-assignment of n\n"), "self-assignment"),
    "select_focus_lines": (pad_with_lines("shipped order_4711 to Leeds\n"), "Leeds"),
    "select_stdout_end": (pad_with_lines("3 over budget\n[stderr]\n"), "over budget"),
    "select_rare_values": (REPORT + REPETITIVE.replace("150 of the output", "150 of the input"), "input"),
    "select_unmatched_lines": (
        REPORT + REPETITIVE + "levy täynnä, kirjoitus keskeytettiin\n" + REPETITIVE,
        "levy täynnä",
    ),
    "select_neighbors": (REPORT + REPETITIVE.replace("row 150 ", "odd\nrow 150 "), "row 150 of"),
    "select_record_starts": (REPORT + RECORDS, "h147"),
    "select_outer_levels": (NESTED, "archived"),
}


@pytest.mark.parametrize("name", dict.fromkeys(stage.selector.__name__ for stage in RANKING))
def test_each_selector_shows_a_line_that_no_other_shows(name, monkeypatch):
    text, expected_text = CASES[name]
    assert expected_text in strip_notice(cut_text(text, kind="output", focus=FOCUS))
    monkeypatch.setattr(selection, "RANKING", [stage for stage in RANKING if stage.selector.__name__ != name])
    assert expected_text not in strip_notice(cut_text(text, kind="output", focus=FOCUS))
