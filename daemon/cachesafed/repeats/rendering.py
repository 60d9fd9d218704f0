"""Renders a repeat: its notice, a marker for each run, and every other line."""

import re
from itertools import accumulate
from string import ascii_uppercase

from cachesafe.wire import FirstPass, get_text
from cachesafed.cut.body import Body, Span
from cachesafed.cut.excerpt import Cut, Excerpt, Segment
from cachesafed.cut.guided import assemble_cut
from cachesafed.cut.notice import REPEAT_PREFIX
from cachesafed.dialects import get_source_dialect
from cachesafed.dialects.dialect import quote_json
from cachesafed.repeats.history import ShownText
from cachesafed.repeats.matching import Run

ANCHOR_LINE_COUNT = 2
"""Shown at each end of a run, so that the model can locate it in a source without counting lines."""

MIN_OMITTED_CHARS = 150
"""Per marker. A shorter run saves too little for the look-up that it costs the model."""

MAX_SIZE_FRACTION = 0.7
"""A repeat is used only if it is at most this fraction of the result."""

_MARKER = re.compile(r"^\[lines \d+-\d+ unchanged", re.MULTILINE)


def render_repeat(
    call: FirstPass,
    body: Body,
    lines: list[str],
    runs: list[Run],
    sources: list[ShownText],
    original_path: str,
    warning: str,
) -> Cut | None:
    """Replace `runs` of `lines` by markers. Return None if that saves too little or would be ambiguous."""
    offsets = [0, *accumulate(map(len, lines))]
    runs = [_exclude_anchors(run, len(lines), sources[run.source_index].lines.line_count) for run in runs]
    runs = [run for run in runs if offsets[run.end] - offsets[run.start] >= MIN_OMITTED_CHARS]
    if not runs or (body.file is None and _MARKER.search(body.text)):
        return None
    letters = dict(zip(dict.fromkeys(run.source_index for run in runs), ascii_uppercase, strict=False))
    segments, shown_spans, start = list[Segment](), list[Span](), 0
    for run in [*runs, Run(len(lines), 0, 0, 0)]:
        for index in range(start, run.start):
            number = "" if body.file is None else f"{body.first_line + index}: "
            segments.append(Segment(offsets[index], number + lines[index]))
        shown_spans.append(Span(offsets[start], offsets[run.start]))
        if run.line_count:
            letter = letters[run.source_index] if len(letters) > 1 else ""
            marker = _format_marker(run, body.first_line, sources[run.source_index].first_line, letter)
            segments.append(Segment(offsets[run.start], marker))
        start = run.end
    used_sources = {letter: sources[index] for index, letter in letters.items()}
    notice = _format_notice(call, body, used_sources, original_path, warning)
    excerpt = Excerpt(segments, shown_spans, Span(offsets[runs[0].start], offsets[runs[-1].end]), "")
    cut = assemble_cut(call.content, body, notice, excerpt)
    return cut if len(get_text(cut.content)) <= MAX_SIZE_FRACTION * len(get_text(call.content)) else None


def _exclude_anchors(run: Run, line_count: int, source_line_count: int) -> Run:
    """Shorten `run` at each end that is not also an end of both the result and the source."""
    head = 0 if run.start == run.source_start == 0 else ANCHOR_LINE_COUNT
    is_at_end = run.end == line_count and run.source_start + run.line_count == source_line_count
    tail = 0 if is_at_end else ANCHOR_LINE_COUNT
    return Run(run.start + head, run.line_count - head - tail, run.source_index, run.source_start + head)


def _format_marker(run: Run, first_line: int, source_first_line: int, letter: str) -> str:
    lines, source_lines = (
        f"lines {first}-{first + run.line_count - 1}"
        for first in (first_line + run.start, source_first_line + run.source_start)
    )
    if letter:
        return f"[{lines} unchanged; they were {source_lines} of {letter}]\n"
    return f"[{lines} unchanged{'' if lines == source_lines else f'; they were {source_lines}'}]\n"


def _format_notice(
    call: FirstPass, body: Body, sources: dict[str, ShownText], original_path: str, warning: str
) -> str:
    text = get_text(call.content)
    references = " or ".join(
        (f"({letter}) " if len(sources) > 1 else "") + source.name.format_reference()
        for letter, source in sources.items()
    )
    has_output = body.file is None or not all(source.name.is_file for source in sources.values())
    sentences = [
        f"{REPEAT_PREFIX} result: {len(text):,} characters. The lines marked unchanged are exactly as in",
        f"{references} above (before this step, not counting REPEATED results). All other lines are shown",
        f"here. All {body.line_count:,} lines were compared just now.",
        "An output's lines are counted from its own start." if has_output else None,
        get_source_dialect(call).get_notice_warning(call, text),
        # Running a command again may have side effects.
        f"To get the full text again, {'' if body.file else 'read the saved original, or '}repeat this call",
        "in your next step.",
    ]
    lines = [" ".join(filter(None, sentences)), warning, f"Saved original: {quote_json(original_path)}"]
    return "\n".join(filter(None, lines)) + "]\n"
