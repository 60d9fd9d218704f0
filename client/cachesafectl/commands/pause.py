from pathlib import Path

import click

from cachesafe.places import find_places
from cachesafectl.output import print_line
from cachesafed.api import set_paused


@click.command()
def pause() -> None:
    """Stop cutting in every session, immediately. Sent results stay guarded.

    \b
    Example:
      cachesafectl pause    # to compare the agent's behaviour on uncut results
    """
    set_paused(Path(find_places().state), True)
    print_line("Paused: results are sent uncut until `cachesafectl resume`. Sent results are still guarded.")
