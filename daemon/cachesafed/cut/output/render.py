"""Renders the selected lines, with a marker for each omitted range."""

from collections.abc import Iterable

from cachesafed.config import Budget
from cachesafed.cut.excerpt import Segment, format_range
from cachesafed.cut.output.line_analysis import LineAnalysis
from cachesafed.cut.output.lines import OutputLines


def render_lines(analysis: LineAnalysis, line_limits: dict[int, int], budget: Budget) -> list[Segment]:
    """Render each line in `line_limits`, clipped to its limit. A marked head or tail has no numbers."""
    lines, is_marked = analysis.output, has_markers(analysis)
    clipped_lines = {index: lines.clip_line(index, max_chars) for index, max_chars in line_limits.items()}
    full_lines = {index: lines.get_full_line(index) for index in line_limits if clipped_lines[index] is None}
    head = _take_consecutive(full_lines, range(len(lines)), budget.head_chars)
    tail_chars = max(budget.tail_chars, lines.body.status_chars)
    tail = _take_consecutive(full_lines, reversed(range(len(lines))), tail_chars)
    segments: list[Segment] = []
    next_index = 0
    for index in [*sorted(line_limits), len(lines)]:
        if index > next_index and is_marked:
            line_end = "\n" if segments and not segments[-1].text.endswith("\n") else ""
            marker = format_marker(lines, next_index, index)
            segments.append(Segment(lines.starts[next_index], line_end + marker))
        if index < len(lines):
            text = clipped_lines[index] or full_lines[index]
            if (
                lines.body.file
                or not is_marked
                or (lines.is_numbered and index not in head and index not in tail)
            ):
                text = format_label(lines, index, is_marked) + text
            segments.append(Segment(lines.starts[index], text))
        next_index = index + 1
    return segments


def has_markers(analysis: LineAnalysis) -> bool:
    """Return False for regular output, in which every line has a number and a jump shows an omitted range."""
    lines = analysis.output
    return not (analysis.structure.is_regular and lines.is_numbered)


def format_label(lines: OutputLines, index: int, is_marked: bool) -> str:
    """Return the `N: ` prefix of line `index`. In an aligned table it is padded or, with markers, absent."""
    label = f"{lines.get_line_number(index)}: "
    if lines.body.file:
        return label
    if lines.starts[index] >= lines.body.status_start:
        return ""
    if lines.is_tabular:
        return "" if is_marked else label.rjust(len(f"{len(lines)}: "))
    return label if lines.is_numbered and not lines.is_search_result else ""


def format_marker(lines: OutputLines, start: int, end: int) -> str:
    return f"[{format_line_range(lines, start, end)} cut]\n"


def format_line_range(lines: OutputLines, start: int, end: int) -> str:
    """Describe the indexes from `start` to `end`, exclusive, as line or character numbers of the original."""
    if lines.is_numbered:
        return format_range("line", lines.get_line_number(start), lines.get_line_number(end) - 1)
    return format_range("character", lines.starts[start] + 1, lines.starts[end])


def _take_consecutive(full_lines: dict[int, str], indexes: Iterable[int], char_budget: int) -> set[int]:
    """Return the leading `indexes` that are in `full_lines` and fit `char_budget`."""
    run = set()
    for index in indexes:
        if index not in full_lines or (char_budget := char_budget - len(full_lines[index])) < 0:
            break
        run.add(index)
    return run
