"""Back-off: suspending cuts of a kind of result whose omitted spans the model keeps reading back.

A cut that is read back in full is a *miss*: it costs a request and saves nothing. After two consecutive
misses, the next results of that kind bypass cutting while the context has room. Then one is cut as a probe;
if it is not read back, the back-off ends. A third miss extends the back-off to more results, and to any
result that fits in `room`.
"""

from typing import NamedTuple

from cachesafed.cut.classifier import Kind
from cachesafed.rules.cut_record import CutRecord

MISS_THRESHOLD = 2

BYPASS_COUNTS: dict[Kind, tuple[int, int]] = {"output": (4, 16), "document": (24, 48)}
"""How many results bypass cutting, initially and when extended. A miss on a document costs more."""


class BackOff(NamedTuple):
    latest_cut: CutRecord
    is_extended: bool
    """The back-off also applies when the context has little room."""


def find_back_off(cuts: list[CutRecord], kind: Kind) -> BackOff | None:
    """Return the active back-off for `kind`, if any, given the session's `cuts`, oldest first."""
    same_kind_cuts = [cut for cut in cuts if cut.kind == kind and cut.applied]
    miss_count = 0
    for cut in same_kind_cuts:
        miss_count = miss_count + 1 if cut.read_in_full else 0
    is_extended = miss_count > MISS_THRESHOLD
    if miss_count < MISS_THRESHOLD or same_kind_cuts[-1].passed >= BYPASS_COUNTS[kind][is_extended]:
        return None
    return BackOff(same_kind_cuts[-1], is_extended)
