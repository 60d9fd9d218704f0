import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.notices import parse_retrieval_calls, strip_notice
from tests.support.outputs import cut_text

DIRECTORY = "/home/dev/work/checkouts/parcel-service/internal/adapters/storage/postgres/"
RECORDS = json.dumps([{"id": n, "tags": ["a  b"]} for n in range(150)], indent=4)


def repeat_template(template):
    return "".join(template.format(n=n) + "\n" for n in range(150))


@pytest.mark.parametrize(
    ("text", "shown", "summary"),
    [
        (repeat_template("\x1b[38;5;208m{n}\x1b[0m" * 4), repeat_template("{n}" * 4), "colour codes"),
        (
            repeat_template(DIRECTORY + "t{n}.go"),
            repeat_template("…/t{n}.go"),
            f'the path "{DIRECTORY}" where a line starts with …/',
        ),
        (RECORDS, "\n".join(map(str.strip, RECORDS.split("\n"))), "JSON's indentation"),
    ],
    ids=["color", "prefix", "indentation"],
)
def test_text_that_fits_after_normalization_has_no_retrieval_call(text, shown, summary):
    cut = cut_text(text, kind="output")
    assert strip_notice(cut) == shown
    assert f"Every line is shown.\nFolded away: {summary}." in cut
    assert "offset=" not in cut


def test_retrieval_call_covers_removed_progress_updates():
    cut = cut_text(
        repeat_template("".join(f"\r{percent}% of part {{n}}" for percent in range(101))), kind="output"
    )
    assert strip_notice(cut) == repeat_template("100% of part {n}")
    assert parse_retrieval_calls(cut)[0].arguments["command"].startswith("tail -c +1 ")


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("10%\rerror: shard 7 is short\r20%\r30%", "10%\rerror: shard 7 is short\r30%"),
        ("10%\r20%\r\x1b[0m", "20%\r"),
        ("waiting\r\x1b[Kdone", "waiting\rdone"),
        ("10% built\b\b\b\b\b\b\b\b\b20% built", "20% built"),
        ("writing the snapshot (1)\rwriting the snapshot (2)", "writing the snapshot (2)"),
        ("1,bolt,3%\r2,nut,5%\r3,pin,8%", "1,bolt,3%\r2,nut,5%\r3,pin,8%"),
        ("root 95%\rhome 10%", "root 95%\rhome 10%"),
        ("copied 3 files 10%\b\b\b\b 20%", "copied 3 files 10%\b\b\b\b 20%"),
        ("1\x1b[20G2", "1\x1b[20G2"),
    ],
    ids=[
        "an error",
        "only a color code",
        "erased",
        "backspaces",
        "a counter",
        "records",
        "labels",
        "partial backspaces",
        "column",
    ],
)
def test_a_carriage_return_hides_only_progress(line, shown):
    assert strip_notice(cut_text(f"{line}\n" + "\x1b[0m" * 3000, kind="output")) == f"{shown}\n"


def test_a_search_hit_keeps_its_spaces():
    hits = repeat_template("a.go:{n}:" + " " * 24 + "limit" + " " * 24 + "= {n}")
    assert hits[:500] in cut_text(hits, kind="output")


def test_repeated_paths_are_elided_in_search_hits_but_not_in_diagnostics():
    file = "internal/adapters/storage/postgres/ledger.go"
    hits = "".join(f"{n // 50}/{file}{':-'[n % 2]}{n}{':-'[n % 2]}\tlimit := {n}\n" for n in range(200))
    shown = strip_notice(cut_text(hits, kind="output"))
    assert shown.startswith(f"0/{file}:0:\tlimit := 0\n…-1-\tlimit := 1\n…:2:\tlimit := 2\n")
    assert shown.count(file) == 4
    assert "…:" not in cut_text(
        repeat_template(file + ":{n}:2: limit is declared and not used"), kind="output"
    )


def test_a_hit_without_its_path_is_never_shown_under_another_file():
    hits = [f"{n // 100}/internal/adapters/storage/ledger.go:{n}:\tlimit := {n}" for n in range(3000)]
    hits[1550] += " // error: off by one"
    above = strip_notice(cut_text("\n".join(hits), kind="output")).partition("…:1550:")[0]
    assert re.findall(r"^\d+/", above, re.M)[-1] == "15/"


def test_a_color_only_diff_keeps_its_colors():
    text = repeat_template("limit is \x1b[31m1\x1b[m\x1b[32m2\x1b[m in part {n}" + "\x1b[m" * 20)
    assert "\x1b[31m1\x1b[m\x1b[32m2" in strip_notice(cut_text(text, kind="output"))


def test_indentation_stays_in_text_that_only_starts_like_json():
    text = '{"rows":\n' + repeat_template(" " * 60 + "- item {n}")
    assert " " * 60 + "- item 0" in strip_notice(cut_text(text, kind="output"))


cells = st.sampled_from(["", "", "267.00", "'Total:    12'", '"a   b"', "error:"])


@given(
    st.lists(st.lists(cells, min_size=3, max_size=3), min_size=1, max_size=8),
    st.integers(16, 35),
    st.booleans(),
)
def test_every_shown_row_keeps_its_columns_and_spaces(rows, max_chars, has_paths):
    lines = [
        "".join(cell.ljust(max_chars) for cell in [f"{DIRECTORY * has_paths}T{n}  id", *rows[n % len(rows)]])
        + "|"
        for n in range(200)
    ]
    shown = strip_notice(cut_text("\n".join(lines), kind="output")).splitlines()
    labels = [re.match(r"( *\d+: )?", line)[0] for line in shown if not line.endswith(" cut]")]
    assert len(set(map(len, labels))) == 1
    shown_rows = [line[len(labels[0]) :] for line in shown if not line.endswith(" cut]")]
    assert shown_rows
    assert set(shown_rows) <= set(lines)


@given(st.lists(st.text(' \t\n"\\a1', max_size=8), min_size=1, max_size=4))
def test_normalized_json_parses_to_the_same_value(strings):
    value = [{"text": strings[n % len(strings)]} for n in range(100)]
    assert json.loads(strip_notice(cut_text(json.dumps(value, indent=24), kind="output"))) == value
