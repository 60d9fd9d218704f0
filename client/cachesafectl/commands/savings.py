from typing import Any

import click

from cachesafectl.commands.log_options import (
    LogOptions,
    add_log_options,
    print_skipped_logs,
    raise_if_unreadable,
)
from cachesafectl.logs.discovery import make_log_filter
from cachesafectl.output import print_json
from cachesafectl.replay.estimate import Estimator
from cachesafectl.report import terminal, totals
from cachesafectl.report.collector import SkippedLog, collect_sessions

_MIN_WINDOW = 8000
"""A smaller context window cannot fit a harness's system prompt."""


@click.command()
@add_log_options
@click.option(
    "--window",
    type=click.IntRange(_MIN_WINDOW, 10**9),
    metavar="TOKENS",
    help="Override each session's context window size in the replay.",
)
def savings(window: int | None, **parameters: Any) -> None:
    """Estimate what cachesafe would have saved, or did save, by replaying your logs.

    PATH is a log file, a directory or a session id. The default is all sessions of the last --days days.
    Requires neither the plugin nor the daemon, and writes no files.

    \b
    Example:
      cachesafectl savings --days 7
    """
    options = LogOptions(**parameters)
    prices = options.build_prices()
    estimator = Estimator(prices, window)
    collection = collect_sessions(
        options.find_files(), prices, estimator, make_log_filter(options.targets, options.days)
    )
    for session in collection.sessions:
        if session.harness is None:
            collection.skipped.append(
                SkippedLog(session.report.path, "it is a trace, which has no results to replay")
            )
    print_skipped_logs(collection.skipped)
    if collection.savings and options.as_json:
        print_json(collection.build_json(totals.list_savings(totals.build_trees(collection))))
    elif collection.savings:
        terminal.print_savings(collection, options.show_all, window, estimator.config_files)
    raise_if_unreadable(collection.skipped, options.targets, bool(collection.savings))
