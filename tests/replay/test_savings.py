import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachesafectl.demo.billing import PrefixCache
from cachesafectl.demo.script import call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_shell_call
from cachesafectl.replay.estimate import Estimator
from cachesafectl.report.collector import collect_sessions
from cachesafectl.report.prices import Prices
from tests.replay.logs import (
    SessionBuilder,
    make_dsh_log,
    make_job_log,
    make_pi_log,
    make_pi_message,
    make_pi_reply,
)
from tests.support.cli import run_cli, run_cli_json
from tests.support.scripts import make_ranged_read_call, script_calls

LOG = make_job_log(600)
FLAT_PRICE = ("--price", "deepseek-flash=0.003,0.15,0.60")


def get_saved_fraction(session):
    return 1 - session["cachesafe_cost"] / session["stock_cost"]


def get_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


def script_job_logs(sandbox):
    for number in range(6):
        (sandbox.project / "job.log").write_text(make_job_log(600, f"job{number}"))
        yield from script_calls(make_shell_call("cat job.log"), make_ranged_read_call(sandbox, 10_000))
        yield call_tools(make_shell_call("echo ok"), text="Let me think this through once more. " * 200)


@pytest.mark.parametrize("window", [pytest.param(1_000_000, marks=pytest.mark.extended), 128_000])
@pytest.mark.extended
def test_estimates_from_both_real_logs_are_within_five_points_of_the_measured_saving(sandbox, window):
    sandbox.window = sandbox.provider.max_tokens = window
    sandbox.run_script(script_job_logs(sandbox), session="stock")
    assert bool(sandbox.provider.bill.rewritten_call_ids) == (window < 1_000_000)
    sandbox.provider.cache = PrefixCache()  # Otherwise the second session starts with a cache hit.
    daemon = sandbox.start_daemon()
    sandbox.run_script(script_job_logs(sandbox), make_plugin_row(), session="cachesafe")
    daemon.stop()

    def get_savings_by_session():
        return {
            saving["session"]: saving for saving in run_cli_json(sandbox, "savings", *FLAT_PRICE)["sessions"]
        }

    mtimes = get_mtimes(sandbox.root)
    savings = get_savings_by_session()
    assert get_mtimes(sandbox.root) == mtimes
    stock, with_cachesafe = savings["stock"], savings["cachesafe"]
    assert (stock["ran_with_cachesafe"], with_cachesafe["ran_with_cachesafe"]) == (False, True)
    assert (stock["stock_cost"], with_cachesafe["cachesafe_cost"]) == (stock["bill"], with_cachesafe["bill"])
    expected_fraction = pytest.approx(1 - with_cachesafe["bill"] / stock["bill"], abs=0.05)
    assert (get_saved_fraction(stock), get_saved_fraction(with_cachesafe), with_cachesafe["notes"]) == (
        expected_fraction,
        expected_fraction,
        [],
    )

    shutil.rmtree(sandbox.state / "originals")
    with_cachesafe = get_savings_by_session()["cachesafe"]
    assert get_saved_fraction(with_cachesafe) == expected_fraction
    assert "the original is missing" in with_cachesafe["notes"][0]


def test_the_headline_matches_the_report_and_the_breakdown_sums_to_the_saving(sandbox):
    SessionBuilder(window=128_000).add_step(LOG).add_small_steps(9).write_log(sandbox.project / "log")
    (session,) = run_cli_json(sandbox, "savings", "log")["sessions"]
    assert session["stock_cost"] == run_cli_json(sandbox, "report", "log")["sessions"][0]["cost"]
    saved = session["stock_cost"] - session["cachesafe_cost"]
    assert session["saved_by_cuts"] + session["saved_by_refusals"] == pytest.approx(saved)
    assert run_cli(sandbox, "savings", "log").stdout.startswith(
        f"1 session cost ${session['bill']:.4f}; cachesafe would have saved about ${saved:.4f}"
        f" ({get_saved_fraction(session):.1%}), with no extra request in 10 steps.\n"
    )


