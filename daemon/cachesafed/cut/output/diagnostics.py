"""Counts the diagnostics of compilers and linters by code and by file."""

import re
from collections import Counter
from collections.abc import Iterator

from cachesafe import pluralize_count
from cachesafed.cut.output.line_analysis import LineAnalysis
from cachesafed.cut.output.names import format_names

_MIN_COUNT = 10
_MAX_CODES_CHARS = 600
_MAX_MESSAGE_CHARS = 1000

_FILE = r"(?P<file>[^\s:(\"']{1,200}\.[A-Za-z]\w{0,7})"
_RULE_ID = r"[A-Z]{1,5}\d{3,5}\b"
_SEVERITY = rf"(?:(?:fatal )?[Ee]rror|[Ww]arning|[CEFW]:|{_RULE_ID})"
_SEVERITY_START = re.compile(_SEVERITY)
_INLINE = re.compile(rf"{_FILE}(?:\(\d++,\d++\)|:\d++(?::\d++)?):? (?:- )?(?={_SEVERITY})")
_ARROW = re.compile(rf" *+--> {_FILE}:\d")
"""Follows the message, as in rustc and Ruff."""
_INDENTED = re.compile(r" ++\d++:\d++ ++(?:error|warning|[✖⚠]) ")
"""Follows a line with the file, as in ESLint."""
_HEADER = re.compile(rf"{_FILE}\s*+$")
_CODE = re.compile(
    rf"^(?:(?:fatal )?\w++:? )?({_RULE_ID})|^\w++\[([\w/-]{{3,60}})\]"
    rf"| \[({_RULE_ID}|(?:-W|[a-z])[\w=.,/-]{{2,60}})\]\s*+$|  (@?[a-z][\w/-]{{2,60}})\s*+$"
)
"""Follows the severity or ends the message. Elsewhere it would be quoted source, such as `list[int]`."""


def format_diagnostics(analysis: LineAnalysis, char_budget: int) -> list[str]:
    """Return the notice's lines on all diagnostics, shown or not. Return none if there are few."""
    if analysis.output.skipped_index is not None:
        return []  # The counts would omit the skipped lines.
    codes, files = Counter[str](), Counter[str]()
    for file, message in _list_diagnostics(analysis):
        files[file] += 1
        if code := _CODE.search(message, 0, _MAX_MESSAGE_CHARS):
            codes[code[code.lastindex or 0]] += 1
    if files.total() < _MIN_COUNT:
        return []
    by_code = [f"{code} x{count}" for code, count in codes.most_common()]
    by_file = [f"{file} x{count}" for file, count in files.items()]
    if sum(len(entry) + 2 for entry in by_file) > char_budget:
        by_file = list(files)
    return [
        f"{files.total():,} diagnostics were recognized, in {pluralize_count(len(files), 'file')}:"
        f" {format_names(by_file, char_budget)}.",
        *([f"By code: {format_names(by_code, _MAX_CODES_CHARS)}."] if codes else []),
    ]


def _list_diagnostics(analysis: LineAnalysis) -> Iterator[tuple[str, str]]:
    """Yield the file and the message of each diagnostic."""
    lines, header, searched_index = analysis.lines, None, 0
    candidates = {*analysis.keyword_indexes, *analysis.finding_indexes} - analysis.output.hidden_indexes
    for index in sorted(candidates):
        line = lines[index]
        if match := _INLINE.match(line):
            yield match["file"], line[match.end() :]
        elif _SEVERITY_START.match(line) and (match := _ARROW.match("".join(lines[index + 1 : index + 2]))):
            yield match["file"], line
        elif _INDENTED.match(line):
            if unindented := [other for other in lines[searched_index:index] if other[:1].strip()]:
                header = _HEADER.match(unindented[-1])
            searched_index = index
            if header:
                yield header["file"], line
