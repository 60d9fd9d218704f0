"""The state of a simulated shell process, and the builtins that change it."""

import posixpath
import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

lazy from tree_sitter import Node

from cachesafed.shell.words import UNKNOWN, Word, join_text, make_literal

type Stream = list[str | None]
"""The chunks written to a file or pipe. None is a program's output."""


@dataclass
class Scope:
    """The state of one shell process."""

    variables: dict[str, Word]
    streams: dict[str, Stream]
    exported: frozenset[str] = frozenset({"HOME", "PWD"})
    directory_stack: tuple[Word, ...] = ()
    functions: dict[str, Node] = field(default_factory=dict)
    has_noclobber: bool = False
    is_reachable: bool = True
    is_repeated: bool = False
    """Inside a loop with an unknown iteration count."""
    is_substituted: bool = False

    def fork(self, streams: dict[str, Stream] | None = None) -> Scope:
        return replace(
            self,
            variables={**self.variables},
            functions={**self.functions},
            streams=self.streams | (streams or {}),
        )

    @property
    def directory(self) -> Word:
        return self.variables.get("PWD", UNKNOWN)

    def resolve_path(self, word: Word) -> str | None:
        """Return the absolute path that `word` names, or None if it is unknown."""
        base = self.directory.text if self.directory.is_exact else ""
        path = posixpath.join(base or "", word.text or "")
        return posixpath.normpath(path) if word.is_exact and word.text and path.startswith("/") else None

    def write(self, text: str | None, stream: Stream | None = None) -> None:
        """Append `text` to `stream`, which defaults to standard output."""
        if self.is_reachable:
            (self.streams["1"] if stream is None else stream).append(None if self.is_repeated else text)

    def read_input(self) -> str | None:
        text = join_text(self.streams["0"])
        if text is not None and self.is_reachable:
            self.streams["0"].clear()
        return text


def run_scope_builtin(name: str, arguments: list[Word], scope: Scope) -> bool:
    """Simulate a builtin that only changes `scope`. Return whether `name` is one that prints nothing."""
    texts = [word.text or "" for word in arguments]
    if name in ("cd", "pushd", "popd"):
        _change_directory(name, [word for word in arguments if word.text not in ("--", "-L", "-P")], scope)
        return name == "cd" and texts != ["-"]
    if name == "set":
        for option, value in pairwise([*texts, ""]):
            if re.fullmatch(r"[-+]\w*C\w*", option) or value == "noclobber":
                scope.has_noclobber = option.startswith("-")
    elif name == "read":
        scope.variables |= dict.fromkeys(texts, UNKNOWN)
    elif name in ("exit", "return", "break", "continue"):
        scope.is_reachable = False
    return name in (":", "true", "false", "exit") or (name == "set" and bool(arguments))


def _change_directory(name: str, operands: list[Word], scope: Scope) -> None:
    previous, stack = scope.directory, scope.directory_stack
    target = operands[0] if operands else scope.variables.get("HOME", UNKNOWN)
    if name == "popd":
        target, scope.directory_stack = stack[-1] if stack and not operands else UNKNOWN, stack[:-1]
    elif name == "pushd":
        target, scope.directory_stack = target if operands else UNKNOWN, (*stack, previous)
    if target.text == "-":
        target = scope.variables.get("OLDPWD", UNKNOWN)
    path = None if target.pattern.startswith(("+", "-")) else scope.resolve_path(target)
    unknown = Word(None, posixpath.join(previous.pattern, target.pattern))
    scope.variables |= {"OLDPWD": previous, "PWD": make_literal(path) if path else unknown}
