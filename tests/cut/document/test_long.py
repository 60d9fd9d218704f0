"""Documents above `LONG_DOCUMENT_CHARS`, which get a cheaper outline and term search."""

import json

from cachesafed.config import STOCK_BUDGET
from cachesafed.cut import document
from cachesafed.cut.document.line_index import LONG_DOCUMENT_CHARS
from tests.support.outputs import cut_text

CAT_OPTIONS = {"kind": "document", "arguments": {"command": "cat it"}}


def make_classes(count):
    method = "    def {}(self, rows):\n" + "        total = sum(rows) + self.offset\n" * 12 + "\n"
    return "".join(
        f"class Shelf{number}:\n{method.format('count')}{method.format(f'weigh_{number}')}"
        for number in range(count)
    )


def test_long_source_keeps_its_top_level_and_the_focused_chunk():
    text = make_classes(260)
    assert len(text) > LONG_DOCUMENT_CHARS
    cut = cut_text(text, focus="Why is weigh_201 wrong?", **CAT_OPTIONS)
    assert len(cut) <= STOCK_BUDGET.threshold_chars
    assert "a partial map, outer levels only (260 definitions)" in cut
    assert all(f"Shelf{number}" in cut for number in range(260))
    assert "def weigh_201(self, rows):" in cut


def test_long_document_with_few_top_level_entries_gets_a_deeper_outline():
    stations = [{"name": f"station {number}", "note": "calm " * 200} for number in range(300)]
    cut = cut_text(json.dumps({"stations": stations}, indent=2), **CAT_OPTIONS)
    assert "outer levels only" not in cut
    assert "station 150" in cut


def test_a_long_manual_is_searched_for_the_focus_in_any_script():
    chapters = [
        f"## Rule {number}\n\n" + "Books are lent for a month. " * 40 + "\n\n" for number in range(250)
    ]
    chapters[170] += "逾期罚款每天一元。\n\n"
    cut = cut_text("".join(chapters), focus="逾期罚款是多少", **CAT_OPTIONS)
    assert "(250 headings)" in cut
    assert "逾期罚款每天一元。" in cut


def test_document_above_the_line_limit_is_cut_as_output():
    cut = cut_text("total = 1\n" * document.MAX_LINE_COUNT + "return total\n", **CAT_OPTIONS)
    assert "and excerpts" not in cut
    assert cut.endswith("50000: total = 1\n50001: return total\n")
