"""The focus: the recent user and assistant text, which describes the current task."""

import re

MAX_USER_CHARS = 6000
"""Fits a typical plan, whose middle names the definitions to change."""

MAX_ASSISTANT_CHARS = 2000

_REQUEST_PREFIX = (
    r"(?:please|pls|now|then|and|also|first|just|(?:can|could|would|will) you|let'?s|help me"
    r"|(?:want|like|need)(?: you)? to|(?:task|job) is to)"
)
_ADVERB = r"(?:\w+ly )?"
_REVIEW_NOUN_PHRASE = r"(?:do|perform|conduct|give(?: me)?|need|want) an? (?:[\w-]+ ){0,3}"
_REVIEW_REQUEST = re.compile(
    rf"[^\n]{{0,200}}?(?:(?:^\W{{0,4}}|[.,:;!?] |\b{_REQUEST_PREFIX} |\b{_REVIEW_NOUN_PHRASE}){_ADVERB}"
    r"(?:code[ -])?(?:review|audit|proofread)(?![\w/-]|\.\w)|审查|审阅|评审|校对)",
    re.IGNORECASE | re.ASCII,
)
"""Matches only near the start of the first line: later text may be pasted material."""


def build_focus(user_text: str, assistant_text: str) -> str:
    """Join both ends of `user_text`, which surround any pasted text, and the end of `assistant_text`."""
    if len(user_text) > MAX_USER_CHARS:
        user_text = f"{user_text[: MAX_USER_CHARS // 2]}\n{user_text[-MAX_USER_CHARS // 2 :]}"
    return f"{user_text}\n{assistant_text[-MAX_ASSISTANT_CHARS:]}"


def is_review_request(focus: str) -> bool:
    """Return whether `focus` opens by requesting a review, an audit or proofreading."""
    return _REVIEW_REQUEST.match(focus) is not None
