"""The entry type that every outline parser returns."""

import re
from typing import NamedTuple


class OutlineEntry(NamedTuple):
    line_index: int
    level: int
    """If the outline does not fit, the highest levels are dropped first."""
    name: str
    """The substring that identifies the line when the rest is clipped."""
    noun: str
    """The category under which the notice counts the entry."""


def get_matched_name(match: re.Match[str]) -> str:
    return match[match.lastindex or 0]
