"""The notice's templates are exact, and a line with a rare value in any column is shown."""

import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.notices import strip_notice
from tests.support.outputs import classify_command_output, cut_text, make_numbered_lines
from tests.support.templates import assert_templates_are_exact

# For each type of column, a generator of its usual values and the values that are rare in it.
COLUMNS = {
    "state": (lambda _: "läuft", ["gestoppt", ""]),
    "region": (lambda rng: rng.choice(["north", "south", "东区"]), ["moon", ""]),
    "status": (lambda rng: rng.choice(["200", "200", "204", "304"]), ["418", "none"]),
    "latency": (lambda rng: f"{rng.randint(5, 400)}ms", ["30000ms", "timeout"]),
    "amount": (lambda rng: f"{rng.uniform(1, 900):.2f}", ["-9000.00", "-2.50", "88000.00", ""]),
    "delta": (lambda rng: str(rng.randint(-50, 50)), ["-700", "NaN"]),
    "time": (lambda rng: f"{rng.randint(0, 23):02}:{rng.randint(0, 59):02}", ["never"]),
    "host": (lambda rng: f"h{rng.randbytes(6).hex()}", ["<none>", ""]),
}
LAYOUTS = {
    "CSV": lambda row: ",".join(row.values()),
    "TSV": lambda row: "\t".join(row.values()),
    "words": lambda row: " ".join(row.values()),
    "aligned": lambda row: "".join(f"{value:<18}" for value in row.values()).rstrip(),
    "Markdown": lambda row: "".join(f"| {value:<14} " for value in row.values()) + "|",
    "key=value": lambda row: " ".join(f"{name}={value}" for name, value in row.items()),
    "JSON lines": lambda row: json.dumps(row, ensure_ascii=False),
}


def cut_lines(lines, **options):
    return cut_text("".join(f"{line}\n" for line in lines), kind="output", **options)


@given(
    st.sampled_from(list(LAYOUTS)),
    st.lists(st.sampled_from(list(COLUMNS)), min_size=2, max_size=6, unique=True),
    st.sampled_from([700, 1500]),
    st.sampled_from([1, 12]),
    st.integers(0, 10_000),
)
def test_templates_are_exact_and_planted_lines_are_shown(layout, names, row_count, planted_count, seed):
    rng = Random(seed)
    rows = [
        {"id": str(100_000 + n)} | {name: COLUMNS[name][0](rng) for name in names} for n in range(row_count)
    ]
    planted, name = rng.sample(range(row_count), planted_count), rng.choice(names)
    value = rng.choice(COLUMNS[name][1])
    for index in planted:
        rows[index][name] = value
    lines = list(map(LAYOUTS[layout], rows))
    cut = cut_lines(lines)
    assert "Every left-out line matches" in cut
    assert_templates_are_exact(cut, lines)
    assert [lines[index] for index in planted if f"{lines[index]}\n" not in strip_notice(cut)] == []
    assert len(cut) <= 1200 + (planted_count + 1) * (len(lines[0]) + 20) + 1100


MESSAGES = [
    "opened session {0} for user {1}",
    "cache hit ratio {1}%",
    "flushed {0} rows, took {1}ms",
    "ready",
]


@given(st.integers(0, 10_000), st.integers(0, 400))
def test_a_log_of_several_messages_and_free_text_is_counted_exactly(seed, free_line_count):
    rng = Random(seed)
    messages = [rng.choice(MESSAGES).format(rng.randint(1, 9999), rng.randint(1, 99)) for _ in range(600)]
    lines = [f"10:{n // 60:02}:{n % 60:02} INFO {message}" for n, message in enumerate(messages)]
    for n in range(free_line_count):
        words = (rng.randbytes(3).hex() + rng.choice(["", "", ",", "="]) for _ in range(rng.randint(1, 9)))
        lines.insert(rng.randrange(len(lines)), f"z{n} {' '.join(words)}")
    cut = cut_lines(lines)
    if "eft-out line" in cut:
        assert_templates_are_exact(cut, lines)
    else:
        assert free_line_count > 50
        assert "Absence here proves nothing." in cut


@pytest.mark.parametrize("indent", [None, 2])
def test_a_rare_value_in_a_json_list_is_shown(indent):
    rng = Random(0)
    hosts = [
        {"id": n, "zone": rng.choice(["east", "west"]), "tls": n != 147, "debug": False} for n in range(400)
    ]
    cut = cut_text(json.dumps(hosts, indent=indent), kind="output")
    assert strip_notice(cut).count('"tls": false') == 1
    assert '"id": 147' in strip_notice(cut)


def test_a_varying_credential_is_only_counted():
    lines = [f"job={n} password={'Zq9' * (2 + n % 3)} state=done" for n in range(600)]
    assert "Zq9" not in cut_lines(lines).partition("Saved original")[0]


def test_a_long_token_is_never_split_at_its_digits():
    lines = [f"request {n} used sk-live-abcdefghij{n:04}" for n in range(600)]
    assert "sk-live" not in cut_lines(lines).partition("Saved original")[0]


