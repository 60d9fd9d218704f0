"""Parses a script with tree-sitter-bash, and corrects the parse where that grammar differs from bash."""

import re
from functools import cache
from typing import NamedTuple

lazy import tree_sitter_bash
lazy from tree_sitter import Language, Node, Parser

HERE_DOCUMENT, HERE_STRING = "\ue000", "\ue001"
"""Prefixes of the `<` operands that `normalize_script` substitutes for `<<` and `<<<`."""

SUBSTITUTION = "${\0}"
"""Replaces a substitution whose result is unknown."""

_MAX_TOKENS = 4000
"""The parser's error recovery takes quadratic time. A here-document or a plain string is one token."""

_TOKEN = re.compile(
    r"""(?P<skipped>\\\n|(?<![^\s;&|(])(?:\#[^\n]*+|0(?=<)|time\s++(?=[{(])))
    |(?P<here_string><<<[ \t]*+)
    |<<(?P<dash>-?)[ \t]*+(?P<delimiter>(?:[^\s;&|<>()'"\\]|\\.|'[^']*+'|"[^"]*+")++)
    |\\(?P<escaped>[^'])|(?<![^\s;&|(])(?P<operator>\[|=[=~]++)(?![^\s;&|)])
    |\[\[\s.{0,1000}?\s\]\]|\$(?P<variable>[A-Za-z_]\w*+)
    |\$'(?:[^'\\]|\\.)*+'|'[^']*+'|\(\((?:[^()]|\([^()]{0,200}+\)){0,200}+\)\)
    |[\w./-]++|[ \t]++|\\.|.""",
    re.S | re.X | re.A,
)
_REPLACEMENTS = {
    "skipped": "",
    "here_string": f"< {HERE_STRING}",
    "escaped": "'{}'",
    "operator": "'{}'",
    "variable": "${{{}}}",
}
_DOUBLE_QUOTED_TOKEN = re.compile(r'\$\((?!\()|(?:[^"\\$]|\\.|\$(?!\((?!\()))++|.', re.S)
_NESTED_CODE = re.compile(r"(?<!\\)(?:\\\\)*+(?:`|\$[(\[]|\$\{(?!\w++\}))")


class LimitError(Exception):
    """The command exceeds a limit that bounds the time or memory of the analysis."""


class HereDocument(NamedTuple):
    body: str
    is_quoted: bool


class Stage(NamedTuple):
    """One command of a pipeline, with the redirections that follow it."""

    node: Node | None
    redirections: list[Node]


def parse_script(script: str, here_documents: list[HereDocument]) -> Node:
    """Return the syntax tree of `script`, and append its here-documents to `here_documents`."""
    return Parser(_load_language()).parse(normalize_script(script, here_documents).encode()).root_node


@cache
def _load_language() -> Language:
    return Language(tree_sitter_bash.language())


def normalize_script(script: str, here_documents: list[HereDocument]) -> str:
    """Rewrite the constructs that the grammar misparses, and move here-documents to `here_documents`.

    The grammar fails on `<<A; b`, `<<A <<B`, `> f <<< a`, `$a/$b.c`, `0<`, `time {`, `echo ==`
    and a backslash at the start of a line.
    """
    output: list[str] = []
    open_brackets: list[str] = []
    pending: list[re.Match[str]] = []
    position = token_count = 0
    while position < len(script):
        is_quoted = open_brackets[-1:] == ['"']
        match = (_DOUBLE_QUOTED_TOKEN if is_quoted else _TOKEN).match(script, position)
        assert match
        token, position = match[0], match.end()
        is_code = token.startswith(("((", "[[")) or (is_quoted and _NESTED_CODE.search(token))
        token_count += len(re.findall(r"[^\w\s]|\w++", token)) if is_code else token[0] not in " \t"
        token_count += token.count("$") // 10 if is_quoted else 0
        if token_count > _MAX_TOKENS:
            raise LimitError
        if token == ('"' if is_quoted else ")"):
            del open_brackets[-1:]
        elif token == "$(" or (token in ('"', "(") and not is_quoted):
            open_brackets.append(token)
        elif match.lastgroup == "delimiter":
            token = f"< {HERE_DOCUMENT}{len(here_documents) + len(pending)}"
            pending.append(match)
        elif match.lastgroup:
            token = _REPLACEMENTS[match.lastgroup].format(match[match.lastgroup])
        output.append(token)
        while pending and token == "\n" and not is_quoted:
            here_document, position = _read_here_document(script, position, pending.pop(0))
            here_documents.append(here_document)
    here_documents += [HereDocument("", is_quoted=True)] * len(pending)
    return "".join(output)


def _read_here_document(script: str, start: int, operator: re.Match[str]) -> tuple[HereDocument, int]:
    """Return the here-document whose body begins at `start`, and the index after its delimiter line."""
    delimiter = re.sub(r"""['"\\]""", "", operator["delimiter"])
    indentation = r"\t*+" if operator["dash"] else ""
    end = re.compile(rf"^{indentation}{re.escape(delimiter)}$\n?|\Z", re.M).search(script, start)
    assert end
    body = script[start : end.start()]
    if operator["dash"]:
        body = re.sub(r"(?m)^\t+", "", body)
    if body and not body.endswith("\n"):
        body += "\n"
    return HereDocument(body, delimiter != operator["delimiter"]), end.end()


def flatten_statement(node: Node) -> list[Stage | str]:
    """Return the stages and operators of a list or pipeline, in source order.

    The grammar attaches a trailing redirection to the whole list, and then nests `|` and `&&` wrongly.
    """
    if node.type in ("list", "pipeline", "negated_command"):
        return [item for child in node.children for item in flatten_statement(child)]
    if node.type != "redirected_statement":
        return [Stage(node, []) if node.is_named else node.type]
    body = node.child_by_field_name("body")
    items: list[Stage | str] = flatten_statement(body) if body else [Stage(None, [])]
    if isinstance(items[-1], Stage):
        items[-1].redirections.extend(child for child in node.children if child.type == "file_redirect")
    return items


def find_substitutions(node: Node) -> list[Node]:
    """Return the outermost command, process and arithmetic substitutions in `node`."""
    if node.type in ("command_substitution", "process_substitution", "arithmetic_expansion"):
        return [node]
    return [found for child in node.named_children for found in find_substitutions(child)]


def get_source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def mask_substitutions(node: Node) -> str:
    """Return the source of `node`, with `$(pwd)` as `${PWD}` and other substitutions as `SUBSTITUTION`."""
    source = bytearray(node.text or b"")
    for found in reversed(find_substitutions(node)):
        prefix, _, inner = re.split(r"([$`<>])", get_source(found), maxsplit=1)
        mask = "${PWD}" if inner.strip("()` ") == "pwd" else SUBSTITUTION
        source[found.start_byte - node.start_byte : found.end_byte - node.start_byte] = (
            prefix + mask
        ).encode()
    return source.decode(errors="replace")
