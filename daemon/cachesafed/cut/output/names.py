"""Extracts and lists the names that later calls may use, in search hits, listings, `git log` and JSON."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from cachesafed.cut.clipping import FILE_PATH, clip_to_line
from cachesafed.dialects.dialect import quote_json

_MIN_MATCH_FRACTION = 0.6
"""Below 1, because a command may print other lines around the list."""

_MIN_ENTRY_COUNT = 3
"""Fewer entries are not a list: a build log may print one commit or one JSON object."""

_NAME_KEYS = ("name", "title", "path", "id")
"""In order of preference. A value is listed without its key, so never add a key that may hold a credential.
"""

SAME_FILE = "…"
"""After normalization, replaces the path of a hit in the same file as the previous hit."""

# A path has a letter after a dot or a slash, unlike a timestamp or an IP address.
_PATH = r"(?=[^\s:]{0,300}?[./][A-Za-z_])[^\s:\"'(]{1,300}+"
_FILE = r"[^\s:\"'(]{1,300}?\.[A-Za-z]\w{0,7}+"
_NUMBER = r"[-:=]\d++[-:=]"
HIT = re.compile(rf"{SAME_FILE}{_NUMBER}|--$|(?P<name>{_FILE}(?={_NUMBER})|{_PATH}(?=:(?!:)))")
_NUMBERED_HIT = re.compile(r"\s*+(?:Line )?\d++[-:](?!\d\d[-:]\d\d)")
_LISTED_PATH = re.compile(
    r"(?:[\d.]++\w?\s++|\s?[AMDR?]{1,2}\s++)?(?P<name>(?=\S{0,300}?[./][A-Za-z_])[^\s:\",]{1,300}+)\s*+$"
)
_LONG_LISTING = re.compile(r"[-dl][-rwxsStT]{9}.{1,120}?(?:\d\d:\d\d|\d  ?\d{4}) (?P<name>.{0,300}\S)\s*+$")
_TREE = re.compile(r"[\s│|]*?(?:[├└]──|[|`]--) (?P<name>.{0,300}\S)\s*+$")
_JSON = re.compile(r'\s*+(?:[\[{]*+\s*+"|[\[\]{}]++,?\s*+$)')
_GRAPH = "|*/\\ "
_HISTORY = re.compile(r"[|*/\\ ]*+(?:commit |Author|Date|Merge|[AMDR]\d*\t|\S+ +\| |$)|[|/\\ ]{4}")
_COMMIT = re.compile(r"[|*/\\ ]*+commit ([0-9a-f]{7})[0-9a-f]*+(.*)")
_HIT_PREFIX = re.compile(rf"(?:{SAME_FILE}|{_FILE}|{_PATH}){_NUMBER}|{_NUMBERED_HIT.pattern}")


class NameIndex(NamedTuple):
    by_line: dict[int, str]
    header_indexes: list[int]
    """The lines that give the file or directory of the lines below them."""
    is_data: bool = False
    """The names are values in JSON records."""


def extract_names(lines: list[str], sample_indexes: list[int]) -> NameIndex:
    """Extract the names in `lines` with the first format that matches most of `sample_indexes`, if any."""
    for pattern, extract in LINE_FORMATS.values():
        match_count = sum(1 for index in sample_indexes if pattern.match(lines[index]))
        if match_count > _MIN_MATCH_FRACTION * len(sample_indexes):
            return extract(lines, pattern)
    return NameIndex({}, [])


def has_line_number(line: str) -> bool:
    return _HIT_PREFIX.match(line) is not None


def find_number_end(line: str) -> int:
    """Return the offset after a search hit's path and line number, or 0."""
    match = _HIT_PREFIX.match(line)
    return match.end() if match else 0


def _extract_per_line(lines: list[str], pattern: re.Pattern[str]) -> NameIndex:
    matches = enumerate(map(pattern.match, lines))
    return NameIndex({index: match["name"] for index, match in matches if match and match["name"]}, [])


def _extract_hit_paths(lines: list[str], pattern: re.Pattern[str]) -> NameIndex:
    files = _extract_per_line(lines, pattern).by_line
    has_elided_paths = any(line.startswith(SAME_FILE) and has_line_number(line) for line in lines)
    return NameIndex(files, list(files) if has_elided_paths else [])


