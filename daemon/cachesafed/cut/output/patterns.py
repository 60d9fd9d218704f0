"""Assigns a level to each line of output by keyword.

One automaton finds all keywords, which is many times faster than a combined regex, and a keyword's rules
are tried at each occurrence. Matching ignores case unless a rule requires capitals. The first match in a line
decides, so `ok 3 - prints ERROR` is `passed`, except by precedence: a crash, then the other levels, then
`mention`.
"""

import re
from collections import defaultdict
from operator import itemgetter
from typing import Literal, NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

type Level = Literal["failure", "error", "warning", "mention", "passed", "started", "skipped"]

ERROR_LEVELS: tuple[Level, ...] = ("failure", "error")
TEST_PROGRESS_LEVELS: tuple[Level, ...] = ("passed", "started", "skipped")

_CHUNK_BYTES = 1 << 18
"""Bounds the memory for a list of occurrences."""


class Rule(NamedTuple):
    level: Level
    example: str
    """A line that gets `level` from this rule only, which a test checks."""
    keywords: str
    """Lowercase literals, separated by `|`."""
    before: str = ""
    """A zero-width assertion at the keyword's start."""
    after: str = ""
    is_crash: bool = False
    """A crash may interrupt any line."""

    @property
    def precedence(self) -> int:
        return 0 if self.is_crash else 2 if self.level == "mention" else 1


WORD_START = r"(?<![\w/.-])(?<!\b0 )(?<!\bno )"
"""Not inside an identifier or a path, and not after a zero count."""
LINE_START = r"(?<![^\n])"
CAPITALS = WORD_START + r"(?=(?-i:[A-Z]{2}))"
SENTENCE_START = r"(?:^|(?<=  )|(?<=[#!] ))(?=(?-i:[A-Z][a-z]))"
CAMEL_SUFFIX = r"(?<=[a-z])(?=(?-i:[A-Z]))"
FIELD_VALUE = r'(?:(?<=\w=)|(?<=[=:]")|(?<=": ")|(?<=severity: ))'
AFTER_COUNT = "(?:" + "|".join(rf"(?<=\b[1-9]\d{{{digit_count}}} )" for digit_count in range(6)) + ")"
"""After a positive integer that is not the end of an identifier such as `test_12`."""
AFTER_DOTS = r"(?:(?<=\.\. )|(?<=\.\.))"

SUFFIX = r"(?:ors?|eur|ed|ures?|ing|ical|o|s)?"
WORD_END = r"\b(?![./-]\w)"
LINE_END = r"(?= *\r?$)"
NOT_NONE = r'(?!"?[=:] ?(?:null|nil|none|false|0\b))'
AS_LABEL = r"(?=[:!\[\])]|  | [A-Z]{1,4}\d|\r?$)" + NOT_NONE
ASSIGN = r'"?[=:] ?"?'

