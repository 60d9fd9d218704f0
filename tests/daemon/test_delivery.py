import pytest

from tests.support.in_process import RpcError

STEP = ("step/start", "assistant/message", "tool/call", "tool/result", "step/end")
FRESH, DELIVERED, UNPROVABLE = (True, "fresh"), (False, "delivered"), (False, "unprovable")


def test_result_after_last_settlement_is_fresh(daemon):
    daemon.record(*STEP)
    assert daemon.get_verdict(3, head=4) == FRESH


@pytest.mark.parametrize(
    "settlement",
    [
        "step/start",
        "assistant/message",
        "assistant/attempt",
        "compaction/start",
        "session/end-seed",
        "un/known",
    ],
)
def test_settlement_marks_earlier_results_delivered(daemon, settlement):
    daemon.record(*STEP, settlement)
    assert daemon.get_verdict(3, head=5) == DELIVERED
    assert daemon.get_session_status()["delivered_watermark"] == 5


@pytest.mark.parametrize(("seq", "head"), [(3, 3), (3, 5), (2, 4), (0, 4), (9, 4)])
def test_mismatched_head_or_non_result_seq_is_unprovable(daemon, seq, head):
    daemon.record(*STEP)
    assert daemon.get_verdict(seq, head) == UNPROVABLE


def test_unknown_session_is_unprovable(daemon):
    assert daemon.get_verdict(3, head=4) == UNPROVABLE


def test_non_contiguous_batch_is_not_stored(daemon):
    assert daemon.record(*STEP, first=5) == 0
    assert daemon.call("status")["sessions"] == []
    daemon.record(*STEP)
    assert daemon.record(*STEP, first=10) == 5
    assert daemon.get_session_status()["head"] == 4


def test_batch_replaces_events_from_its_first_seq(daemon):
    daemon.record(*STEP, *STEP)
    assert daemon.record("step/end", first=4) == 5
    assert daemon.get_verdict(3, head=4) == FRESH
    assert daemon.get_session_status()["delivered_watermark"] == 1


def test_empty_batch_returns_next_seq(daemon):
    daemon.record(*STEP)
    assert daemon.record() == 5


def test_non_consecutive_seq_error_names_field(daemon):
    with pytest.raises(RpcError, match=r"events\[1\]\.seq"):
        daemon.call("record", session="s", events=[{"seq": 0, "type": "a"}, {"seq": 2, "type": "b"}])


def test_two_homes_can_share_session_id(daemon):
    daemon.record(*STEP, home="/a")
    daemon.record("turn/start", "turn/start", "turn/start", "tool/result", "step/start", home="/b")
    assert daemon.get_verdict(3, head=4, home="/a") == FRESH
    assert daemon.get_verdict(3, head=4, home="/b") == DELIVERED
    assert daemon.get_verdict(3, head=4) == UNPROVABLE


def test_new_writer_must_start_at_seq_0(daemon):
    daemon.record(*STEP, writer="dead")
    assert daemon.get_verdict(3, head=4, writer="new") == UNPROVABLE
    assert daemon.record(*STEP, first=5, writer="new") == 0


@pytest.mark.parametrize("update", ["system/message", "developer/message"])
def test_fresh_result_is_not_pruned_while_history_has_updates(daemon, update):
    daemon.record("system/message", update, *STEP)
    assert daemon.get_verdict(5, head=6) == (False, "fresh")
    daemon.record({"type": "request/header", "starts_series": True}, *STEP, first=7)
    assert daemon.get_verdict(11, head=12) == FRESH


def test_fresh_result_is_not_pruned_while_prompt_is_changing(daemon):
    daemon.record(*STEP)
    assert daemon.get_verdict(3, head=4, prompt_changing=True) == (False, "fresh")


def test_replacement_is_never_fresh(daemon):
    daemon.record(*STEP, "compaction/prune", {"type": "tool/result", "replaces": 3})
    assert daemon.get_verdict(6, head=6) == UNPROVABLE


def test_last_resort_prunes_delivered_result_only_with_complete_log(daemon):
    daemon.record(*STEP, "step/start", "assistant/attempt")
    assert daemon.get_verdict(3, head=6, last_resort=True) == (True, "delivered")
    assert daemon.get_verdict(3, head=7, last_resort=True) == DELIVERED
    assert daemon.get_verdict(2, head=6, last_resort=True) == UNPROVABLE


def test_hit_rate_excludes_requests_without_cached_count(daemon):
    reply_with_usage = {"type": "assistant/message", "usage": {"uncached": 100, "cached": 300}}
    daemon.record(reply_with_usage, {"type": "assistant/message", "usage": {"uncached": 5000}})
    assert daemon.get_session_status()["cache_hit_rate"] == 0.75


@pytest.mark.parametrize(("provider", "rate"), [("deepseek-official", 0.75), ("deepseek-gateway", 0.3)])
def test_omitted_cached_count_is_miss_for_non_native_provider(daemon, provider, rate):
    usages = [{"uncached": 600}, {"uncached": 100, "cached": 300}]
    daemon.record(
        *({"type": "assistant/message", "usage": usage | {"provider": provider}} for usage in usages)
    )
    assert daemon.get_session_status()["cache_hit_rate"] == rate
