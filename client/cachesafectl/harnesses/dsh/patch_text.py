"""Inserting and removing the cachesafe row by splicing text, so that every other byte is preserved."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from ruamel.yaml import MappingNode, Node, ScalarNode, SequenceNode

from cachesafectl.harnesses.dsh.rows import (
    BOM,
    ROW_ID,
    PatchFileError,
    convert_node,
    get_field,
    get_text_field,
    parse_rows,
)

_DOCUMENT_START = re.compile(r"^---[^\n]*(?:\n|\Z)", re.MULTILINE)
_COMMENT_LINE = re.compile(r"^[ \t]*#[^\n]*\n", re.MULTILINE)
_SAVED_LIST_PREFIX = "# before cachesafe: "
"""Block rows cannot follow `[]`, so it is saved as JSON in a comment, which `uninstall` restores."""
_EMPTY_LIST_COMMENT = re.compile(rf'{_SAVED_LIST_PREFIX}("\[.*")\r?\n')
_UNSAFE_EDIT_MESSAGE = "its layout cannot be edited without changing other rows"


class _RowLocation(NamedTuple):
    patch: MappingNode
    inserted: SequenceNode
    row: MappingNode


def find_row(root: SequenceNode | None) -> MappingNode | None:
    location = _locate_row(root)
    return location.row if location else None


def insert_row(text: str, plugin_path: str) -> str:
    """Return `text` with a cachesafe row that loads `plugin_path`. An existing row keeps its other keys."""
    body, name = text.removeprefix(BOM), json.dumps(plugin_path, ensure_ascii=False)
    root = parse_rows(body)
    location = _locate_row(root)
    if (
        location
        and root
        and root.flow_style
        and not _list_other_patches(root)
        and len(location.row.value) == len(("id", "name"))
    ):
        # Convert to block style: a block row appended after a flow sequence would be invalid.
        return insert_row(remove_row(text), plugin_path)
    if location:
        name_node = get_field(location.row, "name")
        if not isinstance(name_node, ScalarNode):
            raise PatchFileError(f"its {ROW_ID} row has no name")
        if name_node.value == plugin_path:
            return text
        edited = body[: name_node.start_mark.index] + name + body[name_node.end_mark.index :]
    else:
        edited = _prepend_row(body, root, name)
    _validate_edit(root, edited, expected_name=plugin_path)
    return text[: len(text) - len(body)] + edited


def remove_row(text: str) -> str:
    """Return `text` without the cachesafe row."""
    body = text.removeprefix(BOM)
    root = parse_rows(body)
    if root is None or (location := _locate_row(root)) is None:
        return text
    if len(location.inserted.value) == 1:
        edited = _remove_item(body, root, location.patch)
    else:
        edited = _remove_item(body, location.inserted, location.row)
    edited = _restore_empty_list(edited)
    _validate_edit(root, edited, expected_name=None)
    return text[: len(text) - len(body)] + edited


def ensure_list(text: str) -> str:
    """Append `[]` if `text` has no list, because DSH does not start on such a patch file."""
    if parse_rows(text.removeprefix(BOM)) is not None:
        return text
    newline = _detect_newline(text)
    return text + ("" if text.removeprefix(BOM)[-1:] in ("", "\n") else newline) + "[]" + newline


def _locate_row(root: SequenceNode | None) -> _RowLocation | None:
    for patch in root.value if root else ():
        if isinstance(inserted := get_field(patch, "insert"), SequenceNode):
            for row in inserted.value:
                if get_text_field(row, "id") == ROW_ID:
                    return _RowLocation(patch, inserted, row)
    return None


def _prepend_row(body: str, root: SequenceNode | None, name: str) -> str:
    """Insert the row at the start of `body`, because it must precede any patch that configures it."""
    lines, newline = ("- insert:", f"    - id: {ROW_ID}", f"      name: {name}"), _detect_newline(body)
    if root is not None and root.flow_style:
        offset, end = body.index("[", root.start_mark.index), root.end_mark.index
        if root.value:
            return f"{body[: offset + 1]}{{insert: [{{id: {ROW_ID}, name: {name}}}]}}, {body[offset + 1 :]}"
        # Other installers append block rows, and DSH rejects a mix of flow and block style.
        end += len(newline) if body.startswith(newline, end) else 0
        comment = _SAVED_LIST_PREFIX + json.dumps(body[offset:end])
        return body[:offset] + "".join(line + newline for line in (comment, *lines)) + body[end:]
    start = _DOCUMENT_START.search(body)
    offset = start.end() if start else 0
    indent = " " * root.start_mark.column if root else ""
    separator = "" if body[:offset][-1:] in ("", "\n") else newline
    return body[:offset] + separator + "".join(indent + line + newline for line in lines) + body[offset:]


def _restore_empty_list(body: str) -> str:
    """Restore the `[]` saved in a comment in `body`. If other rows now exist, only delete the comment."""
    comment = _EMPTY_LIST_COMMENT.search(body)
    if comment is None:
        return body
    before, after = body[: comment.start()], body[comment.end() :]
    with suppress(PatchFileError, ValueError):
        if parse_rows(restored := f"{before}{json.loads(comment[1])}{after}") is not None:
            return restored
    indentation = before.rpartition("\n")[2]
    return (
        before + _detect_newline(body) + after
        if indentation.strip()
        else before.removesuffix(indentation) + after
    )


def _remove_item(body: str, sequence: SequenceNode, item: Node) -> str:
    start, end = item.start_mark.index, _get_end_offset(item)
    if sequence.flow_style:
        if comma := re.compile(r"\s*, ?").match(body, end):
            end = comma.end()
        return body[:start] + body[end:]
    start = body.rfind("\n", 0, body.rfind("-", 0, start)) + 1
    end = body.find("\n", end - 1) + 1 or len(body)
    return body[:start] + "".join(_COMMENT_LINE.findall(body, start, end)) + body[end:]


def _get_end_offset(node: Node) -> int:
    """Return the end offset of the last value in `node`. A block's `end_mark` includes trailing comments."""
    while isinstance(node, MappingNode | SequenceNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _validate_edit(before: SequenceNode | None, edited: str, expected_name: str | None) -> None:
    """Raise `PatchFileError` unless `edited` has the row `expected_name` and all other rows of `before`."""
    try:
        after = parse_rows(edited)
        location = _locate_row(after)
        is_safe = (
            _list_other_patches(before) == _list_other_patches(after)
            and (location and get_text_field(location.row, "name")) == expected_name
        )
    except (PatchFileError, RecursionError) as error:
        raise PatchFileError(_UNSAFE_EDIT_MESSAGE) from error
    if not is_safe:
        raise PatchFileError(_UNSAFE_EDIT_MESSAGE)


def _list_other_patches(root: SequenceNode | None) -> list[Any]:
    """Return the patches in `root` as plain values, without the cachesafe row."""
    patches = []
    for patch in convert_node(root) or ():
        if isinstance(rows := patch.get("insert"), list):
            patch["insert"] = [row for row in rows if not (isinstance(row, dict) and row.get("id") == ROW_ID)]
            if rows and not patch["insert"]:
                continue
        patches.append(patch)
    return patches


def _detect_newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
