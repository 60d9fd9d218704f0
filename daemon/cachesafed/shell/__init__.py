"""Static analysis of a shell command: what it prints, which lines it selects and which files it writes."""

import os
from functools import lru_cache
from typing import NamedTuple

from cachesafed.shell import reads
from cachesafed.shell.interpreter import Interpreter
from cachesafed.shell.reads import LineRange
from cachesafed.shell.scope import Scope, Stream
from cachesafed.shell.syntax import LimitError
from cachesafed.shell.words import join_text, make_literal

__all__ = ["FileWrite", "LineRange", "ShellAnalysis", "analyze_command", "find_line_range"]

_MAX_COMMAND_CHARS = 4_000_000


class FileWrite(NamedTuple):
    path: str
    """Absolute."""
    text: str | None
    """The file's complete new content, or None if it includes a program's output."""


class ShellAnalysis(NamedTuple):
    printed_names: tuple[str, ...] | None = None
    """The file names in the command, if it only prints files or diffs."""
    printed_file: str | None = None
    """The operand of a plain `cat`, which may be a relative path."""
    line_range: LineRange | None = None
    writes: tuple[FileWrite, ...] = ()
    """The files that the command truncates or replaces, one entry for each path."""
    named_paths: tuple[str, ...] = ()
    """Absolute fnmatch patterns for the files that the command may read."""
    simple_commands: tuple[str, ...] = ()
    """Each expanded command without wrappers such as `sudo`; if it has a path, also without that."""


def analyze_command(command: str, cwd: str = "/") -> ShellAnalysis:
    """Analyze `command` as bash would run it in `cwd`, with no file I/O.

    For a command that exceeds a size limit or cannot be interpreted, only `named_paths` and
    `simple_commands` are reported, up to that point.
    """
    return _analyze_command(command, cwd)


def find_line_range(command: str) -> LineRange | None:
    """Return the lines that `command` selects. Most commands name no line filter, and are not parsed."""
    return analyze_command(command).line_range if reads.LINE_FILTER.search(command) else None


@lru_cache(maxsize=16)
def _analyze_command(command: str, cwd: str, /) -> ShellAnalysis:
    """`cwd` has no default: an omitted argument and an explicit one would be different cache keys."""
    if not command or len(command) > _MAX_COMMAND_CHARS:
        return ShellAnalysis()
    interpreter = Interpreter()
    stdout: Stream = []
    variables = {"PWD": make_literal(cwd), "HOME": make_literal(os.path.expanduser("~"))}
    try:
        interpreter.run_script(command, Scope(variables, {"0": [None], "1": stdout, "2": []}))
        # The statements from a syntax error onward are skipped, and they may append to a file.
        is_valid = not interpreter.has_syntax_error
        files = interpreter.files.items()
        writes = tuple(FileWrite(path, join_text(stream) if is_valid else None) for path, stream in files)
    except LimitError, RecursionError, ValueError, LookupError, StopIteration:
        # The last three come from invalid Unicode and from the incomplete nodes of a syntax error.
        return ShellAnalysis(
            named_paths=reads.find_named_paths(interpreter.commands),
            simple_commands=reads.format_commands(interpreter.commands),
        )
    commands = [entry for entry in interpreter.commands if not entry.is_substituted]
    return ShellAnalysis(
        reads.find_printed_names(commands) if is_valid else None,
        reads.find_printed_file(commands, stdout) if is_valid else None,
        reads.find_line_range(commands, stdout),
        writes,
        reads.find_named_paths(interpreter.commands),
        reads.format_commands(interpreter.commands),
    )
