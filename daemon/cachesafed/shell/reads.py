"""Derives from a script's commands what it prints, which lines it selects and which files it may read."""

import posixpath
import re
from itertools import pairwise, takewhile
from math import inf
from typing import NamedTuple

from cachesafed.shell.interpreter import Command
from cachesafed.shell.scope import Stream

_MAX_NAMED_PATHS = 64
_MAX_PATH_CHARS = 1024
_MAX_COMMAND_CHARS = 2000

_SILENT = {
    ":",
    "[",
    "cd",
    "echo",
    "exit",
    "for",
    "popd",
    "printf",
    "pushd",
    "pwd",
    "set",
    "test",
    "true",
    "wc",
}
_NOT_READING = _SILENT - {"for", "wc"} | {"tee", "truncate"}
_PRINTER = re.compile(
    r"(?:cat|bat|nl|head|tail|sed|less|more|man|type|Get-Content|diff|pdftotext|gh \w+ diff"
    r"|git (?:(?:-[Cc] \S+|--\S+) )*+(?:diff|show|cat-file))(?:\s|$)"
)
_FILE_NAME = re.compile(r"\.[a-z][\w.]{0,9}$|/\w+$", re.I)

# Unanchored, because a command such as `ssh` or `docker exec` may run the filter.
_SED = re.compile(r"\bsed -n ")
_SED_RANGE = re.compile(r"(?<![^\s;'\"])(\d{1,9}), ?(\+?)(\d{1,9}|\$) ?p")
_AWK_RANGE = re.compile(r"\bawk ['\"]?NR ?(>=?|==) ?(\d{1,9}) ?(?:&&|,) ?NR ?(<=?|==) ?(\d{1,9})")
_HEAD_OR_TAIL = re.compile(r"(head|tail) (?:-n ?|--lines[= ]|-|(?=\+))(\+?)(\d{1,9})\b")
LINE_FILTER = re.compile(r"sed|awk|head|tail")
"""Matches every command that one of the patterns above matches."""


class LineRange(NamedTuple):
    first_line: int
    last_line: int | None
    paths: list[str]
    """For a shell command, every word that could be the file."""
    max_line_count: float = inf
    """The total line count of all the ranges in one command."""


def _format_command(command: Command) -> str:
    return " ".join([command.name, *(word.text or "*" for word in command.arguments)])[:_MAX_COMMAND_CHARS]


def format_commands(commands: list[Command]) -> tuple[str, ...]:
    """Return the distinct texts of `commands`, with and without the directory of each executable."""
    base_commands = [
        command._replace(name=posixpath.basename(command.name)) for command in commands if "/" in command.name
    ]
    return tuple(dict.fromkeys(map(_format_command, commands + base_commands)))


def find_printed_names(commands: list[Command]) -> tuple[str, ...] | None:
    """Return the file names in `commands` if they only print files or diffs, and otherwise None."""
    names: list[str] = []
    pipes = {id(command.output) for command in commands}
    for command in commands:
        if command.name not in _SILENT and not _PRINTER.match(_format_command(command)):
            return None
        if command.name == "for" or (command.name not in _SILENT and id(command.input) not in pipes):
            names += (word.text or word.pattern for word in command.arguments)
    return tuple(dict.fromkeys(name for name in names if _FILE_NAME.search(name[-_MAX_PATH_CHARS:])))


def find_printed_file(commands: list[Command], stdout: Stream) -> str | None:
    """Return the operand of a plain `cat`, whose lines are therefore the lines of `stdout`."""
    match [command for command in commands if command.name != "cd"]:
        case [Command("cat", arguments, output=output)] if output is stdout:
            operands = [word for word in arguments if word.text not in ("-n", "--")]
            if len(operands) == 1 and operands[0].is_exact and not operands[0].pattern.startswith("-"):
                return operands[0].text
    return None


