"""Formats the template that every line of a group matches, apart from spacing.

A template is the lines' common text with these placeholders:

- `{a..b}`: the smallest and the largest number or timestamp;
- `{a x3|b x2}`: every value, with its count;
- `{7 different}`: the number of distinct values;
- `{empty}`: a blank cell of an aligned table.
"""

import re
import string
from collections import Counter
from decimal import Decimal
from itertools import accumulate, takewhile, zip_longest
from typing import NamedTuple

from cachesafed.cut.clipping import CREDENTIAL, LINE_BREAK_OR_CONTROL
from cachesafed.cut.templates.fields import decode_text, mask_digits, mask_numbers
from cachesafed.cut.templates.groups import Group
from cachesafed.cut.templates.rarity import DECIMAL, NUMBER, is_constant, split_numbers

_MAX_LISTED_COUNT = 8
_MAX_LISTED_NUMBER_COUNT = 4
_MAX_LISTED_CHARS = 160
_MIN_TEXT_WORD_COUNT = 3
_PROBE_COUNT = 20
_MAX_SPLIT_CHARS = 14

_DIGITS = re.compile(rb"(\d++)")
_SORTABLE_TIME = re.compile(rb"\d{4}[-/:T].*|\d++(?::\d\d)++(?:\.\d++)?")
"""Starts with its most significant part, unlike a day-first date."""

_NOT_VERSION = re.compile(r"-|\.0\d|\d{5}")

_UNIT = rb"[A-Za-z]{1,3}(?![A-Za-z])[^A-Za-z]*+"
_NUMERIC_WORD = re.compile(
    rb"\S{1,%d}|/\S{1,60}|(?:[A-Za-z_]{1,20}:)?[^A-Za-z]*+(?:%b){0,3}" % (_MAX_SPLIT_CHARS, _UNIT)
)
"""A short word, a path, or numbers with a label or units. Any other word may be a secret, so stays whole."""

_SHORT_DECIMAL = re.compile(rb"-?\d{1,14}(?:\.\d{1,14})?")
_RANGE_WORD = re.compile(r"(?<!\S)\S*\.\.\S*")
COUNT_PLACEHOLDER = re.compile(r"\{\d+ different\}")


def format_template(group: Group) -> str:
    texts = [_describe_column(column) for column in group.columns]
    for index in _find_credential_columns(group):
        texts[index] = _describe_by_count(group.columns[index])
    separators = _decode_separators(group.signature)
    return "".join(text + separator for text, separator in zip_longest(texts, separators, fillvalue=""))


class TemplateEstimate(NamedTuple):
    char_count: int
    free_text_chars: int
    """The size of the group's varying phrases, which no template conveys."""
    is_informative: bool
    """The template is a constant, or has a word or a symbol. Without free text, a number is enough."""


