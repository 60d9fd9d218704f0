"""Locates armored blocks: PEM, PGP and SSH2 data between a BEGIN and an END marker.

A secret filter matches such a block as a whole, and may miss it once lines are omitted or numbered. So an
excerpt includes no part of one. The search ignores lines, which covers prefixes and JSON escapes.
"""

import re

from cachesafed.cut.body import Span

_STYLES = r"(?:\x1b\[[\d;]*+[mK])*+"
MARKER = re.compile(rf"----(?:-| (?=\w+ SSH2)){_STYLES}(?:(?P<begin>BEGIN)|END){_STYLES} [^\n-]{{0,80}}+-*+")

_MAX_PAIR_CHARS = 20_000
"""Markers further apart are treated as unpaired, so that two mentions do not hide a whole file."""

_PAYLOAD = re.compile(
    r"(?:(?s:.){0,300}?[A-Za-z0-9+/=]{32,}+)++[^\n]{0,100}+(?:\n[^\n]{0,200}+)?",
)
"""Base64 runs separated by headers or line prefixes, then one line that may be shorter."""


def find_armored_blocks(text: str) -> list[Span]:
    """Return ordered, disjoint spans. An unpaired marker's span includes the base64 data next to it."""
    if "BEGIN" not in text and "END" not in text:
        return []
    markers = list(MARKER.finditer(text))
    blocks: list[Span] = []
    open_starts: list[int] = []
    for index, marker in enumerate(markers):
        start, end = marker.span()
        if marker["begin"]:
            open_starts.append(start)
            limit = markers[index + 1].start() if index + 1 < len(markers) else len(text)
            payload = _PAYLOAD.match(text, end, limit)
            end = payload.end() if payload else end
        else:
            paired_starts = [offset for offset in open_starts if start - offset <= _MAX_PAIR_CHARS]
            open_starts.clear()
            if paired_starts:
                start = paired_starts[0]
            elif payload := _PAYLOAD.match(text[blocks[-1].end if blocks else 0 : start][::-1]):
                start -= payload.end()
        while blocks and blocks[-1].end >= start:
            start = min(start, blocks.pop().start)
        blocks.append(Span(start, end))
    return blocks
