from pathlib import Path
from typing import BinaryIO

import click

from cachesafe.places import find_places
from cachesafectl import harnesses
from cachesafectl.harnesses import HARNESSES
from cachesafectl.output import print_bytes, print_line
from cachesafectl.replay.preview import preview_cut

_DEFAULT_REMAINING_TOKENS = 800_000


@click.command()
@click.argument("file", type=click.File("rb"), default="-")
@click.option(
    "--room",
    type=click.IntRange(0, 2**53),
    default=_DEFAULT_REMAINING_TOKENS,
    show_default=True,
    metavar="TOKENS",
    help="Tokens remaining before the harness compacts the context.",
)
@click.option(
    "--focus", default="", metavar="TEXT", help="Task description, used to rank the chunks of a document."
)
@click.option("--tool", metavar="NAME", help="Treat the input as a result of this tool instead of the shell.")
@click.option(
    "--after",
    "earlier_file",
    type=click.File("rb"),
    metavar="FILE",
    help="The result of the same call in an earlier step, to preview a repeat.",
)
@click.option(
    "--harness",
    type=click.Choice(HARNESSES),
    default=harnesses.detect_default_harness,
    show_default="auto-detected",
)
def cut(
    file: BinaryIO, room: int, focus: str, tool: str | None, earlier_file: BinaryIO | None, harness: str
) -> None:
    """Preview how FILE or stdin would be cut under your config. Nothing is stored.

    \b
    Example:
      make test 2>&1 | cachesafectl cut
    """
    file_name = None if file.name in ("<stdin>", "-") else click.format_filename(file.name)
    preview = preview_cut(
        file, file_name, harness, tool, room, focus, Path(find_places().state), earlier_file
    )
    print_bytes(preview.text.encode())
    print_line(preview.explanation, bold=True, err=True)
