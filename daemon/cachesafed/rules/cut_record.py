"""The stored description of a cut."""

from typing import Literal

from msgspec import Struct

from cachesafed.cut.classifier import Kind

type CutTrigger = Literal["first_pass", "guard", "last_resort"]


class CutRecord(Struct, kw_only=True):
    """A row of the table `cuts`. The `gap_*` fields describe the omitted span."""

    id: int | None = None
    call_id: str
    step: int | None
    tool: str
    kind: Kind | Literal["repeat"]
    """A repeat has its own kind, so that back-off ignores it."""
    made_by: CutTrigger
    time: int
    original: str
    digest: str
    """The digest of the cut text, used to recognise a result that is already a cut."""
    file: str | None
    chars_before: int
    stock_chars: int
    """The size of the result that the harness would have sent without cachesafe."""
    chars_after: int
    gap_chars: int
    gap_first_line: int | None
    gap_last_line: int | None
    """Both are None if the lines are too long to locate a read-back by line number."""
    seq: int | None = None
    """None until the result has been recorded."""
    applied: bool
    read_in_full: bool = False
    passed: int = 0
    """How many later results of this kind have bypassed cutting because of back-off."""
