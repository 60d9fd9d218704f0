import json
import re
from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachesafectl.harnesses.dsh.runner import make_plugin_row
from cachesafectl.logs.discovery import open_logs
from cachesafectl.logs.log import LogFormatError
from cachesafectl.report.analysis import analyse_log
from cachesafectl.report.prices import Prices, parse_currency, parse_price
from tests.replay.logs import (
    HOUR_MS,
    OFF_PEAK_TIME,
    PEAK_TIME,
    SessionBuilder,
    encode_json_lines,
    make_dsh_log,
    make_header,
    make_pi_log,
    make_pi_message,
    make_pi_reply,
    make_replacement,
    make_request,
)
from tests.support.cli import run_cli, run_cli_json
from tests.support.harnesses import find_log_path, read_log_text
from tests.support.outputs import FIXTURES
from tests.support.scripts import make_large_output_call, script_calls, script_until_pressure

TRACES = FIXTURES / "traces"


@pytest.fixture
def build_report(tmp_path):
    def build_report(data):
        (tmp_path / "log").write_bytes(data)
        return analyse_log(*open_logs(tmp_path / "log"), Prices()).report

    return build_report


START = (make_header("initial"), make_request(50_000, 0))


@pytest.mark.parametrize(
    ("between", "cause"),
    [
        (
            [make_replacement("tool/result"), make_replacement("system/message"), make_header("series")],
            "prune",
        ),
        ([{"type": "compaction/summary", "data": {}}, make_header("series")], "summary"),
        ([make_header("change", model="deepseek-v4-pro")], "model"),
        ([make_header("resume", model="deepseek-v4-pro")], "model"),
        ([make_header("change", tools=("bash", "read"))], "tools"),
        ([make_replacement("system/message")], "system"),
        ([{"type": "image/offload"}], "image"),
        ([make_header("change", system="Be brief.")], "system"),
        ([make_replacement("user/message")], "unknown"),
        ([make_header("series")], "provider"),
    ],
)
def test_each_drop_gets_its_cause(build_report, between, cause):
    (drop,) = build_report(
        make_dsh_log(*START, *between, make_request(41_000, 10_000), make_request(500, 51_000))
    ).cache_drops
    assert (drop.seq, drop.cause, drop.rebilled_tokens) == (2 + len(between), cause, 40_000)
    assert drop.rebilled_cost == pytest.approx(0.04 * (0.15 - 0.003))


