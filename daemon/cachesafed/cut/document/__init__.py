"""Renders the excerpt of a document: its outline, and the chunks most relevant to the focus.

The budget is spent in this order: status lines and truncation notes, the first and last lines, the outline, a
diff's changed lines if all fit, and the chunks by rank. A long document (`LineIndex.is_long`) gets only a
top-level outline if that has enough entries, and is searched for fewer terms.
"""

from bisect import bisect_left
from collections import Counter
from functools import partial

from cachesafe import pluralize_count
from cachesafed.cut.body import Body, Span
from cachesafed.cut.clipping import ELLIPSIS
from cachesafed.cut.document.chunks import rank_chunks
from cachesafed.cut.document.fitting import fit_outline
from cachesafed.cut.document.line_index import LineIndex, merge_spans
from cachesafed.cut.document.outline import Outline, build_outline
from cachesafed.cut.excerpt import Excerpt, ExcerptRenderer, Segment, format_range

MAX_LINE_COUNT = 50_000
"""Parsing more lines would risk the plugin's timeout, so a longer document is cut as output."""

_END_LINE_CHARS = 200
"""For the first line, which identifies the document, and the last, which ends its last entry."""

_MIN_VERBOSE_CHARS = 1200
"""Below this budget, the summary is shortened to leave more for the document."""

_MIN_CHUNK_CHARS = 80


def create_renderer(body: Body, focus: str) -> ExcerptRenderer:
    document = LineIndex(body)
    outline = build_outline(document.normalized_lines, body.file, body.printed_paths or (), document.is_long)
    return partial(_render_excerpt, document, outline, rank_chunks(document, outline.entries, focus))


class _SpanSelection:
    """The selected spans and the remaining character budget."""

    def __init__(self, document: LineIndex, char_budget: int) -> None:
        self.document, self.char_budget = document, char_budget
        self.spans: list[Span] = []

    def add_spans(self, spans: list[Span]) -> bool:
        """Select all of `spans`, or none if they do not fit. Overlap with selected spans costs nothing."""
        spans = [span for span in spans if span.start < span.end]
        if not spans:
            return False
        window, new_spans, cost = self._plan_merge(spans)
        if cost > self.char_budget:
            return False
        self.spans[window] = new_spans
        self.char_budget -= cost
        return True

    def can_fit(self, span: Span) -> bool:
        return self._plan_merge([span])[2] <= self.char_budget

    def _plan_merge(self, spans: list[Span]) -> tuple[slice, list[Span], int]:
        """Return the slice of `self.spans` to replace, its replacement, and the cost in characters."""
        first = max(bisect_left(self.spans, (min(spans).start,)) - 1, 0)
        window = slice(first, bisect_left(self.spans, (max(span.end for span in spans) + 1,)))
        old_spans = self.spans[window]
        new_spans = merge_spans(old_spans + spans)
        measure_span = self.document.measure_span
        return window, new_spans, sum(map(measure_span, new_spans)) - sum(map(measure_span, old_spans))

    def add_prefix(self, span: Span) -> None:
        """Select the leading lines of `span` that fit, or a prefix of its first line."""
        document = self.document
        end = min(span.end, span.start + self.char_budget)
        while end > span.start:
            line_start = document.line_starts[document.find_line_index(end)]
            end = line_start if line_start > span.start else end
            prefix = Span(span.start, end)
            if end - span.start < _MIN_CHUNK_CHARS or self.add_spans(document.split_showable(prefix)):
                return
            end -= 1 if line_start > span.start else _MIN_CHUNK_CHARS


