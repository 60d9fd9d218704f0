"""Classifies a result as a `document`, which the model asked to read, or as `output`, which it searches.

Sampled lines are matched against records (log entries, search hits, listings, table rows), run reports (test
results, diagnostics, stack frames) and authored text (code, prose). A read or printed file is a document
unless its lines show otherwise, because cutting a file that the model will edit as a log is the costlier
error. Any other result is output unless it is mostly authored text and has no run reports.
"""

import re
from collections import Counter
from itertools import pairwise
from random import Random
from typing import Literal

from cachesafed.cut.body import LONG_LINE_CHARS, Body
from cachesafed.cut.templates.fields import mask_numbers
from cachesafed.cut.templates.groups import MIN_GROUP_LINES
from cachesafed.cut.terminal import strip_escapes

type Kind = Literal["document", "output"]

_WINDOW_COUNT = 12
_WINDOW_CHARS = 1500
"""The sample is about 400 lines, in evenly spaced windows."""

_SUBSAMPLE_LINE_COUNT = 150
"""Enough to estimate a large fraction of the sample, but not a small one."""

_MAX_LINE_CHARS = 240
_COMMON_WORD_COUNT = 3
_UNIFORM_FRACTION = 0.95
_MAJORITY = 0.5
_SIGNIFICANT_FRACTION = 0.15
_NOISE_FRACTION = 0.02

# Each key is an example line, which a test matches against its pattern.
RECORDS = {
    "2027-01-02 11:37:05 worker started": r".{0,40}?(?<![\d:])\d\d:\d\d:\d\d(?![\d:])",
    "[WARN] disk is nearly full": r"\W{0,3}(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL)[\]: ]",
    "src/app.py:12:    return total": r"[^\s:]{1,200}?[./]\w{1,12}(?::\d*[:\s]|-\d+-|\(\d+,\d+\))",
    "12:    return total": r"\d+[-:]",
    "INSERT INTO orders VALUES(17,'Leeds');": r"INSERT INTO ",
    "src/orders/totals.py": r"(?:[\d.]+\w?\s+|[AMDR?]{1,2}\s+)?[\w.@~-]*+/[^\s,;'\"]++$",
    "-rw-r--r-- 1 dev dev 120 notes": r"[-dl][-rwxsStT]{9}",
    "│   ├── totals.py": r"[\s│|]*+(?:[├└]─|[|`]-- )",
    '{"level": 30, "msg": "started"}': r"\{\".*\}$",
    "17,Leeds,4.50,paid": r"(?:(?:\"[^\"]*+\"|[^\s,;\"(][^,;\"(]{0,40}+)?[,;](?! )){2}|\S[^\t]*+\t[^\t]++\t",
}
REPORTS = {
    "--- FAIL: TestTotal (0.00s)": r"\s*+(?:--- |=== |\[ *)?(?:PASS|FAIL|RUN|SKIP|OK)(?:ED)?\b",
    "test totals::rounds ... ok": r".*\.\.\. ?(?:ok|FAIL|ERROR)\b",
    "test_totals.py::test_rounds PASSED": r".*ED\b(?<=\s(?:PASS|FAIL)ED)",
    "not ok 3 - rounds down": r"\s*+(?:(?:not )?ok \d|[✓✔✗✘✖●] )",
    "error[E0308]: mismatched types": r"\s*+(?:(?:error|warning)(?:\[\w+\])?: |--> \S+:\d|npm (?:ERR|warn))",
    "app.c:12:5: warning: unused": r"\s*+(?:\S{1,200}?[:(])?\d+[:,]\d+\)?:? +(?:error|warning|note)\b",
    "  12 |     total += price": r"[\s>]*+\d*+ +\| +[\^~]|[\s>]*+\d++ \|(?:  |$)",
    "E       assert 1 == 2": r"E {3}|_{3,} .* _{3,}$",
    "    at total (src/app.js:12:5)": r"\s++(?:at \S.*:\d+\)?$|File \".*\", line \d|#\d+ 0x)",
    "=== 2 failed, 40 passed in 1.2s ===": r".{0,40}?\b\d+ (?:passed|failed|passing|failing|failures?)\b",
}
AUTHORED_TEXT = {
    "    total = price * count;": r".*(?:[{};(]|\)[,:]?|=>)$|\s*+[\w.\[\]]++ [-+:|]?= ",
    "    return total": r"\s*+(?:def|class|if|else|elif|for|while|return|import|from|end|try|use|let)\b",
    "// Totals are in cents": r"\s*+(?://|/?\*|#+ |--\s|\"\"\"|```)",
    "The total is rounded down, and then shown": r".*?\b(?:[^\W\d]{1,20}+[,.]? ){6}",
    "总价向下取整。": r".*[。，！？；：]",
    "- [Totals](totals.md)": r"\s*+(?:[-*>]|\d+\.) +(?![\w-]+:)\S|\|.*\|$|.*\]\(",
}

_RECORD, _REPORT, _AUTHORED = (
    re.compile("|".join(patterns.values())) for patterns in (RECORDS, REPORTS, AUTHORED_TEXT)
)

_NUMBERING = re.compile(r"^ *(\d{1,9})(?:\t|→|: )", re.M)
_MIN_CONSECUTIVE_FRACTION = 0.9
"""Numbers in a numbered file skip only between windows. Those of search hits skip throughout."""

