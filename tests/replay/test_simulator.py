from dataclasses import replace

import pytest

from cachesafectl.logs.discovery import open_logs
from cachesafectl.replay.policies import AdmittedText, CachesafePolicy, Policy
from cachesafectl.replay.references import Reference, find_references, has_reference_text, strip_whitespace
from cachesafectl.replay.simulator import Replay
from cachesafectl.report.analysis import analyse_log
from cachesafectl.report.prices import Price, Prices
from tests.replay.logs import SessionBuilder, make_job_log
from tests.support.transcripts import build_transcript

PRICE = Price(0.003, 0.15, 0.60)
LOG = make_job_log(600)


class HeadOnlyPolicy(Policy):
    has_guard = True

    def admit_result(self, item, step_context):
        return (
            AdmittedText(item.result.text[:1000], "cut")
            if len(item.result.text) > 1000
            else super().admit_result(item, step_context)
        )


@pytest.fixture
def build_replay(tmp_path):
    def build_replay(session):
        (log,) = open_logs(session.write_log(tmp_path / "log"))
        transcript = build_transcript(log, log.session, log.harness, log.version)
        return Replay(transcript, find_references(transcript), lambda *_: PRICE, transcript.settings.window)

    return build_replay


def get_reference_texts(replay):
    return {reference.text.decode() for references in replay.references.values() for reference in references}


def test_a_reference_is_a_line_quotation_or_name_that_occurred_only_in_results(build_replay):
    source = "    total = price * count + tax\nOops('the till is shut')\ntill_roll, notes.txt or user_gave"
    session = (
        SessionBuilder()
        .add_user_message("Look at user_gave")
        .add_step(reply_text="I wrote own_name")
        .add_step(f"{source} own_name")
    )
    session.add_step(
        reply_text="It says `the till is shut` in till_roll, unlike user_gave, own_name and never_seen."
    )
    session.add_step(tool="edit", old_string="  total = price * count + tax", file_path="/notes.txt")
    session.add_step(reply_text="Again, till_roll.")
    replay = build_replay(session)
    assert get_reference_texts(replay) == {"total=price*count+tax", "thetillisshut", "till_roll", "notes.txt"}
    assert sum(map(len, replay.references.values())) == 4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('12: src/shop/till.py  "open": true', True),
        ('\x1b[31msrc/shop/till.py\x1b[0m "open":true', True),
        ('Each line starts with src/shop/\ntill.py "open": true', True),
        ('src/shop/till.py "open": tr…', False),
    ],
)
def test_a_reference_matches_numbered_and_normalised_text_but_not_truncated_text(text, expected):
    assert (
        has_reference_text(
            strip_whitespace(text), Reference(strip_whitespace('src/shop/till.py "open": true'), [])
        )
        == expected
    )


def test_stock_replays_to_the_logged_bill(build_replay, tmp_path):
    replay = build_replay(
        SessionBuilder()
        .add_user_message("Go")
        .add_step(LOG)
        .add_small_steps(5)
        .add_step(LOG, reply_text="Hm. " * 500)
        .add_small_steps(5)
    )
    assert replay.transcript.chars_per_token == pytest.approx(4, rel=0.01)
    logged_cost = analyse_log(*open_logs(tmp_path / "log"), Prices()).report.cost
    assert replay.simulate(Policy()).cost == pytest.approx(logged_cost, rel=0.002)


def test_a_cut_saves_one_miss_and_then_a_hit_on_each_request(build_replay):
    replay = build_replay(SessionBuilder().add_step(LOG).add_small_steps(10))
    omitted_tokens = (len(LOG) - 1000) / 4
    saved = replay.simulate(Policy()).cost - replay.simulate(HeadOnlyPolicy()).cost
    assert saved == pytest.approx(PRICE.compute_token_cost(9 * omitted_tokens, omitted_tokens, 0), rel=0.01)


@pytest.mark.parametrize(
    ("quoted_lines", "request_count", "line_count"),
    [
        ([[3]], 0, 0),
        ([[300]], 1, 60),
        ([[300, 500]], 1, 120),
        ([[300], [310]], 1, 60),
        ([[300], [500]], 2, 120),
    ],
)
def test_each_step_that_references_omitted_lines_costs_one_read_back(
    build_replay, quoted_lines, request_count, line_count
):
    session = SessionBuilder().add_step(LOG)
    for numbers in quoted_lines:
        session.add_step(reply_text="\n".join(LOG.split("\n")[number] for number in numbers))
    outcome = build_replay(session).simulate(HeadOnlyPolicy())
    assert outcome.extra_requests == request_count
    assert sum(
        result_outcome.fetched_chars for result_outcome in outcome.result_outcomes.values()
    ) == pytest.approx(55 * line_count, rel=0.1)


