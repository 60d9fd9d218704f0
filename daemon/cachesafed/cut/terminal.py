"""Removes terminal escape sequences. Line feeds are kept, so line numbers stay valid."""

import re
from collections.abc import Iterator

# Quantifiers are possessive or bounded, so unterminated sequences take linear time. No match spans lines.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\r\n]{0,2048}+(?:\x07|\x1b\\)|\([A-Z0-9])")
_STYLE = re.compile(r"\x1b(?:\[(?:[\d;:]*+[mK]|\?25[hl])|\][^\x07\x1b\r\n]{0,2048}+(?:\x07|\x1b\\)|\(B)")
"""Excludes cursor movement, which positions text in a column or overwrites it."""
_COLORED_HUNK_HEADER = re.compile(r"\x1b\[[\d;]++m@@ -\d")
_COLORED_DIFF_MARKER = re.compile(r"\n\x1b\[[\d;]*?3[12]m[-+]")
_ADJACENT_CHANGES = re.compile(r"\x1b\[31m[^\x1b\n]*+(?<=\w)\x1b\[(?:0|39)?m\x1b\[32m\w")
_OVERWRITE = re.compile(r"\r[^\r\n]")

_CHUNK_CHARS = 256 * 1024
"""Bounds how long one regex call holds the GIL and blocks other clients."""


def strip_escapes(text: str) -> str:
    if "\x1b" not in text:
        return text
    # An unterminated sequence loses only its ESC character.
    return "".join([_ESCAPE.sub("", chunk).replace("\x1b", "") for chunk in _split_chunks(text)])


def strip_styles(text: str) -> str:
    """Remove only style sequences from `text`, for display. `strip_escapes` is for analysis."""
    return "".join([_STYLE.sub("", chunk) for chunk in _split_chunks(text)]) if "\x1b" in text else text


def is_color_diff(text: str) -> bool:
    """Whether only color distinguishes removed from added text, as in `git diff --color-words`."""
    if "\x1b" not in text:
        return False
    has_unmarked_hunks = _COLORED_HUNK_HEADER.search(text) and not _COLORED_DIFF_MARKER.search(text)
    return bool(has_unmarked_hunks or _ADJACENT_CHANGES.search(text))


def has_overwritten_text(text: str) -> bool:
    return "\r" in text and _OVERWRITE.search(text) is not None


def _split_chunks(text: str) -> Iterator[str]:
    start = 0
    while (end := text.find("\x1b[", start + _CHUNK_CHARS)) >= 0:
        yield text[start:end]
        start = end
    yield text[start:]