def estimate_template(group: Group, *, is_aligned: bool) -> TemplateEstimate:
    """Evaluate the template of a sample of `group`. Adjacent words form a phrase unless `is_aligned`."""
    sample = group.sample_rows()
    texts = list(map(_describe_column, sample.columns))
    row_count, free_chars, phrase = len(sample.indexes), 0, b""
    for text, column, separator in zip_longest(texts, sample.columns, _decode_separators(group.signature)):
        is_opaque = COUNT_PLACEHOLDER.search(text) is not None
        phrase += b" ".join(column) + b" " if is_opaque else b""
        if not is_opaque or is_aligned or separator != " ":
            free_chars += len(phrase) if len(phrase.split()) >= _MIN_TEXT_WORD_COUNT * row_count else 0
            phrase = b""
    template = " ".join(texts)
    known_text, count = COUNT_PLACEHOLDER.subn("", _RANGE_WORD.sub("", template) if free_chars else template)
    is_informative = not count or bool(known_text.strip(string.punctuation + string.whitespace))
    return TemplateEstimate(len(template), free_chars * len(group.indexes) // row_count, is_informative)


def _decode_separators(signature: bytes) -> list[str]:
    return [decode_text(bytes([separator])) for separator in signature]


def _find_credential_columns(group: Group) -> list[int]:
    """Return the columns of each varying credential, whose parts a secret filter would not recognize."""
    texts = [decode_text(column[0]) for column in group.columns]
    pieces = [
        text + separator
        for text, separator in zip_longest(texts, _decode_separators(group.signature), fillvalue="")
    ]
    starts = list(accumulate(map(len, pieces), initial=0))
    indexes = []
    for match in CREDENTIAL.finditer("".join(pieces)):
        overlapping = [
            index
            for index in range(len(texts))
            if starts[index] < match.end() and starts[index] + len(texts[index]) > match.start()
        ]
        varying = [index for index in overlapping if len(set(group.columns[index])) > 1]
        indexes += [index for index in overlapping if varying and index >= varying[0]]
    return indexes


def _describe_column(values: list[bytes]) -> str:
    distinct = values[:1] if is_constant(values) else list(dict.fromkeys(values))
    if len(distinct) == 1:
        text = decode_text(distinct[0])
        return _describe_by_count(distinct) if LINE_BREAK_OR_CONTROL.search(text) else text
    has_one_form = is_constant(mask_numbers(distinct[:_PROBE_COUNT])) and is_constant(mask_numbers(distinct))
    if has_one_form and b" " in distinct[0]:
        words, width = b" ".join(values).split(b" "), distinct[0].count(b" ") + 1
        return " ".join(_describe_column(words[index::width]) for index in range(width))
    if has_one_form and len(distinct) > _MAX_LISTED_NUMBER_COUNT and _NUMERIC_WORD.fullmatch(distinct[0]):
        pieces = [_describe_column([piece]) for piece in NUMBER.split(distinct[0])]
        pieces[1::2] = map(_describe_numbers, split_numbers(distinct))
        if not any(map(COUNT_PLACEHOLDER.fullmatch, pieces)):
            return "".join(pieces)
    if (
        not has_one_form
        and len(distinct) > _MAX_LISTED_COUNT
        and all(map(_SHORT_DECIMAL.fullmatch, distinct))
    ):
        return _describe_numbers(distinct)  # They differ in sign, or only some have a fraction.
    if prefix := _find_common_words(min(distinct), max(distinct)):
        return _describe_column([prefix]) + _describe_column([value[len(prefix) :] for value in values])
    counts = Counter(values).most_common() if len(distinct) <= _MAX_LISTED_CHARS else []
    # Beside a majority value, the others are exceptions that a count would hide.
    if counts and (len(counts) <= _MAX_LISTED_COUNT or counts[0][1] > len(values) / 2):
        text = "|".join(f"{decode_text(value)} x{count}" for value, count in counts)
        is_unambiguous = text.count("|") < len(distinct) and not LINE_BREAK_OR_CONTROL.search(text)
        if is_unambiguous and len(text) <= _MAX_LISTED_CHARS:
            return f"{{{text}}}"
    return _describe_by_count(distinct)


def _find_common_words(first: bytes, last: bytes) -> bytes:
    """Return the leading words of both `first` and `last`, each with its space."""
    pairs = zip(first.split(b" ")[:-1], last.split(b" ")[:-1], strict=False)
    return b"".join(word + b" " for word, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _describe_numbers(numbers: list[bytes]) -> str:
    """Describe `numbers`, all decimal or of one form, by a range if their order is certain, or by parts."""
    distinct = list(dict.fromkeys(numbers))
    if len(distinct) == 1:
        return distinct[0].decode()
    if DECIMAL.fullmatch(distinct[0]):
        ascending = sorted(map(bytes.decode, distinct), key=Decimal)
        if not _is_version_order_different(ascending):
            return f"{{{ascending[0]}..{ascending[-1]}}}"
    elif _SORTABLE_TIME.fullmatch(distinct[0]) and is_constant(mask_digits(distinct)):
        return f"{{{min(distinct).decode()}..{max(distinct).decode()}}}"
    elif max(map(len, distinct)) <= _MAX_SPLIT_CHARS:
        parts = zip(*map(_DIGITS.split, distinct), strict=True)
        return "".join(_describe_numbers(list(part)) for part in parts)
    return _describe_by_count(distinct)


def _is_version_order_different(ascending: list[str]) -> bool:
    """Return whether the decimals `ascending` may be versions with other extremes, as 3.9 and 3.12 are."""
    if "." not in ascending[0] or _NOT_VERSION.search(" ".join(ascending)):
        return False
    versions = [tuple(map(int, number.split("."))) for number in ascending]
    return (min(versions), max(versions)) != (versions[0], versions[-1])


def _describe_by_count(values: list[bytes]) -> str:
    return f"{{{len(set(values))} different}}" if any(values) else ""
