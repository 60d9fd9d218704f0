"""Decides which templates the notice has room for, and whether they describe the output well enough alone."""

from functools import cached_property
from itertools import chain

from cachesafed.cut.output.lines import OutputLines
from cachesafed.cut.templates.description import estimate_template
from cachesafed.cut.templates.groups import Group, group_lines

_MAX_OTHER_FRACTION = 0.5
"""Of the threshold, for the lines that match no template. If they need more, the output is not regular."""

_MAX_REGULAR_OTHER_COUNT = 24
"""More such lines form reports, such as stack traces, whose other lines may match a template."""

_MAX_TEMPLATES_FRACTION = 0.3
_MAX_IRREGULAR_TEMPLATES_FRACTION = 0.06
_MAX_FREE_TEXT_FRACTION = 0.2
_HEADER_CHARS, _ENTRY_CHARS, _LABEL_CHARS = 140, 40, 7


class Structure:
    def __init__(self, lines: OutputLines, threshold_chars: int, *, is_listing: bool) -> None:
        """`is_listing` says that the lines name files or commits, which a template would only count."""
        texts = _list_template_inputs(lines)
        sample = [texts[index] for index in lines.sample_indexes]
        max_other_chars = int(_MAX_OTHER_FRACTION * threshold_chars)
        self._grouping = group_lines(
            texts, sample, is_aligned=lines.is_tabular, max_other_chars=max_other_chars
        )
        self.empty_indexes = {
            index for index, line in enumerate(lines.plain) if not line.strip()
        } - lines.hidden_indexes
        estimates = [
            (group, estimate_template(group, is_aligned=lines.is_tabular)) for group in self._grouping.groups
        ]
        sizes = [(group, each.char_count + _ENTRY_CHARS) for group, each in estimates if each.is_informative]
        self._keep_groups(sizes, _MAX_TEMPLATES_FRACTION * threshold_chars)
        self.has_free_text = sum(
            each.free_text_chars for _, each in estimates
        ) > _MAX_FREE_TEXT_FRACTION * len(lines.body.text)
        """Much of the text is in phrases that the templates only count."""
        grouped = set(chain(self.empty_indexes, *(group.indexes for group in self.groups)))
        self.other_indexes = [index for index in range(len(lines)) if index not in grouped]
        """The lines that are not blank and match no template."""
        other_chars = sum(
            len(lines.plain[index]) + _LABEL_CHARS for index in self.other_indexes[:max_other_chars]
        )
        self.is_complete = bool(self.groups) and other_chars <= max_other_chars
        """Every line that matches no template can be shown."""
        self.is_described = self.is_complete and not self.has_free_text
        """In addition, the templates convey most of the text of their lines."""
        self.is_regular = (
            self.is_described
            and not (is_listing or lines.is_search_result)
            and len(self.other_indexes) <= _MAX_REGULAR_OTHER_COUNT
        )
        """In addition, it is no listing and few lines are unmatched, so `REGULAR_RANKING` applies."""
        if not self.is_complete:
            large = [(group, size) for group, size in sizes if len(group.indexes) > len(lines) / 5]
            self._keep_groups(large, _MAX_IRREGULAR_TEMPLATES_FRACTION * threshold_chars)

    @cached_property
    def rare_lines(self) -> list[list[int]]:
        return self._grouping.find_rare_lines()

    def _keep_groups(self, sizes: list[tuple[Group, int]], char_budget: float) -> None:
        self.groups: list[Group] = []
        self.summary_chars = 0
        for group, size in sizes:
            if (total := (self.summary_chars or _HEADER_CHARS) + size) <= char_budget:
                self.groups.append(group)
                self.summary_chars = total


def _list_template_inputs(lines: OutputLines) -> list[str]:
    """Return each line's text, or "" if no template may describe it."""
    texts = [text if text.strip() else "" for text in lines.plain]
    if lines.skipped_index is not None:
        return [""] * len(texts)
    if lines.has_fragments:
        # Any other fragment may start or end inside a token.
        is_record_end = [lines.body.text.endswith("},", 0, start) for start in lines.starts]
        texts = [
            f"{text}," if is_record_end[index] and is_record_end[index + 1] else ""
            for index, text in enumerate(texts)
        ]
    for index in lines.hidden_indexes | lines.armor_start_indexes:
        texts[index] = ""
    return texts
