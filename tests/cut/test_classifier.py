import json
import re

import pytest

from cachesafed.cut import classifier
from cachesafed.cut.body import Body
from cachesafed.cut.classifier import classify_result
from tests.support.outputs import classify_command_output, load_recorded_outputs, make_numbered_lines

RECORDED = {
    result.name: result for group in ("base", "development") for result in load_recorded_outputs(group)
}
DOCUMENTS = {
    "cat_go_source",
    "cat_markdown",
    "cat_python_source",
    "diff_context_format",
    "diff_ru",
    "git_diff",
    "git_log_patch",
    "git_word_diff",
    "nl_ruby_source",
}

SOURCE, DIFF, LOG = (RECORDED[name].text for name in ("cat_python_source", "git_diff", "server_log"))
CSV = "id,town,total\n" + "".join(f"{number},Leeds,{number}.50\n" for number in range(900))
CONFIG = json.dumps([{"name": f"rule {number}", "at": "11:37:05"} for number in range(300)], indent=2)
CHINESE = "".join(f"第{number}章 借阅\n\n读者借书时，须出示证件。\n\n" for number in range(400))


@pytest.mark.parametrize("patterns", [classifier.RECORDS, classifier.REPORTS, classifier.AUTHORED_TEXT])
def test_each_pattern_matches_its_example(patterns):
    assert [example for example, pattern in patterns.items() if not re.match(pattern, example)] == []


@pytest.mark.parametrize("has_command", [True, False])
def test_recorded_results_are_classified_with_or_without_their_commands(has_command):
    documents = {
        name
        for name, result in RECORDED.items()
        if classify_command_output(result.text, result.command if has_command else None) == "document"
    }
    assert documents == DOCUMENTS


@pytest.mark.parametrize(
    ("file", "text", "kind"),
    [
        ("rules.py", SOURCE, "document"),
        ("rules.json", CONFIG, "document"),
        ("stack.yaml", RECORDED["yaml_pretty"].text, "document"),
        ("seed.sql", RECORDED["sqlite_dump"].text, "document"),
        ("须知.txt", CHINESE, "document"),
        ("bin/deploy", SOURCE, "document"),
        ("troubleshooting.md", f"# A failed run\n\n```\n{LOG}```\n", "document"),
        ("changes.out", DIFF, "document"),
        ("server.log", LOG, "output"),
        ("server.log.1", make_numbered_lines(400), "output"),
        ("saved.txt", LOG, "output"),
        ("saved.txt", RECORDED["pytest_v"].text, "output"),
        ("var/messages", LOG, "output"),
        ("stock.txt", make_numbered_lines(400), "output"),
        ("orders.csv", CSV, "output"),
        ("orders.txt", CSV, "output"),
        ("package-lock.json", CONFIG, "output"),
        ("orders.json", json.dumps(json.loads(CONFIG)), "output"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_is_the_same_kind_whether_it_is_read_or_printed(file, text, kind):
    assert classify_result(Body(text, file=file)) == kind
    assert classify_command_output(text, f"cat {file}") == kind
    assert classify_command_output(text.replace("\n", "\r\n"), f"cat {file}") == kind


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("cd 'a; b' && cat \"my rules.json\" 2>/dev/null | head -n 900", "document"),
        ('for f in conf/*.json; do echo "== $f"; cat "$f"; done', "document"),
        ("git -C shop show HEAD~2:rules.json", "document"),
        ("cat rules.json | jq .", "output"),
        ("test/run.sh", "output"),
        ("echo y | ./run.sh", "output"),
        ("curl -s localhost/rules.json", "output"),
        ("make rules && cat rules.json", "output"),
    ],
)
def test_data_is_a_document_only_where_the_command_just_prints_a_file(command, kind):
    assert classify_command_output(CONFIG, command) == kind


def test_source_and_pages_are_documents_whatever_fetched_them():
    page = "Fetched https://example.org/handbook\n\n" + RECORDED["cat_markdown"].text
    html = "<!DOCTYPE html>\n<html>" + "<li><a href='/a'>a</a></li>" * 900
    numbered = "".join(f"{number}: {line}\n" for number, line in enumerate(SOURCE.split("\n"), 1))
    for text in (SOURCE, numbered, page, html, CHINESE.replace("第", "## 第")):
        assert classify_command_output(text, "docker exec shop show-it") == "document"


def test_a_run_that_prints_a_diff_or_sentences_is_output():
    assert (
        classify_command_output(DIFF + "=== 1 failed, 3 passed in 0.2s ===\n", "git diff; pytest") == "output"
    )
    assert classify_command_output(make_numbered_lines(400), "./sync") == "output"


@pytest.mark.parametrize("text", ["", "\n" * 30_000, " " * 30_000, "a," * 30_000, "\x1b[" * 30_000], ids=len)
def test_unstructured_text_is_output(text):
    assert classify_command_output(text, None) == "output"


def test_a_sample_window_that_ends_at_a_line_end_adds_no_paragraph_break():
    numbers = "".join(f"{number}\n" for number in range(10_000, 30_000))
    assert classify_command_output(numbers, "cat results") == "output"
