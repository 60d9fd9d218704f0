"""Splits a body into the lines that can be selected.

Lines too long to select individually, such as minified JSON, are split into fragments ("parts" in a notice).
Selectors treat fragments as lines. Only labels, markers and the notice differ.
"""

from bisect import bisect
from itertools import accumulate
from random import Random

from cachesafed.cut.armor import MARKER, find_armored_blocks
from cachesafed.cut.body import LONG_LINE_CHARS, Body, Span
from cachesafed.cut.clipping import ELLIPSIS, find_prefix_end, find_previous_boundary, is_boundary
from cachesafed.cut.output.names import find_number_end, has_line_number
from cachesafed.cut.output.normalization import NormalizedText, is_tabular
from cachesafed.cut.output.patterns import find_first_keyword
from cachesafed.cut.terminal import strip_escapes

MAX_LINE_COUNT = 100_000
"""Bounds memory. Beyond this count, the middle lines are skipped."""

_SAMPLE_LINE_COUNT = 150
_FRAGMENT_CHARS = 240
_MAX_COLOR_CODE_CHARS = 20
_FRAGMENT_ENDS = ("},", "],", ". ", "。", "\r")
_WRAP_SEPARATORS = (',"', ", ", " ", ",", ";", "}", ">")
"""In order of preference. A fragment ends after the separator's first character."""

_MAX_UNIT_FRAGMENTS = 8
"""A longer run of fragments without a clipping boundary is not shown."""

_MAX_FILE_LINE_CHARS = 2100
"""A file's line may be copied into an edit, so it is clipped only where a read would clip it."""

_KEYWORD_SEARCH_CHARS = 20_000


