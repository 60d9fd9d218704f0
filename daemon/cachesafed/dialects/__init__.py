"""The registry of dialects, one for each harness that the daemon supports."""

from cachesafe.wire import Source
from cachesafed.dialects.claude import Claude
from cachesafed.dialects.dialect import Dialect
from cachesafed.dialects.dsh import Dsh
from cachesafed.dialects.opencode import OpenCode
from cachesafed.dialects.opencode2 import OpenCode2
from cachesafed.dialects.pi import Pi

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (Dsh(), OpenCode(), Pi(), Claude())}

LATER_DIALECTS: tuple[Dialect, ...] = (OpenCode2(),)
"""The dialects of later major versions, newest first."""


class UnknownHarnessError(ValueError):
    pass


def get_dialect(harness: str, version: int | None = None) -> Dialect:
    """Return the dialect of major `version` of `harness`, or of its first version if that is None."""
    if harness not in DIALECTS:
        raise UnknownHarnessError(f"Expected one of {', '.join(DIALECTS)} - at `$.harness`")
    for dialect in LATER_DIALECTS:
        if dialect.name == harness and dialect.min_version <= (version or 0):
            return dialect
    return DIALECTS[harness]


def get_source_dialect(source: Source) -> Dialect:
    return get_dialect(source.harness, source.harness_version)


def list_dialects(harness: str) -> list[Dialect]:
    """Return the dialects of all versions of `harness`."""
    return [get_dialect(harness), *(dialect for dialect in LATER_DIALECTS if dialect.name == harness)]