@pytest.mark.parametrize(
    ("session", "pattern"),
    [
        (SessionBuilder().add_small_steps(3), "saved nothing.*\n.*no result that cachesafe cuts"),
        (SessionBuilder().add_step(make_job_log(200)).add_step(reply_text="Hm. " * 40_000), "small saving"),
        (
            SessionBuilder().add_step(LOG).add_step(reply_text="\n".join(LOG.split("\n")[::20])),
            "added.*1 extra request.*\n.*costs more",
        ),
        (
            SessionBuilder(model="mine").add_step(LOG).add_small_steps(1),
            r"unknown; .* [\d,]+ fewer input tokens(?s:.*)--price",
        ),
        (SessionBuilder(), "made no request"),
    ],
)
def test_the_headline_reports_a_small_negative_or_unpriced_saving(sandbox, session, pattern):
    session.write_log(sandbox.project / "log")
    assert re.search(pattern, run_cli(sandbox, "savings", "log").stdout)


def test_logged_read_backs_count_as_extra_requests_and_are_excluded_from_stock(sandbox):
    original = f'"/gone/originals/{"0" * 32}.txt"'
    cut = f'[INCOMPLETE result of bash "echo 9 characters": {len(LOG):,} characters. Saved: {original}]'
    SessionBuilder().add_step(cut).add_read(original.strip('"'), LOG, offset=1).add_small_steps(3).write_log(
        sandbox.project / "cachesafe"
    )
    SessionBuilder().add_step(LOG).add_small_steps(3).write_log(sandbox.project / "stock", session="stock")
    with_cachesafe, stock = (
        run_cli_json(sandbox, "savings", name)["sessions"][0] for name in ("cachesafe", "stock")
    )
    assert (with_cachesafe["extra_requests"], with_cachesafe["steps"]) == (1, 4)
    assert with_cachesafe["stock_cost"] == pytest.approx(stock["bill"], rel=0.03)
    assert with_cachesafe["stock_cost"] < with_cachesafe["cachesafe_cost"]


def test_a_smaller_window_causes_stock_rewrites(sandbox):
    session = SessionBuilder()
    for number in range(12):
        session.add_step(make_job_log(600, f"job{number}"))
    session.write_log(sandbox.project / "log")
    logged, small = (
        run_cli_json(sandbox, "savings", "log", *options)["sessions"][0]
        for options in ([], ["--window", 128_000])
    )
    assert (logged["window"], logged["stock_rewrites"]) == (1_000_000, 0)
    assert (small["window"], small["bill"]) == (128_000, logged["bill"])
    assert small["stock_rewrites"] > 0


def test_the_replay_uses_the_users_config(sandbox):
    SessionBuilder().add_step(LOG).add_small_steps(1).write_log(sandbox.project / "log")
    patch = sandbox.home / "cordis.patch.yml"
    patch.write_text("- insert: [{id: cachesafe, name: x, config: {thresholdChars: 99999, verbose: !!js x}}]")
    assert run_cli_json(sandbox, "savings", "log")["sessions"][0]["cuts"] == 0
    assert str(patch) in run_cli(sandbox, "savings", "log").stdout
    patch.write_text("- {id: cachesafe, config: {treshold: 1}}")
    assert "treshold" in run_cli(sandbox, "savings", "log", status=1).stderr


def test_cut_results_are_listed_by_saved_size_with_escaped_commands(sandbox):
    session, command = SessionBuilder(), "make \x1b[2J\u202e\n" + "x" * 1000
    session.add_step(make_job_log(900), command=command).add_read("logs/app.log", make_job_log(800, "app"))
    for number in range(10):
        session.add_step(make_job_log(300 + number, f"job{number}"), command=f"make {number}")
    session.add_step(SHORT_LOG[:3000], command="ls").add_step(SHORT_LOG[:3000], command="ls")
    session.add_small_steps(1).write_log(sandbox.project / "log")

    (saving,) = run_cli_json(sandbox, "savings", "log")["sessions"]
    first, *_, last = saving["cut_results"]
    assert saving["cuts"] == len(saving["cut_results"]) == 13
    assert (first["tool"], first["chars_before"], first["is_repeat"]) == (
        "bash",
        len(make_job_log(900)),
        False,
    )
    assert (first["subject"][:20], len(first["subject"])) == (command[:20], 200)
    assert (last["subject"], last["chars_before"], last["is_repeat"]) == ("ls", 3000, True)

    def list_rows(*options):
        table = run_cli(sandbox, "savings", "log", *options).stdout.partition("command or file\n")[2]
        return table.partition("\n\n")[0].split("\n")

    rows = list_rows()
    sizes = f"{first['chars_before']:,} +{first['chars_after']:,}"
    assert re.fullmatch(rf"s +bash +{sizes} +make \\x1b\[2J\\u202e\\nx+…x+", rows[0])
    assert re.fullmatch(r"s +read .* logs/app\.log", rows[1])
    assert rows[10:] == ["3 smaller cuts not listed; --all lists them."]
    all_rows = list_rows("--all")
    assert (len(all_rows), "bash (repeat)" in all_rows[-1]) == (13, True)


