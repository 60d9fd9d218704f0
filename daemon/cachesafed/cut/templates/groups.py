"""Partitions lines into groups that share a signature and, where one column determines another, its value."""

from collections import Counter, defaultdict
from itertools import chain
from random import Random
from typing import NamedTuple

from cachesafed.cut.templates import fields
from cachesafed.cut.templates.rarity import MAX_RARE_COUNT, find_rare_rows, get_typical_count, is_rare_count

MIN_GROUP_LINES = 10

_MAX_GROUP_COUNT = 16
_MAX_COLUMN_COUNT = 200
_MAX_SAMPLE_SIGNATURES = 50
_MIN_LARGE_FRACTION = 0.15
"""Of the lines. Text with many signatures gets templates only for groups of this size."""

_MAX_KEY_COUNT = 16
"""A column with more frequent values than this does not divide a group."""

_MIN_KEYED_FRACTION = 0.85
_SAMPLE_ROW_COUNT = 150
_MIN_PREDICTION_GAIN = 0.25
"""The fraction of rows for which knowing one column must reveal the form of another."""


class Group(NamedTuple):
    indexes: list[int]
    """The index of each row's line."""
    signature: bytes
    columns: list[list[bytes]]

    def select_rows(self, rows: list[int]) -> Group:
        columns = [[column[row] for row in rows] for column in self.columns]
        return Group([self.indexes[row] for row in rows], self.signature, columns)

    def sample_rows(self) -> Group:
        count = len(self.indexes)
        return (
            self
            if count <= _SAMPLE_ROW_COUNT
            else self.select_rows(Random(0).sample(range(count), _SAMPLE_ROW_COUNT))
        )


class Grouping(NamedTuple):
    groups: list[Group]
    """Largest first."""
    undivided_groups: list[Group]
    """Those of which `groups` has the parts."""

    def find_rare_lines(self) -> list[list[int]]:
        """Return, for each rare value, the indexes of its lines. The rarest is first."""
        # A part alone may be too small to show that a value is rare, and the whole too varied.
        rare_lines = dict.fromkeys(
            tuple(group.indexes[row] for row in rows)
            for group in self.undivided_groups + self.groups
            for column in group.columns
            for rows in find_rare_rows(column)
        )
        return sorted(map(list, rare_lines), key=len)


def group_lines(lines: list[str], sample: list[str], *, is_aligned: bool, max_other_chars: int) -> Grouping:
    """Group the non-empty `lines`. If the rest exceed `max_other_chars`, keep only large groups."""
    grouping = Grouping([], [])
    cell_spans = fields.find_cell_spans(sample) if is_aligned else []
    marked_sample = fields.mark_empty_cells(sample, cell_spans)
    splitter = fields.choose_splitter(marked_sample)
    counts = splitter.count_signatures(marked_sample)
    if len(counts) > _MAX_SAMPLE_SIGNATURES and max(counts.values()) < _MIN_LARGE_FRACTION * len(sample):
        return grouping
    encoded = splitter.encode_lines(fields.mark_empty_cells(lines, cell_spans))
    by_signature = defaultdict(list)
    for index, signature in enumerate(splitter.compute_signatures(encoded)):
        if encoded[index]:
            by_signature[signature].append(index)
    counts = Counter({signature: len(indexes) for signature, indexes in by_signature.items()})
    signatures = [
        signature
        for signature in _list_frequent_keys(counts, _MAX_GROUP_COUNT)
        if fields.CONTROL not in signature and len(signature) < _MAX_COLUMN_COUNT
    ]
    other_indexes = chain.from_iterable(by_signature[signature] for signature in counts.keys() - signatures)
    if sum(map(len, map(encoded.__getitem__, other_indexes))) > max_other_chars:
        signatures = [key for key in signatures if counts[key] > _MIN_LARGE_FRACTION * len(lines)]
    for signature in signatures:
        indexes = by_signature[signature]
        group = Group(
            indexes, signature, splitter.split_columns([encoded[index] for index in indexes], signature)
        )
        parts = _divide_group(group)
        grouping.groups.extend(parts or [group])
        grouping.undivided_groups.extend([group] if parts else [])
    grouping.groups.sort(key=lambda group: -len(group.indexes))
    return grouping


def _list_frequent_keys(counts: Counter[bytes], max_count: int) -> list[bytes]:
    typical_count = get_typical_count(counts) if counts else 0
    frequent = counts.most_common(max_count)
    return [
        key for key, count in frequent if count >= MIN_GROUP_LINES and not is_rare_count(count, typical_count)
    ]


def _divide_group(group: Group) -> list[Group]:
    """Divide `group` by the column that tells its kinds of line apart, such as a JSON key, if it has one."""
    index = _find_key_column(group.sample_rows())
    if index is None:
        return []
    keys = fields.mask_numbers(group.columns[index])
    frequent_keys, rows = set(_list_frequent_keys(Counter(keys), _MAX_KEY_COUNT)), defaultdict(list)
    for row, key in enumerate(keys):
        rows[key if key in frequent_keys else None].append(row)
    # The rows with any other key form one more part, unless they are few enough to show.
    return [
        group.select_rows(part) for key, part in rows.items() if key is not None or len(part) > MAX_RARE_COUNT
    ]


def _find_key_column(sample: Group) -> int | None:
    row_count = len(sample.indexes)
    varying = {
        index: fields.mask_numbers(column)
        for index, column in enumerate(sample.columns)
        if len(set(column)) > 1
    }
    counts = {index: Counter(forms) for index, forms in varying.items()}
    # Only a column with repeated forms, of which none dominates, can gain from a prediction.
    targets = [
        index
        for index in counts
        if MIN_GROUP_LINES / 2 <= max(counts[index].values()) <= (1 - _MIN_PREDICTION_GAIN) * row_count
    ]
    best_index, best_score = None, 0.0
    for index in [index for index in targets if _is_key_column(counts[index])][:_MAX_KEY_COUNT]:
        gains = [
            _measure_gain(varying[index], varying[other])
            for other in targets[:_MAX_KEY_COUNT]
            if other != index
        ]
        score = sum(gain for gain in gains if gain >= _MIN_PREDICTION_GAIN)
        # Phrases with numbers in them can be described only one form at a time.
        if len(set(sample.columns[index])) > _MAX_KEY_COUNT and b" " in sample.columns[index][0].strip():
            score += 1
        score /= 1 + len(counts[index]) / _MAX_KEY_COUNT
        if score > best_score:
            best_index, best_score = index, score
    return best_index


def _is_key_column(counts: Counter[bytes]) -> bool:
    """Return whether nearly all sampled rows have one of a few forms, each frequent enough for a part."""
    min_count = max(counts.total() / _MAX_KEY_COUNT / 1.5, MIN_GROUP_LINES / 2)
    return (
        sum(count for count in counts.values() if count >= min_count) >= _MIN_KEYED_FRACTION * counts.total()
    )


def _measure_gain(keys: list[bytes], values: list[bytes]) -> float:
    """Return the fraction of rows by which knowing `keys` improves the best guess at `values`."""
    best_counts: dict[bytes, int] = {}
    for (key, _), count in Counter(zip(keys, values, strict=True)).most_common():
        best_counts.setdefault(key, count)
    return (sum(best_counts.values()) - max(Counter(values).values())) / len(keys)