@pytest.mark.parametrize(
    ("model", "minutes", "cause"),
    [
        ("deepseek-flash", 70, "provider"),
        ("deepseek-flash", 480, "idle"),
        ("claude-opus-4-5", 4, "provider"),
        ("claude-opus-4-5", 6, "idle"),
    ],
)
def test_the_cause_is_idle_only_after_the_providers_cache_lifetime(build_report, model, minutes, cause):
    log = make_dsh_log(
        make_request(50_000, 0, model),
        make_request(50_100, 0, model, time=OFF_PEAK_TIME + minutes * HOUR_MS // 60),
    )
    assert build_report(log).cache_drops[0].cause == cause


def test_the_cause_is_provider_only_if_the_request_grew(build_report):
    assert build_report(make_dsh_log(*START, make_request(40_000, 0))).cache_drops[0].cause == "unknown"
    (drop,) = build_report(make_dsh_log(*START, make_request(50_100, 0))).cache_drops
    assert (drop.cause, drop.proved) == ("provider", False)


@pytest.mark.parametrize(("cached", "drops"), [(48_001, 0), (48_000, 1), (None, 0)])
def test_a_drop_misses_at_least_2000_tokens_and_an_unknown_count_is_no_miss(build_report, cached, drops):
    assert len(build_report(make_dsh_log(*START, make_request(30_000, cached))).cache_drops) == drops


@pytest.mark.parametrize(("provider", "hit_rate"), [("other", 0.45), ("deepseek-official", 0.9)])
def test_a_missing_cached_count_is_zero_except_on_a_native_route(build_report, provider, hit_rate):
    log = make_dsh_log(
        make_request(10_000, None, provider=provider), make_request(1000, 9000, provider=provider)
    )
    assert build_report(log).hit_rate == hit_rate


@pytest.mark.parametrize(("uncached", "total"), [(9, 41_009), (41_000, 41_000)])
def test_cache_writes_are_uncached_and_count_once(build_report, uncached, total):
    assert (
        build_report(make_dsh_log(make_request(uncached, 0, written_tokens=41_000))).uncached_tokens == total
    )


USAGE_CHUNK = {"chunk": {"type": "usage", "usage": {"inputTokens": 700, "cacheReadTokens": 0}}}


@pytest.mark.parametrize(
    ("version", "failure"),
    [
        (3, [{"type": "assistant/attempt", "data": {"stream": [{"type": "text-chunks"}, USAGE_CHUNK]}}]),
        (0, [{"type": "assistant/chunk", "data": USAGE_CHUNK}, {"type": "llm/retry"}]),
    ],
)
def test_a_billed_failed_attempt_counts(build_report, version, failure):
    report = build_report(
        make_dsh_log(make_header("initial"), *failure, make_request(0, 700), version=version)
    )
    assert (report.requests, report.failed_attempts, report.uncached_tokens) == (2, 1, 700)
    assert report.models == ["deepseek-flash"]


def test_format_0_counts_a_streamed_reply_once_and_excludes_inherited_requests(build_report):
    step = [{"type": "assistant/chunk", "data": USAGE_CHUNK}, make_request(700, 0), {"type": "step/end"}]
    packed = encode_json_lines({"type": "text-chunks", "seq0": 6, "data": {}})
    report = build_report(make_dsh_log(*step, *step, version=0, seedLength=3) + packed)
    assert (report.requests, report.notes) == (1, [])


PI_START = (make_pi_message("system"), make_pi_message("user", "Go"), make_pi_reply(50_000, 0))


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([*PI_START, make_pi_message("user", "More")], "provider"),
        ([*PI_START[1:], make_pi_message("user", "More")], "unknown"),
        ([*PI_START, make_pi_message("system")], "system"),
        ([*PI_START, {"type": "thinking_level_change"}], "model"),
        ([*PI_START, {"type": "compaction", "summary": "Went."}], "summary"),
        ([*PI_START, make_pi_message("user", "Rather") | {"parentId": "e0"}], "branch"),
    ],
)
def test_pi_drops_get_their_causes(build_report, events, cause):
    report = build_report(make_pi_log(*events, make_pi_reply(50_100, 0)))
    assert [drop.cause for drop in report.cache_drops] == [cause]
    assert report.cost == pytest.approx((100_100 * 6.25 + 200 * 25) / 1e6)


def test_a_one_hour_cache_write_costs_more_and_is_valid_after_30_minutes(build_report):
    reply = make_pi_reply(50_000, 0)
    reply["message"]["usage"]["cacheWrite1h"] = 50_000
    report = build_report(make_pi_log(reply, reply | {"timestamp": "2026-12-21T20:30:00Z"}))
    assert report.cost == pytest.approx((100_000 * 10 + 200 * 25) / 1e6)
    assert report.cache_drops[0].cause == "provider"


def test_a_pi_fork_excludes_inherited_requests_if_the_parent_log_exists(build_report, tmp_path):
    fork = make_pi_log(
        *PI_START, make_pi_reply(9, 50_000), parentSession="/moved/parent", timestamp="2026-12-21T20:00:03Z"
    )
    assert build_report(fork).requests == 2
    (tmp_path / "parent").touch()
    assert build_report(fork).requests == 1


def test_a_trace_contains_no_content(sandbox):
    call = {"type": "toolCall", "id": "hunter2", "name": "hunter2", "arguments": {"hunter2": 1}}
    failed = make_pi_message("toolResult", "hunter2", toolCallId="hunter2", toolName="hunter2", isError=True)
    (sandbox.project / "pi").write_bytes(
        make_pi_log(make_pi_message("user", "hunter2"), make_pi_reply(9, 0, [call]), failed)
    )
    SessionBuilder().add_user_message("hunter2").add_step(
        "hunter2", reply_text="hunter2", command="hunter2"
    ).write_log(sandbox.project / "dsh")
    for name in ("pi", "dsh"):
        trace = run_cli(sandbox, "trace", name).stdout
        assert ("hunter2" in trace, "tool/result" in trace) == (False, True)


