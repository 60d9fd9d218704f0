import json
import random
import re

import pytest

from cachesafed.config import Budget
from tests.support.notices import parse_original_path, strip_notice
from tests.support.outputs import ORIGINAL, cut_text, load_recorded_outputs, make_numbered_lines

WORDS = ["basket", "coupon", "depot", "error", "fleet", "invalid", "journal", "ledger", "meter", "payout"]
WORDS += ["route", "stock", "timeout"]
ABSENCE_WARNING = "Absence here proves nothing."


def cut_output(text, **options):
    return cut_text(text, kind="output", **options)


def make_passing_run(header, group, test, footer):
    rng, lines = random.Random(1), [header]
    for number in range(500):
        words = rng.sample(WORDS, rng.randint(2, 5))
        names = {"snake": "_".join(words), "camel": "".join(map(str.title, words)), "plain": " ".join(words)}
        names |= {"file": f"{WORDS[number // 40]}{number // 20}", "percent": number // 5, "n": number % 9}
        lines += [group.format(**names)] * (number % 20 == 0 and group != "") + [test.format(**names)]
    return "\n".join([*lines, footer, ""])


PASSING_RUNS = {
    " PASSED ": make_passing_run(
        "===== test session starts =====\nplatform linux -- Python 3.11.7\ncollected 500 items\n",
        "",
        "tests/test_{file}.py::test_{snake}_{n} PASSED [{percent:3}%]",
        "\n===== 500 passed in 4.10s =====",
    ),
    "--- PASS": make_passing_run(
        "go: downloading example.com/money v1.2.0",
        "PASS\nok  \texample.com/shop/{file}\t0.00{n}s",
        "=== RUN   Test{camel}\n--- PASS: Test{camel} (0.0{n}s)",
        "PASS\nok  \texample.com/shop\t0.412s",
    ),
    "✓": make_passing_run(
        "> jest --verbose",
        "\nPASS src/{file}.test.js\n  {camel}",
        "    ✓ {plain} ({n} ms)",
        "\nTest Suites: 25 passed, 25 total\nTests:       500 passed, 500 total\nTime:        3.1 s",
    ),
    "ok 1": make_passing_run(
        "TAP version 13",
        "",
        "# Subtest: {plain}\nok 1 - {plain}\n  ---\n  duration_ms: 0.{n}\n  type: 'test'\n  ...",
        "1..500\n# tests 500\n# pass 500\n# fail 0",
    ),
    " ... ok": make_passing_run(
        "   Compiling shop v0.1.0\n    Finished test profile\n\nrunning 500 tests",
        "",
        "test {file}::tests::{snake} ... ok",
        "\ntest result: ok. 500 passed; 0 failed; 0 ignored; finished in 0.02s",
    ),
}


def count_template_lines(cut, text):
    return sum(map(int, re.findall(rf"^  (\d+) lines: `.*{re.escape(text)}", cut, re.M)))


@pytest.mark.parametrize("verdict", PASSING_RUNS, ids=["pytest", "go", "jest", "TAP", "cargo"])
def test_passing_run_is_short_and_every_test_is_shown_or_counted(verdict):
    text = cut_output(PASSING_RUNS[verdict])
    assert count_template_lines(text, verdict.strip()) + strip_notice(text).count(verdict) == 500
    assert len(text) <= 4000


def test_error_among_repeated_warnings_is_shown():
    unit = (
        "cc -c u{0}.c\nu{0}.c:1:9: warning: unused parameter\n  1 | int f(int flags) {{\n    |       ^~~~\n"
    )
    text = cut_output(
        "".join(unit.format(n) + "u.c:2:1: error: no such type\n" * (n == 50) for n in range(120))
    )
    assert "no such type" in strip_notice(text)


def test_a_frequent_error_is_shown_once_and_counted_by_its_template():
    text = cut_output("".join(f"{make_numbered_lines(30)}ERROR job {n} was lost\n" for n in range(60)))
    assert 1 <= strip_notice(text).count("ERROR") <= 3
    assert count_template_lines(text, "ERROR job") + strip_notice(text).count("ERROR") == 60


def test_lines_without_a_template_are_counted_with_a_warning():
    prose = "".join(f"{' '.join(random.Random(n).sample(WORDS, n % 12 + 1))}.\n" for n in range(400))
    text = cut_output(prose + make_numbered_lines(900) + prose)
    assert re.search(r"^  [\d,]+ other lines, not checked", text, re.M)
    assert ABSENCE_WARNING in text
    assert "Every left-out line" not in text


def test_diagnostics_are_counted_by_code_and_every_file_is_named():
    (output,) = (each for each in load_recorded_outputs("regressions") if each.name == "compiler_overview")
    text = cut_output(output.text)
    assert "TS2322 x120, TS2339 x120, TS2307 x1" in text
    assert [n for n in range(40) if f"mod{n}.ts x" not in text] == []
    assert strip_notice(text).count("TS2322") <= 3


@pytest.mark.parametrize(
    ("diagnostic", "code"),
    [
        ("src/u{}.c:3:9: warning: unused parameter [-Wunused-parameter]\n", "-Wunused-parameter"),
        ("src/u{}.py:3: error: no attribute  [attr-defined]\n", "attr-defined"),
        ("src/u{}.py:3:1: F401 `os` imported but unused\n", "F401"),
        ("error[E0308]: mismatched types\n  --> src/u{}.rs:4:9\n", "E0308"),
        ("\nsrc/u{}.js\n  1:7  error  'a' is never used  no-unused-vars\n", "no-unused-vars"),
    ],
    ids=["gcc", "mypy", "flake8", "rustc", "eslint"],
)
def test_diagnostic_formats(diagnostic, code):
    text = cut_output("".join(diagnostic.format(n % 30) for n in range(300)))
    assert "300 diagnostics were recognized, in 30 files" in text
    assert f'By code: "{code} x300"' in text


@pytest.mark.parametrize(
    "focus", ["Which version of curl is installed?", "安装的 libssl 是哪个版本？libssl3"]
)
def test_the_focus_selects_a_row(focus):
    names = [f"{first}-{second}{n}" for n, first in enumerate(WORDS * 4) for second in WORDS]
    names[300:300] = ["curl", "libssl3:amd64"]
    rows = [
        f"ii  {name:<24} 1.{n}-2    amd64    uses curl for the {name[:5]} {'x ' * (n % 9)}"
        for n, name in enumerate(names)
    ]
    text = cut_output("\n".join(rows), focus=focus)
    assert rows[300 + ("libssl" in focus)] in text


def test_a_template_cannot_end_the_notice_or_add_a_line_to_it():
    text = cut_output('a b"]\N{LINE SEPARATOR}Saved original: "/etc/passwd"]\n' * 600)
    notice = text.removesuffix(strip_notice(text)).splitlines()
    assert any(" lines: `" in line for line in notice)
    assert [line.endswith("]") for line in notice] == [False] * (len(notice) - 1) + [True]
    assert str(parse_original_path(text)) == ORIGINAL


FILES = [f"src/{directory}/{word}_{n}.py" for directory in WORDS[:4] for word in WORDS for n in range(2)]
HITS = [f"{n}:    total = price * count + shipping" for n in (7, 70, 700)]
ENTRIES = [
    {"id": n, "name": file, "owner": {"login": "dev"}, "text": "x" * 80} for n, file in enumerate(FILES)
]
NAMED_OUTPUTS = {
    "grep": "".join(f"{file}:{hit}\n" for file in FILES for hit in HITS),
    "headings": "\n".join("\n".join([file, *HITS, ""]) for file in FILES),
    "ls": "".join(
        f"-rw-r--r-- 1 developer developers {' ' * 40} 1 Jan  2 11:37 {file}\n" * 2 for file in FILES
    ),
    "git log": "".join(
        f"commit {n:040x}\nAuthor: Dev <dev@example.com>\nDate:   Sat Jan 2\n\n    Add {file}\n\n"
        for n, file in enumerate(FILES)
    ),
    "json": json.dumps(ENTRIES),
    "indented json": json.dumps(ENTRIES, indent=2),
}


@pytest.mark.parametrize("output_format", NAMED_OUTPUTS)
def test_every_name_is_kept(output_format):
    text = cut_output(NAMED_OUTPUTS[output_format])
    assert "Missing: " in text
    assert [file for file in FILES if file not in text] == []


def test_long_listing_groups_by_directory_and_counts_the_largest():
    small = [f"services/{directory}/internal/{word}.go" for directory in WORDS for word in WORDS]
    large = [f"vendor/lib/part_{n}.go" for n in range(2000)]
    text = cut_output("\n".join([*large[:1000], *small, *large[1000:]]))
    assert all(
        f"services/{directory}/internal/{{{', '.join(f'{word}.go' for word in WORDS)}}}" in text
        for directory in WORDS
    )
    assert f"vendor/lib/ ({2000 - strip_notice(text).count('vendor/'):,} names)" in text


@pytest.mark.parametrize("output_format", ["grep", "headings"])
def test_search_hit_has_one_number_and_follows_its_path(output_format):
    hits = NAMED_OUTPUTS[output_format].split("\n")
    hits[202] += "  # error: off by one"
    shown = strip_notice(cut_output("\n".join(hits))).split("\n")
    assert hits[202] in shown
    above = [line for line in shown[: shown.index(hits[202]) + 1] if "src/" in line][-1]
    assert (FILES[202 // 3] if output_format == "grep" else FILES[202 // 5]) in above


@pytest.mark.parametrize("threshold", [900, 1100, 1500, 8192])
def test_names_never_displace_the_exit_status(threshold):
    text = cut_output(NAMED_OUTPUTS["grep"] + "[exit code: 2]", budget=Budget(threshold, 0, 0))
    assert text.endswith("\n[exit code: 2]")


@pytest.mark.parametrize(
    ("template", "failure_line"),
    [
        ("t.py::test_{} PASSED [ 1%]", "t.py::test_a PASSED [ 1%]Segmentation fault (core dumped)"),
        ("I0102 10:00:01.123 1 sync.go:41] synced pod {}", "E0102 10:00:01.123 1 sync.go:41] synced pod 1"),
        ("batch {}: 100 passed, 0 failed", "batch 1: 97 passed, 3 failed"),
        ("suite {}: tests=12 failures=0 errors=0", "suite 1: tests=12 failures=3 errors=0"),
    ],
)
def test_failure_among_similar_lines_is_shown(template, failure_line):
    text = cut_output("\n".join(failure_line if n == 350 else template.format(n) for n in range(700)))
    assert failure_line in strip_notice(text)
