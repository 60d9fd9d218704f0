"""The types that the `document` and `output` renderers return and that `guided` assembles."""

from collections.abc import Callable
from typing import NamedTuple

from cachesafe.wire import Block
from cachesafed.cut.body import Span


class Cut(NamedTuple):
    content: list[Block]
    omitted_span: Span
    """The span of the body that the retrieval call covers: from the first omitted character to the last."""
    omitted: list[tuple[int, int]]
    """The inclusive ranges of lines, in the body's numbering, that are missing, clipped or lack progress
    updates. A line that lost only color codes, a path prefix or JSON indentation is not omitted."""


class Segment(NamedTuple):
    offset: int
    """The offset in the body, which orders the segment relative to non-text blocks."""
    text: str


class Excerpt(NamedTuple):
    segments: list[Segment]
    """Sorted by offset. For a file read, each line is `N: text` and ends with a line feed."""
    shown_spans: list[Span]
    """The sorted, disjoint spans of the body that the cut shows."""
    omitted_span: Span
    summary_text: str
    """The notice's description of what is shown and what is omitted."""
    retrieval_hint: str = "For the rest,"
    """The notice's text before the retrieval call, on the same line."""

    @property
    def char_count(self) -> int:
        return len(self.summary_text + self.retrieval_hint) + sum(len(text) for _, text in self.segments)


type ExcerptRenderer = Callable[[int], Excerpt]
"""Renders an excerpt for a character budget. If the cut is too long, it is called again with a lower one."""


def format_range(unit: str, first: int, last: int) -> str:
    return f"{unit} {first}" if first == last else f"{unit}s {first}-{last}"
