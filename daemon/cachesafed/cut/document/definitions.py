"""Finds the definitions in source code, and the sections in other indented text.

Indentation determines each line's parent, in any language and in fragments. A line is a definition if it
matches a definition pattern, or if its parent is a type and it has a parameter list. Any other line with
children is a section. Source has only top-level sections. Text without definitions (JSON, YAML, HTML, CSS)
has sections at every depth, and a list item is represented by the line with its name.
"""

import re
from collections import Counter
from dataclasses import dataclass

from cachesafed.cut.document.entry import OutlineEntry, get_matched_name

_VISIBILITY = r"(?:public|private|protected)"
_MODIFIERS = (
    rf"(?:(?:export|default|declare|pub(?:\([\w :]++\))?|{_VISIBILITY}|internal|static|abstract"
    r"|final|(?:non-)?sealed|async|unsafe|const(?= (?:fn|unsafe|enum) )|extern(?: \"\w+\")?"
    r"|override|open|data|local|partial|suspend) )*+"
)
_NAME = r"([\w$][\w$.]*+)"
_METHOD_NAME = r"(?<![\w$])([\w$]++)"
_GENERICS = r"(?:<(?:[^(=]{1,100}+|= (?!new )){1,4}+(?<=>))?"
_PARAMETERS = r"\((?:[^()]++|\([^()]*+\))*+\)"
_NOT_PROSE = r"(?! (?!extends|implements|struct|interface|func|where|permits)[a-z]++ \w)"
_CONTROL_KEYWORD = (
    r"(?:if|else|elif|for|foreach|while|do|switch|case|match|select|try|catch|except|finally|with|using|return"
    r"|throw|new|await|yield|go|defer|func|function|synchronized(?= ?\()|import|from|use)\b(?!:.)"
)
_TYPE_KEYWORD = r"(?:class|@?interface|struct|enum|union|trait|record|protocol|object)"
_DEF_KEYWORD = r"(?:defp?|function ?\*?|func|fun|fn|sub|macro_rules!|(?:def)?module|mod|namespace)"
_RECEIVER = r"(?:\([^()]*+\) )?"
_BINDING = rf"(?:const |let |var |readonly )?{_NAME}(?:: [^=]++(?:=>[^=]++)?=| :?=|:)"
_FUNCTION_LITERAL = r"(?:function\b|func\().*\{|\(\{$|useCallback\("
_ARROW_FUNCTION = rf"{_GENERICS}{_PARAMETERS}(?::[^=]++| )=>(?=.*[{{(;`]$|$)|\w++ => ?\{{?$"
_RETURN_TYPE = r"(?:[\w:<>\[\],.?*&]++ ){0,6}[*&#]*+"
_SIGNATURE_END = r"\([^()\"'`]*+\)(?::[^=]*| [\w ,.]*)?\{$"
_TEST_FUNCTION = r"(?:describe|context|it|test|t\.Run)(?:\.\w++)*+"
_SQL_CREATE = r"(?i:create (?:\w+ ){0,3}?(?:table|view|index|function|procedure|trigger|type))"
_DECORATORS = r"(?:@\w++ )*+"

# Each key is an example line, which a test matches against its pattern. The group is the entry's name.
TYPES = {
    "export abstract class Ledger<T> {": rf"{_MODIFIERS}{_TYPE_KEYWORD} {_NAME}{_NOT_PROSE}",
    "type Roster struct {": rf"{_MODIFIERS}type {_NAME}{_NOT_PROSE}(?!,|$)",
    "impl<T> Display for Ledger<T> {": r"(?:unsafe )?impl(?:<.*?>)? (?![-+:]?=)([^{]*[^{ ])",
}
FUNCTIONS = {
    "pub async fn total(items: &[Item]) {": rf"{_MODIFIERS}{_DEF_KEYWORD} {_RECEIVER}{_NAME}{_NOT_PROSE}",
    "const total = async (items) => {": (
        rf"{_MODIFIERS}{_BINDING} (?:async )?(?:{_FUNCTION_LITERAL}|{_ARROW_FUNCTION})"
    ),
    "const total = async (": rf"(?:export )?const {_NAME} = (?:async )?{_GENERICS}\($",
    "private static int total(List<Item> items,": rf"{_VISIBILITY} [^=(]*?{_METHOD_NAME}{_GENERICS} ?\(",
    "static int total(struct item *items) {": (
        rf"(?!{_CONTROL_KEYWORD}){_RETURN_TYPE}([\w$:~]++){_GENERICS} ?{_SIGNATURE_END}"
    ),
    "it('rounds down', () => {": rf"{_TEST_FUNCTION}[( ][\"'`]([^\"'`]++)",
    "CREATE TABLE loans (": rf"{_SQL_CREATE} (.[^(]*)",
}
TOP_LEVEL_VARIABLES = {
    "export const limit = 5;": rf"{_MODIFIERS}(?:(?:const|var|let) |(?=[A-Z_\d]{{3,}}+(?::| =))){_NAME}",
}
SECTIONS = {
    "[tool.ruff]": r"(\[\[?[A-Za-z][^\],]*+\]\]?)$",
    "<h2>Fines</h2>": r"(?:<[^>]*+>){0,3}?<h[1-6][^>]*+>(.+)",
    '{"name": "north", "limit": 5},': r"\{(?:.*?[ ,])??\"?(?:name|title|id|key)\"?: ?([^,]++)",
}

