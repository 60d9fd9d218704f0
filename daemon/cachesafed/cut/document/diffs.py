"""Parses the commits, files, hunks and changed lines of a diff."""

import re
from typing import NamedTuple

from cachesafed.cut.document.entry import OutlineEntry, get_matched_name

# Each key is an example line, which a test matches against its pattern. The group is the entry's name.
COMMITS = {"commit 039fa567b52be13d (HEAD -> main)": r"(?:commit|From) ([0-9a-f]{7,10})[0-9a-f]*+(?: |$)"}
FILES = {
    "diff --git a/my app.py b/my app.py": r"diff --git .*? \"?b/(.+)",
    "diff -ru old/app.py new/app.py": r"diff -.* (\S+)$",
    "Only in new: heater.py": r"(Only in .+: .+)",
    "Binary files old/a.png and new/a.png differ": r"Binary files .*? and (.+) differ$",
    "Index: src/app.py": r"Index: (\S.*)",
}
HUNKS = {
    "@@ -12,7 +12,9 @@ def total():": r"@@+ (?:-[\d,]++ )++(\+[\d,]++) @@",
    "*** 9,15 ****": r"\*\*\* ([\d,]++) \*{4}$",
    "12,14c12": r"(\d++(?:,\d++)?[acd]\d++(?:,\d++)?)$",
}

_COMMIT, _FILE, _HUNK = (re.compile("|".join(patterns.values())) for patterns in (COMMITS, FILES, HUNKS))
_HEADER = re.compile("|".join([_COMMIT.pattern, _FILE.pattern, _HUNK.pattern]))
_CHANGED = re.compile(r"(?!--- [\d,]+ ----$)(?:[-+]|[!<>](?: |$))")
_CHANGED_WORDS = re.compile(r"\[-|\{\+")
_SUBJECT = re.compile(r"(?:    |Subject: )(\S.*)")

_MAX_SUBJECT_DISTANCE = 8
"""The maximum distance in lines between a commit's hash and its subject."""


class ParsedDiff(NamedTuple):
    entries: list[OutlineEntry]
    changed_indexes: list[int]
    other_lines: list[str]
    """The lines with the hunks blanked, which leaves what else the command printed."""


def parse_diff(lines: list[str]) -> ParsedDiff:
    if not any(map(_HEADER.match, lines)):
        return ParsedDiff([], [], lines)
    entries: list[OutlineEntry] = []
    changed_indexes, other_lines, is_in_hunk = [], lines.copy(), False
    for index, line in enumerate(lines):
        if is_in_hunk and line[:1] in " +-" and not _is_file_header(lines, index):
            pass  # Fast path: a hunk's content line is not a header.
        elif headers := _parse_header(lines, index, bool(entries) and entries[-1].noun == "file"):
            entries += headers
            is_in_hunk = headers[0].noun == "hunk"
            continue
        if is_in_hunk and (_CHANGED.match(line) or _CHANGED_WORDS.search(line)):
            changed_indexes.append(index)
        if entries and line[:1] in " +-*!<>":
            other_lines[index] = ""
    is_diff = changed_indexes or len(entries) > 1
    return ParsedDiff(entries, changed_indexes, other_lines) if is_diff else ParsedDiff([], [], lines)


def _parse_header(lines: list[str], index: int, has_file_entry: bool) -> list[OutlineEntry]:
    """Parse the header at `index`. `has_file_entry` is true between a file's entry and its first hunk."""
    line = lines[index]
    if hunk := _HUNK.match(line):
        return [OutlineEntry(index, 2, get_matched_name(hunk), "hunk")]
    if file := _FILE.match(line):
        is_duplicate = line.startswith("Binary") and lines[index - 1].startswith("index ")
        return [] if is_duplicate else [OutlineEntry(index, 0, get_matched_name(file), "file")]
    if _is_file_header(lines, index) and not has_file_entry:
        path_index = index if lines[index + 1].startswith("+++ /dev/null") else index + 1
        return [OutlineEntry(path_index, 0, lines[path_index][4:].partition("\t")[0], "file")]
    if commit := _COMMIT.match(line):
        for subject_index in range(index, min(index + _MAX_SUBJECT_DISTANCE, len(lines))):
            if subject := _SUBJECT.match(lines[subject_index]):
                subject_entry = OutlineEntry(subject_index, 0, subject[1], "commit")
                return [OutlineEntry(index, 1, commit[1], ""), subject_entry]
    return []


def _is_file_header(lines: list[str], index: int) -> bool:
    """Whether the old path, the new path and a hunk start at `index`. Each alone could be content."""
    if not lines[index].startswith(("--- ", "*** ")) or index + 2 >= len(lines):
        return False
    return lines[index + 1].startswith(("+++ ", "--- ")) and lines[index + 2].startswith(("@@ ", "*****"))
