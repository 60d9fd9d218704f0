import re

import pytest

from cachesafe.wire import get_text
from cachesafed.cut.body import Body
from cachesafed.cut.document import create_renderer
from tests.support.notices import parse_numbered_lines
from tests.support.outputs import (
    classify_command_output,
    cut_content,
    cut_text,
    format_read_result,
    load_recorded_outputs,
    make_blocks,
)

RECORDED = [
    result
    for group in ("base", "development")
    for result in load_recorded_outputs(group)
    if classify_command_output(result.text, result.command) == "document"
]


def make_function(name, comment="Adds up the shelf."):
    steps = "".join(f"    total += shelf[{step}] * rate\n" for step in range(12))
    return f"# {comment}\ndef {name}(shelf, rate, currency, rounding, ledger):\n{steps}    return total\n\n"


def make_source(count, **target):
    functions = [make_function(f"count_shelf_{number}") for number in range(count)]
    functions[count * 3 // 4] = make_function(**target) if target else functions[count * 3 // 4]
    return "import os\n\n" + "".join(functions)


def render_excerpt(text, char_budget=7500, focus="", **body):
    excerpt = create_renderer(Body(text, **body), focus)(char_budget)
    assert excerpt.char_count <= char_budget
    return excerpt.summary_text, "".join(segment.text for segment in excerpt.segments)


@pytest.mark.parametrize("result", RECORDED, ids=lambda result: result.name)
def test_recorded_documents_keep_every_expected_text(result):
    cut = cut_text(result.text, arguments={"command": result.command})
    assert [expected_text for expected_text in result.expected_texts if expected_text not in cut] == []


@pytest.mark.parametrize(
    ("count", "entry"),
    [
        (40, "async def count_shelf_30(shelf, rate, currency, rounding, ledger):"),
        (180, "async def count_shelf_30(…"),
        (250, "…count_shelf_30(…"),
    ],
)
def test_outline_prefers_completeness_to_detail(count, entry):
    summary, shown = render_excerpt(make_source(count).replace("def ", "async def "), file="a.py")
    lines = parse_numbered_lines(shown)
    assert f"a map ({count} definitions)" in summary
    assert all(f"count_shelf_{number}(" in lines[4 + 16 * number] for number in range(count))
    assert lines[4 + 16 * 30] == entry


def test_oversized_outline_drops_its_deepest_level_and_reports_it():
    text = "".join(
        f"## Release {release}\n" + "".join(f"### Change {change}\nText.\n" for change in range(30))
        for release in range(60)
    )
    summary, shown = render_excerpt(text, file="CHANGELOG.md")
    assert all(f": ## Release {release}\n" in shown for release in range(60))
    kept = re.search(r"a partial map, outer levels first \((\d+) of 1,860 headings\)", summary)
    assert 100 < int(kept[1]) <= shown.count("## ")


@pytest.mark.parametrize(
    ("target", "focus"),
    [
        ({"name": "waive_fines"}, "Why does waive_fines count twice?"),
        ({"name": "waiveOverdueFines"}, "Make it so that overdue books cost nothing."),
        ({"name": "settle", "comment": "免除逾期罚款"}, "请修改逾期罚款的计算"),
        ({"name": "settle"}, "It fails at rules.py:490."),
    ],
)
def test_chunk_that_matches_the_focus_is_shown_in_full(target, focus):
    def is_target_shown(focus):
        _, shown = render_excerpt(make_source(40, **target), focus=focus, file="rules.py")
        return make_function(**target) in "".join(
            f"{line}\n" for line in parse_numbered_lines(shown).values()
        )

    assert is_target_shown(focus)
    assert not is_target_shown("")


def test_error_keywords_do_not_affect_chunk_ranking():
    _, shown = render_excerpt(make_source(40, name="settle", comment="ERROR: fatal failure"), file="a.py")
    assert "ERROR" not in shown


def test_diff_lists_every_file_and_hunk_and_counts_shown_changes():
    def make_diff(added):
        hunk = "@@ -{0},9 +{0},9 @@\n" + " context that stays as it was\n" * 8 + "+added\n" * added
        hunks = "".join(hunk.format(line) for line in (10, 50))
        return "".join(f"diff --git a/m{number}.py b/m{number}.py\n{hunks}" for number in range(40))

    summary, shown = render_excerpt(make_diff(added=1))
    assert "a map (40 files, 80 hunks), 80 changed lines" in summary
    assert (shown.count("diff --git"), shown.count(": @@ "), shown.count("+added")) == (40, 80, 80)
    assert "a map (40 files, 80 hunks), and excerpts" in render_excerpt(make_diff(added=20))[0]


def test_colored_diff_keeps_every_outline_entry():
    text = "".join(f"\x1b[1mdiff --git a/m{n} b/m{n}\x1b[m\n@@ -1 +1 @@\n" + "+a\n" * 200 for n in range(30))
    summary, shown = render_excerpt(text)
    assert "Colour codes are left out" in summary
    assert all(f": diff --git a/m{number} b/m{number}\n" in shown for number in range(30))


def test_lines_that_the_command_numbered_are_not_numbered_again():
    lines = [f"{number:6}\t{line}\n" for number, line in enumerate(make_source(40).split("\n"), 301)]
    summary, shown = render_excerpt("".join(lines))
    assert "a map (40 definitions)" in summary
    assert set(shown.splitlines(keepends=True)) <= set(lines)


def test_the_status_stays_last_and_another_tools_note_is_kept():
    note = "[output truncated; full output: /tmp/all.txt]\n"
    cut = cut_text(
        make_source(40) + note + make_source(40) + "[exit code: 1]", arguments={"command": "cat a.py b.py"}
    )
    assert "another tool's truncation note" in cut
    assert note in cut
    assert cut.endswith("\n[exit code: 1]")


def test_an_image_stays_between_the_lines_that_were_around_it():
    image = {"type": "image"}
    before, kept, after = cut_content(
        [*make_blocks(make_source(20)), image, *make_blocks(make_source(20))], kind="document"
    )
    assert kept == image
    assert max(parse_numbered_lines(get_text([before]))) <= 322 < min(parse_numbered_lines(get_text([after])))


def test_notice_offers_a_ranged_read_and_a_full_read():
    cut = cut_text(format_read_result("/p/a.py", make_source(40)), tool="read")
    assert "\nFor one part, read the file once, from its line in the map to the next entry. To see" in cut
    assert re.search(
        r'read file_path="/p/a.py" offset=\d+ limit=\d+ \(1 read covers the gap\)\]\n1: import', cut
    )
