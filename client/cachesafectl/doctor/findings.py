"""The result of a health check."""

from typing import NamedTuple


class Finding(NamedTuple):
    subject: str
    message: str
    fix: str | None = None
    is_failure: bool = False


def make_failure(subject: str, message: str, fix: str) -> Finding:
    """Return a failed finding, which must have a `fix`."""
    return Finding(subject, message, fix, is_failure=True)
