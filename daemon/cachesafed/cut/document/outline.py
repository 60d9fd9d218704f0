"""Builds a document's outline, which notices call its map.

The file extension selects the heading parser or the definition parser. Text without a known extension may
concatenate diffs, prose and source, so each parser blanks what it recognizes and passes on the rest.
"""

import re
from typing import NamedTuple

from cachesafed.cut.document.definitions import find_definitions
from cachesafed.cut.document.diffs import parse_diff
from cachesafed.cut.document.entry import OutlineEntry
from cachesafed.cut.document.headings import blank_fenced_code, find_headings

_PROSE_FILE = re.compile(r"\.(?:md[xc]?|markdown|rst|adoc|tex)$", re.I)
_SOURCE_FILE = re.compile(r"[^/]\.(?!(?:te?xt|diff|patch|out|output|log)$)\w+$", re.I)

_MAX_PROSE_INDENT_FRACTION = 0.25
"""Outside fenced code, prose has a lower fraction of indented lines, and nearly all source a higher one."""

_MIN_HEADING_COUNT = 2

_MIN_TOP_LEVEL_COUNT = 100
"""With this many top-level entries, the next level of a long document's outline would not fit."""


class Outline(NamedTuple):
    entries: list[OutlineEntry]
    """Sorted, with at most one per line."""
    changed_indexes: list[int]
    """The indexes of the lines that a diff adds or removes."""
    is_top_level_only: bool = False


def build_outline(
    lines: list[str], file: str | None, printed_paths: tuple[str, ...] = (), is_long: bool = False
) -> Outline:
    diff = None if file else parse_diff(lines)
    paths = (file,) if file else printed_paths
    if paths and all(map(_PROSE_FILE.search, paths)) and not (diff and diff.entries):
        return Outline(find_headings(blank_fenced_code(lines), is_prose=True), [])
    if _SOURCE_FILE.search(file or ""):
        definitions, sections, is_top_level_only = _parse_source(lines, is_long)
        return Outline(_sort_entries(sections + definitions), [], is_top_level_only)
    diff = diff or parse_diff(lines)
    other_lines = blank_fenced_code(diff.other_lines)
    indent_flags = [line[0] in " \t" for line in other_lines if line]
    is_prose = sum(indent_flags) < _MAX_PROSE_INDENT_FRACTION * len(indent_flags)
    headings = find_headings(other_lines, is_prose)
    # Indented lists and quotations in prose are not sections. In source, a `#` heading may be a comment.
    certain_headings = [
        heading
        for heading in headings
        if is_prose or not other_lines[heading.line_index].startswith(("#", "=", "-"))
    ]
    if is_long and len(certain_headings) >= _MIN_TOP_LEVEL_COUNT:
        return Outline(_sort_entries(headings + diff.entries), diff.changed_indexes, is_top_level_only=True)
    definitions, sections, is_top_level_only = _parse_source(other_lines, is_long)
    if diff.entries or len(certain_headings) >= _MIN_HEADING_COUNT:
        sections = []
    entries = _sort_entries(sections + definitions + headings + diff.entries)
    return Outline(entries, diff.changed_indexes, is_top_level_only)


def _parse_source(lines: list[str], is_long: bool) -> tuple[list[OutlineEntry], list[OutlineEntry], bool]:
    """Return the definitions, the sections, and whether only the unindented `lines` were parsed."""
    if is_long:
        definitions, sections = find_definitions(["" if line[:1] in " \t" else line for line in lines])
        if len(definitions) >= _MIN_TOP_LEVEL_COUNT:
            return definitions, sections, True
    return *find_definitions(lines), False


def _sort_entries(entries: list[OutlineEntry]) -> list[OutlineEntry]:
    return sorted({entry.line_index: entry for entry in entries}.values())
