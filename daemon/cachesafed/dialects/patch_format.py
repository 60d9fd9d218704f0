"""The `*** Begin Patch` format of `apply_patch` tools."""

import re

TARGET_PATTERN = r"^\*\*\* (?:Add File|Move to):[ \t]*(.*\S)"
"""A header that replaces any file at its path. The plugin evaluates this pattern too."""

_REPLACEMENT = re.compile(rf"{TARGET_PATTERN}.*((?:\n\+.*)*)", re.MULTILINE)


def list_replaced_files(patch: str) -> list[tuple[str, str]]:
    """Return the path and the added text of each file that `patch` adds, or moves another file onto."""
    return [(path, added.replace("\n+", "\n")) for path, added in _REPLACEMENT.findall(patch)]
