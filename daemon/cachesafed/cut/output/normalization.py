"""Shortens output without changing the meaning of what remains. Line feeds, and so line numbers, are kept."""

import json
import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from cachesafed.cut.clipping import FILE_PATH
from cachesafed.cut.output.names import HIT, SAME_FILE
from cachesafed.cut.output.patterns import ERROR_LEVELS, classify_lines
from cachesafed.cut.terminal import has_overwritten_text, is_color_diff, strip_escapes, strip_styles
from cachesafed.dialects.dialect import quote_json

PREFIX_MARK = "…/"

_MIN_PREFIX_CHARS = 24
_MIN_SAVED_FRACTION = 0.2
"""The model must reassemble a shortened path, so the prefix has to save this fraction of the text."""

_WINDOW_COUNT = 8
_WINDOW_CHARS = 1500
_MIN_HIT_FRACTION = 0.8

_PROGRESS_SEARCH_CHARS = 1000

_PERCENTAGE = r"\d ?%"
_RATIO = r"(?<![\d/])\d++/\d++(?!/)"
_BYTE_SIZE = r"\d ?[kKMG]i?B\b|\d[kM] "
_BAR_OR_SPINNER = r"[#=.]{4}|[█━⠀-⣿]|\r[|/\\-][ \r]|\r {8}"
_ERASE_LINE = r"\x1b\[[02]?K"
_REPEATED_PREFIX = r"(?:^|\r)([^\r\d]{16})[^\r]*+\r\1"
_PROGRESS = re.compile(
    "|".join((_PERCENTAGE, _RATIO, _BYTE_SIZE, _BAR_OR_SPINNER, _ERASE_LINE, _REPEATED_PREFIX))
)
_TWO_FIELDS = re.compile(r"(?:[^,;\t\r\x1b]*+[,;\t](?! )){2}")
_BACKSPACES = re.compile(r"(?<![^\r\x08])([^\r\x08]++)(\x08{4,}+)")
"""Some programs return to the start of a progress update with backspaces, not a carriage return."""
_NON_LETTERS = re.compile(r"[^\r\w]++|[\d_]++")

_DIRECTORY = re.compile(r"\n([\w.~@-]{0,80}+/[^\s:]{0,200}/)")
_HIT_SUFFIX = re.compile(r"[-:]\d++[-:](?!(?:\d++:)? \S)")
"""Follows the path in a search hit. A compiler diagnostic has one space there, and keeps its path."""

_COLUMN_GAP = re.compile(r"[^\s:-] {2,}+\S")
_JSON = re.compile(r'\s*+[\[{][\s\[{]*+"')
_INDENTATION = re.compile(r'\n[ \t]++(?=["\[\]{}\d-])')


class Transform(NamedTuple):
    apply: Callable[[str], str]
    """Accepts any run of complete lines."""
    description: str
    """The notice's description of what the transform removes."""


class NormalizedText(NamedTuple):
    text: str
    transforms: list[Transform]
    """The transforms that shortened the text."""

    def apply_transforms(self, *transforms: Transform) -> NormalizedText:
        text, applied = self.text, list(self.transforms)
        for transform in transforms:
            if len(shorter := transform.apply(text)) < len(text):
                text = shorter
                applied.append(transform)
        return NormalizedText(text, applied)

    def normalize_slice(self, original: str) -> str:
        for transform in self.transforms:
            original = transform.apply(original)
        return original


def normalize_text(text: str, keeps_paths: bool) -> NormalizedText:
    """Remove progress updates, color codes and, unless `keeps_paths`, repeated paths from `text`."""
    normalized = NormalizedText(text, []).apply_transforms(STRIP_PROGRESS)
    if not is_color_diff(text):
        normalized = normalized.apply_transforms(STRIP_COLORS)
    # A shorter path would shift the columns, and a literal ellipsis would be ambiguous with ours.
    has_ellipsis = text.startswith(SAME_FILE) or f"\n{SAME_FILE}" in normalized.text
    if keeps_paths or has_ellipsis or is_tabular(normalized.text):
        return normalized
    if _has_repeated_paths(normalized.text):
        normalized = normalized.apply_transforms(STRIP_REPEATED_PATHS)
    return normalized.apply_transforms(*_create_prefix_transforms(normalized.text))


def unindent_json(normalized: NormalizedText) -> NormalizedText:
    """Remove indentation if `normalized` is valid JSON, where it is never significant."""
    if not _JSON.match(normalized.text):
        return normalized
    try:
        json.loads(normalized.text)
    except ValueError, RecursionError:
        return normalized
    return normalized.apply_transforms(STRIP_INDENTATION)