_DIFF = re.compile(
    r"^(?:diff .*\n(?:index|new|old|deleted|similarity|---|\*\*\*) |--- .*\n\+\+\+ .*\n@@ )", re.M
)
_DIFF_LINE = re.compile(r"[-+ !@\\]|\*\*\*|diff |index ")
_WEB_PAGE = re.compile(r".{0,1000}?(?:<!doctype html|<html[\s>])", re.I | re.S)
_JSON = re.compile(r"\s*+[\[{]+\"")
_STRUCTURE = re.compile(r"#{1,6} \S|\s*+(?:\}|/\*\*|\*/|(?:def|class) \w)")
_DATA_LINE = re.compile(r"\s*+(?:\"[^\"]*+\": |[\[\]{}],?$|\"[^\"]*+\",?$|</?\w)")

LOG_FILE = re.compile(r"\.(?:log(?:\.\d+)?|out|output)$", re.I)
_OUTPUT_FILE = re.compile(rf"{LOG_FILE.pattern}|(?:\.(?:[ct]sv|jsonl|ndjson|lock|sum)|-lock\.\w+)$", re.I)
_PLAIN_FILE = re.compile(r"(?:^|/)[^./]*+$|\.te?xt$", re.I)


def classify_result(body: Body) -> Kind:
    sample = _strip_line_numbers(strip_escapes(_sample_windows(body.text, body.status_start)))
    lines = [_shorten_line(line.rstrip()) for line in sample.split("\n") if line.strip()]
    has_paragraphs = "\n\n" in sample or "\n\r\n" in sample
    paths = (body.file,) if body.file else body.printed_paths
    if _DIFF.search(sample) and _measure_matches(_DIFF_LINE, lines) > _MAJORITY:
        # Ignore the diff's own lines. A report in the others means that a run printed or followed the diff.
        unquoted = [line for line in lines if not _DIFF_LINE.match(line)]
        is_document = paths is not None or not any(map(_REPORT.match, unquoted))
    elif _JSON.match(sample) and len(sample) > LONG_LINE_CHARS * len(lines):
        is_document = False
    elif paths is not None:
        is_document = not _is_saved_output(paths, lines, has_paragraphs)
    else:
        is_document = bool(_WEB_PAGE.match(sample)) or _is_authored(lines, has_paragraphs)
    return "document" if is_document else "output"


def _is_authored(lines: list[str], has_paragraphs: bool) -> bool:
    max_fractions = {_REPORT: _NOISE_FRACTION, _RECORD: _SIGNIFICANT_FRACTION, _DATA_LINE: _MAJORITY}
    if any(_measure_matches(pattern, lines) > limit for pattern, limit in max_fractions.items()):
        return False
    # Log messages may be sentences, but most of them start with the same few words.
    is_varied = _measure_uniformity(lines) < _MAJORITY
    has_structure = has_paragraphs and _measure_matches(_STRUCTURE, lines) > _NOISE_FRACTION
    return (is_varied or has_structure) and _measure_matches(_AUTHORED, lines) > _MAJORITY


def _is_saved_output(paths: tuple[str, ...], lines: list[str], has_paragraphs: bool) -> bool:
    # A source file extension decides, even if the content is a table or quotes a failed run.
    if not all(_PLAIN_FILE.search(path) or _OUTPUT_FILE.search(path) for path in paths):
        return False
    if paths and all(map(_OUTPUT_FILE.search, paths)):
        return True
    if not has_paragraphs and _measure_uniformity(lines) > _UNIFORM_FRACTION:
        return True
    subsample = Random(0).sample(lines, min(_SUBSAMPLE_LINE_COUNT, len(lines)))
    output_fraction = _measure_matches(_RECORD, subsample) + _measure_matches(_REPORT, subsample)
    if _measure_matches(_AUTHORED, subsample) >= _MAJORITY:
        return output_fraction > _MAJORITY
    return output_fraction > _SIGNIFICANT_FRACTION or _measure_repetition(lines) > _MAJORITY


def _measure_repetition(lines: list[str]) -> float:
    """Return the fraction of `lines` that have words and, apart from their numbers, occur many times."""
    counts = Counter(mask_numbers([line.encode() for line in lines]))
    repeated = (count for form, count in counts.items() if count >= MIN_GROUP_LINES and b" " in form.strip())
    return sum(repeated) / max(len(lines), 1)


def _measure_uniformity(lines: list[str]) -> float:
    """Return the fraction of `lines` that start with one of the most common first words, ignoring digits."""
    first_words = Counter(re.sub(r"\d", "", line.split()[0]) for line in lines)
    return sum(count for _, count in first_words.most_common(_COMMON_WORD_COUNT)) / max(len(lines), 1)


def _sample_windows(text: str, end: int) -> str:
    if end <= _WINDOW_COUNT * _WINDOW_CHARS:
        return text[:end]
    windows = []
    for index in range(_WINDOW_COUNT):
        start = (end - _WINDOW_CHARS) * index // (_WINDOW_COUNT - 1)
        window = text[start : start + _WINDOW_CHARS].removesuffix("\n")
        windows.append(window[window.find("\n", 0, -1) + 1 :] if start else window)
    return "\n".join(windows)


def _strip_line_numbers(sample: str) -> str:
    numbers = [int(number) for number in _NUMBERING.findall(sample)]
    consecutive_count = sum(after == before + 1 for before, after in pairwise(numbers))
    is_numbered = consecutive_count > _MIN_CONSECUTIVE_FRACTION * len(numbers)
    return _NUMBERING.sub("", sample) if is_numbered else sample


def _shorten_line(line: str) -> str:
    return line if len(line) <= _MAX_LINE_CHARS else line[: _MAX_LINE_CHARS - 40] + line[-40:]


def _measure_matches(pattern: re.Pattern[str], lines: list[str]) -> float:
    return sum(count for line, count in Counter(lines).items() if pattern.match(line)) / max(len(lines), 1)
