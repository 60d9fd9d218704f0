"""The options and the error handling that `savings` and `report` share."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click

from cachesafe import pluralize_count
from cachesafectl.failure import CommandError
from cachesafectl.logs.discovery import list_recent_files, resolve_log_paths
from cachesafectl.logs.log import format_path
from cachesafectl.output import print_line
from cachesafectl.report.collector import SkippedLog
from cachesafectl.report.prices import Currency, GivenPrice, Prices, parse_currency, parse_price

_OPTIONS = (
    click.argument("targets", metavar="[PATH]...", nargs=-1),
    click.option("--json", "as_json", is_flag=True, help="Print JSON, with every session."),
    click.option(
        "--all", "show_all", is_flag=True, help="List all sessions, drops and cuts, not the top ten."
    ),
    click.option(
        "--days",
        type=click.IntRange(1, 36500),
        default=30,
        show_default=True,
        help="Without a PATH, read the sessions of this many days.",
    ),
    click.option(
        "--price",
        "given_prices",
        type=parse_price,
        multiple=True,
        envvar="CACHESAFE_PRICES",
        metavar="MODEL=CACHED,UNCACHED,OUTPUT[,WRITTEN]",
        help="A model's prices per million tokens. Also read from $CACHESAFE_PRICES.",
    ),
    click.option(
        "--currency",
        type=parse_currency,
        envvar="CACHESAFE_CURRENCY",
        metavar="CODE[=RATE]",
        help="The currency of --price and of the output. RATE, in units per US dollar, converts logged costs"
        " and list prices. Also read from $CACHESAFE_CURRENCY.",
    ),
)


def add_log_options[Command: Callable[..., None]](command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass
class LogOptions:
    """The values of the parameters that `add_log_options` adds."""

    targets: tuple[str, ...]
    as_json: bool
    show_all: bool
    days: int
    given_prices: tuple[GivenPrice, ...]
    currency: Currency | None

    def find_files(self) -> list[Path]:
        """Return the distinct log files of `targets`, or the recent ones if there are no targets."""
        target_files = [file for target in self.targets for file in resolve_log_paths(target)]
        files = target_files or list_recent_files(self.days)
        return list({os.path.realpath(file): file for file in files}.values())

    def build_prices(self) -> Prices:
        prices = Prices(self.given_prices, self.currency)
        for given_price in self.given_prices:
            if given_price.currency not in (None, prices.currency.code):
                raise CommandError(
                    f"the price of {given_price.model} is in {given_price.currency},"
                    f" not {prices.currency.code}."
                    f" Pass --currency {given_price.currency}, or convert the price."
                )
        return prices


def print_skipped_logs(skipped: list[SkippedLog]) -> None:
    for file in skipped:
        print_line(f"Cannot read {file.path}: {file.cause}.", colour="yellow", err=True)


def raise_if_unreadable(skipped: list[SkippedLog], targets: tuple[str, ...], has_sessions: bool) -> None:
    """Raise CommandError if no session was read, or if a `skipped` file is itself one of `targets`."""
    target_paths = {format_path(Path(target)) for target in targets}
    if not (has_sessions or skipped):
        raise CommandError("the logs contain no session. Pass another log, or increase --days.")
    if not has_sessions or any(file.path in target_paths for file in skipped):
        raise CommandError(f"{pluralize_count(len(skipped), 'file')} could not be read. Pass a session log.")
