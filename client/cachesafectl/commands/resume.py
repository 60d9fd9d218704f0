from pathlib import Path

import click

from cachesafe.places import find_places
from cachesafectl.output import print_line
from cachesafed.api import set_paused


@click.command()
def resume() -> None:
    """Start cutting again after `pause`.

    \b
    Example:
      cachesafectl resume
    """
    set_paused(Path(find_places().state), False)
    print_line("Large results are cut again.")