def test_a_log_its_copy_and_its_trace_count_once_but_a_reused_id_twice(sandbox):
    (sandbox.project / "b.jsonl").write_bytes(make_dsh_log(*START, make_request(9, 50_000)))
    (sandbox.project / "a.jsonl").write_text(run_cli(sandbox, "trace", "b.jsonl").stdout)
    (sandbox.project / "c.jsonl").write_bytes(make_dsh_log(*START))
    (sandbox.project / "d.jsonl").write_bytes(make_dsh_log(make_request(9, 0, time=PEAK_TIME)))
    assert [session["path"] for session in run_cli_json(sandbox, "report", ".")["sessions"]] == [
        "b.jsonl",
        "d.jsonl",
    ]


def test_only_the_ten_most_expensive_sessions_are_listed_by_default(sandbox):
    for number in range(1, 13):
        (sandbox.project / f"{number}.jsonl").write_bytes(
            make_dsh_log(make_request(number * 10**5, 0), session=f"s{number}")
        )
    for command in ("report", "savings"):
        for options, last in (([], 3), (["--all"], 1)):
            listed = re.findall(r"^s(\d+) ", run_cli(sandbox, command, ".", *options).stdout, re.M)
            assert listed == [str(number) for number in range(12, last - 1, -1)]


@pytest.mark.parametrize(
    ("request_event", "cost"),
    [
        (make_request(10**6, 0, "deepseek-v4-flash"), 0.1506),
        (make_request(10**6, 0, "deepseek-v4-flash", time=PEAK_TIME), 0.3012),
        (make_request(10**6, 0, "hf:deepseek-ai/DeepSeek-V4-Flash", "a-gateway"), 0.1506),
        (
            make_request(0, 10**5, "claude-sonnet-4-5", "anthropic", written_tokens=10**5),
            0.03 + 0.375 + 0.015,
        ),
        (make_request(0, 10**6, "claude-sonnet-4-5", "anthropic"), 0.6 + 0.0225),
    ],
    ids=["off-peak", "peak", "gateway", "cache write", "long input"],
)
def test_a_request_is_priced_by_its_model_time_and_size(build_report, request_event, cost):
    assert build_report(make_dsh_log(request_event)).cost == pytest.approx(cost)


def test_yuan_come_from_a_rate_or_from_given_prices_and_are_never_mixed_with_dollars(sandbox):
    (sandbox.project / "log").write_bytes(make_dsh_log(make_request(10**7, 0)))
    assert "cost ¥10.50 " in run_cli(sandbox, "report", "log", "--currency", "CNY=7").stdout
    in_yuan = ("--price", "DeepSeek-Flash＝¥0.02，1，4")
    assert "cost ¥10.00 " in run_cli(sandbox, "report", "log", *in_yuan, CACHESAFE_CURRENCY="rmb").stdout
    assert "no price in CNY" in run_cli(sandbox, "report", "log", "--currency", "CNY").stdout
    assert "--currency CNY" in run_cli(sandbox, "report", "log", *in_yuan, status=1).stderr


@pytest.mark.parametrize(
    "text", ["m=1,2", "=1,2,3", "m=1,-2,3", "m=1,nan,3", "m=$1,¥2,3", "m=0,5,1,2", "m=0,1,0,2,0,3"]
)
def test_an_invalid_or_ambiguous_price_is_rejected(text):
    with pytest.raises(ValueError, match=re.escape(text)):
        parse_price(text)


@pytest.mark.parametrize("text", ["", "7.1", "CNY=", "CNY=0", "CNY=7,1"])
def test_an_invalid_currency_is_rejected(text):
    with pytest.raises(ValueError, match="CODE=RATE"):
        parse_currency(text)


def test_a_trace_names_only_tools_that_were_offered(sandbox):
    calls = [{"type": "tool/call", "data": {"callId": "c", "name": name}} for name in ("bash", "hunter2")]
    (sandbox.project / "log").write_bytes(make_dsh_log(*START, *calls))
    assert re.findall('"tool":"(.*?)"', run_cli(sandbox, "trace", "log").stdout) == ["bash", "(not offered)"]


