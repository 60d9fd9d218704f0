"""Selects the lines that hold a word of the focus which is rare in the output."""

import re
from collections.abc import Iterator
from itertools import islice

from cachesafed.config import Budget
from cachesafed.cut.output.line_analysis import LineAnalysis
from cachesafed.cut.output.selectors.errors import interleave_groups

_MAX_MATCH_COUNT = 5
_MAX_TERM_COUNT = 40
_MAX_SEARCHED_CHARS = 16_000_000
"""Each term costs one pass over the output, so a long one is searched for fewer terms."""

_TERM = re.compile(r"[a-z0-9][a-z0-9_.+-]{1,80}[a-z0-9+]|[^\W\x00-\x7f]{2,20}")
_IDENTIFIER = re.compile(r"[\d_.+-]")

# What may precede and follow a term, from strict to loose: a whole cell, a whole word, the start of a word.
_CELL = r"(?<![^\s,;\"=|]{0})(?=  |[\t,;\":|]|\r?$)"
_WORD = r"(?<![\w-]{0})(?![\w-])"
_PREFIX = r"(?<![^\W_]{0})"


def select_focus_lines(analysis: LineAnalysis, _: Budget) -> Iterator[int]:
    """Select by the loosest match that is still rare, identifiers first. A plain word must be a cell."""
    words = _TERM.findall(analysis.focus.lower())
    # The user's request is at the start of the focus, and the model's latest words are at its end.
    terms = sorted(
        dict.fromkeys(interleave_groups([words, words[::-1]])), key=lambda term: not _IDENTIFIER.search(term)
    )
    text = "\n".join(analysis.lines).lower() if terms else "\n"
    for term in terms[: min(_MAX_TERM_COUNT, _MAX_SEARCHED_CHARS // len(text))]:
        if term not in text:
            continue
        escaped = re.escape(term)
        for context in (_PREFIX, _WORD, _CELL) if _IDENTIFIER.search(term) else (_CELL,):
            matches = re.finditer(escaped + context.format(escaped), text, re.MULTILINE)
            offsets = [match.start() for match in islice(matches, _MAX_MATCH_COUNT + 1)]
            if len(offsets) <= _MAX_MATCH_COUNT:
                yield from (text.count("\n", 0, offset) for offset in offsets)
                break
