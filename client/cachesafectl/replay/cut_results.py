"""Describes the results that a simulation cut, without keeping their text."""

from msgspec import Struct

from cachesafectl.logs.notices import parse_notice
from cachesafectl.logs.subjects import get_result_subject
from cachesafectl.replay.simulator import ReplayOutcome, ResultOutcome


class CutResult(Struct, kw_only=True, gc=False):
    """One entry of `cut_results` in the output of `savings --json`."""

    seq: int
    tool: str
    subject: str | None
    """The command, pattern, URL, query or path of the call."""
    chars_before: int
    chars_after: int
    is_repeat: bool

    @property
    def saved_chars(self) -> int:
        return self.chars_before - self.chars_after


def list_cut_results(outcome: ReplayOutcome) -> list[CutResult]:
    """Return the cuts of `outcome` in log order."""
    return [_describe_cut(outcome.result_outcomes[seq]) for seq in sorted(outcome.cut_seqs)]


def _describe_cut(outcome: ResultOutcome) -> CutResult:
    result, notice = outcome.item.result, parse_notice(outcome.text)
    return CutResult(
        seq=outcome.item.seq,
        tool=result.tool,
        subject=get_result_subject(result),
        chars_before=len(result.text),
        chars_after=len(outcome.text),
        is_repeat=notice is not None and notice.is_repeat,
    )
