import json
import os
import re
import subprocess

import pytest

from cachesafectl.logs.discovery import open_logs
from cachesafectl.logs.trace import encode_trace_lines
from cachesafectl.replay.estimate import Estimator
from cachesafectl.replay.formatting import format_headline
from cachesafectl.report.collector import collect_sessions
from cachesafectl.report.formatting import format_price_notes, format_total
from cachesafectl.report.prices import Prices, parse_currency, parse_price
from cachesafectl.session_selection import abbreviate_ids
from tests.replay.logs import (
    HOUR_MS,
    OFF_PEAK_TIME,
    make_dsh_log,
    make_job_log,
    make_pi_log,
    make_pi_message,
    make_pi_reply,
    make_request,
)
from tests.support.cli import SCRIPTS, run_cli, run_cli_json
from tests.support.outputs import FIXTURES

LOGS = FIXTURES / "logs"
USD = parse_currency("USD")


@pytest.fixture
def collect_logs(tmp_path, monkeypatch):
    """Analyse and replay the logs, and assert that their traces and `savings` give the same bill."""
    monkeypatch.setenv("HOME", str(tmp_path))

    def collect_logs(*logs, prices=None):
        prices = prices or Prices()
        paths = [tmp_path / f"{index}.jsonl" for index in range(len(logs))]
        for path, data in zip(paths, logs, strict=True):
            path.write_bytes(data)
            path.with_suffix(".trace").write_bytes(b"\n".join(encode_trace_lines(*open_logs(path))))
        collection = collect_sessions(paths, prices, Estimator(prices))
        traced = collect_sessions([path.with_suffix(".trace") for path in paths], prices)
        for report, trace, saving in zip(collection.reports, traced.reports, collection.savings, strict=True):
            trace.path, trace.project, trace.title = report.path, report.project, report.title
            assert trace == report
            assert saving.bill == saving.stock_cost == report.cost
        return collection

    return collect_logs


def build_reply(written_tokens, cached, cost=None, content=(), usage=None, **fields):
    reply = make_pi_reply(written_tokens, cached, content)
    reply["message"] |= fields
    reply["message"]["usage"] |= (usage or {}) | ({} if cost is None else {"cost": {"total": cost}})
    return reply


def build_large_result_session(cost, result_usage=None, **fields):
    call = {"type": "toolCall", "id": "c", "name": "bash", "arguments": {"command": "make"}}
    return [
        build_reply(1000, 0, cost, [call], **fields),
        make_pi_message("toolResult", make_job_log(600), toolCallId="c", toolName="bash", usage=result_usage),
        build_reply(8000, 1000, cost, **fields),
    ]


@pytest.mark.parametrize("path", sorted(LOGS.glob("*.json")), ids=lambda path: path.stem)
def test_fixture_logs_give_their_expected_values(collect_logs, path):
    files = sorted(path.with_suffix("").glob("*.jsonl")) or [path.with_suffix(".jsonl")]
    reports = collect_logs(*(file.read_bytes() for file in files)).reports
    for key, expected in json.loads(path.read_text())["expected"].items():
        if key == "cause":
            assert [drop.cause for report in reports for drop in report.cache_drops] == [expected]
        else:
            assert sum(getattr(report, key) for report in reports) == pytest.approx(expected)


def test_a_given_price_overrides_the_logged_cost_which_overrides_the_list_price(collect_logs):
    log = make_pi_log(build_reply(10**5, 0, 1.255), build_reply(10**5, 0, 1.255))
    (report,) = collect_logs(log).reports
    assert report.cost == 2.51
    assert report.cache_drops[0].rebilled_cost == pytest.approx(2 * 0.1 * (6.25 - 0.5))
    given = Prices((parse_price("claude-opus-4-5=0,1,0"),))
    assert collect_logs(log, prices=given).reports[0].cost == pytest.approx(0.2)
    assert collect_logs(log, prices=Prices((), parse_currency("CNY=10"))).reports[0].cost == pytest.approx(
        25.1
    )
    assert collect_logs(log, prices=Prices((), parse_currency("CNY"))).reports[0].cost is None


