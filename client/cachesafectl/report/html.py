"""Renders the report as one self-contained HTML page. The template escapes all text from logs."""

import jinja2

from cachesafectl.output import escape_controls, format_time
from cachesafectl.report import charts, formatting, totals
from cachesafectl.report.collector import SessionCollection
from cachesafectl.report.findings import explain_drop, list_findings
from cachesafectl.report.model import sum_splits


def render_html(collection: SessionCollection, show_all: bool) -> str:
    """With `show_all`, list every drop and group, not only the costliest."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__spec__.parent or ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_finalize_value,
    )
    currency, trees = collection.prices.currency, totals.build_trees(collection)
    environment.filters |= {"money": currency.format_amount, "time": format_time, "explain": explain_drop}
    return environment.get_template("report.html").render(
        charts=charts,
        formatting=formatting,
        totals=totals,
        collection=collection,
        currency=currency,
        trees=trees,
        reports=[tree.report for tree in trees],
        split=sum_splits(collection.reports),
        findings=list_findings(collection.sessions, currency),
        show_all=show_all,
    )


def _finalize_value(value: object) -> object:
    if isinstance(value, float):
        return round(value, 2)
    # A subclass of str is the markup that a macro has rendered.
    return escape_controls(value) if type(value) is str else value
