"""Assembles the guided cut: a notice, then an excerpt that depends on the result's kind."""

import logging
from bisect import bisect

from cachesafe.wire import Block, Source, get_text
from cachesafed.config import Budget
from cachesafed.cut import document, output
from cachesafed.cut.body import Body, Span
from cachesafed.cut.classifier import Kind
from cachesafed.cut.clipping import find_prefix_end
from cachesafed.cut.excerpt import Cut, Excerpt, ExcerptRenderer, Segment
from cachesafed.cut.notice import CutNotice
from cachesafed.cut.retrieval import NoRetrievalToolError

logger = logging.getLogger(__name__)

_TYPICAL_NOTICE_CHARS = 280
"""Excludes the paths and the excerpt's summary. A longer notice causes a second render."""

_MIN_EXCERPT_CHARS = 500
"""If the full notice leaves less than this, the brief notice is used."""


def create_guided_cut(
    content: list[Block],
    body: Body,
    kind: Kind,
    source: Source,
    original_path: str,
    budget: Budget,
    warning: str = "",
) -> Cut | None:
    """Cut `content` to `budget`, with `warning` in the notice. Return None if even a brief notice does not
    fit."""
    notice = CutNotice(get_text(content), body, source, original_path, warning)
    try:
        if kind == "document" and body.line_count <= document.MAX_LINE_COUNT:
            render_excerpt = document.create_renderer(body, source.focus)
        else:
            render_excerpt = output.create_renderer(body, budget, source.focus)
        if cut := _create_full_cut(content, notice, render_excerpt, budget.threshold_chars):
            return cut
    except NoRetrievalToolError:
        raise
    except Exception:
        logger.exception("rendering the %s excerpt failed; falling back to the brief notice", kind)
    return _create_brief_cut(content, notice, budget.threshold_chars)


def _create_full_cut(
    content: list[Block], notice: CutNotice, render_excerpt: ExcerptRenderer, max_chars: int
) -> Cut | None:
    body = notice.body
    path_chars = len(notice.original_path) + len(body.file or notice.original_path)
    fixed_chars = len(body.header + body.footer + notice.warning) + path_chars
    char_budget = max_chars - fixed_chars - _TYPICAL_NOTICE_CHARS
    # The notice's length and the excerpt's budget depend on each other, so iterate.
    while char_budget >= _MIN_EXCERPT_CHARS:
        excerpt = render_excerpt(char_budget)
        cut = assemble_cut(content, body, notice.format_full_notice(excerpt), excerpt)
        excess_chars = len(get_text(cut.content)) - max_chars
        if excess_chars <= 0:
            return cut
        char_budget -= max(excess_chars, max_chars // 50)
    return None


def _create_brief_cut(content: list[Block], notice: CutNotice, max_chars: int) -> Cut | None:
    char_budget = max_chars
    while True:
        excerpt = _render_head_and_status(notice.body, char_budget)
        cut = assemble_cut(content, notice.body, notice.format_brief_notice(excerpt), excerpt)
        excess_chars = len(get_text(cut.content)) - max_chars
        if excess_chars <= 0 or char_budget == 0:
            return cut if excess_chars <= 0 else None
        char_budget = max(char_budget - excess_chars, 0)


def _render_head_and_status(body: Body, char_budget: int) -> Excerpt:
    """Render the start of `body` within `char_budget`, and its status lines if they fit."""
    text = body.text
    tail_start = body.status_start if len(text) - body.status_start <= char_budget else len(text)
    head_end = find_prefix_end(text, min(char_budget - (len(text) - tail_start), tail_start - 1))
    if body.file is None:
        head = text[:head_end] + "…\n" if head_end > 0 else ""
    else:
        head_end = text.rfind("\n", 0, head_end) + 1
        lines = text[:head_end].split("\n")[:-1]
        head = "".join(f"{number}: {line}\n" for number, line in enumerate(lines, body.first_line))
    segments = [Segment(0, head), Segment(tail_start, text[tail_start:])]
    return Excerpt(segments, [Span(0, head_end), Span(tail_start, len(text))], Span(head_end, tail_start), "")


def assemble_cut(content: list[Block], body: Body, notice: str, excerpt: Excerpt) -> Cut:
    """Merge each run of text blocks in `content` into one, and keep the other blocks in order."""
    last_offset = max(len(body.text) - 1, 0)
    texts: list[list[str]] = [[] for _ in range(len(body.block_offsets) + 1)]
    for offset, text in ((0, body.header + notice), *excerpt.segments, (last_offset, body.footer)):
        texts[bisect(body.block_offsets, min(offset, last_offset))].append(text)
    blocks, run_index = [], 0
    for block in content:
        if block["type"] != "text":
            blocks.append(block)
            run_index += 1
        elif text := "".join(texts[run_index]):
            blocks.append({**block, "text": text})
            texts[run_index] = []
    return Cut(blocks, excerpt.omitted_span, body.find_omitted_lines(excerpt.shown_spans))
