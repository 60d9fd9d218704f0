"""Finds the offsets at which a line can be clipped without defeating a secret filter that runs later.

A boundary is never inside a token, between a key and its value, or inside a quoted value. Tokens end at
whitespace, between JSON values, between characters of a script without spaces, and at punctuation in a long
run without whitespace, such as minified code.
"""

import re

from cachesafed.cut.armor import find_armored_blocks

ELLIPSIS = "…"

FILE_PATH = re.compile(r"(?:[~.]{0,2}|\.?[\w@-]++)/")
"""A path may be split at a directory. A URL may be a credential, and does not match."""

_UNSPACED = r"[\u0e00-\u1dff\u2e80-\uabff\uf900-\U0010ffff]"
_TOKEN_END = (
    rf"(?<=\s)|(?=\s)|(?<={_UNSPACED})(?={_UNSPACED})|(?<=[。，])"
    r"""|(?<=[\]}],)|(?<=["\del],)(?=["{\[])|(?<=[,;}>])(?<=\S{100})(?<!\d;)"""
)
_NEXT_TOKEN_END = re.compile(_TOKEN_END)
_LAST_TOKEN_END = re.compile(rf".*(?:{_TOKEN_END})(?=.)", re.DOTALL)
_OUTSIDE_TOKEN = re.compile(r"[^A-Za-z0-9+/=_-]")

_QUOTED = r"""(?:"(?:[^"\\\n]|\\.){0,200}+"|'[^'\n]{0,200}+')"""
_ASSIGNMENT = re.compile(rf"(?<![ \t])[ \t]*+[:=：]++>?[ \t]*+{_QUOTED}?")
CREDENTIAL = re.compile(
    r"(?=[abckpstABCKPST密])"  # Rejects most offsets without trying each keyword.
    r"(?i:passw|passphrase|pwd|secret|token|key|auth|bearer|basic|credential|cookie|密码|密钥)[\w-]{0,40}+"
    rf"""(?:\\?["']?[ \t]*+[:=：][ \t]*+(?:{_QUOTED}|(?:(?!,\s?")[^\n]){{0,200}}+)"""
    rf"|(?:[ \t]++(?:{_QUOTED}|\S{{1,100}}+)){{1,2}})"
)
"""An unquoted credential may contain spaces, or follow its key without a separator."""

_CONTEXT_CHARS = 300
LINE_BREAK_OR_CONTROL = re.compile(r"[\0-\x08\n-\x1f\x85\u2028\u2029]")


def is_boundary(text: str, offset: int) -> bool:
    if offset == 0 or offset >= len(text) or "\n" in text[offset - 1 : offset + 1]:
        return True
    if text.endswith((": ", "= "), 0, offset):
        return False
    return bool(_NEXT_TOKEN_END.match(text, offset)) and _find_key_value_pair(text, offset) is None


def find_previous_boundary(text: str, offset: int, minimum: int = 0) -> int:
    """Return the last boundary at or before `offset`, or `minimum` if there is none after that."""
    while offset > minimum and not is_boundary(text, offset):
        if pair := _find_key_value_pair(text, offset):
            offset = pair.start()
        match = _OUTSIDE_TOKEN.search(text, minimum, offset) and _LAST_TOKEN_END.match(text, minimum, offset)
        offset = match.end() if match else minimum
    return max(offset, minimum)


def find_next_boundary(text: str, offset: int, maximum: int) -> int:
    """Return the first boundary at or after `offset`, or `maximum` if there is none before that."""
    while offset < maximum and not is_boundary(text, offset):
        match = _NEXT_TOKEN_END.search(text, offset + 1, maximum)
        offset = match.start() if match else maximum
    return min(offset, maximum)


def find_prefix_end(text: str, max_chars: int) -> int:
    """Return the length of the longest prefix that ends at a boundary and precedes every armored block."""
    blocks = find_armored_blocks(text)
    return find_previous_boundary(text, min(max_chars, blocks[0].start if blocks else len(text)))


def clip_to_line(text: str, max_chars: int) -> str:
    """Return a prefix without line breaks. It is not escaped, so filters match it as they do `text`."""
    control = LINE_BREAK_OR_CONTROL.search(text, 0, max_chars)
    end = find_prefix_end(text, control.start() if control else max_chars)
    return text if end == len(text) else text[:end] + ELLIPSIS


def _find_key_value_pair(text: str, offset: int) -> re.Match[str] | None:
    """Return the match of a key or separator with its value that includes `offset`."""
    start = max(offset - _CONTEXT_CHARS, 0)
    start = text.rfind("\n", start, offset) + 1 or start
    end = text.find("\n", offset, offset + _CONTEXT_CHARS)
    for pattern in (CREDENTIAL, _ASSIGNMENT):
        for match in pattern.finditer(text, start, end if end >= 0 else offset + _CONTEXT_CHARS):
            if match.start() > offset:
                break
            if offset <= match.end() and (pattern is _ASSIGNMENT or offset > match.start()):
                return match
    return None
