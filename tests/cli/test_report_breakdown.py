"""Where the money goes: the split of the bill, findings, groups, subagents and the HTML page."""

import re
import stat
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from cachesafectl.logs.discovery import make_log_filter
from cachesafectl.report import totals
from cachesafectl.report.collector import collect_sessions
from cachesafectl.report.findings import list_findings
from cachesafectl.report.html import render_html
from cachesafectl.report.prices import Prices, parse_price
from cachesafed.api import open_audits
from tests.replay.logs import (
    HOUR_MS,
    OFF_PEAK_TIME,
    SessionBuilder,
    make_dsh_log,
    make_header,
    make_pi_log,
    make_pi_message,
    make_pi_reply,
    make_replacement,
    make_request,
)
from tests.support.cli import run_cli, run_cli_json

OPUS = "claude-opus-4-5"
MINUTE_MS = HOUR_MS // 60
DIMENSIONS = ("day", "project", "model", "tool")


@pytest.fixture
def collect_logs(tmp_path):
    def collect_logs(*logs, prices=None, **options):
        paths = [tmp_path / f"{index}.jsonl" for index in range(len(logs))]
        for path, data in zip(paths, logs, strict=True):
            path.write_bytes(data)
        return collect_sessions(paths, prices or Prices(), **options)

    return collect_logs


def get_findings(collection):
    return list_findings(collection.sessions, collection.prices.currency)


def make_opus_request(written_tokens, cached, minute):
    return make_request(0, cached, OPUS, "anthropic", written_tokens, time=OFF_PEAK_TIME + minute * MINUTE_MS)


def test_bill_is_split_by_what_was_paid_for(collect_logs):
    (report,) = collect_logs(
        make_dsh_log(make_opus_request(100_000, 0, 0), make_opus_request(90_000, 20_000, 1))
    ).reports
    assert astuple(report.split) == pytest.approx((0.02 * 0.5, 0.11 * 6.25, 0.08 * 6.25, 0.002 * 25, 0))


def test_findings_are_ranked_by_money_not_by_tokens(collect_logs):
    cheap = make_dsh_log(
        make_request(10, 500_000), make_replacement("system/message"), make_request(500_100, 0)
    )
    costly = make_dsh_log(make_opus_request(10, 50_000, 0), make_opus_request(50_100, 0, 90), session="other")
    findings = get_findings(collect_logs(cheap, costly))
    assert [(finding.cause, finding.rebilled_tokens) for finding in findings] == [
        ("idle", 50_010),
        ("system", 500_010),
    ]


@pytest.mark.parametrize(
    ("pauses", "next_step", "saving"),
    [
        ((10, 10), "Use the one-hour cache: set `cacheRetention: long`", 2 * 0.1 * 5.75 - 0.1 * 3.75),
        ((90, 90), "The one-hour cache would have cost $1.12 more. Start a new session", 1.15),
    ],
)
def test_one_hour_cache_is_recommended_only_if_it_pays(collect_logs, pauses, next_step, saving):
    requests = [make_opus_request(100_000, 0, sum(pauses[:count])) for count in range(3)]
    (finding,) = get_findings(collect_logs(make_dsh_log(*requests)))
    assert finding.next_step.startswith(next_step)
    assert (finding.cost, finding.saving) == pytest.approx((1.15, saving))


def test_fixing_a_cause_saves_nothing_where_the_cache_had_expired(collect_logs):
    log = make_dsh_log(
        make_opus_request(100_000, 0, 0),
        make_replacement("system/message"),
        make_opus_request(100_000, 0, 90),
    )
    (finding,) = get_findings(collect_logs(log))
    assert (finding.cause, finding.cost, finding.saving) == ("system", pytest.approx(0.575), 0)


def test_route_that_never_caches_is_one_finding(collect_logs):
    def make_log(session, provider, *first_requests):
        requests = (make_request(50_000 + number, 0, provider=provider) for number in range(56))
        return make_dsh_log(*first_requests, *requests, session=session)

    collection = collect_logs(
        make_log("a", "gateway"),
        make_log("b", "gateway", make_request(10, 90, provider="gateway")),
        make_log("c", "flaky", *[make_request(10, 90, provider="flaky")] * 10),
    )
    assert {report.session: len(report.cache_drops) for report in collection.reports} == {
        "a": 1,
        "b": 1,
        "c": 55,
    }
    findings = get_findings(collection)
    assert [(finding.cause, finding.requests) for finding in findings] == [
        ("no cache", 110),
        ("provider", 55),
    ]
    assert findings[0].explanation == "deepseek-flash through gateway almost never served a cached token"