def test_cost_follows_the_prices_and_an_unknown_model_has_none(sandbox):
    (sandbox.project / "a.jsonl").write_bytes(make_dsh_log(make_request(10**6, 10**6), session="known"))
    (sandbox.project / "b.jsonl").write_bytes(
        make_dsh_log(make_request(10**6, 10**6, model="other"), session="unknown")
    )

    def get_costs(*arguments, **environment):
        return {
            session["session"]: session["cost"]
            for session in run_cli_json(sandbox, "report", ".", *arguments, **environment)["sessions"]
        }

    assert get_costs() == {"known": pytest.approx(0.1536), "unknown": None}
    assert get_costs("--price", "other=1,2,0")["unknown"] == 3
    assert get_costs(CACHESAFE_PRICES="other=1,2,0 deepseek-flash=0,1,0") == {"known": 1, "unknown": 3}
    assert "MODEL=CACHED" in run_cli(sandbox, "report", "--price", "other=1,2", status=2).stderr


def test_the_reports_of_a_real_stock_log_and_its_trace_match_the_providers_bill(any_sandbox):
    sandbox, bill = any_sandbox, any_sandbox.provider.bill
    sandbox.run_script(script_until_pressure(sandbox))
    (report,) = run_cli_json(sandbox, "report")["sessions"]
    assert (report["requests"], report["uncached_tokens"], report["cached_tokens"]) == (
        len(bill.charges),
        bill.uncached_tokens,
        bill.cached_tokens,
    )
    assert report["delivered_rewrites"] == len(report["refused_rewrites"]) == len(bill.rewritten_call_ids)
    assert report["cache_drops"][0]["cause"] == "prune"
    assert run_cli_json(sandbox, "report", "script")["sessions"] == [report]

    trace = run_cli(sandbox, "trace", "scripted").stdout
    assert not re.search(r"nothing to see|output-\d|Go on|/tmp", trace)
    plain = read_log_text(find_log_path(sandbox))
    for name, text in {
        "trace": trace,
        "plain": plain,
        "saved on Windows": "\ufeff" + plain.replace("\n", "\r\n"),
    }.items():
        (sandbox.project / name).write_bytes(text.encode())
        (other_report,) = run_cli_json(sandbox, "report", name)["sessions"]
        assert other_report | {key: report[key] for key in ("path", "project", "title")} == report


@pytest.mark.parametrize("cut", ["guided", "stock"])
def test_results_admitted_cut_are_counted(sandbox, cut):
    sandbox.start_daemon()
    sandbox.run_script(
        script_calls(make_large_output_call(sandbox), make_large_output_call(sandbox, 100)),
        make_plugin_row(cut=cut),
    )
    (report,) = run_cli_json(sandbox, "report")["sessions"]
    assert (report["results_cut"], report["results_whole"], report["cache_drops"]) == (1, 1, [])


@pytest.mark.parametrize("log_format", ["v3", "v4"])
def test_recorded_prune_drops_are_detected_and_the_daemon_refuses_their_rewrites(daemon, log_format):
    trace = TRACES / f"two-bursts-{log_format}.trace.jsonl"
    prune_drops = [
        drop for drop in analyse_log(*open_logs(trace), Prices()).report.cache_drops if drop.cause == "prune"
    ]
    assert [len(drop.rewritten_seqs) for drop in prune_drops] == [4, 4]
    assert all(drop.preventable and drop.rebilled_tokens > 100_000 for drop in prune_drops)
    events = [json.loads(line) for line in trace.read_text().splitlines()[1:]]
    for drop in prune_drops:
        burst = next(event["seq"] for event in events if event.get("replaces") == drop.rewritten_seqs[0]) - 1
        fresh = max(event["seq"] for event in events[:burst] if event["type"] == "tool/result")
        for _ in range(3):
            assert daemon.record(*events[:burst]) == burst
            assert [daemon.get_verdict(seq, burst - 1) for seq in drop.rewritten_seqs] == [
                (False, "delivered")
            ] * 4
            assert daemon.get_verdict(fresh, burst - 1) == (True, "fresh")


