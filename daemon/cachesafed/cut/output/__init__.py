"""Renders the excerpt of output: logs, test runs, listings, search hits and data.

If the text fits after `normalization`, all of it is shown. Otherwise `line_analysis` classifies its `lines`,
`selection` runs the `selectors` in the order of `ranking`, and `omission_summary` describes the other lines.
"""

import re
from functools import cache

from cachesafe import pluralize_count
from cachesafed.config import Budget
from cachesafed.cut.body import Body, Span
from cachesafed.cut.classifier import LOG_FILE
from cachesafed.cut.excerpt import Excerpt, ExcerptRenderer, Segment
from cachesafed.cut.output.line_analysis import LineAnalysis
from cachesafed.cut.output.lines import OutputLines
from cachesafed.cut.output.normalization import STRIP_PROGRESS, NormalizedText, normalize_text, unindent_json
from cachesafed.cut.output.omission_summary import OmissionSummary
from cachesafed.cut.output.render import format_line_range, render_lines
from cachesafed.cut.output.selection import select_lines

_MAX_COMPRESSION_RATIO = 8
"""Indentation is rarely over 7/8 of a text, so a text this many times the budget is not parsed."""

_LINE = re.compile(r".*\n|.+")

_RESERVED_CHARS = 130
"""Reserved for the sentence on the omitted range and for the retrieval hint."""


def create_renderer(body: Body, budget: Budget, focus: str) -> ExcerptRenderer:
    # A file's lines may be copied into an edit, so they are not normalized.
    normalized = NormalizedText(body.text, []) if body.file else normalize_text(body.text, _is_editable(body))
    analyze_lines = cache(lambda: LineAnalysis(OutputLines(body, normalized), budget.threshold_chars, focus))
    return lambda char_budget: (
        _render_all_lines(body, normalized, char_budget)
        or _render_selection(analyze_lines(), budget, char_budget)
    )


def _is_editable(body: Body) -> bool:
    """Whether the command printed a file other than a log, whose paths and indentation must be kept."""
    return any(not LOG_FILE.search(path) for path in body.printed_paths or ())


def _render_all_lines(body: Body, normalized: NormalizedText, char_budget: int) -> Excerpt | None:
    if body.file or body.block_offsets or len(normalized.text) > _MAX_COMPRESSION_RATIO * char_budget:
        return None
    # Stripping indentation removes only spaces and tabs, which bounds the result's length.
    if len(normalized.text) - normalized.text.count(" ") - normalized.text.count("\t") > char_budget:
        return None
    for candidate in (normalized,) if _is_editable(body) else (normalized, unindent_json(normalized)):
        summary = "\n".join(["Every line is shown.", *_format_remarks(body, candidate)])
        shown_spans = _exclude_progress_lines(body, candidate, [Span(0, len(body.text))])
        omitted_span = _find_omitted_span(body, candidate, [])
        excerpt = Excerpt([Segment(0, candidate.text)], shown_spans, omitted_span, summary)
        if excerpt.char_count <= char_budget:
            return excerpt
    return None


def _render_selection(analysis: LineAnalysis, budget: Budget, char_budget: int) -> Excerpt:
    lines, body = analysis.output, analysis.output.body
    remarks = _format_remarks(body, lines.normalized)
    line_budget = char_budget - _RESERVED_CHARS - len("\n".join(remarks))
    omissions = OmissionSummary(analysis, line_budget)
    line_limits = select_lines(analysis, budget, line_budget - omissions.estimate_chars())
    clipped = {index for index, max_chars in line_limits.items() if lines.clip_line(index, max_chars)}
    omitted_indexes = [index for index in range(len(lines)) if index not in line_limits or index in clipped]
    if not omitted_indexes:
        summary, omitted_spans = ["Every line is shown.", *remarks], []
    else:
        first, last = omitted_indexes[0], omitted_indexes[-1]
        shown_count = sum(first <= index <= last for index in line_limits)
        shown_text = f", except {pluralize_count(shown_count, lines.noun)} below" if shown_count else ""
        clipped_text = f" ({len(clipped):,} clipped at …)" if clipped else ""
        sentence = f"Missing: {format_line_range(lines, first, last + 1)}{shown_text}{clipped_text}."
        summary = [sentence, *remarks, omissions.format_summary(line_limits, clipped)]
        omitted_spans = [lines.get_span(first), lines.get_span(last)]
    hint = f"Only if you need what is missing, grep {'the file' if body.file else 'the original'}, or"
    spans = [lines.get_span(index) for index in sorted(line_limits.keys() - clipped)]
    shown_spans = _exclude_progress_lines(body, lines.normalized, spans)
    omitted_span = _find_omitted_span(body, lines.normalized, omitted_spans)
    segments = render_lines(analysis, line_limits, budget)
    return Excerpt(segments, shown_spans, omitted_span, "\n".join(summary), hint)


def _exclude_progress_lines(body: Body, normalized: NormalizedText, spans: list[Span]) -> list[Span]:
    """Return `spans` without the lines from which progress updates were removed."""
    if STRIP_PROGRESS not in normalized.transforms:
        return spans
    lines = (match for span in spans for match in _LINE.finditer(body.text, *span))
    # A far longer line must have lost updates, and stripping it again would double the time.
    short_lines = (line for line in lines if len(line[0]) <= _MAX_COMPRESSION_RATIO * len(normalized.text))
    return [Span(*line.span()) for line in short_lines if STRIP_PROGRESS.apply(line[0]) == line[0]]


def _format_remarks(body: Body, normalized: NormalizedText) -> list[str]:
    descriptions = "; ".join(transform.description for transform in normalized.transforms)
    remarks = [f"Folded away: {descriptions}."] if descriptions else []
    if body.truncation_note_spans:
        remarks.append("The output contains another tool's truncation note.")
    return remarks


def _find_omitted_span(body: Body, normalized: NormalizedText, omitted_spans: list[Span]) -> Span:
    """Return the span that covers `omitted_spans` and any progress updates removed before or after them."""
    text, has_removed_updates = body.text, STRIP_PROGRESS in normalized.transforms
    if not omitted_spans:
        return Span(0, len(text) if has_removed_updates else 0)
    start, end = omitted_spans[0].start, omitted_spans[-1].end
    if has_removed_updates:
        start = start if STRIP_PROGRESS.apply(text[:start]) == text[:start] else 0
        end = end if STRIP_PROGRESS.apply(text[end:]) == text[end:] else len(text)
    return Span(start, end)