@pytest.mark.parametrize(
    "log",
    [
        make_pi_log(build_reply(10**5, 0, 0)),
        make_dsh_log(make_request(120_500, 0, "claude-opus-4-5", "ollama")),
        make_dsh_log(make_request(120_500, 0, "anthropic/claude-opus-4.5:free", "openrouter")),
    ],
    ids=["logged zero", "local provider", "free model"],
)
def test_a_zero_cost_is_shown_with_its_list_price_value(collect_logs, log):
    collection = collect_logs(log)
    for lines in ([format_total(collection.reports, USD)], format_headline(collection.savings, USD)):
        assert lines[0].startswith("1 session cost $0.00 ($0.63 at list prices)")


def test_an_unpriced_request_is_excluded_and_counted(collect_logs):
    collection = collect_logs(make_dsh_log(make_request(10**6, 0), make_request(9, 0, "unlisted")))
    assert (collection.reports[0].cost, collection.reports[0].unpriced_requests) == (pytest.approx(0.1506), 1)
    for lines in ([format_total(collection.reports, USD)], format_headline(collection.savings, USD)):
        assert "1 request with no price" in "\n".join(lines)


def test_a_logged_cost_without_a_list_price_gives_a_saving(collect_logs):
    (saving,) = collect_logs(make_pi_log(*build_large_result_session(0.5, model="unlisted"))).savings
    assert 0 < saving.cachesafe_cost < saving.bill == 1
    assert any("typical price ratios" in note for note in saving.notes)


def test_tool_usage_adds_to_the_bill_but_not_to_the_saving(collect_logs):
    usage = {"input": 10**5, "cost": {"total": 7}}
    (plain,) = collect_logs(make_pi_log(*build_large_result_session(0.5))).savings
    (delegated,) = collect_logs(make_pi_log(*build_large_result_session(0.5, usage))).savings
    assert delegated.bill == plain.bill + 7
    assert delegated.saved_by_cuts == pytest.approx(plain.saved_by_cuts)
    assert plain.saved_by_cuts > 0


def test_the_response_model_is_priced_and_a_given_price_matches_either_name(collect_logs):
    log = make_pi_log(build_reply(10**5, 0, model="auto", responseModel="claude-opus-4-5"))
    (report,) = collect_logs(log).reports
    assert (report.models, report.cost) == (["claude-opus-4-5"], pytest.approx(0.6275))
    collection = collect_logs(log, prices=Prices((parse_price("auto=0,1,0"),)))
    assert collection.reports[0].cost == pytest.approx(0.1)
    assert "No request used" not in "".join(format_price_notes(collection))


@pytest.mark.parametrize(("hour_tokens", "write_cost"), [(100_000, 1), (20_000, 0.2 + 0.5)])
def test_one_hour_cache_writes_are_priced_through_a_gateway(collect_logs, hour_tokens, write_cost):
    route = {"provider": "openrouter", "model": "anthropic/claude-opus-4.5"}
    log = make_pi_log(build_reply(10**5, 0, usage={"cacheWrite1h": hour_tokens}, **route))
    assert collect_logs(log).reports[0].cost == pytest.approx(write_cost + 0.0025)


