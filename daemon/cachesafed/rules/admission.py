"""Admission: whether a result over the threshold is cut, and to which budget.

Output is cut to the threshold. A document, which the model asked to read, stays uncut while the context has
room; a very long one gets a larger budget. With little room the alternative is a summary, so a document is
cut like output.

Exempt results are never cut: instructions and reports, read-backs and other line-range requests, and results
whose omitted span the agent cannot retrieve. Only the last resort overrides an exemption.
"""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from cachesafe.wire import Reason, Source
from cachesafed.config import STOCK_BUDGET, Budget, Config
from cachesafed.cut.classifier import Kind
from cachesafed.cut.retrieval import can_open_files
from cachesafed.dialects import get_source_dialect
from cachesafed.dialects.dialect import list_calls
from cachesafed.rules.back_off import BackOff
from cachesafed.rules.cut_record import CutRecord
from cachesafed.rules.exemptions import is_never_cut
from cachesafed.rules.focus import is_review_request
from cachesafed.rules.line_ranges import parse_line_range
from cachesafed.rules.read_back import filter_cuts_by_file

CHARS_PER_TOKEN = 3.5
"""Between the 3 measured on a real session and the 4 that harnesses assume."""

MAX_ROOM_FRACTION = 0.1
"""A result that uses at most this fraction of `room` barely advances compaction."""

MAX_LONG_ROOM_FRACTION = 2 * MAX_ROOM_FRACTION
"""The limit for a document over `wholeChars`, of which only a part is sent."""

MAX_STEP_ROOM_FRACTION = 0.4
"""The limit for all results of a step. Cutting files that were read in parallel adds many requests."""

LONG_CUT_FRACTION = 0.5
"""Of `wholeChars`. Long documents cause most extra requests, and a smaller cut causes more."""

REVIEW_MULTIPLIER = 2
"""Multiplies `wholeChars`. In a review a model reads every omitted span, so a cut only adds a request."""

MAX_LINE_RANGE_RATIO = 4
"""A result with more than this multiple of the requested line count is mostly other output."""

MIN_LAST_RESORT_CHARS = 1500
"""Fits a notice with its paths, whatever `headChars` and `tailChars` are."""

_ASCII_BYTES = bytes(range(128))
_CJK = re.compile(r"[\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]+")


class RoomUsage(NamedTuple):
    """The fractions of `room` that a result would use uncut: alone, and with its step's earlier results."""

    result_fraction: float = math.inf
    step_fraction: float = math.inf

    def is_within(self, max_result_fraction: float) -> bool:
        return self.result_fraction <= max_result_fraction and self.step_fraction <= MAX_STEP_ROOM_FRACTION


class AdmissionInput(NamedTuple):
    """The properties of a result that admission needs in addition to its `Source`."""

    kind: Kind
    char_count: int
    line_count: int
    room_usage: RoomUsage
    references_original: bool
    is_cut: bool
    back_off: BackOff | None
    fetch_recent_cuts: Callable[[], list[CutRecord]]
    """Lazy, because only a call with a line range needs the cuts."""


def estimate_tokens(text: str) -> float:
    """Estimate the token count of `text`, counting a CJK character as two characters."""
    # Deleting the ASCII bytes first is several times faster than searching all of `text`.
    non_ascii_text = "" if text.isascii() else text.encode().translate(None, _ASCII_BYTES).decode()
    cjk_char_count = sum(map(len, _CJK.findall(non_ascii_text)))
    return (len(text) + cjk_char_count) / CHARS_PER_TOKEN


def compute_room_usage(result_tokens: float, step_tokens: float, room: int) -> RoomUsage:
    return RoomUsage(result_tokens / room, step_tokens / room) if room > 0 else RoomUsage()


def decide_admission(source: Source, inputs: AdmissionInput, config: Config) -> Budget | Reason:
    """Return the budget to cut the result to, or the reason to leave it uncut."""
    if reason := _find_exemption(source, inputs, config):
        return reason
    budget = config.get_budget(source.tool)
    usage = inputs.room_usage
    has_room = usage.is_within(MAX_ROOM_FRACTION)
    if inputs.back_off and (has_room or (inputs.back_off.is_extended and usage.step_fraction <= 1)):
        return "backed off"
    if config.can_exempt_documents(source.tool) and _is_requested_document(source, inputs.kind):
        multiplier = REVIEW_MULTIPLIER if is_review_request(source.focus) else 1
        if has_room and inputs.char_count <= multiplier * config.whole_chars:
            return "document"
        if inputs.char_count > config.whole_chars and usage.is_within(MAX_LONG_ROOM_FRACTION):
            long_cut_chars = int(config.whole_chars * LONG_CUT_FRACTION)
            budget = budget._replace(threshold_chars=max(long_cut_chars, budget.threshold_chars))
    # The cut must not be larger than the harness's own truncation.
    return budget.shrink_to_fit(source.stock_chars or inputs.char_count)


def get_overflow_budgets(config: Config) -> list[Budget]:
    """Return the last resort's budgets in the order to try. Neither exceeds the size of a stock cut."""
    stock_chars = STOCK_BUDGET.stock_cut_chars
    configured_chars = config.get_budget().stock_cut_chars
    min_chars = configured_chars if config.cut == "stock" else max(configured_chars, MIN_LAST_RESORT_CHARS)
    return [
        config.get_budget()._replace(threshold_chars=size).shrink_to_fit(size)
        for size in (min(min_chars, stock_chars), stock_chars)
    ]


def _find_exemption(source: Source, inputs: AdmissionInput, config: Config) -> Reason | None:
    dialect, calls = get_source_dialect(source), list_calls(source)
    if is_never_cut(source, config):
        return "never cut"
    line_ranges = [line_range for call in calls if (line_range := parse_line_range(call, dialect))]
    # A command may print a short line range followed by a full log.
    line_ranges = [
        line_range
        for line_range in line_ranges
        if inputs.line_count <= MAX_LINE_RANGE_RATIO * line_range.max_line_count
    ]
    # Some models pass a range with every read, so one from line 1 counts only once the file was cut.
    is_ranged = any(
        line_range.first_line > 1 or filter_cuts_by_file(inputs.fetch_recent_cuts(), line_range.paths)
        for line_range in line_ranges
    )
    if is_ranged or inputs.references_original:
        return "read-back"
    if not can_open_files(source):
        return "out of reach"
    return "already cut" if inputs.is_cut else None


def _is_requested_document(source: Source, kind: Kind) -> bool:
    """Also accept a program that called the read tool: its reformatted text may be classified as output."""
    read_tool = get_source_dialect(source).read_tool
    return kind == "document" or any(call.tool == read_tool for call in source.inner_calls)
