"""Parsing DSH's YAML into nodes, which keep their text offsets and leave `!!js` tags unevaluated."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

ROW_ID = "cachesafe"
BOM = "\ufeff"

# DSH accepts these and ruamel.yaml does not. They are replaced by text of equal length.
_TABS_OUTSIDE_INDENTATION = re.compile(r"(?<=\S)[ \t]+|^[ \t]+(?=#|\r?$)", re.MULTILINE)
_LATER_VERSION = re.compile(r"^%YAML +1\.(?![12]\b)\d+", re.MULTILINE)


class PatchFileError(Exception):
    pass


class Expression(str):
    """A `!!js` value, which only DSH can evaluate."""


def parse_rows(text: str) -> SequenceNode | None:
    """Parse `text` into its list of patches or rows. Return None if it has only comments."""
    text = _TABS_OUTSIDE_INDENTATION.sub(lambda tabs: " " * len(tabs[0]), text)
    text = _LATER_VERSION.sub(lambda line: "%YAML 1.2".ljust(len(line[0])), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            root = YAML(typ="safe", pure=True).compose(text)
    # ruamel.yaml raises the last three on some invalid input, such as an out-of-range escape.
    except (YAMLError, RecursionError, AssertionError, OverflowError, ValueError) as error:
        raise PatchFileError(f"it is not valid YAML ({' '.join(str(error).split())})") from error
    if root is None or (isinstance(root, ScalarNode) and not root.value and not root.style):
        return None
    if not isinstance(root, SequenceNode) or not all(isinstance(item, MappingNode) for item in root.value):
        raise PatchFileError("DSH requires a list of mappings")
    return root


def get_field(mapping: Node, key: str) -> Node | None:
    pairs = mapping.value if isinstance(mapping, MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def get_text_field(mapping: Node, key: str) -> str:
    node = get_field(mapping, key)
    return str(node.value) if isinstance(node, ScalarNode) else ""


def iter_mappings(root: Node | None) -> Iterator[MappingNode]:
    """Yield each mapping in `root` once, even if aliased, at any depth: groups and presets nest rows."""
    pending, seen = [root], set()
    while pending:
        node = pending.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, MappingNode):
            yield node
            pending += [value for _, value in reversed(node.value)]
        elif isinstance(node, SequenceNode):
            pending += reversed(node.value)


def convert_node(node: Node | None) -> Any:
    """Convert `node` to plain Python values, with `Expression` for `!!js` scalars."""
    if isinstance(node, MappingNode):
        return {str(key.value): convert_node(value) for key, value in node.value}
    if isinstance(node, SequenceNode):
        return [convert_node(item) for item in node.value]
    if node is None:
        return None
    if str(node.tag).rpartition(":")[2] in ("int", "float", "bool", "null"):
        with suppress(ValueError, IndexError, YAMLError):  # For example `._`, which is tagged as a float.
            return YAML(typ="safe", pure=True).load(node.value)
    return Expression(node.value) if str(node.tag).endswith("js") else node.value
