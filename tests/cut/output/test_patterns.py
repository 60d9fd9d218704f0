import re

import pytest

from cachesafed.cut.output import line_analysis, names, patterns
from cachesafed.cut.output.selectors import errors


@pytest.mark.parametrize("rule", patterns.RULES, ids=lambda rule: rule.example)
def test_each_example_gets_its_level_from_its_own_rule(rule, monkeypatch):
    text = f"first\n{rule.example}\nlast".encode()
    assert patterns.classify_lines(text) == {1: rule.level}
    others = tuple(other for other in patterns.RULES if other is not rule)
    monkeypatch.setattr(patterns, "_KEYWORD_INDEX", patterns._KeywordIndex(others))
    assert patterns.classify_lines(text).get(1) != rule.level


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("ok 3 - prints ERROR when it must", "passed"),
        ("tests/test_error.py::test_failed_login PASSED [ 3%]", "passed"),
        ("cannot go on: FATAL", "error"),
        ("warning: error: is a reserved word", "warning"),
        ("INFO finished with 0 errors", None),
        ('{"error": null, "failed": 0}', None),
        ("Tests run: 6, Failures: 0, Errors: 0", None),
        ("compiling src/error.c and error-chain", None),
        ('"GET /orders HTTP/1.1" 200 522', None),
    ],
)
def test_level_depends_on_the_keyword_context(line, level):
    assert patterns.classify_lines(line.encode()).get(0) == level


@pytest.mark.parametrize(
    "line_patterns",
    [errors.SOURCE_LOCATIONS, errors.LIBRARIES, errors.VALUES, line_analysis.FINDINGS],
)
def test_each_pattern_matches_its_example(line_patterns):
    assert [example for example, pattern in line_patterns.items() if not re.search(pattern, example)] == []


@pytest.mark.parametrize("example", names.LINE_FORMATS)
def test_each_line_format_is_the_first_to_match_its_example(example):
    assert (
        next(other for other, (pattern, _) in names.LINE_FORMATS.items() if pattern.match(example)) == example
    )


def test_timestamp_is_not_a_source_location():
    line = "12:00:01 job 7 started"
    assert not any(
        re.search(pattern, line) for pattern in (errors.SOURCE_LOCATIONS | line_analysis.FINDINGS).values()
    )
    assert not names.has_line_number(line)
    assert not any(pattern.match(line) for pattern, _ in names.LINE_FORMATS.values())


def test_a_keyword_across_a_chunk_boundary_is_found(monkeypatch):
    data = b"ok\nERROR one\n" * 20
    monkeypatch.setattr(patterns, "_CHUNK_BYTES", 7)
    assert patterns.classify_lines(data) == dict.fromkeys(range(1, 40, 2), "error")
