"""For any text and budget, the excerpt fits, its lines are verbatim, and `omitted_span` covers the rest."""

import re

from hypothesis import example, given
from hypothesis import strategies as st

from cachesafed.cut.body import Body, Span
from cachesafed.cut.document import create_renderer, definitions, diffs, headings

EXAMPLES = [*definitions.TYPES, *definitions.FUNCTIONS, *definitions.SECTIONS, *headings.HEADINGS]
EXAMPLES += [*diffs.COMMITS, *diffs.FILES, *diffs.HUNKS]
EDGE_CASES = [
    "",
    "",
    "{",
    "}",
    "- name: a",
    "# Title",
    "```",
    "====",
    "+added",
    "--- a",
    "+++ b",
    "汉字，😀。",
]
EDGE_CASES += ["\0", "a\rb", "\f", "\N{LINE SEPARATOR}", "\N{BYTE ORDER MARK}", "var a=1;", "12: twelve"]

lines = st.builds(
    lambda indent, words, width: indent + words * width,
    st.sampled_from(["", "", "", "  ", "\t", "        "]),
    st.sampled_from(EXAMPLES + EDGE_CASES * 2),
    st.sampled_from([1] * 20 + [30, 900]),
)
texts = st.builds(
    lambda block, count, line_end, last: (line_end.join(block) + line_end) * count + last,
    st.lists(lines, min_size=1, max_size=25),
    st.sampled_from([1, 3, 40]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "no final newline"]),
)
char_budgets = st.integers(500, 2000) | st.integers(500, 16_000)
focuses = st.sampled_from(["", "total rounds", "汉字 line 30"])
files = st.sampled_from([None, "a.py", "a.md", "a.txt"])


def assert_rows_match(excerpt, body, expected, rows):
    """Compare `rows`, the shown (number, text) pairs, with the `expected` lines by number."""
    assert [number for number, _ in rows] == sorted(number for number, _ in rows)
    complete_numbers = set()
    for number, row in rows:
        line = expected[number]
        if row == line:
            complete_numbers.add(number)
            continue
        assert row.startswith("…") or line.startswith(row[:-1])
        assert row.endswith("…") or line.endswith(row[1:])
        assert row.strip("…") in line
        assert row.strip("…") != line
    missing = sorted(expected.keys() - complete_numbers)
    if missing:
        shift = body.first_line - min(expected)
        first, last = (
            body.get_line_number(excerpt.omitted_span.start),
            body.get_line_number(excerpt.omitted_span.end - 1),
        )
        assert first <= missing[0] + shift <= missing[-1] + shift <= last
        assert re.match(rf"Missing: (line {first}|lines {first}-{last}),", excerpt.summary_text)
    else:
        assert excerpt.summary_text.startswith("Every line is below.")


@given(texts, char_budgets, focuses, files, st.sampled_from([1, 95, 99_990]))
@example("x" * 100_000, 500, "", None, 1)
@example("\n" * 20_000, 3000, "", "a.md", 1)
def test_excerpt_and_omitted_span_cover_the_document(text, char_budget, focus, file, first_line):
    body = Body(text, first_line, file, file_line_count=200_000)
    excerpt = create_renderer(body, focus)(char_budget)
    assert excerpt.char_count <= char_budget
    rows = [
        row.split(": ", 1) for row in "".join(segment.text for segment in excerpt.segments).split("\n")[:-1]
    ]
    expected = dict(enumerate(text.removesuffix("\n").split("\n"), first_line))
    assert_rows_match(excerpt, body, expected, [(int(number), row) for number, row in rows])
    # A line that starts with a long token cannot be clipped.
    assert re.match(r"\S{150}", text.lstrip()) or int(rows[0][0]) == first_line
    # A shell retrieval call reads only the omitted span, so the text on both sides must be shown exactly.
    shown = "\n".join(row for _, row in rows) + "\n"
    assert shown.startswith(text[: excerpt.omitted_span.start])
    assert shown.removesuffix("\n").endswith(text[excerpt.omitted_span.end :].removesuffix("\n"))


@given(texts.filter(lambda text: text.count("\n") > 20), char_budgets, focuses)
@example(f"3、罚款\n\t12: twelve\n\t{'=' * 3600}\n" * 40, 3989, "total rounds")
def test_number_prefixes_in_the_output_are_preserved(text, char_budget, focus):
    expected = dict(enumerate(text.removesuffix("\n").split("\n"), 300))
    status = "[exit code: 1]"
    numbered = "".join(f"{number:6}\t{line}\n" for number, line in expected.items())
    body = Body(numbered + status, status_chars=len(status))
    excerpt = create_renderer(body, focus)(char_budget)
    assert excerpt.char_count <= char_budget
    *rows, last = "".join(segment.text for segment in excerpt.segments).split("\n")
    assert last == status
    assert_rows_match(excerpt, body, expected, [(int(row[:6]), row[7:]) for row in rows])


FRAGMENTS = [
    "\x1b[31m",
    "\x1b[",
    "\x1b",
    "\r",
    "\n",
    "\n",
    "     1\t",
    "def a():",
    "@@ -1 +1 @@",
    "[note]",
    "word ",
]


@given(st.lists(st.tuples(st.sampled_from(FRAGMENTS), st.sampled_from([1, 1, 400]))), char_budgets, st.data())
def test_colors_images_and_notes_fit_at_any_offset(runs, char_budget, data):
    text = "".join(code * count for code, count in runs) + "\n"
    offsets = st.integers(0, len(text))
    block_offsets = tuple(sorted(data.draw(st.lists(offsets, max_size=3))))
    truncation_note_spans = tuple(
        Span(start, start + 40) for start in data.draw(st.lists(offsets, max_size=2))
    )
    status = "[exit code: 1]"
    body = Body(
        text + status,
        truncation_note_spans=truncation_note_spans,
        status_chars=len(status),
        block_offsets=block_offsets,
    )
    excerpt = create_renderer(body, "word")(char_budget)
    assert excerpt.char_count <= char_budget
    assert excerpt.segments[-1].text == status
    assert [segment.offset for segment in excerpt.segments] == sorted(
        segment.offset for segment in excerpt.segments
    )