def test_crlf_gives_the_same_templates():
    text = make_numbered_lines(600)
    assert "`row {" in cut_text(text.replace("\n", "\r\n"), kind="output")


@pytest.mark.parametrize("separator", ["\n", "\n\n"])
def test_a_file_without_a_suffix_whose_lines_share_a_structure_is_output(separator):
    text = separator.join(f"[00:{n % 60:02}] INFO setting {n} applied" for n in range(900))
    assert classify_command_output(text, "cat results") == "output"


def test_a_timestamp_before_free_text_is_no_template():
    rng = Random(0)
    phrases = (
        " ".join(rng.choices(MESSAGES[0].split() + list("abcdefghijklmnop"), k=rng.randint(1, 20)))
        for _ in range(600)
    )
    cut = cut_lines([f"2027-01-02T10:00:{n % 60:02}.{n:04}Z {phrase}" for n, phrase in enumerate(phrases)])
    assert "Every left-out line" not in cut
    assert "Absence here proves nothing." in cut


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (
            ["05/10/2026", "28/02/2020", "01/12/2023", "09/09/2021", "13/01/2022"],
            "{01..28}/{01..12}/{2020..2026}",
        ),
        (["2026-10-05", "2020-02-28", "2023-12-01", "2021-09-09", "2022-01-13"], "{2020-02-28..2026-10-05}"),
        (["9:59.5", "10:00.5", "11:30.5", "12:15.5", "8:45.5"], "{8..12}:{00..59}.5"),
        (["10.0.1.9", "10.0.1.20", "10.0.2.7", "10.0.3.100", "10.0.3.5"], "10.0.{1..3}.{5..100}"),
        ([f"{n + 0.1:.20f}"[:18] for n in range(8, 13)], "{8.0999999999999996..12.099999999999999}"),
        (["0.9", "0.25", "0.05", "0.5", "0.125"], "{0.05..0.9}"),
        ([f"3.{n % 60 + 1}" for n in range(60)], "{60 different}"),
    ],
    ids=["day-first", "ISO", "unpadded time", "address", "long decimal", "decimal", "version"],
)
def test_a_range_holds_in_the_order_of_its_values(values, expected):
    lines = [f"record {n} has {values[n % len(values)]} now" for n in range(600)]
    assert f" has {expected} now`" in cut_lines(lines)


@pytest.mark.parametrize("value", ["CORRUPT", "0cac63870d07"])
def test_a_value_of_another_length_among_hashes_is_shown(value):
    rng = Random(0)
    lines = [f"blob {n} digest {value if n == 300 else rng.randbytes(8).hex()} ok" for n in range(600)]
    assert lines[300] in strip_notice(cut_lines(lines))


def test_a_value_too_frequent_to_show_is_listed_beside_a_majority_value():
    states = ["ok"] * 20 + ["lost", *(letter * 3 for letter in "abcdefghij")]
    lines = [f"job {n} state {states[n % len(states)]}" for n in range(1200)]
    cut = cut_lines(lines)
    assert "|lost x" in cut
    assert_templates_are_exact(cut, lines)


@pytest.mark.parametrize(("padding", "is_all_shown"), [("", True), (" pad" * 40, False)])
def test_many_distinct_exceptions_to_one_value_are_shown_or_warned_of(padding, is_all_shown):
    rng = Random(0)
    states = [rng.randbytes(3).hex() if n % 15 == 7 else "ok" for n in range(1200)]
    lines = [f"job {n} state {state}{padding}" for n, state in enumerate(states)]
    cut = cut_lines(lines)
    assert all(line in cut for line in lines[7::15]) == is_all_shown
    assert ("Absence here proves nothing." in cut) != is_all_shown


def test_wide_characters_in_an_aligned_table_cause_no_empty_cell():
    rng = Random(0)
    cities = ["東京" + " " * 22, "大阪府中央区北浜一丁目" + " " * 4, "ab" + " " * 24]
    lines = [f"{rng.choice(cities)}{n:<8}{'running' * (n != 300):<12}v1" for n in range(900)]
    cut = cut_lines(lines)
    assert "{empty}" not in cut
    assert lines[300] in cut
    assert_templates_are_exact(cut, lines)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("error: got list[int] for [name] here  [arg-type]", "arg-type"),
        ("warning: unused variable 'R1000' [-Wunused-variable]", "-Wunused-variable"),
        ("warning: quote this [SC2086]", "SC2086"),
        ("error[invalid-type] got list[int]", "invalid-type"),
    ],
)
def test_quoted_source_is_not_counted_as_a_diagnostic_code(message, code):
    cut = cut_lines([f"src/main.c:{n}:3: {message}" for n in range(300)])
    assert f'in 1 file: "src/main.c x300".\nBy code: "{code} x300".' in cut


def test_a_column_with_both_signs_has_a_range():
    amounts = [f"{(n * 37) % 200 - 100}{'.50' * (n % 2)}" for n in range(700)]
    lines = [f"entry,{100_000 + n},{amount}" for n, amount in enumerate(amounts)]
    assert ",{-100..99.50}`" in cut_lines(lines)