def test_route_without_a_hit_is_found_in_short_sessions_that_do_not_log_the_prompt(collect_logs):
    def make_log(number):
        turns = ((make_pi_message("user", "Go"), make_pi_reply(size + number, 0)) for size in (9000, 9500))
        return make_pi_log(*(event for turn in turns for event in turn), id=f"p{number}")

    for session_count, cause in ((2, "unknown"), (3, "no cache")):
        (finding,) = get_findings(collect_logs(*map(make_log, range(session_count))))
        assert (finding.cause, finding.requests) == (cause, session_count)


def test_one_hour_cache_is_evaluated_for_each_setting_that_controls_it(collect_logs):
    def make_log(session, pause, **header):
        requests = (make_opus_request(100_000, 0, pause * number) for number in range(3))
        return make_dsh_log(*requests, session=session, **header)

    collection = collect_logs(make_log("a", 10), make_log("b", 90, parentSession="a", origin="subagent"))

    def list_next_steps(harness):
        sessions = [session._replace(harness=harness) for session in collection.sessions]
        return sorted(finding.next_step for finding in list_findings(sessions, collection.prices.currency))

    assert list_next_steps("claude") == [
        "The one-hour cache would have cost $1.12 more. Start a new session after a long pause",
        'Use the one-hour cache: set `"promptCacheTtl": "1h"` in settings.json',
    ]
    (shared_step,) = list_next_steps("dsh")
    assert shared_step.startswith("The one-hour cache would have cost $0.35 more.")


def test_drop_names_its_break_and_only_an_unchanged_prefix_proves_a_providers_miss(collect_logs, daemon):
    prompts = ["a\nb", "a\nc", "a\nc", None, "a\nc"]
    requests = []
    for index, prompt in enumerate(prompts):
        time = OFF_PEAK_TIME + 1000 * index
        requests.append(make_request(50_000 + index, 10, time=time + 500))
        if prompt:
            daemon.call(
                "audit", session="s", time=time, system={"added": [prompt]}, plugins={"system": ["clock"]}
            )
    with open_audits(daemon.state) as fetch_audits:
        collection = collect_logs(make_dsh_log(*requests), fetch_audits=fetch_audits)
    assert [(drop.cause, drop.proved) for drop in collection.reports[0].cache_drops] == [
        ("system", True),
        ("provider", True),
        ("provider", False),
        ("provider", False),
    ]
    explanations = [finding.explanation for finding in get_findings(collection)]
    assert "line 2 of the system prompt changed (possibly by clock)" in explanations
    assert ["proves" in explanation for explanation in explanations].count(True) == 1


def test_result_is_charged_for_each_request_that_carried_it(collect_logs):
    session = SessionBuilder().add_user_message("x" * 3500).add_step("x" * 40_000, command="make")
    session.add_small_steps(8).add_step("x" * 80_000, tool="read", file_path="late.py").add_small_steps(1)
    collection = collect_logs(
        make_dsh_log(*session.events), prices=Prices((parse_price("deepseek-flash=1,10,0"),))
    )
    results = [
        (result.subject, result.requests, result.cost) for result in totals.list_costliest_results(collection)
    ]
    # Each is uncached once, and then cached.
    assert results[:2] == [
        ("late.py", 1, pytest.approx(0.02 * 10, rel=0.01)),
        ("make", 10, pytest.approx(0.01 * (10 + 9), rel=0.01)),
    ]
    groups = {group.key: group.cost for group in totals.list_groups(totals.build_trees(collection), "tool")}
    assert set(groups) == {"prompt", "user", "model", "bash", "read"}
    assert groups["user"] == pytest.approx(0.001 * (10 + 10), rel=0.01)


def test_result_is_not_charged_after_a_summary_or_a_branch_removed_it(collect_logs):
    call = {"type": "toolCall", "id": "c", "name": "bash", "arguments": {"command": "make"}}
    start = [
        make_pi_message("user", "Go"),
        make_pi_reply(1000, 0, [call]),
        make_pi_message("toolResult", "x" * 35_000, toolCallId="c", toolName="bash"),
        make_pi_reply(10_100, 1000),
    ]
    for removal in (
        {"type": "compaction", "summary": "Built."},
        make_pi_message("user", "No") | {"parentId": "e0"},
    ):
        collection = collect_logs(
            make_pi_log(*start, removal, make_pi_reply(200, 1000), make_pi_reply(100, 1200))
        )
        assert [result.requests for result in totals.list_costliest_results(collection)] == [1]


