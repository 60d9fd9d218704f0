"""Options and helpers shared by `install`, `uninstall` and `doctor`."""

import sys
from collections.abc import Sequence

import click

from cachesafe.wire import DEFAULT_HARNESS
from cachesafectl.failure import CommandError
from cachesafectl.harnesses import HARNESSES
from cachesafectl.install.steps import Plan
from cachesafectl.output import print_line

dry_run_option = click.option("--dry-run", is_flag=True, help="Print the changes without making them.")
harness_option = click.option(
    "--harness",
    "harness_names",
    type=click.Choice(HARNESSES),
    multiple=True,
    callback=lambda _context, _parameter, names: list(dict.fromkeys(names)),
    help="The harness to act on. Repeatable. Default: detected.",
)


def select_harnesses(verb: str, candidates: list[str]) -> list[str]:
    """Return the default harness, unless `candidates` has only others. Prompt if it has several of those."""
    if not candidates or DEFAULT_HARNESS in candidates:
        return [DEFAULT_HARNESS]
    if len(candidates) == 1:
        return candidates
    message = f"found several harnesses: {', '.join(candidates)}."
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        options = " ".join(f"--harness {name}" for name in candidates)
        raise CommandError(
            f"{message} Nothing was changed.\nRun `cachesafectl {verb} {options}`, or omit some."
        )
    print_line(message.capitalize())
    answer = click.prompt(f"{verb.capitalize()} in which harness", type=click.Choice([*candidates, "all"]))
    return candidates if answer == "all" else [answer]


def format_titles(harness_names: Sequence[str], conjunction: str = "and") -> str:
    *titles, last_title = (HARNESSES[name].title for name in harness_names)
    return f"{', '.join(titles)} {conjunction} {last_title}" if titles else last_title


def execute_plan(plan: Plan, *, dry_run: bool) -> None:
    """Print the steps and notes of `plan`, and run each step unless `dry_run` is true."""
    for step in plan.steps:
        print_line(f"{'would ' if dry_run else ''}{step.description}")
        if not dry_run:
            step.run()
    for note in plan.notes:
        print_line(f"Note: {note}", colour="yellow")
