"""Fits an outline into a character budget, preferring completeness to detail.

Entries are full lines if that leaves budget for chunks. Otherwise they are clipped after their names, then
also before them. If the names alone exceed the budget, the deepest levels are dropped, and the last remaining
level is sampled evenly.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from cachesafed.cut.body import Span
from cachesafed.cut.document.entry import OutlineEntry
from cachesafed.cut.document.line_index import LineIndex

_WIDTHS = (0, 60, 100, 160)
"""The candidate widths of an entry's line. The name is shown in full at any width."""

_MAX_NAME_CHARS = 100
_MIN_CLIP_CHARS = len("### ")

_MAX_DETAIL_FRACTION = 0.67
"""The maximum fraction of the budget for an outline that shows more than names."""

_PARTIAL_LEVEL_FRACTION = 0.75
"""The fraction of the remaining budget for a level that does not fit in full."""

_MIN_ENTRY_CHARS = len("1: a\n")


class FittedOutline(NamedTuple):
    entries: list[OutlineEntry]
    spans: list[Span]


def fit_outline(document: LineIndex, entries: list[OutlineEntry], char_budget: int) -> FittedOutline:
    get_name_span = cache(partial(_find_name_span, document))
    if document.armored_blocks:
        is_hidden = document.has_armor_overlap
        entries = [entry for entry in entries if not is_hidden(document.get_line_span(entry.line_index))]
    if len(entries) * _MIN_ENTRY_CHARS <= char_budget:
        widest_spans = None
        for width in _WIDTHS:
            spans = [_clip_entry(document, entry, get_name_span(entry), width) for entry in entries]
            if sum(map(document.measure_span, spans)) > char_budget * (_MAX_DETAIL_FRACTION if width else 1):
                break
            widest_spans = spans
        if widest_spans is not None:
            return FittedOutline(entries, widest_spans)
    fitted = FittedOutline([], [])
    sample_entries = partial(_sample_entries, document, get_name_span)
    for level in sorted({entry.level for entry in entries}):
        level_entries = [entry for entry in entries if entry.level == level]
        selected = sample_entries(level_entries, char_budget)
        if len(selected.entries) < len(level_entries):
            selected = sample_entries(level_entries, int(char_budget * _PARTIAL_LEVEL_FRACTION))
        fitted = FittedOutline(fitted.entries + selected.entries, fitted.spans + selected.spans)
        char_budget -= sum(map(document.measure_span, selected.spans))
        if len(selected.entries) < len(level_entries):
            break
    return fitted


def _sample_entries(
    document: LineIndex,
    get_name_span: Callable[[OutlineEntry], Span],
    entries: list[OutlineEntry],
    char_budget: int,
) -> FittedOutline:
    """Select as many evenly spaced `entries` as fit `char_budget` when only their names are shown."""
    count = min(len(entries), char_budget // _MIN_ENTRY_CHARS)
    while count > 0:
        selected = [entries[index * len(entries) // count] for index in range(count)]
        spans = [get_name_span(entry) for entry in selected]
        char_count = sum(map(document.measure_span, spans))
        if char_count <= char_budget:
            return FittedOutline(selected, spans)
        count = count * char_budget // char_count
    return FittedOutline([], [])


def _clip_entry(document: LineIndex, entry: OutlineEntry, name: Span, width: int) -> Span:
    start = document.get_text_start(entry.line_index)
    span = _align_entry(document, entry.line_index, start, max(name.end, start + width))
    return Span(span.start, name.end) if name.end >= start + width and name.start < name.end else span


def _find_name_span(document: LineIndex, entry: OutlineEntry) -> Span:
    index, name = entry.line_index, entry.name[:_MAX_NAME_CHARS]
    text_start, line_end = document.get_text_start(index), document.line_starts[index + 1]
    # A diff header has the old path first and the new path second.
    search = document.text.rfind if entry.noun == "file" else document.text.find
    start = search(name, text_start, line_end) if name else -1
    if start < 0:  # The name contains color codes.
        return _align_entry(document, index, text_start, text_start + _MAX_NAME_CHARS)
    end = start + len(name)
    has_parameters = document.text.startswith("(", end)
    span = _align_entry(document, index, start, end + has_parameters)
    # A defined identifier is a complete token, so clipping after it exposes no partial value.
    is_identifier = (
        entry.noun == "definition" and name.isidentifier() and document.text[end : end + 1] in "( "
    )
    if is_identifier and span.start < span.end and line_end - end - has_parameters > _MIN_CLIP_CHARS:
        return Span(span.start, end + has_parameters)
    return span


def _align_entry(document: LineIndex, index: int, start: int, end: int) -> Span:
    """Align `start` and `end` to boundaries, or to the line's ends if those are near. Empty if there are
    none."""
    line_start, line_end = document.line_starts[index], document.line_starts[index + 1]
    text_start = document.get_text_start(index)
    start = line_start if start - text_start <= _MIN_CLIP_CHARS else start
    span = Span(start, line_end if line_end - end <= _MIN_CLIP_CHARS else end)
    start, end = document.align_span(span, extend=True)
    if start == end:
        start, end = document.align_span(span)
    if start == end:
        return Span(start, end)
    return Span(line_start if start <= text_start else start, line_end if line_end - end == 1 else end)