@pytest.mark.parametrize(
    ("model", "minutes"),
    [
        ("gpt-5.5", 5),
        ("gpt-5.6-sol", 30),
        ("openai/gpt-6.2-astra", 30),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 5),
        ("hf:moonshotai/Kimi-K3", 5),
        ("k3", 5),
    ],
)
def test_a_drop_is_idle_from_the_models_cache_lifetime(collect_logs, model, minutes):
    for elapsed, cause in ((minutes - 1, "provider"), (minutes, "idle")):
        second = make_request(50_100, 0, model, time=OFF_PEAK_TIME + elapsed * HOUR_MS // 60)
        assert (
            collect_logs(make_dsh_log(make_request(50_000, 0, model), second)).reports[0].cache_drops[0].cause
            == cause
        )


@pytest.mark.parametrize("kind", ["compaction", "branch_summary"])
@pytest.mark.parametrize("usage", [None, {"input": 900}])
def test_a_summary_without_usage_is_noted(collect_logs, kind, usage):
    (report,) = collect_logs(
        make_pi_log(make_pi_reply(9, 0), {"type": kind, "summary": "Done.", "usage": usage})
    ).reports
    assert report.notes == ([] if usage else ["1 summary logged no usage, so the bill may be too low"])


@pytest.mark.parametrize(("target", "cause"), [("e1", "edit"), ("e2", "provider")])
def test_a_context_edit_causes_a_drop_only_if_its_target_was_sent(collect_logs, target, cause):
    edit = {"type": "context_edit", "targetId": target, "replacement": None}
    log = make_pi_log(
        make_pi_message("system"),
        make_pi_message("user", "Go"),
        make_pi_reply(50_000, 0),
        edit,
        make_pi_reply(50_100, 0),
    )
    assert [drop.cause for drop in collect_logs(log).reports[0].cache_drops] == [cause]


def test_a_context_edit_ends_the_saving_on_its_target_on_its_own_branch(collect_logs):
    def get_saved_tokens(*events):
        return (
            collect_logs(make_pi_log(*build_large_result_session(0.5), *events)).savings[0].saved_input_tokens
        )

    edit = {"type": "context_edit", "targetId": "e1", "replacement": {"content": "Built."}}
    reply = make_pi_reply(9, 9000)
    assert get_saved_tokens(edit, reply) == get_saved_tokens() > 0
    assert get_saved_tokens(edit, reply | {"parentId": "e2"}) == get_saved_tokens(reply) > get_saved_tokens()


@pytest.mark.parametrize("is_excluded", [True, False])
def test_output_excluded_from_context_yields_no_entry(tmp_path, is_excluded):
    command = make_pi_message("bashExecution", output="listing", excludeFromContext=is_excluded)
    (tmp_path / "log").write_bytes(make_pi_log(command))
    (log,) = open_logs(tmp_path / "log")
    assert [entry.content.text for entry in log] == ([] if is_excluded else ["listing"])


def test_each_request_of_a_fork_tree_is_billed_once(collect_logs, tmp_path):
    def build_fork(session, *token_counts, **header):
        replies = [
            make_pi_reply(count, 0) | {"timestamp": f"2026-12-21T19:00:{count:02}Z"} for count in token_counts
        ]
        return make_pi_log(*replies, id=session, **{"parentSession": "/deleted"} | header)

    grandchild = build_fork("grandchild", 1, 2, 3, 4)
    collection = collect_logs(
        grandchild,
        build_fork("root", 1, 2, parentSession=None),
        build_fork("whole-tree", 1, 5, 3, 6),
        build_fork("unused", 1, 2, parentSession=str(tmp_path / "0.jsonl")),
        grandchild,
    )
    expected = {"root": 1 + 2, "grandchild": 3 + 4, "whole-tree": 5 + 6, "unused": 0}
    assert {report.session: report.uncached_tokens for report in collection.reports} == expected


def test_short_ids_are_unique_prefixes():
    expected = {
        "session-0dd710b3-0000-4000-8000-000000000000": "session-0dd710b3",
        "019b0000-1111-7000-8000-000000000000": "019b0000-1111",
        "019c0000-1111-7000-8000-000000000000": "019c0000-1111-7000",
        "019c0000-1111-7001-8000-000000000000": "019c0000-1111-7001",
        "custom": "custom",
    }
    assert abbreviate_ids(expected) == expected


def test_the_short_id_of_a_pi_session_selects_it_among_sessions_started_seconds_apart(sandbox):
    directory = sandbox.root / "pi-sessions"
    directory.mkdir()
    sessions = [f"019b0000-{group}-7000-8000-000000000000" for group in ("1111", "2222")]
    for session in sessions:
        (directory / f"2026_{session}.jsonl").write_bytes(make_pi_log(make_pi_reply(9, 0), id=session))
    environment = {"PI_CODING_AGENT_SESSION_DIR": str(directory)}
    (short_id,) = re.findall(
        r"^019b\S+", run_cli(sandbox, "savings", sessions[0], **environment).stdout, re.M
    )
    selected = run_cli_json(sandbox, "report", short_id, **environment)["sessions"]
    assert [report["session"] for report in selected] == sessions[:1]


@pytest.mark.parametrize("command", ["trace", "report", "--help"])
def test_a_closed_stdout_pipe_prints_no_error(sandbox, command):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        arguments = [SCRIPTS / "cachesafectl", command, LOGS / "fast_mode.jsonl"]
        process = subprocess.run(arguments, env=sandbox.environment, stdout=pipe, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (1, b"")