def test_a_forks_inherited_usage_counts_once(sandbox):
    sessions = run_cli_json(sandbox, "report", *TRACES.glob("parent*"), *TRACES.glob("fork*"))["sessions"]
    assert {
        session["session"]: (session["requests"], [drop["cause"] for drop in session["cache_drops"]])
        for session in sessions
    } == {
        "parent": (6, []),
        "fork": (2, ["model"]),
    }


def test_the_terminal_report_starts_with_the_bill_and_has_a_chart(sandbox):
    stdout = run_cli(sandbox, "report", TRACES / "two-bursts-v4.trace.jsonl").stdout
    assert re.match(r"1 session cost \$[\d.]+ for 128 requests.\nDates: .+\n\npaid for", stdout)
    assert re.search("░█░", stdout)


def test_log_text_is_escaped_in_html_and_on_the_terminal(sandbox):
    unsafe_text = "<script>alert(1)</script>\x1b[2J"
    (sandbox.project / "log").write_bytes(
        make_dsh_log(
            *START, {"type": unsafe_text}, make_request(50_000, 0, model=unsafe_text), session=unsafe_text
        )
    )
    assert "\\x1b[2J" in run_cli(sandbox, "report", "log", "--html", "page.html").stdout
    page = (sandbox.project / "page.html").read_text()
    assert "&lt;script&gt;" in page
    assert "▼" in page
    assert not re.search("<script|\x1b|https?:", page)
    assert "overwrite a log" in run_cli(sandbox, "report", "log", "--html", "log", status=1).stderr


def compress_each_line(data):
    return b"".join(zstd.compress(line) for line in data.splitlines(keepends=True))


VALID_LOG = make_dsh_log(*START, make_request(100, 50_000))


@pytest.mark.parametrize(
    ("data", "requests", "note"),
    [
        (VALID_LOG[:-20], 1, "truncated"),
        (compress_each_line(VALID_LOG)[:-20], 1, "truncated"),
        (compress_each_line(VALID_LOG) + b"junk" * 10, 2, "corrupt"),
        (VALID_LOG.replace(b"50000,", b"oops,", 1), 1, "1 unreadable line"),
        (make_dsh_log(*START, {"type": "future/thing"}), 1, "1 unknown event: future/thing"),
        (compress_each_line(VALID_LOG) + zstd.compress(b"x" * 200_000_000 + b"\n"), 2, "1 unreadable line"),
    ],
    ids=["truncated", "truncated frame", "junk", "bad line", "unknown event", "oversized line"],
)
def test_a_corrupt_log_gives_a_partial_report_with_a_note(build_report, data, requests, note):
    report = build_report(data)
    assert report.requests == requests
    assert [note in actual_note for actual_note in report.notes] == [True]


def test_unreadable_files_in_a_directory_are_skipped_with_their_causes(sandbox):
    files = {"good": VALID_LOG, "empty": b"", "other": b'{"a": 1}\n', "future": make_dsh_log(version=5)}
    for name, data in files.items():
        (sandbox.project / f"{name}.jsonl").write_bytes(data)
    outcome = run_cli(sandbox, "report", ".")
    assert "1 session" in outcome.stdout
    assert re.search(
        "empty.jsonl: it is empty.*\n.*future.jsonl: .*format 5, newer.*\n.*other.jsonl: .*header",
        outcome.stderr,
    )
    run_cli(sandbox, "report", "good.jsonl", "other.jsonl", status=1)
    assert (
        "not a file, a directory or the id of a session"
        in run_cli(sandbox, "report", "missing", status=1).stderr
    )


@given(
    st.sampled_from([VALID_LOG, compress_each_line(VALID_LOG)]),
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 9), st.binary(max_size=4))),
)
def test_any_corruption_gives_a_report_or_a_log_format_error(build_report, data, edits):
    for offset, length, patch in edits:
        data = data[:offset] + patch + data[offset + length :]
    try:
        outcome = build_report(data).requests
    except LogFormatError as error:
        outcome = str(error)
    assert outcome in (0, 1, 2) or len(outcome) > 10
