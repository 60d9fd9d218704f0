"""Finds the rows that differ from the rest of one column: by value, by form, or as a numeric outlier."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from statistics import median

from cachesafed.cut.templates.fields import mask_numbers, mask_words

NUMBER = re.compile(rb"((?:(?<![\w.-])-)?\d++(?:[-.:/T]\d++)*+)")
"""A decimal number, or several that form a date, a time or an address."""

DECIMAL = re.compile(rb"-?\d++(?:\.\d++)?")

MAX_RARE_COUNT = 20
"""A more frequent value is only counted in the template."""

_MAX_RARE_VALUE_COUNT = 25
"""A column with more rare values has a long tail, in which none stands out unless one value dominates."""

_MAX_RARE_FRACTION = 0.1
_MAX_CATEGORY_COUNT = 8
_MIN_QUANTITY_COUNT = 4
_MIN_NUMBER_COUNT = 20

_GAP_FRACTION = 0.5
"""An outlier is further from the next number than this fraction of the others' range."""

_FENCE_FACTOR = 8
"""So is a number this many times the 10th-to-90th percentile range beyond that range."""

_AFTER_FIRST_WORD = re.compile(rb"(?<=\S) [^\n]*+")
_NON_DIGITS = bytes(range(256)).translate(None, b"0123456789")


def is_constant(values: list[bytes]) -> bool:
    return values[0] == values[-1] and values.count(values[0]) == len(values)


def is_rare_count(count: int, typical_count: int) -> bool:
    """Return whether `count` is too far below `typical_count` to be chance variation."""
    return count <= MAX_RARE_COUNT and 4 * count + 6 <= typical_count


def get_typical_count(counts: Counter[bytes]) -> int:
    """Return the count of the median row's value."""
    ascending, half = sorted(counts.values()), counts.total() / 2
    return next(count for count, total in zip(ascending, accumulate(ascending), strict=True) if total > half)


def find_rare_rows(values: list[bytes]) -> Iterator[list[int]]:
    """Yield the row indexes of each rare value, rare form and set of outliers in `values`."""
    if is_constant(values):
        return
    counts = Counter(values)
    is_dominated = max(counts.values()) >= (1 - _MAX_RARE_FRACTION) * len(values)
    rare_values = _find_rare_keys(counts, len(counts) if is_dominated else _MAX_RARE_VALUE_COUNT)
    if rare_values and not _is_quantity(counts.keys() - rare_values):
        yield from _list_rows(values, rare_values)
        if len(counts) - len(rare_values) <= _MAX_CATEGORY_COUNT:
            return
    if len(counts) <= _MIN_QUANTITY_COUNT:
        return
    forms = mask_numbers(values)
    form_counts = Counter(forms)
    yield from _list_rows(forms, _find_rare_keys(form_counts))
    if len(form_counts) > _MAX_CATEGORY_COUNT:
        for keys in _iterate_coarser_forms(values, forms):
            yield from _list_rows(keys, _find_rare_keys(Counter(keys)))
    for form, count in form_counts.most_common(_MAX_CATEGORY_COUNT):
        if count >= max(_MIN_NUMBER_COUNT, len(values) / 10) and _has_decimal(form):
            rows = [row for row, other in enumerate(forms) if other == form]
            for numbers in split_numbers([values[row] for row in rows]):
                if DECIMAL.fullmatch(numbers[0]) and (outliers := _find_outliers(list(map(float, numbers)))):
                    yield [rows[index] for index in outliers]


def _iterate_coarser_forms(values: list[bytes], forms: list[bytes]) -> Iterator[list[bytes]]:
    """Yield other keys by which to compare `values`, whose `forms` are too varied."""
    yield mask_words(forms)
    if b" " in (data := b"\n".join(forms)):
        yield _AFTER_FIRST_WORD.sub(b"", data).split(b"\n")
        yield [form.strip()[:1] and b"0" for form in forms]
    # A hash or an identifier may have a fixed length.
    length, count = Counter(map(len, values)).most_common(1)[0]
    if 0 < len(values) - count <= MAX_RARE_COUNT:
        yield [b"0" * (len(value) == length) for value in values]


def _has_decimal(form: bytes) -> bool:
    return any(map(DECIMAL.fullmatch, NUMBER.findall(form)))


def split_numbers(values: list[bytes]) -> list[list[bytes]]:
    """Return the first number of each of `values`, then the second, and so on. `values` have one form."""
    pieces = NUMBER.split(values[0])
    if (width := len(pieces) // 2) == 1:
        start, end = len(pieces[0]), -len(pieces[-1]) or None
        return [[value[start:end] for value in values]]
    numbers = NUMBER.findall(b"\n".join(values))
    return [numbers[index::width] for index in range(width)]


def _find_rare_keys(counts: Counter[bytes], max_key_count: int = _MAX_RARE_VALUE_COUNT) -> set[bytes]:
    if len(counts) > counts.total() / 2:
        return set()
    typical_count = get_typical_count(counts)
    rare = {key: count for key, count in counts.items() if is_rare_count(count, typical_count)}
    if len(rare) > max_key_count:
        return set()
    keys, max_total = (
        sorted(rare, key=rare.__getitem__),
        max(_MAX_RARE_FRACTION * counts.total(), MAX_RARE_COUNT),
    )
    return {
        key
        for key, total in zip(keys, accumulate(map(rare.__getitem__, keys)), strict=True)
        if total <= max_total
    }


def _is_quantity(common_values: set[bytes]) -> bool:
    """Return whether `common_values` are consecutive numbers, whose tail is rare but not remarkable."""
    if len(common_values) < _MIN_QUANTITY_COUNT or len(set(mask_numbers(list(common_values)))) > 1:
        return False
    numbers = sorted(int(value.translate(None, _NON_DIGITS)[-30:]) for value in common_values)
    return median(high - low for low, high in pairwise(numbers)) <= 1


def _list_rows(keys: list[bytes], selected: set[bytes]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys if selected else ()):
        if key in selected:
            rows[key].append(row)
    return list(rows.values())


def _find_outliers(numbers: list[float]) -> list[int]:
    ascending = sorted(numbers)
    high = _find_upper_limit(ascending)
    low = -_find_upper_limit([-number for number in reversed(ascending)])
    if low <= ascending[0] and ascending[-1] <= high:
        return []
    return [index for index, number in enumerate(numbers) if not low <= number <= high]


def _find_upper_limit(ascending: list[float]) -> float:
    """Return the largest of `ascending` that is not an outlier."""
    tenth = len(ascending) // 10
    low, high = ascending[tenth], ascending[-1 - tenth]
    fence = high + _FENCE_FACTOR * (high - low)
    for number, larger in pairwise(ascending[-1 - min(tenth, MAX_RARE_COUNT) :]):
        if larger - number > _GAP_FRACTION * (number - low) or number <= fence < larger:
            return number
    return ascending[-1]