def test_a_reference_found_in_another_result_needs_no_read_back(build_replay):
    line = LOG.split("\n")[300]
    assert (
        build_replay(SessionBuilder().add_step(LOG).add_step(line).add_step(reply_text=line))
        .simulate(HeadOnlyPolicy())
        .extra_requests
        == 0
    )


def test_under_pressure_stock_rewrites_results_and_cachesafe_summarises(build_replay):
    session = SessionBuilder()
    for number in range(14):
        session.add_read(f"/{number}.log", LOG, first_line=2, offset=2)
    replay = build_replay(session)
    stock, with_cachesafe = (
        replay.simulate(policy, 160_000) for policy in (Policy(), CachesafePolicy(replay.transcript))
    )
    assert (stock.rewrites > 5, stock.summaries) == (True, 0)
    assert (with_cachesafe.rewrites, with_cachesafe.summaries) == (0, 1)
    assert replay.simulate(Policy()).rewrites == 0


def test_a_manual_summary_is_replayed_below_the_threshold(build_replay):
    session = SessionBuilder()
    for _ in range(24):
        session.add_step(LOG)
    session.events.append({"type": "compaction/summary", "data": {}})
    assert build_replay(session.add_small_steps(1)).simulate(Policy()).summaries == 1


def test_admission_depends_on_the_remaining_tokens(build_replay):
    code = "\n".join(f"def step_{n}(till):\n    return till.total({n}) + till.tax({n})\n" for n in range(300))
    replay = build_replay(SessionBuilder().add_read("/till.py", code).add_small_steps(1))
    reasons = [
        next(
            iter(replay.simulate(CachesafePolicy(replay.transcript), window).result_outcomes.values())
        ).reason
        for window in (10**6, 32_000)
    ]
    assert reasons == ["document", "cut"]


def test_simulated_read_backs_trigger_back_off(build_replay):
    session = SessionBuilder()
    # Each reply quotes other batch numbers, because the focus makes the next cut show the same ones.
    for first_index, name in enumerate("abc"):
        log = make_job_log(600, name)
        session.add_step(log, command=name).add_step(reply_text="\n".join(log.split("\n")[first_index::20]))
    replay = build_replay(session)
    result_outcomes = replay.simulate(CachesafePolicy(replay.transcript)).result_outcomes.values()
    assert [
        result_outcome.reason for result_outcome in result_outcomes if result_outcome.reason != "small"
    ] == ["cut", "cut", "backed off"]


def test_rereading_the_whole_result_costs_one_request_for_all_later_references(build_replay):
    session = SessionBuilder().add_step(LOG)
    for number in (300, 500):
        session.add_step(reply_text=LOG.split("\n")[number])
    outcome = replace(build_replay(session), rereads_whole_results=True).simulate(HeadOnlyPolicy())
    assert outcome.extra_requests == 1
    assert next(iter(outcome.result_outcomes.values())).fetched_chars > len(LOG)


@pytest.mark.parametrize(("has_summary", "expected_request_count"), [(False, 0), (True, 1)])
def test_a_repeat_counts_as_a_cut_and_needs_a_read_back_once_its_source_is_summarised(
    build_replay, has_summary, expected_request_count
):
    lines = [f"    total_{number} = till.total({number}) + till.tax({number})" for number in range(100)]
    session = SessionBuilder().add_read("/till.py", "\n".join(lines))
    # A summary retains the tail of the history, which this reply fills.
    session.add_step(reply_text="Hm. " * 200_000).add_read("/till.py", "\n".join(lines))
    if has_summary:
        session.events.append({"type": "compaction/summary", "data": {}})
    replay = build_replay(session.add_step(reply_text=lines[50]))
    outcome = replay.simulate(CachesafePolicy(replay.transcript))
    assert [result.reason for result in outcome.result_outcomes.values()][2] == "repeated"
    assert (outcome.cuts, outcome.extra_requests) == (1, expected_request_count)
    assert replay.simulate(Policy()).extra_requests == 0
