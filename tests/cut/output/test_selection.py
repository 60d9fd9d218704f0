import random
import statistics

import pytest

from cachesafed.config import Budget
from cachesafed.cut.output import lines
from tests.support.notices import parse_numbered_lines, strip_notice
from tests.support.outputs import cut_text, format_read_result, load_recorded_outputs, make_numbered_lines


def cut_output(text, **options):
    return cut_text(text, kind="output", **options)


def pad_with_lines(middle):
    return make_numbered_lines(300) + middle + make_numbered_lines(300)


@pytest.mark.parametrize(("group", "min_recall"), [("base", 0.97), ("development", 0.95), ("regressions", 1)])
def test_recorded_outputs_meet_the_recall_and_size_limits(group, min_recall):
    cuts = [
        (output, cut_text(output.text, arguments={"command": output.command}))
        for output in load_recorded_outputs(group)
    ]
    assert (
        statistics.mean(
            expected_text in cut for output, cut in cuts for expected_text in output.expected_texts
        )
        >= min_recall
    )
    assert statistics.mean(len(cut) for _, cut in cuts) <= 6500
    assert max(len(cut) for _, cut in cuts) <= 8192


def test_errors_come_before_warnings():
    warnings = "".join(f"a.c:{n}:1: warning: {'spam ' * (n % 40)}is odd\n" for n in range(200))
    assert "b.c:7:1: error: no" in strip_notice(
        cut_output(pad_with_lines(f"{warnings}b.c:7:1: error: no\n{warnings}"))
    )


def test_one_error_per_template_precedes_a_second_of_any():
    cascade = "".join(f"m{n}.ts({n},3): error TS2339: Property 'p{n}' does not exist\n" for n in range(900))
    assert "find module" in strip_notice(
        cut_output(f"{cascade}x.ts(1,1): error TS2307: Cannot find module\n{cascade}")
    )


@pytest.mark.parametrize(
    "report",
    [
        "error[E0308]: mismatched types\n  --> src/lib.rs:41:9\n",
        "src/lib.rs:41:9:\n\n   41 | x = y\n      |     1\nError: no such symbol\n",
    ],
)
def test_source_location_next_to_an_error_is_kept(report):
    assert "src/lib.rs:41:9" in cut_output(pad_with_lines(report))


def test_repetitive_log_with_timestamps_gets_a_short_cut():
    assert (
        len(cut_output("".join(f"12:{n // 60:02}:{n % 60:02} job {n} is done\n" for n in range(900)))) < 2500
    )


def test_a_long_line_is_clipped_around_its_error():
    shown = strip_notice(cut_output(pad_with_lines(f"{'x ' * 2000}error: disk is full{' y' * 2000}\n")))
    assert "\n301: x x x" in shown
    assert "error: disk is full y y" in shown


@pytest.mark.parametrize(("head", "tail"), [(0, 0), (1000, 3000), (6000, 200)])
def test_head_and_tail_follow_the_budget(head, tail):
    text = "".join(f"{random.Random(n).randbytes(5).hex()[:8]}z\n" for n in range(3000))
    before, _, after = strip_notice(cut_output(text, budget=Budget(12_000, head, tail))).partition(" cut]\n")
    assert before.rpartition("[lines")[0] == text[:head]
    assert "".join(line for line in after.splitlines(True) if line[8:] == "z\n") == text[len(text) - tail :]


def test_the_lines_of_a_log_file_keep_their_numbers_and_their_text():
    log = pad_with_lines(f"\x1b[31mERROR\x1b[0m 10%\r20%{'   padded' * 150}  \n")
    shown = parse_numbered_lines(cut_output(format_read_result("/var/app.log", log), tool="read"))
    assert 301 in shown
    assert all(line == log.split("\n")[number - 1] for number, line in shown.items())


def test_lines_above_the_limit_keep_their_numbers_and_are_not_summarized(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_COUNT", 400)
    text = cut_output(make_numbered_lines(900) + "ERROR late\n" + make_numbered_lines(100))
    assert "\n901: ERROR late\n" in text
    assert "\n[lines 7-89" in text
    assert "Absence here proves nothing" in text
    assert "eft-out" not in text