def _render_excerpt(document: LineIndex, outline: Outline, chunks: list[Span], char_budget: int) -> Excerpt:
    body, is_terse = document.body, char_budget < _MIN_VERBOSE_CHARS
    status = Segment(body.status_start, body.text[body.status_start :])
    hint = "For the rest," if is_terse else _format_retrieval_hint(document, outline)
    total_counts = Counter(entry.noun for entry in outline.entries)
    format_contents = partial(_format_contents, outline, total_counts)
    # The summary is longest when the outline lacks one entry of each category.
    contents = format_contents(total_counts - Counter(total_counts.keys()), len(outline.changed_indexes))
    longest_summary = _format_summary(document, None, contents, is_terse)
    selection = _SpanSelection(document, char_budget - len(longest_summary) - len(hint) - len(status.text))

    for note in body.truncation_note_spans:
        selection.add_spans([Span(note.start, min(note.end, len(document.text)))])
    for index in (0, len(document.normalized_lines) - 1):
        start, end = document.get_line_span(index)
        selection.add_spans(document.split_showable(Span(start, min(end, start + _END_LINE_CHARS))))
    fitted = fit_outline(document, outline.entries, selection.char_budget)
    selection.add_spans(fitted.spans)
    changed_indexes = outline.changed_indexes if len(outline.changed_indexes) < selection.char_budget else []
    line_spans = map(document.get_line_span, changed_indexes)
    changed_spans = [span for span in line_spans if not document.has_armor_overlap(span)]
    changed_count = len(changed_spans) if selection.add_spans(changed_spans) else 0
    has_chunk = False
    for chunk in chunks:
        if selection.char_budget < _MIN_CHUNK_CHARS:
            break
        can_fit = chunk.end - chunk.start <= char_budget and selection.can_fit(chunk)
        if can_fit and selection.add_spans(document.split_showable(chunk)):
            has_chunk = True
        elif not has_chunk:
            selection.add_prefix(chunk)

    omitted_span = _find_omitted_span(document, selection.spans)
    shown_counts = Counter(entry.noun for entry, span in zip(*fitted, strict=True) if span.start < span.end)
    summary = _format_summary(document, omitted_span, format_contents(shown_counts, changed_count), is_terse)
    shown_spans = [*selection.spans, Span(body.status_start, len(body.text))]
    segments = [*document.render_segments(selection.spans), status]
    return Excerpt(segments, shown_spans, omitted_span, summary, hint)


def _find_omitted_span(document: LineIndex, spans: list[Span]) -> Span:
    text_end = len(document.text)
    if document.is_colored or not spans:
        return Span(0, text_end)
    start = spans[0].end if spans[0].start == 0 else 0
    return Span(start, max(spans[-1].start if spans[-1].end == text_end else text_end, start))


def _format_contents(outline: Outline, totals: Counter[str], shown: Counter[str], changed_count: int) -> str:
    """Describe the outline, given the entry counts by noun in `totals` and `shown`."""
    counts = ", ".join(
        pluralize_count(count, noun)
        if shown[noun] == count
        else f"{shown[noun]:,} of {pluralize_count(count, noun)}"
        for noun, count in totals.items()
        if noun
    )
    title = "a map" if shown == totals else "a partial map, outer levels first"
    title = "a partial map, outer levels only" if outline.is_top_level_only else title
    changes = f"{pluralize_count(changed_count, 'changed line')}, " if changed_count else ""
    return f"{title} ({counts}), {changes}" if counts else changes


def _format_summary(document: LineIndex, omitted_span: Span | None, contents: str, is_terse: bool) -> str:
    """Format the notice's summary. If `omitted_span` is None, return the longest possible one."""
    body = document.body
    last_line = body.first_line + body.line_count - 1
    first, last = last_line, last_line + 1
    if omitted_span:
        first, last = body.get_line_number(omitted_span.start), body.get_line_number(omitted_span.end - 1)
    missing = f"Missing: {format_range('line', first, last)}, except what is below"
    if omitted_span and omitted_span.start == omitted_span.end:
        sentences = ["Every line is below."]
    elif is_terse:
        sentences = [f"{missing}."]
    else:
        sentences = [
            f"{missing}: {contents}{'and ' if contents else ''}excerpts.",
            f"A jump in the numbers is a gap, {ELLIPSIS} marks a clipped line, and absence proves nothing.",
        ]
    if document.is_numbered and not is_terse:
        sentences.append("Below, lines keep the command's numbers; this notice counts the original's.")
    if body.truncation_note_spans:
        sentences.append("This contains another tool's truncation note; the numbers count only this result.")
    if document.is_colored and not is_terse:
        sentences.append("Colour codes are left out.")
    return " ".join(sentences)


def _format_retrieval_hint(document: LineIndex, outline: Outline) -> str:
    target = "the file" if document.body.file or document.is_numbered else "the saved original"
    extent = "around the line that grep finds"
    if outline.entries:
        extent = "from its line in the map to the next entry"
    full_read_hint = "To see everything, as for a review, do not go part by part:"
    return f"For one part, read {target} once, {extent}. {full_read_hint}"
