"""Prints the report and the savings: the totals first, then the details by descending cost."""

import shutil
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path

from cachesafectl.output import escape_controls, print_line, print_table
from cachesafectl.report import formatting, totals
from cachesafectl.report.collector import AnalysedSession, SessionCollection
from cachesafectl.report.findings import Finding, list_findings
from cachesafectl.report.model import Bar, SessionReport, build_bars
from cachesafectl.report.prices import Currency
from cachesafectl.report.tables import Table, build_table
lazy from cachesafectl.replay import formatting as saving_formatting

CHART_ROWS = 6
_AXIS_COLUMNS = 12
_MIN_TEXT_COLUMNS = 60


def print_savings(
    collection: SessionCollection, show_all: bool, window: int | None, config_files: list[Path]
) -> None:
    currency, trees = collection.prices.currency, totals.build_trees(collection)
    savings = totals.list_savings(trees)
    _print_headline(saving_formatting.format_headline(savings, currency, window))
    _print_paragraph(saving_formatting.format_breakdown(savings, currency))
    listed = (
        savings if show_all else [saving for saving in savings if saving.steps][: formatting.MAX_LISTED_ROWS]
    )
    rows = saving_formatting.format_rows(listed, savings)
    footer = formatting.format_unlisted_count(len(rows), len(savings), "cheaper session")
    _print_table(None, build_table(saving_formatting.COLUMNS, rows, currency, footer))
    cut_rows = saving_formatting.format_cut_rows(savings, show_all)
    footer = formatting.format_unlisted_count(
        len(cut_rows), sum(saving.cuts for saving in savings), "smaller cut"
    )
    heading = "The results that cachesafe shortens most, in characters:"
    _print_table(heading, Table(saving_formatting.CUT_COLUMNS, cut_rows, footer))
    _print_paragraph(formatting.format_notes(trees), colour="yellow")
    settings = [f"cachesafe's settings are those in {file}." for file in config_files]
    _print_paragraph([*saving_formatting.METHOD_NOTES, *settings, *formatting.format_price_notes(collection)])


def print_report(collection: SessionCollection, dimension: totals.Dimension | None, show_all: bool) -> None:
    """With `dimension`, print its groups in place of the findings and the sessions."""
    currency, trees = collection.prices.currency, totals.build_trees(collection)
    reports = [tree.report for tree in trees]
    dates = formatting.format_date_range(reports)
    _print_headline([formatting.format_total(reports, currency), *([f"Dates: {dates}."] if dates else [])])
    _print_table(None, formatting.format_split(reports, currency))
    if dimension:
        groups = totals.list_groups(trees, dimension)
        _print_table(None, formatting.format_groups(groups, dimension, currency, show_all=True))
    else:
        _print_findings(list_findings(collection.sessions, currency), reports, currency, show_all)
    if dimension in (None, "tool") and (results := totals.list_costliest_results(collection)):
        heading = "The costliest results, charged for each request that carried them:"
        _print_table(heading, formatting.format_results(results, collection))
        _print_paragraph(["`cachesafectl savings` estimates what cutting results would save."])
    if not dimension:
        _print_table(None, formatting.format_sessions(reports, currency, show_all))
        for tree in trees if show_all or len(trees) == 1 else []:
            for session in (tree.root, *(tree.subagents if show_all else [])):
                _print_session(
                    session, currency, show_all, has_subagents=session is tree.root and bool(tree.subagents)
                )
    _print_paragraph(formatting.format_notes(trees), colour="yellow")
    _print_paragraph(formatting.format_price_notes(collection))


def _print_findings(
    findings: list[Finding], reports: list[SessionReport], currency: Currency, show_all: bool
) -> None:
    _print_paragraph([formatting.format_findings_summary(findings, reports, currency)])
    table = formatting.format_findings(findings, currency, show_all)
    indent = max((len(amount) for amount, *_ in table.rows), default=0) + 2
    for amount, description, next_step in table.rows:
        _print_wrapped(description, prefix=f"{amount}  ".rjust(indent))
        _print_wrapped(f"Next: {next_step}", prefix=" " * indent)
    _print_lines(table.footer)


def _print_session(
    session: AnalysedSession, currency: Currency, show_all: bool, *, has_subagents: bool
) -> None:
    report, drops = session.report, session.report.cache_drops
    print_line()
    print_line(f"Session {report.session} in {report.project or report.path}", bold=True)
    _print_lines(["These figures exclude its subagents."] * has_subagents)
    _print_lines(formatting.format_statistics(report, currency))
    if report.requests and (drops or not show_all):
        columns = max(shutil.get_terminal_size().columns - _AXIS_COLUMNS - 2, 10)
        _print_chart(build_bars(session.series, drops, columns), report.requests)
    _print_table(None, formatting.format_drops(drops, currency, show_all))


def _print_table(heading: str | None, table: Table) -> None:
    if table.rows:
        _print_lines(["", heading] if heading else [""])
        print_table(table.columns, table.clip_to_width(_get_text_width()).rows)
        _print_lines(table.footer)


def _print_headline(lines: list[str]) -> None:
    print_line(lines[0], bold=True)
    _print_lines(lines[1:])


def _print_paragraph(lines: list[str], colour: str | None = None) -> None:
    if lines:
        print_line()
        _print_lines(lines, colour)


def _print_lines(lines: Iterable[str], colour: str | None = None) -> None:
    for line in lines:
        _print_wrapped(line, colour)


def _print_wrapped(text: str, colour: str | None = None, prefix: str = "") -> None:
    """Print `text` after `prefix`, wrapped at spaces with a hanging indent."""
    wrapper = textwrap.TextWrapper(
        _get_text_width(), prefix, " " * len(prefix), break_long_words=False, break_on_hyphens=False
    )
    for line in wrapper.wrap(escape_controls(text)) or [""]:
        print_line(line, colour=colour)


def _get_text_width() -> int:
    return max(shutil.get_terminal_size().columns, _MIN_TEXT_COLUMNS) if sys.stdout.isatty() else sys.maxsize


def _print_chart(bars: list[Bar], request_count: int) -> None:
    max_tokens = max(max(bar.cached + bar.uncached for bar in bars), 1)
    print_line()
    for row in range(CHART_ROWS, 0, -1):
        level = (row - 0.5) * max_tokens / CHART_ROWS
        cells = (
            "░" if level <= bar.cached else "█" if level <= bar.cached + bar.uncached else " " for bar in bars
        )
        label = f"{max_tokens:,}" if row == CHART_ROWS else "0" if row == 1 else ""
        print_line(f"{label:>{_AXIS_COLUMNS - 2}} │{''.join(cells).rstrip()}")
    print_line(
        " " * _AXIS_COLUMNS + "".join("^" if bar.drops else " " for bar in bars).rstrip(), colour="red"
    )
    print_line(" " * _AXIS_COLUMNS + f"tokens in requests 1-{request_count}: ░ cached  █ uncached  ^ drop")