RULES = (
    # A test, a step or a build has failed.
    Rule("failure", "--- FAIL: TestTotal (0.31s)", "fail", CAPITALS, SUFFIX + WORD_END + NOT_NONE),
    Rule("failure", "tide_test.cc:200: Failure", "fail", WORD_START, "(?:ed|ure)" + AS_LABEL),
    Rule("failure", "Tests: 3 failed, 357 passed", "fail", AFTER_COUNT, SUFFIX + WORD_END + NOT_NONE),
    Rule("failure", "suite: failures=3", "fail|err", WORD_START, SUFFIX + "=[1-9]"),
    Rule("failure", '{"Action":"fail"}', "fail", FIELD_VALUE, SUFFIX + WORD_END),
    Rule("failure", "not ok 3 - rounds down", "ok", r"(?<=\bnot )", r" \d"),
    Rule("failure", "  ✗ rounds down", "✗|✘|✖|✕|❌|●", after=" "),
    Rule("failure", "  1) test rounds down (TotalTest)", ") ", r"(?:(?<=^  \d)|(?<=^  \d\d))"),
    Rule(
        "failure", '"make" exited with 2.', "exit", after=r"(?:ed with|(?:ed with)? (?:code|status):?) [1-9]"
    ),
    # Errors.
    Rule("error", "12:00:01 ERROR no route", "err|fatal|panic|crit|severe", CAPITALS, SUFFIX + WORD_END),
    Rule("error", "a.c:7:1: error: no such type", "err|fatal|panic|crit", WORD_START, SUFFIX + AS_LABEL),
    Rule("error", "#   Failed test 'rounds down'", "err|fail|fatal", SENTENCE_START, SUFFIX + " "),
    Rule("error", "KeyError: 'night'", "err|exception", CAMEL_SUFFIX, SUFFIX + AS_LABEL),
    Rule("error", "level=err msg=lost", "err|fatal|panic|crit", FIELD_VALUE, SUFFIX + WORD_END),
    Rule("error", '{"level":50,"msg":"lost"}', "level", after=ASSIGN + r"[56]0\b"),
    Rule("error", '"GET /orders HTTP/1.1" 522 373', "http/", after=r'[\d.]+"? 5\d\d\b'),
    Rule("error", "upstream=shop status=503", "status", after=ASSIGN + r"5\d\d\b"),
    Rule("error", "thread 'main' panicked at src/a.rs:1:9", "panic", after="ked at", is_crash=True),
    Rule("error", "Traceback (most recent call last):", "traceback (|segmentation fault", is_crash=True),
    Rule("error", "main.cpp:56: undefined reference to `f'", "undefined", after=" (?:reference|symbol)"),
    Rule("error", "a.c:9: main: Assertion `n == 0' failed.", "fail", r"(?<=' )", r"ed\."),
    Rule("error", "CONFLICT (content): Merge conflict in a.py", "conflict (", CAPITALS),
    Rule("error", "make: *** [all] Error 2", "*** ", r"(?<=: )"),
    Rule("error", "E0102 11:37:05.123 1 sync.go:41] lost", "e0|e1", LINE_START, r"\d{3} \d\d:"),
    Rule("error", "E       assert 1084 == 1085", "e   ", LINE_START),
    Rule("error", "订单 70418 扣款失败", "错误|失败|异常|錯誤|失敗|エラー|오류|실패|ошибк|Ошибк|ОШИБК"),
    Rule("error", "FEHLER beim Buchen", "fehler"),
    # Warnings.
    Rule("warning", "12:00:01 WARN disk is nearly full", "warn", CAPITALS, SUFFIX + WORD_END),
    Rule("warning", "a.c:7:1: warning: unused", "warn", after=SUFFIX + AS_LABEL),
    Rule("warning", "level=warn msg=slow", "warn", FIELD_VALUE, SUFFIX + WORD_END),
    Rule("warning", '{"level":40,"msg":"slow"}', "level", after=ASSIGN + r"40\b"),
    Rule("warning", "警告 磁盘将满", "警告|경고"),
    # Error keywords without a severity.
    Rule(
        "mention",
        "upload failed, trying again",
        "err|fail|fatal|exception|abort|undefined",
        WORD_START,
        SUFFIX + WORD_END + NOT_NONE,
    ),
    Rule(
        "mention",
        "cd: build: No such file or directory",
        "unable to|no such|denied|refused|timed out|invalid|unexpected|killed",
        WORD_START,
        WORD_END,
    ),
    Rule("mention", "cannot open the lock", "not ", r"(?:(?<=\bcan)|(?<=\bcould )|(?=not found))"),
    # Test progress.
    Rule("passed", "--- PASS: TestTotal (0.00s)", "pass", CAPITALS, "(?:ed)?" + WORD_END),
    Rule("passed", "test totals::rounds ... ok", "ok", AFTER_DOTS, LINE_END),
    Rule("passed", "ok 3 - rounds down", "ok", r"(?:^|(?<=    ))", r" \d++(?!.*# skip)"),
    Rule("passed", "[       OK ] Totals.Rounds (0 ms)", "ok", r"(?<=  )", r" \]"),
    Rule("passed", "  ✓ rounds down (3 ms)", "✓|✔|√", after=" "),
    Rule("started", "=== RUN   TestTotal", "run", CAPITALS, "  "),
    Rule("started", "# Subtest: rounds down", "# subtest:"),
    Rule("started", "  duration_ms: 0.21", "duration_ms: ", r"(?<=  )"),
    Rule("skipped", "--- SKIP: TestTotal (0.00s)", "skip", CAPITALS, "(?:ped)?" + WORD_END),
    Rule("skipped", "test totals::slow ... ignored", "ignored|skip", AFTER_DOTS),
    Rule("skipped", "  ○ skipped rounds up", "○", after=" "),
)


class _KeywordIndex:
    def __init__(self, rules: tuple[Rule, ...]) -> None:
        by_keyword = defaultdict(list)
        for rule in rules:
            for keyword in rule.keywords.split("|"):
                pattern = f"{rule.before}{re.escape(keyword)}{rule.after}".encode()
                by_keyword[keyword.encode()].append((re.compile(pattern, re.IGNORECASE | re.MULTILINE), rule))
        self._automaton = BytesAhoCorasick(by_keyword, implementation=Implementation.DFA)
        self._candidates = list(by_keyword.values())
        self._max_keyword_bytes = max(map(len, by_keyword))

    def find_matches(self, data: bytes) -> list[tuple[int, Rule]]:
        """Return the offset and the rule of each match in `data`, by ascending offset."""
        matches, resume_offsets = [], [0] * len(self._candidates)
        for chunk_start in range(0, len(data), _CHUNK_BYTES):
            chunk = data[chunk_start : chunk_start + _CHUNK_BYTES + self._max_keyword_bytes].lower()
            for keyword_index, start, _ in self._automaton.find_matches_as_indexes(chunk, overlapping=True):
                if start >= _CHUNK_BYTES or (offset := chunk_start + start) < resume_offsets[keyword_index]:
                    continue
                for regex, rule in self._candidates[keyword_index]:
                    if regex.match(data, offset):
                        matches.append((offset, rule))
                        if rule.level != "mention":
                            # Later occurrences cannot change this line's level.
                            resume_offsets[keyword_index] = data.find(b"\n", offset) % (len(data) + 1)
                        break
        return sorted(matches, key=itemgetter(0))


_KEYWORD_INDEX = _KeywordIndex(RULES)


def classify_lines(data: bytes) -> dict[int, Level]:
    """Return the level of each matching line of `data` by ascending index. Bytes search faster than text."""
    best_rules: dict[int, Rule] = {}
    line_index = counted_offset = 0
    for offset, rule in _KEYWORD_INDEX.find_matches(data):
        line_index += data.count(b"\n", counted_offset, offset)
        counted_offset = offset
        if line_index not in best_rules or rule.precedence < best_rules[line_index].precedence:
            best_rules[line_index] = rule
    return {line_index: rule.level for line_index, rule in best_rules.items()}


def find_first_keyword(line: str) -> int:
    """Return the offset of the first match in `line`, or 0."""
    data = line.encode()
    matches = _KEYWORD_INDEX.find_matches(data)
    return len(data[: matches[0][0]].decode()) if matches else 0
