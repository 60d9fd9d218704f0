"""Selects lines by structure, independent of language."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import wraps
from itertools import accumulate

from cachesafed.config import Budget
from cachesafed.cut.output.line_analysis import LineAnalysis
from cachesafed.cut.output.patterns import TEST_PROGRESS_LEVELS
from cachesafed.cut.output.selectors.errors import interleave_groups

_MAX_OTHER_FRACTION = 0.3
"""If more lines than this match no template, matching none is no distinction."""

_MAX_MESSAGE_COUNT = 60
"""Irregular output with no more distinct messages than this gets one line of each."""

_MIN_NESTED_FRACTION = 0.8
"""The minimum fraction of indented lines in JSON, YAML, XML or a tree."""

_MAX_OUTER_LINES = 45
"""A nesting level with more lines is a list of items, not the top-level structure."""

_MAX_RECORD_LINES = 50
_NESTING = " \t|`+-│├└─┬\N{NO-BREAK SPACE}"
_STREAM_END_LINES = 3
"""The last lines of stdout hold the result, but stderr may follow them."""

_STREAM_MARKER = re.compile(r"\[std\w+\]\s*$")

type _Selector = Callable[[LineAnalysis, Budget], list[int]]


def _cache_selection(selector: _Selector) -> _Selector:
    """Run `selector`, which ignores its budget, once per analysis: other selectors use its result."""

    @wraps(selector)
    def get_selection(analysis: LineAnalysis, budget: Budget) -> list[int]:
        if selector not in analysis.cached_selections:
            analysis.cached_selections[selector] = selector(analysis, budget)
        return analysis.cached_selections[selector]

    return get_selection


@_cache_selection
def select_rare_values(analysis: LineAnalysis, _: Budget) -> list[int]:
    """Select the lines with a value that is rare in its column: one per value before a second of any."""
    indexes = interleave_groups(analysis.structure.rare_lines) if _is_rarity_relevant(analysis) else []
    # A rare word in the name of a passed test means nothing.
    ignored_levels = ("passed", "started") if analysis.structure.has_free_text else ()
    return [index for index in indexes if analysis.levels.get(index) not in ignored_levels]


@_cache_selection
def select_unmatched_lines(analysis: LineAnalysis, _: Budget) -> list[int]:
    """Select the lines that match no template: one per message, rarest first, before a second of any."""
    is_relevant = _is_rarity_relevant(analysis)
    if not (is_relevant or 1 < len(analysis.group_by_message(analysis.sample_indexes)) <= _MAX_MESSAGE_COUNT):
        return []
    groups = sorted(analysis.group_by_message(analysis.structure.other_indexes), key=len)
    if is_relevant:
        return interleave_groups(groups)
    return [group[0] for group in groups] if len(groups) <= _MAX_MESSAGE_COUNT else []


def select_neighbors(analysis: LineAnalysis, budget: Budget) -> Iterator[int]:
    """Select the lines next to rare and unmatched lines: in irregular output, only an indented next line."""
    rare_indexes = select_rare_values(analysis, budget)
    unmatched_indexes = select_unmatched_lines(analysis, budget)
    for index in interleave_groups([rare_indexes, unmatched_indexes]):
        for neighbor in (index + 1, index - 1):
            if (
                not 0 <= neighbor < len(analysis.lines)
                or analysis.levels.get(neighbor) in TEST_PROGRESS_LEVELS
            ):
                continue
            if analysis.structure.is_complete or (
                neighbor > index and analysis.lines[neighbor][:1].isspace()
            ):
                yield neighbor


def select_record_starts(analysis: LineAnalysis, budget: Budget) -> Iterator[int]:
    """Select the start of each nested record with a rare value, which usually identifies the record."""
    rare_indexes = [] if analysis.output.has_fragments else select_rare_values(analysis, budget)
    depths = _compute_depths(analysis) if rare_indexes else []
    for index in rare_indexes if depths else ():
        previous = range(index, max(index - _MAX_RECORD_LINES, -1), -1)
        if (start := next((other for other in previous if depths[other] < depths[index]), None)) is not None:
            yield start + 1 if analysis.lines[start].strip() == "{" else start


def select_stdout_end(analysis: LineAnalysis, _: Budget) -> Iterator[int]:
    """Select the lines before a stream marker, such as `[stderr]`."""
    for index, line in enumerate(analysis.lines if "[std" in analysis.output.body.text else ()):
        if _STREAM_MARKER.match(line):
            yield from range(max(index - _STREAM_END_LINES, 0), index + 1)


def select_outer_levels(analysis: LineAnalysis, _: Budget) -> Iterator[int]:
    """Select the outer nesting levels of JSON, YAML, XML or a tree, up to `_MAX_OUTER_LINES` lines."""
    by_depth = defaultdict(list)
    for index, depth in enumerate(_compute_depths(analysis)):
        by_depth[depth].append(index)
    remaining_line_count = _MAX_OUTER_LINES
    for depth in sorted(by_depth):
        index_by_line = {analysis.lines[index].lstrip(_NESTING): index for index in reversed(by_depth[depth])}
        indexes = [
            index for line, index in index_by_line.items() if line.strip("{}[],\r") and line[:2] != "</"
        ]
        remaining_line_count -= len(indexes)
        if remaining_line_count < 0:
            return
        yield from sorted(indexes)


def _is_rarity_relevant(analysis: LineAnalysis) -> bool:
    """Return False for irregular output, and for a failed run with more unmatched lines than a cut holds."""
    is_mostly_matched = len(analysis.structure.other_indexes) <= _MAX_OTHER_FRACTION * len(analysis.lines)
    return analysis.structure.is_described or (is_mostly_matched and not analysis.find_lines("failure"))


def _compute_depths(analysis: LineAnalysis) -> list[int]:
    """Return the nesting depth of each line, or an empty list if the text is not nested."""
    lines = analysis.lines
    if analysis.output.has_fragments:
        # A fragment lacks its last character, but that is the comma after a bracket.
        deltas = [line.count("{") + line.count("[") - line.count("}") - line.count("]") for line in lines]
        return list(accumulate(deltas[:-1], initial=0)) if any(deltas) else []
    nested_count = sum(lines[index].startswith(tuple(_NESTING)) for index in analysis.sample_indexes)
    is_nested = nested_count >= _MIN_NESTED_FRACTION * len(analysis.sample_indexes)
    if not is_nested or analysis.find_lines(*TEST_PROGRESS_LEVELS):
        return []
    return [len(line) - len(line.lstrip(_NESTING)) for line in lines]
