"""Names the call of a logged result in a few words, for tables."""

from cachesafectl.logs.entries import Result
from cachesafectl.output import clip_text, escape_controls
from cachesafed.api import get_call_subject

_MAX_SUBJECT_CHARS = 200
"""Bounds the memory per result: a command may contain a whole file."""
_MAX_CELL_CHARS = 60


def get_result_subject(result: Result) -> str | None:
    """Return the command, pattern, URL, query or path of the call that produced `result`."""
    arguments = result.arguments if isinstance(result.arguments, dict) else {}
    paths = (value for name, value in arguments.items() if "path" in name.lower() and isinstance(value, str))
    subject = get_call_subject(arguments) or next(paths, None)
    return subject and clip_text(subject, _MAX_SUBJECT_CHARS)


def format_subject(subject: str | None) -> str:
    # Escape first, because an escape sequence is wider than its character.
    return clip_text(escape_controls(subject or "-"), _MAX_CELL_CHARS)