class OutputLines:
    def __init__(self, body: Body, normalized: NormalizedText) -> None:
        self.body, self.normalized = body, normalized
        split_text = _mark_fragment_ends(body, normalized)
        self.has_fragments = split_text != body.text
        self.noun = "part" if self.has_fragments else "line"
        self.is_numbered = not (self.has_fragments or body.truncation_note_spans)
        """False after another tool's truncation, where a number could be mistaken for one in its full output.
        """
        raw_lines, self.skipped_index = _split_lines(split_text)
        self.starts = list(accumulate((len(line) + 1 for line in raw_lines), initial=0))
        self.starts[-1] = len(body.text)
        text = split_text if self.has_fragments or body.file else normalized.text
        # Normalization may have emptied a last line that has no line feed.
        text = text if split_text.endswith("\n") else f"{text}\n"
        self._normalized_lines, _ = _split_lines(text)
        self.plain = _split_lines(strip_escapes(text))[0] if "\x1b" in text else self._normalized_lines
        """The selectors' input: each line normalized, without escapes or its line feed."""
        if self.skipped_index is not None:
            self.plain[self.skipped_index] = ""
        # A fixed stride would alias with periodic text.
        random_indexes = Random(0).sample(range(len(self)), min(_SAMPLE_LINE_COUNT, len(self)))
        self.sample_indexes = [index for index in random_indexes if self.plain[index].strip()]
        hit_count = sum(has_line_number(self.plain[index]) for index in self.sample_indexes)
        self.is_search_result = hit_count > len(self.sample_indexes) / 2
        self.is_tabular = is_tabular(normalized.text)
        self.hidden_indexes: set[int] = set() if self.skipped_index is None else {self.skipped_index}
        self.armor_start_indexes: set[int] = set()
        """The indexes of lines that are shown only up to the armored block that starts in them."""
        self._hide_armored_blocks()
        self._boundaries = dict.fromkeys(_list_split_offsets(body), True)

    def _hide_armored_blocks(self) -> None:
        text = self.body.text
        for start, end in find_armored_blocks(text[: self.body.status_start]):
            first = bisect(self.starts, start) - 1
            if not self.has_fragments and start > self.starts[first] and MARKER.match(text, start):
                self.armor_start_indexes.add(first)
                first += 1
            self.hidden_indexes.update(range(first, bisect(self.starts, end - 1)))

    def find_unit(self, index: int) -> range:
        """Return the indexes that can only be shown together with `index`. Empty if it cannot be shown."""
        start, end = index, index + 1
        if index in self.hidden_indexes:
            return range(0)
        while self.has_fragments and end - start <= _MAX_UNIT_FRAGMENTS:
            if not self._is_at_boundary(start):
                start -= 1
            elif not self._is_at_boundary(end):
                end += 1
            else:
                break
        unit = range(start, end)
        return unit if len(unit) <= _MAX_UNIT_FRAGMENTS and self.hidden_indexes.isdisjoint(unit) else range(0)

    def _is_at_boundary(self, index: int) -> bool:
        offset = self.starts[index]
        if offset not in self._boundaries:
            self._boundaries[offset] = is_boundary(self.body.text, offset)
        return self._boundaries[offset]

    def get_line_text(self, index: int) -> str:
        return self.get_full_line(index).rstrip("\r\n")

    def __len__(self) -> int:
        return len(self.plain)

    def get_span(self, index: int) -> Span:
        return Span(self.starts[index], self.starts[index + 1])

    def get_line_number(self, index: int) -> int:
        is_after_skipped = self.skipped_index is not None and index > self.skipped_index
        return self.body.first_line + index + (self.body.line_count - len(self) if is_after_skipped else 0)

    def get_full_line(self, index: int) -> str:
        """Return line `index`, normalized, with its line feed."""
        original = self.body.text[self.starts[index] : self.starts[index + 1]]
        if self.has_fragments or self.body.file:
            return self.normalized.normalize_slice(original)
        return self._normalized_lines[index] + "\n" * original.endswith("\n")

    def clip_line(self, index: int, max_chars: int) -> str | None:
        """Return the start of line `index` and the text around a later keyword, or None if it fits
        `max_chars`."""
        min_chars = _MAX_FILE_LINE_CHARS if self.body.file else LONG_LINE_CHARS if self.has_fragments else 0
        max_chars = max(max_chars, min_chars)
        starts_armor = index in self.armor_start_indexes
        if len(self._normalized_lines[index]) <= max_chars and not starts_armor:
            return None
        line = self.get_line_text(index)
        if len(line) <= max_chars and not starts_armor:
            return None
        line = line[: _KEYWORD_SEARCH_CHARS + 2 * max_chars]
        keyword_offset = 0 if starts_armor else find_first_keyword(line[:_KEYWORD_SEARCH_CHARS])
        is_keyword_late = keyword_offset >= max_chars * 2 // 3
        prefix_end = find_prefix_end(line, max_chars // 4 if is_keyword_late else max_chars)
        # Later hits may depend on this line's path.
        prefix_end = prefix_end or (find_number_end(line) if self.is_search_result else 0)
        if is_keyword_late:
            start = find_previous_boundary(line, keyword_offset - max_chars // 8, prefix_end)
            end = find_previous_boundary(line, min(start + max_chars * 3 // 4, len(line)), start)
            if start > prefix_end and end > keyword_offset:
                return f"{line[:prefix_end]}{ELLIPSIS}{line[start:end]}{ELLIPSIS * (end < len(line))}\n"
            prefix_end = max(prefix_end, find_prefix_end(line, max_chars))
        if not (prefix_end or starts_armor) and len(line) <= 2 * max_chars:
            return None
        return f"{line[:prefix_end]}{ELLIPSIS}\n"


def _list_split_offsets(body: Body) -> list[int]:
    """Return the offsets of non-text blocks and truncation notes, each of which starts a line or fragment."""
    return [*body.block_offsets, *(note.start for note in body.truncation_note_spans)]


def _mark_fragment_ends(body: Body, normalized: NormalizedText) -> str:
    """Replace the last character of each fragment in `body.text` with a line feed, preserving offsets."""
    text = body.text
    if body.file is None and len(normalized.text) > LONG_LINE_CHARS * body.line_count:
        text = "\n".join(map(_split_fragments, text.split("\n")))
    for offset in _list_split_offsets(body):
        if 0 < offset < len(text) and text[offset - 1] != "\n":
            text = f"{text[: offset - 1]}\n{text[offset:]}"
    return text


def _split_fragments(line: str) -> str:
    if len(line) <= LONG_LINE_CHARS:
        return line
    for end in _FRAGMENT_ENDS:
        line = line.replace(end, end[:-1] + "\n")
    return "\n".join(map(_wrap_line, line.split("\n")))


def _wrap_line(line: str) -> str:
    fragments, start = [], 0
    while len(line) - start > _FRAGMENT_CHARS:
        for separator in _WRAP_SEPARATORS:
            if (end := line.rfind(separator, start + _FRAGMENT_CHARS // 2, start + _FRAGMENT_CHARS)) > 0:
                break
        else:
            end = start + _FRAGMENT_CHARS - 1
        if (escape_offset := line.rfind("\x1b", end - _MAX_COLOR_CODE_CHARS, end + 1)) > 0:
            end = escape_offset - 1
        fragments.append(line[start:end])
        start = end + 1
    return "\n".join([*fragments, line[start:]])


def _split_lines(text: str) -> tuple[list[str], int | None]:
    """Return the lines of `text`, and the index of the element that holds all skipped lines, if any."""
    lines = text.removesuffix("\n").split("\n", MAX_LINE_COUNT // 2)
    lines += lines.pop().rsplit("\n", MAX_LINE_COUNT // 2)
    has_skipped_lines = len(lines) > MAX_LINE_COUNT and "\n" in lines[MAX_LINE_COUNT // 2]
    return lines, MAX_LINE_COUNT // 2 if has_skipped_lines else None