def _extract_hit_headers(lines: list[str], pattern: re.Pattern[str]) -> NameIndex:
    files = {
        index: line.strip().removesuffix(":")
        for index, line in enumerate(lines[:-1])
        if line[:1].strip("- \t\r") and not pattern.match(line) and pattern.match(lines[index + 1])
    }
    return NameIndex(files, list(files))


def _extract_listing(lines: list[str], pattern: re.Pattern[str]) -> NameIndex:
    names, directory = NameIndex({}, []), ""
    for index, line in enumerate(lines):
        if match := pattern.match(line):
            names.by_line[index] = directory + match["name"]
        elif line.endswith(":"):
            names.header_indexes.append(index)
            directory = f"{line[:-1]}/"
    return names


def _extract_json_names(lines: list[str], _: re.Pattern[str]) -> NameIndex:
    for key in _NAME_KEYS:
        member = re.compile(rf'"{key}": ?"((?:[^"\\]|\\.){{1,120}}+)"')
        names = {index: match[1] for index, match in enumerate(map(member.search, lines)) if match}
        if len(set(names.values())) >= _MIN_ENTRY_COUNT:
            return NameIndex(names, [], is_data=True)
    return NameIndex({}, [])


def _extract_commits(lines: list[str], _: re.Pattern[str]) -> NameIndex:
    """Name each commit by its hash and its subject, the first line after its header."""
    names, commit, is_past_header = {}, "", False
    for index, line in enumerate(lines):
        if match := _COMMIT.match(line):
            commit, is_past_header = match[1] + clip_to_line(match[2].rstrip(), 100), False
        elif commit and not line.strip(_GRAPH):
            is_past_header = True
        elif commit and is_past_header:
            names[index], commit = f"{commit} {clip_to_line(line.lstrip(_GRAPH).rstrip(), 100)}", ""
    return NameIndex(names if len(names) >= _MIN_ENTRY_COUNT else {}, [])


LINE_FORMATS: dict[str, tuple[re.Pattern[str], Callable[[list[str], re.Pattern[str]], NameIndex]]] = {
    '    "name": "totals",': (_JSON, _extract_json_names),
    "src/totals.py:12:    return total": (HIT, _extract_hit_paths),
    "12:    return total": (_NUMBERED_HIT, _extract_hit_headers),
    "-rw-r--r-- 1 dev dev 120 Jan  2 11:37 totals.py": (_LONG_LISTING, _extract_listing),
    "│   ├── totals.py": (_TREE, _extract_per_line),
    "src/totals.py": (_LISTED_PATH, _extract_per_line),
    "* commit 0123456789abcdef (tag: v1.0)": (_HISTORY, _extract_commits),
}
"""Maps an example line, which a test matches, to its pattern and its name extractor."""


def format_names(names: list[str], char_budget: int, partial_budget: int | None = None) -> str:
    """Quote `names` on one line. If they exceed `char_budget`, list those that fit `partial_budget`."""
    joined, count = _join_names(names, char_budget)
    if count < len(names) and partial_budget is not None:
        joined, count = _join_names(names, partial_budget)
    quoted = quote_json(joined).translate({end: f"\\u{end:04x}" for end in (0x85, 0x2028, 0x2029)})
    return quoted + (f" and {len(names) - count:,} more" if count < len(names) else "")


def _join_names(names: list[str], char_budget: int) -> tuple[str, int]:
    """Join `names` within `char_budget`, grouped by directory if needed. Also return how many it covers."""
    if sum(len(name) + 2 for name in names) <= char_budget:
        return ", ".join(names), len(names)
    directories = defaultdict(list)
    for name in names:
        start = name.partition(" ")[0].rfind("/", 0, -1) + 1 if FILE_PATH.match(name) else 0
        # A name without a directory is its own group.
        directories[name[:start] or name].append(name[start:] if start else "")
    entries = {}
    for directory in sorted(directories, key=lambda directory: directory.count("/")):
        files = directories[directory]
        entry = directory + files[0] if len(files) == 1 else f"{directory} ({len(files):,} names)"
        if (char_budget := char_budget - len(entry) - 2) < 0:
            break
        entries[directory] = entry
    for directory in sorted(entries, key=lambda directory: len(directories[directory])):
        entry = f"{directory}{{{', '.join(directories[directory])}}}"
        if len(directories[directory]) > 1 and len(entry) - len(entries[directory]) <= char_budget:
            char_budget -= len(entry) - len(entries[directory])
            entries[directory] = entry
    joined = ", ".join(entries[directory] for directory in directories if directory in entries)
    return joined, sum(len(directories[directory]) for directory in entries)
