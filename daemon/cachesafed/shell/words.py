"""Expands shell words, and computes the output of `echo` and `printf`."""

import glob
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cachesafed.shell.syntax import HERE_STRING, SUBSTITUTION, HereDocument, LimitError

_MAX_TEXT_CHARS = 16_000_000
_MAX_BRACE_WORDS = 256

_QUOTED = r"""\$'(?:[^'\\]|\\.)*+'|'[^']*+'|\$?"(?:[^"\\]|\\.)*+"|\\."""
_VARIABLE = r"\$\{[^{}]*+\}|\$[A-Za-z_]\w*+|\$[\d@*#?$!]"
_WORD = re.compile(rf"(?:{_QUOTED}|{_VARIABLE}|\S)++", re.S | re.A)
_PART = re.compile(rf"(?P<quoted>{_QUOTED})|(?P<variable>{_VARIABLE})|[\w./-]++|.", re.S | re.A)
_BRACES = re.compile(r"\{(?:(0|[1-9]\d{0,8})\.\.(\d{1,9})|[^{},]*+,[^{}]*+)\}")
_ESCAPE = r"\\(?:([abefnrtv\\%s])|x([\da-fA-F]{1,2})|u([\da-fA-F]{1,4})|(%s))"
_ECHO_ESCAPE = re.compile(_ESCAPE % ("", "0[0-7]{0,3}"))
_C_ESCAPE = re.compile(_ESCAPE % ("'\"?", "[0-7]{1,3}"))
_CONTROL_CHARACTERS = dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v", strict=True))


class Word(NamedTuple):
    text: str | None
    """None if it contains a substitution. Unknown variables and wildcards stay as written."""
    pattern: str
    """An fnmatch pattern for its possible values."""
    is_exact: bool = False


UNKNOWN = Word(None, "*")


def make_literal(text: str) -> Word:
    return Word(text, glob.escape(text), is_exact=True)


def join_text(parts: Iterable[str | None], separator: str = "") -> str | None:
    """Concatenate `parts`, or return None if one is None."""
    texts = list(parts)
    if sum(len(text or "") for text in texts) > _MAX_TEXT_CHARS:
        raise LimitError
    return None if None in texts else separator.join(text or "" for text in texts)


def join_words(words: list[Word]) -> Word:
    text, pattern = join_text(word.text for word in words), join_text(word.pattern for word in words)
    return Word(text, pattern or "", all(word.is_exact for word in words))


def expand_words(source: str, variables: Mapping[str, Word], *, is_assignment: bool = False) -> list[Word]:
    """Expand braces, tildes and `variables` in `source`, split fields and remove quotes."""
    words = _WORD.findall(source)
    if not is_assignment:
        words = [expanded for word in words for expanded in _expand_braces(word)]
    fields: list[list[Word]] = []
    for word in words:
        fields.append([])
        for match in _PART.finditer(re.sub(f"^({HERE_STRING}?)~(?=/|$)", r'\1"${HOME}"', word)):
            part = match[0]
            if match["quoted"]:
                fields[-1].append(_remove_quotes(part, variables))
            elif not match["variable"]:
                is_special = part in "*?[" or (part == "~" and not match.start())
                fields[-1].append(Word(part, part, is_exact=not is_special))
            elif (value := _get_variable(part, variables)).is_exact and not is_assignment:
                first, *others = (
                    [Word(text, text, not re.search(r"[*?[]", text))] if text else []
                    for text in re.split(r"[ \t\n]+", value.text or "", maxsplit=_MAX_BRACE_WORDS)
                )
                fields[-1] += first
                fields += others
            else:
                fields[-1].append(value)
    return [join_words(field) for field in fields if field]


def expand_here_document(document: HereDocument, variables: Mapping[str, Word]) -> str | None:
    return document.body if document.is_quoted else _expand_text(document.body, variables, "").text


