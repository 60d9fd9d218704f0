"""The amounts, tables, notes and prefix breaks that `report` and `status` print."""

from contextlib import ExitStack, nullcontext

import pytest

from cachesafe.wire import PrefixBreak
from cachesafectl.commands import report
from cachesafectl.report import formatting, totals
from cachesafectl.report.collector import collect_sessions
from cachesafectl.report.findings import list_findings
from cachesafectl.report.prefix_breaks import format_breaks
from cachesafectl.report.prices import Currency, Prices
from cachesafectl.report.tables import Table
from cachesafed.api import LedgerError
from tests.replay.logs import make_dsh_log, make_request


def collect_logs(directory, *logs):
    for index, data in enumerate(logs):
        (directory / f"{index}.jsonl").write_bytes(data)
    return collect_sessions(sorted(directory.glob("*.jsonl")), Prices())


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [
        ([1234.5, 0.2333, 0.001, 0, None], ["$1,234.50", "$0.23", "<$0.01", "$0.00", "-"]),
        ([0.0355, 0.00001, 0], ["$0.0355", "<$0.0001", "$0.0000"]),
        ([-0.5, -0.001], ["-$0.50", "$0.00"]),
    ],
)
def test_amounts_in_a_column_have_the_same_decimals(amounts, expected):
    assert Currency().format_amounts(amounts) == expected


def test_table_is_clipped_to_the_width_but_keeps_session_ids():
    table = Table(("session", ">cost", "file"), [["s" * 45, "$1.00", "/src/" + "x" * 30 + "/main.py"]])
    ((session, _, file),) = table.clip_to_width(80).rows
    assert (session, len(file), file[-8:]) == ("s" * 45, 80 - 45 - 5 - 4, "/main.py")
    assert table.clip_to_width(200) == table


def test_notes_that_differ_in_a_count_are_merged(tmp_path):
    def make_log(session, unreadable_count, **header):
        header_line, event = make_dsh_log(make_request(9, 0), session=session, **header).splitlines(True)
        return header_line + b"damaged\n" * unreadable_count + event

    subagent_log = make_log("c", 2, parentSession="a", origin="subagent")
    collection = collect_logs(tmp_path, make_log("a", 1), make_log("b", 3), subagent_log)
    assert formatting.format_notes(totals.build_trees(collection)) == [
        "Note, on 2 sessions: skipped 1 to 3 unreadable lines."
    ]


def test_findings_are_related_to_the_bill(tmp_path):
    requests = [make_request(10**5, cached, "claude-opus-4-5") for cached in (10**5, 10**5)]
    collection = collect_logs(tmp_path, make_dsh_log(*requests))
    findings = list_findings(collection.sessions, Currency())
    assert formatting.format_findings_summary(findings, collection.reports, Currency()) == (
        "Input billed again cost $0.45 more than cached input would have (39% of the bill):"
    )


def test_model_without_a_price_is_not_shown_as_free(tmp_path):
    models = ("claude-opus-4-5", "unlisted", "unlisted:free")
    collection = collect_logs(tmp_path, make_dsh_log(*(make_request(10**5, 0, model) for model in models)))
    groups = totals.list_groups(totals.build_trees(collection), "model")
    rows = formatting.format_groups(groups, "model", Currency(), show_all=True).rows
    assert [row[1] for row in rows] == ["$0.53", "-", "$0.00"]


def test_status_lists_the_costliest_breaks_and_sums_the_rest():
    breaks = [
        PrefixBreak("message", f"message {number} changed", 0, 1000, cost=number) for number in range(1, 301)
    ]
    lines = list(format_breaks(breaks, by_part=False))
    assert lines[0] == "1 prefix break: message 300 changed; about 1,000 tokens billed again, $300.00 extra"
    assert lines[10:] == [
        "290 other prefix breaks: about 290,000 tokens billed again, $42,195.00 extra; --json lists all"
    ]


def test_ledger_that_fails_after_it_was_opened_gives_one_warning(monkeypatch, capsys):
    def raise_error(session):
        raise LedgerError("database is locked")

    monkeypatch.setattr(report, "has_ledger", lambda _: True)
    monkeypatch.setattr(report, "open_audits", lambda _: nullcontext(raise_error))
    fetch_audits = report._open_audits(ExitStack())
    assert [fetch_audits("a"), fetch_audits("b")] == [[], []]
    assert capsys.readouterr().err == "The report omits the prefix audit: database is locked\n"
