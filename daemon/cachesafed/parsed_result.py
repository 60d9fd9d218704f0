"""A tool result with its derived values. Each is computed at most once, and only if a rule needs it."""

import os
from functools import cached_property

import msgspec

from cachesafe.wire import Block, Source, get_text
from cachesafed.cut.body import Body, parse_body
from cachesafed.cut.classifier import Kind, classify_result
from cachesafed.dialects import get_source_dialect
from cachesafed.dialects.dialect import list_calls
from cachesafed.rules.focus import build_focus
from cachesafed.store.originals import compute_digest


class ParsedResult:
    def __init__(self, source: Source, content: list[Block]) -> None:
        self._source = source
        self.tool, self.content, self.text = source.tool, content, get_text(content)

    @cached_property
    def source(self) -> Source:
        """The source, with `focus` and `skill_file` derived if the plugin did not set them."""
        source = self._source
        focus = source.focus or build_focus(source.user_text, source.assistant_text)
        skill_file = source.skill_file or _is_skill_file(source)
        return msgspec.structs.replace(source, focus=focus, skill_file=skill_file)

    @cached_property
    def body(self) -> Body:
        return parse_body(self.content, self._source)

    @cached_property
    def kind(self) -> Kind:
        return classify_result(self.body)

    @cached_property
    def digest(self) -> str:
        return compute_digest(self.text.encode())


def _is_skill_file(source: Source) -> bool:
    """Return whether `source` prints a SKILL.md, or a file under one of its `skill_directories`."""
    dialect, cwd = get_source_dialect(source), source.cwd or "/"
    paths = [
        path
        for call in list_calls(source)
        if call.tool == dialect.read_tool or dialect.analyze_shell_call(call, cwd).printed_names
        for path in dialect.list_named_paths(call, cwd)
    ]
    directories = tuple(f"{os.path.realpath(directory)}/" for directory in source.skill_directories)
    return any(
        path.endswith("/SKILL.md")
        or os.path.join(os.path.realpath(os.path.dirname(path)), "").startswith(directories)
        for path in paths
    )
