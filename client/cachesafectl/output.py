"""Terminal output. Every function escapes control characters, which logs and paths may contain."""

import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click
import msgspec
lazy from tabulate import tabulate


def escape_controls(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def print_line(line: str = "", *, colour: str | None = None, bold: bool = False, err: bool = False) -> None:
    """Print `line`, styled only if the stream is a terminal and NO_COLOR is unset."""
    is_plain = os.environ.get("NO_COLOR") or not (colour or bold)
    click.echo(
        escape_controls(line) if is_plain else click.style(escape_controls(line), fg=colour, bold=bold),
        err=err,
    )


def print_bytes(data: bytes) -> None:
    """Write `data` unchanged to a pipe or file, and with control characters escaped to a terminal."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    for line in data.decode(errors="replace").removesuffix("\n").split("\n"):
        click.echo("\t".join(map(escape_controls, line.removesuffix("\r").split("\t"))))


def escape_json_controls(text: str) -> str:
    """Escape the non-printable characters that JSON allows: DEL, C1 codes and direction overrides."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\n" else _escape_json_char(char) for char in text)


def print_json(value: object) -> None:
    click.echo(escape_json_controls(msgspec.json.format(msgspec.json.encode(value), indent=2).decode()))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, indent: str = "") -> None:
    """Print `rows` under `header`. A column whose title starts with `>` is right-aligned."""
    # Pass the titles as a row: with `headers`, tabulate widens each column by two characters.
    titles = [title.removeprefix(">") for title in header]
    table = tabulate(
        [[_format_cell(value) for value in row] for row in (titles, *rows)],
        tablefmt="plain",
        colalign=["right" if title.startswith(">") else "left" for title in header],
        disable_numparse=True,
    )
    for index, line in enumerate(table.split("\n")):
        print_line(indent + line.rstrip(), bold=index == 0)


def show_progress(text: str) -> None:
    """Replace the progress line on stderr with `text`. An empty `text` clears it."""
    if sys.stderr.isatty():
        click.echo(f"\r{escape_controls(text)[:78]:<78}\r", err=True, nl=False)


def clip_text(text: str, max_chars: int) -> str:
    """Replace the middle of `text` by an ellipsis if it exceeds `max_chars`. A path keeps its file name."""
    head_chars = max_chars // 2
    return text if len(text) <= max_chars else f"{text[:head_chars]}…{text[head_chars + 1 - max_chars :]}"


def format_seq(seq: int | None) -> str | None:
    """Format `seq` without thousands separators, so that it can be searched for in a log."""
    return None if seq is None else str(seq)


def format_date(time_ms: int | None) -> str | None:
    """Return the date of `time_ms` in the local time zone."""
    return datetime.fromtimestamp(time_ms / 1000).date().isoformat() if time_ms else None


def format_time(time_ms: int | None) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000):%Y-%m-%d %H:%M}" if time_ms else "-"


def format_percent(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.1%}"


def _format_cell(value: object) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else escape_controls(str(value))


def _escape_json_char(char: str) -> str:
    code_units = char.encode("utf-16-be")
    return "".join(f"\\u{code_units[start : start + 2].hex()}" for start in range(0, len(code_units), 2))
