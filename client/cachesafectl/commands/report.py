import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, get_args

import click

from cachesafe.places import find_places
from cachesafectl.commands.log_options import (
    LogOptions,
    add_log_options,
    print_skipped_logs,
    raise_if_unreadable,
)
from cachesafectl.failure import CommandError
from cachesafectl.logs.discovery import LOG_SUFFIXES, make_log_filter
from cachesafectl.output import print_json, print_line
from cachesafectl.report import terminal, totals
from cachesafectl.report.collector import SessionCollection, collect_sessions
from cachesafectl.report.findings import list_findings
from cachesafectl.report.model import sum_splits
from cachesafed.api import AuditRecord, LedgerError, has_ledger, open_audits
lazy from cachesafectl.report.html import render_html


@click.command()
@add_log_options
@click.option(
    "--by",
    "dimension",
    type=click.Choice(get_args(totals.Dimension.__value__)),
    help="Divide the bill into groups.",
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write an HTML report with charts to this file.",
)
def report(dimension: totals.Dimension | None, html: Path | None, **parameters: Any) -> None:
    """Print where your money went, what broke the cache, and what to change.

    PATH is a log file, a trace, a directory or a session id. The default is all sessions of the last --days
    days. Requires neither the plugin nor the daemon.

    \b
    Example:
      cachesafectl report --by tool --html report.html
    """
    options = LogOptions(**parameters)
    prices, files = options.build_prices(), options.find_files()
    if html and (os.path.realpath(html) in map(os.path.realpath, files) or html.name.endswith(LOG_SUFFIXES)):
        raise CommandError(f"{html} would overwrite a log. Pass another file to --html.")
    with ExitStack() as stack:
        select_logs = make_log_filter(options.targets, options.days)
        collection = collect_sessions(files, prices, None, select_logs, _open_audits(stack))
    print_skipped_logs(collection.skipped)
    if collection.sessions and options.as_json:
        print_json(_build_json(collection, dimension))
    elif collection.sessions:
        terminal.print_report(collection, dimension, options.show_all)
    if collection.sessions and html:
        html.touch(0o600)  # It holds titles and commands.
        html.write_text(render_html(collection, options.show_all), encoding="utf-8")
        print_line(f"Wrote {html}.", err=True)
    raise_if_unreadable(collection.skipped, options.targets, bool(collection.sessions))


def _open_audits(stack: ExitStack) -> Callable[[str], list[AuditRecord]]:
    """Return a function that fetches a session's audits. After a ledger error, it warns and returns none."""
    state_directory = Path(find_places().state)
    is_usable = has_ledger(state_directory)
    open_once = cache(lambda: stack.enter_context(open_audits(state_directory)))

    def fetch_audits(session: str) -> list[AuditRecord]:
        nonlocal is_usable
        try:
            return open_once()(session) if is_usable else []
        except LedgerError as error:
            is_usable = False
            print_line(f"The report omits the prefix audit: {error}", colour="yellow", err=True)
            return []

    return fetch_audits


def _build_json(collection: SessionCollection, dimension: totals.Dimension | None) -> dict[str, object]:
    trees = totals.build_trees(collection)
    costs = [report.cost for report in collection.reports if report.cost is not None]
    return {
        "cost": sum(costs) if costs else None,
        "split": sum_splits(collection.reports),
        "findings": list_findings(collection.sessions, collection.prices.currency),
        "costliest_results": totals.list_costliest_results(collection),
        **({"groups": totals.list_groups(trees, dimension)} if dimension else {}),
        **collection.build_json([tree.report for tree in trees]),
    }