def _expand_braces(word: str) -> list[str]:
    if "{" not in word:
        return [word]
    masked = re.sub(f"(?s){_QUOTED}|{_VARIABLE}", lambda quoted: "_" * len(quoted[0]), word)
    if not (match := _BRACES.search(masked)):
        return [word]
    if match[1]:
        numbers = range(int(match[1]), int(match[2]) + 1)
        items = list(map(str, numbers)) if 0 < len(numbers) <= _MAX_BRACE_WORDS else [SUBSTITUTION]
    else:
        spans = re.compile(r"(?<=[{,])[^,}]*+").finditer(masked, match.start() + 1, match.end() - 1)
        items = [word[span.start() : span.end()] for span in spans]
    suffixes = _expand_braces(word[match.end() :])
    count = len(items) * len(suffixes)
    if count > _MAX_BRACE_WORDS or count * len(word) > 100_000 or "{" in masked[: match.start()]:
        return [word[: match.start()] + SUBSTITUTION]
    return [word[: match.start()] + item + suffix for item in items for suffix in suffixes]


def _get_variable(reference: str, variables: Mapping[str, Word]) -> Word:
    if "\0" in reference:
        return UNKNOWN
    return variables.get(reference[1:].strip("{}")) or Word(reference, "*")


def _remove_quotes(part: str, variables: Mapping[str, Word]) -> Word:
    if part.startswith("$'"):
        return make_literal(_decode_escapes(part[2:-1], _C_ESCAPE))
    if part[0] in "'\\":
        return make_literal(part[1:-1] if part[0] == "'" else part[1])
    return _expand_text(part.removeprefix("$")[1:-1], variables, '"')


def _expand_text(text: str, variables: Mapping[str, Word], quote: str) -> Word:
    """Expand the inside of double quotes or, with an empty `quote`, the body of a here-document."""
    words = []
    for index, part in enumerate(re.split(rf"(?a)(\\[$`\\\n{quote}]|\$\(pwd\)|\$\(|`|{_VARIABLE})", text)):
        if index % 2 == 0:
            words.append(make_literal(part))
        elif part[0] == "\\":
            words.append(make_literal(part[1].strip("\n")))
        elif part in ("$(", "`"):
            return UNKNOWN
        else:
            words.append(_get_variable("$PWD" if part == "$(pwd)" else part, variables))
    return join_words(words)


def _decode_escapes(text: str, escape: re.Pattern[str]) -> str:
    def decode_escape(match: re.Match[str]) -> str:
        character, byte, code_point, octal = match.groups()
        if character or code_point:
            return _CONTROL_CHARACTERS.get(character, character) or chr(int(code_point, 16))
        return bytes([int(byte, 16) if byte else int(octal, 8) % 256]).decode(errors="surrogateescape")

    decoded = escape.sub(decode_escape, text)
    return decoded.encode(errors="surrogateescape").decode(errors="replace")


def format_echo(arguments: list[str]) -> str | None:
    """Return the output of `echo` with `arguments`."""
    options = ""
    while arguments and re.fullmatch(r"-[neE]+", arguments[0]):
        options, arguments = options + arguments[0], arguments[1:]
    text = " ".join(arguments) + ("" if "n" in options else "\n")
    if options.rfind("e") <= options.rfind("E"):
        return text
    return None if "\\c" in text else _decode_escapes(text, _ECHO_ESCAPE)


def format_printf(arguments: list[str]) -> str | None:
    """Return the output of `printf` with `arguments`, or None for an unsupported conversion."""
    template, *values = arguments[arguments[:1] == ["--"] :] or [""]
    parts = re.split(r"(%%|%-?\d{0,3}[sdb]|%)", template)
    if template.startswith("-") and arguments[0] != "--":
        return None
    if "%" in parts or max(len(template), 1000 * len(parts)) * len(values) > _MAX_TEXT_CHARS:
        return None
    output: list[str | None] = []
    remaining = values[::-1]
    while True:
        for index, part in enumerate(parts):
            if index % 2 == 0 or part == "%%":
                output.append("%" if part == "%%" else _decode_escapes(part, _C_ESCAPE))
            else:
                output.append(_convert_value(part, remaining.pop() if remaining else ""))
        if len(remaining) in (0, len(values)):
            return join_text(output)


def _convert_value(conversion: str, value: str) -> str | None:
    if conversion.endswith("d"):
        return conversion % int(value or 0) if re.fullmatch(r"0?|-?[1-9]\d{0,17}", value) else None
    if conversion.endswith("b"):
        if "\\c" in value:
            return None
        value = _decode_escapes(value, _ECHO_ESCAPE)
    # The field width counts bytes.
    return (f"{conversion[:-1]}s".encode() % value.encode()).decode()
