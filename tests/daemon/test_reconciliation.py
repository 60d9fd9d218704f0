"""Recorded results determine which cuts were applied, and at which seqs."""

from cachesafe.wire import get_text
from cachesafed.store import cuts
from cachesafed.store.database import get_time_ms
from tests.support.outputs import make_blocks, make_numbered_lines

LARGE_TEXT = make_numbered_lines(600)
SOURCE = {"session": "s", "call_id": "c", "tool": "bash", "arguments": {"command": "make"}}


def make_result_event(text, **params):
    return {"type": "tool/result", "call_id": "c", "chars": len(text), **params}


def list_cut_seqs(daemon):
    return [cut.seq for cut in daemon.ledger.read(cuts.fetch_applied_cuts, "s")]


def test_late_response_and_unused_offer_are_not_applied(daemon):
    daemon.first_pass(LARGE_TEXT)
    daemon.record(make_result_event(LARGE_TEXT))
    offered = get_text(
        daemon.call("prune_content", content=make_blocks(LARGE_TEXT), source=SOURCE)["content"]
    )
    assert daemon.get_session_status()["cuts"] == 0
    daemon.record("compaction/prune", make_result_event(offered, replaces=0), first=1)
    assert list_cut_seqs(daemon) == [2]


def test_last_resort_cut_is_not_matched_to_earlier_offer_of_same_size(daemon):
    params = {"content": make_blocks(LARGE_TEXT), "source": SOURCE, "config": {"cut": "stock"}}
    offered, last_resort_cut = (
        daemon.call("prune_content", **params, last_resort=is_last_resort) for is_last_resort in (False, True)
    )
    assert offered == last_resort_cut
    daemon.record(
        make_result_event(LARGE_TEXT), make_result_event(get_text(last_resort_cut["content"]), replaces=0)
    )
    assert (daemon.get_session_status()["cuts"], daemon.get_session_status()["last_resort_cuts"]) == (1, 1)


def test_cut_with_astral_characters_is_matched(daemon):
    daemon.record(make_result_event(get_text(daemon.first_pass("😀 😀 😀\n" * 1500)["content"])))
    assert list_cut_seqs(daemon) == [0]


def test_reused_call_id_is_matched_when_log_is_recorded_again(daemon):
    def make_cut_event(step):
        return make_result_event(get_text(daemon.first_pass(LARGE_TEXT, step=step)["content"]))

    log = [make_result_event("small"), make_cut_event(1), make_result_event("x" * 7000), make_cut_event(2)]
    daemon.record(*log, writer="first")
    log += ["session/end-seed", make_cut_event(3)]
    daemon.record(*log, writer="resumed")
    assert list_cut_seqs(daemon) == [1, 3, 5]


def test_repeated_request_stores_one_cut(daemon):
    daemon.first_pass(LARGE_TEXT, step=1)
    daemon.first_pass(LARGE_TEXT, step=1)
    assert daemon.get_session_status()["cuts"] == 1


def test_cut_after_deadline_is_discarded(daemon):
    assert daemon.first_pass(LARGE_TEXT, deadline=get_time_ms() - 1) == {
        "content": None,
        "reason": "unavailable",
    }
    assert daemon.get_session_status()["cuts"] == 0


def test_cut_is_not_applied_when_harness_logs_its_preview(daemon):
    daemon.first_pass(LARGE_TEXT, stock_chars=20_000)
    daemon.record(make_result_event("x" * 19_000, time=get_time_ms()))
    assert daemon.get_session_status()["cuts"] == 0