_DEFINITION = re.compile("|".join([*TYPES.values(), *FUNCTIONS.values()]))
_TOP_LEVEL_VARIABLE, _SECTION = (
    re.compile("|".join(patterns.values())) for patterns in (TOP_LEVEL_VARIABLES, SECTIONS)
)
_MEMBER = re.compile(rf"{_DECORATORS}(?!@|{_CONTROL_KEYWORD} )[^=(\"':]*?{_METHOD_NAME}\??{_GENERICS}\(")
_NOT_SECTION = re.compile(rf"{_CONTROL_KEYWORD}|\"\"\"|@\w+\(|[^\w]*$")
_KEY = re.compile(r"(?:- )?[\"']?([\w$@./ -]++)[\"']?:(?: ++(.*[^,]))?")
_NAME_KEYS = ("name", "title", "label", "id", "key")
"""In order of preference."""

_COMMENTS = ("//", "/*", "* ", "*/", "# ", "#[", "#if", "#e", "-- ", "<!--")
_CLOSERS = ("}", "]", "</")
_CONTINUATIONS = ("{", ")", ">", "where")
"""At a definition's own indentation, lines with these prefixes continue its signature."""

_MAX_REPEAT_COUNT = 3
"""A section line that occurs more often is a field of many items, and identifies none of them."""

_MIN_SOURCE_DEFINITIONS = 3


@dataclass(slots=True)
class _IndentBlock:
    index: int
    indent: int
    depth: int
    level: int
    """The number of definitions that enclose the block's children."""
    is_type: bool = False
    has_children: bool = False
    name_key: tuple[int, int] | None = None
    """For a list item, the rank in `_NAME_KEYS` of its best key so far, and that key's line index."""


def find_definitions(lines: list[str]) -> tuple[list[OutlineEntry], list[OutlineEntry]]:
    """Return the definitions and the sections in `lines`."""
    definitions, blocks = [], []
    stack = [_IndentBlock(-1, -1, -1, 0)]
    for index, line in enumerate(lines):
        text = line.lstrip()
        if not text or text.startswith(_COMMENTS) or text in ("*", "#"):
            continue
        # YAML allows a list at the same indentation as its key.
        indent = len(line) - len(text) + text.startswith("- ")
        while stack[-1].indent > indent:
            stack.pop()
        if stack[-1].indent == indent:
            if text.startswith(_CONTINUATIONS) and not lines[stack[-1].index].endswith(","):
                continue
            stack.pop()
        if text.startswith(_CLOSERS):
            continue
        parent = stack[-1]
        parent.has_children = True
        block = _IndentBlock(index, indent, parent.depth + 1, parent.level)
        if match := _DEFINITION.match(text):
            block.is_type = (match.lastindex or 0) <= len(TYPES)
        elif parent.is_type or indent == 0:
            match = (_MEMBER if parent.is_type else _TOP_LEVEL_VARIABLE).match(text)
        if match:
            definitions.append(OutlineEntry(index, block.level, get_matched_name(match), "definition"))
            block.level += 1
        elif block.level == 0:
            blocks.append(block)
            _record_name_key(block if text.startswith("- ") else parent, index, text)
        stack.append(block)
    return definitions, _find_sections(lines, blocks, is_source=len(definitions) >= _MIN_SOURCE_DEFINITIONS)


def _record_name_key(item: _IndentBlock, index: int, text: str) -> None:
    if (key := _KEY.match(text)) and key[2]:
        name = key[1].lower()
        rank = _NAME_KEYS.index(name) if name in _NAME_KEYS else len(_NAME_KEYS)
        item.name_key = min(item.name_key or (rank, index), (rank, index))


def _find_sections(lines: list[str], blocks: list[_IndentBlock], is_source: bool) -> list[OutlineEntry]:
    sections = []
    line_counts = Counter(lines[block.index] for block in blocks)
    for block in blocks:
        text = lines[block.index].lstrip()
        is_distinctive = line_counts[lines[block.index]] <= _MAX_REPEAT_COUNT
        if match := _SECTION.match(text):
            sections.append(OutlineEntry(block.index, block.depth, get_matched_name(match), "section"))
        elif is_source and block.depth > 0:
            continue
        elif block.name_key and block.has_children and (text == "{" or text.startswith("- ")):
            key = _KEY.match(lines[block.name_key[1]].lstrip())
            sections.append(OutlineEntry(block.name_key[1], block.depth, key[2] if key else text, "section"))
        elif block.has_children and is_distinctive and not _NOT_SECTION.match(text):
            sections.append(OutlineEntry(block.index, block.depth, text.rstrip(" :=([{"), "section"))
    return sections