def test_the_replay_applies_never_cut_commands(sandbox):
    session = SessionBuilder().add_step(LOG, command="kubectl logs a").add_step(LOG, command="make")
    session.add_small_steps(1).write_log(sandbox.project / "log")
    (sandbox.home / "cordis.patch.yml").write_text(
        '- {id: cachesafe, config: {neverCutCommands: ["kubectl *"]}}'
    )
    (saving,) = run_cli_json(sandbox, "savings", "log")["sessions"]
    assert [cut["subject"] for cut in saving["cut_results"]] == ["make"]


def test_a_trace_is_an_error_unless_its_log_is_also_read(sandbox):
    SessionBuilder().add_step(LOG).add_small_steps(1).write_log(sandbox.project / "a.jsonl")
    (sandbox.project / "b.jsonl").write_text(run_cli(sandbox, "trace", "a.jsonl").stdout)
    assert run_cli_json(sandbox, "savings", ".")["skipped"] == []
    assert "it is a trace" in run_cli(sandbox, "savings", "b.jsonl", status=1).stderr


def test_pi_sessions_are_found_and_replayed(sandbox):
    call = {"type": "toolCall", "id": "c", "name": "bash", "arguments": {"command": "make"}}
    result = make_pi_message("toolResult", [{"type": "text", "text": LOG}], toolCallId="c", toolName="bash")
    directory = sandbox.root / ".pi/agent/sessions/--project--"
    directory.mkdir(parents=True)
    (directory / "2026-12-21T20-00-00_p.jsonl").write_bytes(
        make_pi_log(
            make_pi_message("user", "Go"), make_pi_reply(3000, 0, [call]), result, make_pi_reply(8000, 3000)
        )
    )
    (session,) = run_cli_json(sandbox, "savings")["sessions"]
    assert (session["harness"], session["cuts"]) == ("pi", 1)
    assert 0.3 < get_saved_fraction(session) < 0.7
    assert run_cli_json(sandbox, "savings", "p")["sessions"] == [session]


SHORT_LOG = make_job_log(200)
EVENTS = [
    *SessionBuilder(window=9000)
    .add_user_message("Go")
    .add_step(SHORT_LOG)
    .add_step(reply_text=SHORT_LOG[4000:5000])
    .events,
    *SessionBuilder().add_step(f'[INCOMPLETE: 9,000 characters. "/originals/{"0" * 32}.txt"]').events[1:],
    {"type": "compaction/summary", "data": {}},
    {"type": "session/end-seed", "data": {"inherited": True}},
]


@given(st.lists(st.tuples(st.sampled_from(EVENTS), st.integers(0, 9)), max_size=20))
def test_one_cost_equals_the_bill_for_any_event_order(tmp_path, monkeypatch, events):
    monkeypatch.setenv("DSH_HOME", str(tmp_path))
    (tmp_path / "log").write_bytes(make_dsh_log(*(event | {"seq": seq} for event, seq in events)))
    (saving,) = collect_sessions([tmp_path / "log"], Prices(), Estimator(Prices())).savings
    assert saving.bill == (saving.cachesafe_cost if saving.ran_with_cachesafe else saving.stock_cost)
    assert min(saving.stock_cost, saving.cachesafe_cost) >= 0