token_counts = st.sampled_from([0, 1, 3000, 50_000])
pi_events = st.one_of(
    st.builds(make_pi_reply, token_counts, token_counts),
    st.builds(make_pi_reply, token_counts, token_counts, stopReason=st.just("error")),
    st.builds(
        lambda cost, model, tokens: make_pi_message(
            "assistant", model=model, usage={"input": tokens, "cost": {"total": cost}}
        ),
        st.sampled_from([0, 0.5, None]),
        st.sampled_from([OPUS, "unlisted"]),
        token_counts,
    ),
    st.builds(
        make_pi_message, st.sampled_from(["user", "toolResult", "system"]), st.sampled_from(["", "x" * 9000])
    ),
    st.sampled_from(
        [
            {"type": "compaction", "summary": "Done.", "usage": {"input": 900}},
            {"type": "context_edit", "targetId": "e1", "replacement": None},
            make_pi_message("user", "Again") | {"parentId": "e0"},
            make_pi_message("user", "Tomorrow") | {"timestamp": "2026-12-23T20:00:00Z"},
        ]
    ),
)


@given(st.lists(pi_events, max_size=14), st.integers(0, 5))
def test_groups_and_the_split_sum_to_the_bill(collect_logs, tmp_path, events, fork_second):
    (tmp_path / "parent").touch()
    log = make_pi_log(*events, parentSession="/parent", timestamp=f"2026-12-21T20:00:0{fork_second}Z")
    collection = collect_logs(log)
    bill = pytest.approx(collection.reports[0].cost or 0, abs=1e-8)
    assert sum(astuple(collection.reports[0].split)) == bill
    for dimension in DIMENSIONS:
        costs = [group.cost for group in totals.list_groups(totals.build_trees(collection), dimension)]
        assert sum(costs) == bill
        assert min(costs, default=0) > -1e-9
    assert render_html(collection, show_all=False).endswith("</html>")


def test_subagent_belongs_to_the_session_that_had_its_parents_id_at_the_time(collect_logs):
    collection = collect_logs(
        make_dsh_log(make_opus_request(10**5, 0, 0), session="reused"),
        make_dsh_log(make_opus_request(10, 0, 100), session="reused"),
        make_dsh_log(make_opus_request(10, 0, 101), session="a", parentSession="reused", origin="subagent"),
        make_dsh_log(session="empty"),
        make_dsh_log(make_opus_request(1, 0, 0), session="b", parentSession="empty", origin="subagent"),
    )
    reports = [tree.report for tree in totals.build_trees(collection)]
    assert [[subagent.session for subagent in report.subagents] for report in reports] == [[], ["a"], ["b"]]
    assert reports[-1].date == reports[0].date


def test_session_id_selects_its_subagents_in_a_database(tmp_path):
    parents = {"grandchild": "child", "child": "main", "main": None, "other": None, "other-child": "other"}
    logs = [
        SimpleNamespace(path=tmp_path, updated=1, session=session, parent=parent)
        for session, parent in parents.items()
    ]
    assert [log.session for log in make_log_filter(("mai",), 30)(logs)] == ["main", "child", "grandchild"]


def test_commands_roll_up_subagents_and_group_the_bill(sandbox):
    def write_log(session, *events, **header):
        path = sandbox.home / f"sessions/project/{session}/session.v4.jsonl"
        path.parent.mkdir(parents=True)
        path.write_bytes(
            make_dsh_log(make_header("initial"), *events, session=session, cwd="/shop", **header)
        )

    title = {"type": "session/title", "data": {"title": "Fix <the>\ncart"}}
    write_log(
        "main", title, make_request(10**6, 0), make_request(10**6, 10**5, time=OFF_PEAK_TIME + 24 * HOUR_MS)
    )
    write_log("child", make_opus_request(10**5, 0, 1), parentSession="main", origin="subagent")
    write_log("grandchild", make_request(10**6, 0), parentSession="child", origin="subagent")
    write_log("fork", make_request(9, 0), parentSession="main")

    report = run_cli_json(sandbox, "report", "main", "--by", "day", TZ="UTC")
    (session,) = report["sessions"]
    assert (session["title"], session["date"], session["requests"]) == ("Fix <the> cart", "2026-12-21", 4)
    assert [subagent["session"] for subagent in session["subagents"]] == ["child", "grandchild"]
    assert [group["key"] for group in report["groups"]] == ["2026-12-21", "2026-12-22"]
    assert sum(group["cost"] for group in report["groups"]) == pytest.approx(session["cost"])
    assert [saving["bill"] for saving in run_cli_json(sandbox, "savings", "main")["sessions"]] == [
        session["cost"]
    ]
    assert run_cli(sandbox, "trace", "main").stdout.count('"assistant/message"') == 2

    stdout = run_cli(sandbox, "report", "--by", "model", "--html", "page.html").stdout
    assert re.match(r"2 sessions cost .+\ninput billed again .+\nclaude-opus-4-5 +\$0.65 ", stdout, re.S)
    page = sandbox.project / "page.html"
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert "Fix &lt;the&gt; cart" in page.read_text()
    labels = re.findall(r'aria-label="(.+?)"', page.read_text())
    assert labels == [
        "The split of the bill",
        "Cost by day",
        *["Cached and uncached tokens in each request"] * 4,
    ]
