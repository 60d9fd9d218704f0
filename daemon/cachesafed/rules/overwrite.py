"""Overwrite protection: a file must not lose lines that a cut kept from the model.

A cut of a result that printed a file marks the omitted lines of that file *unseen*. A line is identified by
the hash of its text, so it stays unseen when an edit moves it. It is cleared when a later result about the
file shows it, or when the model writes it in a call's arguments. The rule then has two layers:

1. Before a call: refuse a recognised write whose text lacks an unseen line that the file still has.
2. After every call: if a file has lost unseen lines by any other means, add a warning to the result.

This module holds the pure parts. `cachesafed.protection` reads the files and the ledger.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, compress, count, repeat
from operator import itemgetter
from typing import Any, NamedTuple
from zlib import crc32

from cachesafe import pluralize_count
from cachesafed.dialects.dialect import quote_json

BLANK_LINE_HASH = crc32(b"")

MIN_PRINTED_FRACTION = 0.5
"""A result that holds this fraction of a file's distinct lines has printed the file."""

RUN_LINE_COUNT, MIN_RUN_MATCH_COUNT = 100, 90
"""So has one that holds 90 of 100 consecutive lines, as `head` does and a search does not."""

MAX_EDIT_SIZE_CHANGE = 0.25
"""A file with the same line count, and a size within this fraction, was edited in place, as by `sed -i`."""

_HASHED_PREFIX_CHARS = 1000
"""Below the length at which a harness's read tool clips a line."""

_BATCH_LINE_COUNT = 64
"""Lines hashed at a time in a search that usually ends early."""

_LINE_NUMBERS = re.compile(r"\n[ \t]*+(?:\d++[:|\t→][ \t]*+)++")
"""Starts with a literal, which is searched for much faster than `^`."""
_JSON_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"')


class LineEvent(NamedTuple):
    """One change to a file's set of unseen lines."""

    hashes: set[int]
    original: str | None = None
    """The digest of the original that holds these now unseen lines. None if the event clears them."""
    is_direct_read: bool = False
    """They were cut from an unfiltered read, so the model may be sent to the file itself."""
    step: int | None = None


class FileSize(NamedTuple):
    line_count: int
    char_count: int


def hash_lines(text: str) -> list[int]:
    """Hash each line of `text`, ignoring outer white space and the numbers that `cat -n` or a read adds."""
    lines = _LINE_NUMBERS.sub("\n", f"\n{text}").split("\n")[1:]
    # A chain of `map` calls runs no bytecode per line.
    prefixes = map(itemgetter(slice(_HASHED_PREFIX_CHARS)), map(str.strip, lines, repeat(" \t\r\ufeff")))
    return list(map(crc32, map(str.encode, prefixes)))


def find_line_span(lines: list[str], selected: set[int]) -> tuple[int, int] | None:
    """Return the 1-based numbers of the first and the last of `lines` whose hash is in `selected`."""
    return _find_span(_hash_lazily(lines), _hash_lazily(reversed(lines)), len(lines), selected)


def find_hash_span(line_hashes: Sequence[int], selected: set[int]) -> tuple[int, int] | None:
    """Return the 1-based positions of the first and the last of `line_hashes` that is in `selected`."""
    return _find_span(line_hashes, reversed(line_hashes), len(line_hashes), selected)


def collect_hashes(text: str, *, decode_json: bool = False) -> set[int]:
    """Return the hashes of the non-blank lines of `text` and, with `decode_json`, of its JSON strings."""
    hashes = set(hash_lines(text))
    for literal in _JSON_STRING.findall(text) if decode_json else ():
        with suppress(ValueError):
            hashes.update(hash_lines(json.loads(literal)))
    hashes.discard(BLANK_LINE_HASH)
    return hashes


def collect_argument_hashes(arguments: Any) -> set[int]:
    """Return the hashes of the lines in every string of `arguments`, also without a patch's `+` or `-`."""
    text = "\n".join(_iterate_strings(arguments))
    return collect_hashes(text + re.sub(r"\n[-+]", "\n", f"\n{text}"))


def list_unseen_groups(events: Iterable[LineEvent], current_step: int | None = None) -> list[LineEvent]:
    """Replay `events`, and return those that marked lines unseen, less the lines cleared since.

    Results of `current_step` clear nothing: the model wrote that step's calls before it received them.
    """
    groups: list[LineEvent] = []
    for event in events:
        if event.original is not None:
            groups.append(event._replace(hashes=set(event.hashes)))
        elif current_step is None or event.step != current_step:
            for group in groups:
                group.hashes.difference_update(event.hashes)
    return [group for group in groups if group.hashes]


def is_file_printed(file_hashes: list[int], result_hashes: set[int]) -> bool:
    """Return whether a result holds a substantial part of a file, given the line hashes of both."""
    matches = [line in result_hashes for line in dict.fromkeys(file_hashes) if line != BLANK_LINE_HASH]
    return sum(matches) >= MIN_PRINTED_FRACTION * len(matches) or any(
        sum(matches[start : start + RUN_LINE_COUNT]) >= MIN_RUN_MATCH_COUNT
        for start in range(0, len(matches), RUN_LINE_COUNT - MIN_RUN_MATCH_COUNT)
    )


def is_edited_in_place(before: FileSize, after: FileSize) -> bool:
    size_change = abs(after.char_count - before.char_count)
    return before.line_count == after.line_count and size_change <= MAX_EDIT_SIZE_CHANGE * before.char_count


def format_refusal(path: str, missing_text: str, retrieval_call: str) -> str:
    return (
        f"cachesafe refused to overwrite {quote_json(path)}: your last read of it was cut, so this would"
        " delete lines that you have not seen. Nothing was written. Edit the file in place, or first read"
        f" {missing_text} and write in a later step: {retrieval_call}"
    )


def format_loss_warning(path: str, line_count: int, retrieval_call: str) -> str:
    return (
        f"cachesafe: after this call, {quote_json(path)} no longer has"
        f" {pluralize_count(line_count, 'line')} that you"
        " have not seen, because your earlier view of it was cut. If that was not intended, restore them"
        f" from the saved original: {retrieval_call}"
    )


def _hash_lazily(lines: Iterable[str]) -> Iterator[int]:
    for batch in batched(lines, _BATCH_LINE_COUNT, strict=False):
        yield from hash_lines("\n".join(batch))


def _find_span(
    hashes: Iterable[int], reversed_hashes: Iterable[int], line_count: int, selected: set[int]
) -> tuple[int, int] | None:
    first = next(compress(count(1), map(selected.__contains__, hashes)), None) if selected else None
    if first is None:
        return None
    return first, next(compress(count(line_count, -1), map(selected.__contains__, reversed_hashes)))


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)