def is_tabular(text: str) -> bool:
    """Whether most sampled lines align columns with spaces."""
    lines = _sample_text(text).split("\n")
    return sum(1 for line in lines if _COLUMN_GAP.search(line)) > len(lines) / 2


def _sample_text(text: str) -> str:
    starts = range(0, len(text), len(text) // _WINDOW_COUNT + 1)
    return "\n".join(text[start : start + _WINDOW_CHARS].partition("\n")[2] for start in starts)


def _strip_progress_updates(text: str) -> str:
    """Remove each progress update that the next one overwrites with the same letters."""
    if not has_overwritten_text(text) and "\b" not in text:
        return text
    lines = text.split("\n")
    progress_lines = {}
    for index, line in enumerate(lines):
        line = _BACKSPACES.sub(_replace_backspaces, line) if "\b" in line else line
        if "\r" in line.rstrip("\r") and _is_progress(line[:_PROGRESS_SEARCH_CHARS]):
            progress_lines[index] = line
    # Keep an overwritten update that reports an error or a warning.
    error_updates = _find_error_updates("\r".join(progress_lines.values()))
    for index, line in progress_lines.items():
        updates, plain = line.split("\r"), strip_escapes(line)
        letters = _NON_LETTERS.sub("", plain).split("\r")
        # Blank updates overwrite nothing.
        visible = [position for position, update in enumerate(plain.split("\r")) if update.strip()]
        kept = [
            updates[position]
            for position, following in pairwise(visible)
            if letters[position] != letters[following] or updates[position] in error_updates
        ]
        lines[index] = "\r".join([*kept, *updates[visible[-1] if visible else 0 :]])
    return "\n".join(lines)


def _replace_backspaces(match: re.Match[str]) -> str:
    """Replace the backspaces with a carriage return if they erase the entire update."""
    return f"{match[1]}\r" if len(match[2]) >= len(match[1]) else match[0]


def _is_progress(line: str) -> bool:
    """Whether `line` shows progress. Delimited records that end in a carriage return do not."""
    return _PROGRESS.search(line) is not None and _TWO_FIELDS.match(line) is None


def _find_error_updates(updates: str) -> set[str]:
    distinct = list(dict.fromkeys(updates.split("\r")))
    levels = classify_lines(strip_escapes("\n".join(distinct)).encode())
    return {distinct[index] for index, level in levels.items() if level in (*ERROR_LEVELS, "warning")}


def _has_repeated_paths(text: str) -> bool:
    """Whether `text` consists of search hits that get much shorter if each path appears once."""
    sample = _sample_text(text)
    lines = sample.split("\n")
    if sum(1 for line in lines if HIT.match(line)) < _MIN_HIT_FRACTION * len(lines):
        return False
    return len(_strip_repeated_paths(sample)) < (1 - _MIN_SAVED_FRACTION) * len(sample)


def _strip_repeated_paths(text: str) -> str:
    lines, file = text.split("\n"), ""
    for index, line in enumerate(lines):
        if len(file) >= _MIN_PREFIX_CHARS and line.startswith(file) and _HIT_SUFFIX.match(line, len(file)):
            lines[index] = SAME_FILE + line[len(file) :]
        elif line != "--":
            hit = HIT.match(line)
            file = (hit and hit["name"]) or ""
    return "\n".join(lines)


def _create_prefix_transforms(text: str) -> list[Transform]:
    text = f"\n{text}"
    directories = sorted(_DIRECTORY.findall(text)) or [""]
    # In sorted order, the common prefix of two paths is common to all between. Skip outliers at the ends.
    outlier_count = len(directories) // 10
    prefix, last = directories[outlier_count], directories[-1 - outlier_count]
    while not last.startswith(prefix):
        prefix = prefix[: prefix.rfind("/", 0, -1) + 1]
    is_worthwhile = len(prefix) * len(directories) >= _MIN_SAVED_FRACTION * len(text)
    if len(prefix) < _MIN_PREFIX_CHARS or not is_worthwhile or not FILE_PATH.match(prefix):
        return []

    def strip_prefix(lines: str) -> str:
        return f"\n{lines}".replace(f"\n{prefix}", f"\n{PREFIX_MARK}")[1:]

    return [Transform(strip_prefix, f"the path {quote_json(prefix)} where a line starts with {PREFIX_MARK}")]


STRIP_PROGRESS = Transform(
    _strip_progress_updates, "apparent progress frames, each overwritten by one with the same letters"
)
STRIP_COLORS = Transform(strip_styles, "colour codes")
STRIP_REPEATED_PATHS = Transform(
    _strip_repeated_paths,
    f"the path of the hit above, where one starts with {SAME_FILE}:N or {SAME_FILE}-N",
)
STRIP_INDENTATION = Transform(lambda text: _INDENTATION.sub("\n", f"\n{text}")[1:], "JSON's indentation")