def find_line_range(commands: list[Command], stdout: Stream) -> LineRange | None:
    """Return the range with the highest first line among those that `commands` print to `stdout`."""
    pipelines: dict[int, list[Command]] = {}
    ranges: list[tuple[int, float]] = []
    paths: list[str] = []
    for command in commands:
        pipelines[id(command.output)] = pipeline = [*pipelines.pop(id(command.input), []), command]
        if command.output is stdout and (selected := _select_lines(pipeline)):
            ranges += selected
            paths += (word.text for stage in pipeline for word in stage.arguments if word.text)
    if not ranges:
        return None
    line_count = sum(last - first + 1 for first, last in ranges)
    first, last = max(ranges)
    return LineRange(first, None if last == inf else int(last), paths, line_count)


def _select_lines(pipeline: list[Command]) -> list[tuple[int, float]]:
    """Return the ranges that `pipeline` selects. Bounding the output or skipping a header selects none."""
    ranges: list[tuple[int, float]] = [(1, inf)]
    is_selection, is_file = False, True
    for command in pipeline:
        text = "" if command.name in _SILENT else _format_command(command)
        is_file &= bool(_PRINTER.match(text))
        start, end = ranges[0][0], ranges[-1][1]
        if selected := _parse_ranges(text):
            is_selection |= any(last < inf or (is_file and first > 2) for first, last in selected)
        elif not (match := _HEAD_OR_TAIL.match(text)):
            continue
        elif match[1] == "head":
            selected = [(1, int(match[3]))]
            is_selection |= start > 2
        elif match[2]:
            selected = [(int(match[3]), inf)]
            is_selection |= end < inf and int(match[3]) > 2
        elif end < inf:
            selected, is_selection = [(int(end) - start + 2 - int(match[3]), inf)], True
        if selected and len(ranges) == 1:
            ranges = [(start + max(first, 1) - 1, min(start + last - 1, end)) for first, last in selected]
    return [(first, last) for first, last in ranges if is_selection and first <= last]


def _parse_ranges(command: str) -> list[tuple[int, float]]:
    if match := _AWK_RANGE.search(command):
        return [(int(match[2]) + (match[1] == ">"), int(match[4]) - (match[3] == "<"))]
    return [
        (int(first), inf if last == "$" else max(int(first), int(last) + (int(first) if plus else 0)))
        for first, plus, last in (_SED_RANGE.findall(command) if _SED.search(command) else [])
    ]


def find_named_paths(commands: list[Command]) -> tuple[str, ...]:
    """Return absolute fnmatch patterns for the operands that `commands` may read."""
    paths: dict[str, None] = {}
    pipes = {id(command.input) for command in commands if command.name == "xargs"}
    for command in commands:
        if command.name in _NOT_READING and id(command.output) not in pipes:
            continue
        for operand in _list_operands(command):
            path = posixpath.join("/", command.directory.pattern, operand)
            if operand and len(path) <= _MAX_PATH_CHARS and "\n" not in path:
                paths[posixpath.normpath(path)] = None
            if len(paths) == _MAX_NAMED_PATHS:
                return tuple(paths)
    return tuple(paths)


def _list_operands(command: Command) -> list[str]:
    patterns = [word.pattern for word in command.arguments]
    operands = [operand.partition("=")[2] if operand.startswith("-") else operand for operand in patterns]
    values = list(pairwise(word.text or word.pattern for word in command.arguments))
    if command.name == "find":
        roots = list(takewhile(lambda pattern: not pattern.startswith(("-", "(", "!")), patterns)) or ["."]
        names = [value for option, value in values if option in ("-name", "-iname")] or ["*"]
        return [f"{root}/**/{name}" for root in roots[:_MAX_NAMED_PATHS] for name in names[:_MAX_NAMED_PATHS]]
    if command.name == "git":
        directory = next((value for option, value in values[:1] if option == "-C"), "")
        return [posixpath.join(directory, operand.split(":", 1)[-1]) for operand in operands if operand]
    return operands
