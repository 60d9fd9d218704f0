"""Detects a cut result in a log, and parses the original's path and size from its notice."""

import re
from pathlib import Path
from typing import NamedTuple

from cachesafed.api import DIGEST_CHARS, NOTICE_PATTERN, REPEAT_PREFIX

_MAX_WRAPPER_CHARS = 4200
"""The maximum offset of a notice: only a harness's wrapper, which contains a path, can precede it."""

_MAX_NOTICE_CHARS = 9000
_ORIGINAL_NAME_PATTERN = re.compile(rf"/originals/([0-9a-f]{{{DIGEST_CHARS}}})\.txt")
_SIZE_PATTERN = re.compile(r"(\d[\d,]{0,14}) characters")


class ParsedNotice(NamedTuple):
    original_path: Path
    original_chars: int | None
    is_repeat: bool


def parse_notice(text: str) -> ParsedNotice | None:
    """Parse the notice at the start of the result `text`. Return None if there is none."""
    prefix_match = NOTICE_PATTERN.search(text, 0, _MAX_WRAPPER_CHARS)
    if not prefix_match:
        return None
    start, end = prefix_match.end(), prefix_match.end() + _MAX_NOTICE_CHARS
    # A template may quote the path of another original before this line.
    start = max(text.find("\nSaved original: ", start, end), start)
    if not (name_match := _ORIGINAL_NAME_PATTERN.search(text, start, end)):
        return None
    path = text[text.rfind('"', 0, name_match.start()) + 1 : name_match.end()]
    first_line = text[prefix_match.end() : name_match.start()].partition("\n")[0]
    # The notice first quotes the tool call, which may contain any text, so ignore quoted strings.
    size_match = _SIZE_PATTERN.search(re.sub(r'"(?:[^"\\]|\\.)*"', "", first_line))
    original_chars = int(size_match[1].replace(",", "")) if size_match else None
    return ParsedNotice(Path(path), original_chars, prefix_match[0] == REPEAT_PREFIX)
