import signal

import msgspec
import pytest

from cachesafe import wire
from cachesafe.stub import Stub
from tests.support.fake_daemon import INVALID_RESPONSES, run_fake_daemon
from tests.support.outputs import make_blocks, make_numbered_lines
from tests.support.scripts import wait_until

CONTENT = make_blocks(make_numbered_lines(600))
RECORD = wire.Record(session="s", events=[wire.Event(0, "tool/result")])
PRUNE_REQUEST = wire.ShouldPrune(session="s", seq=0, head=0)
CALL = wire.FirstPass(session="s", call_id="c", tool="bash", arguments={}, content=CONTENT)


@pytest.fixture
def stub(sandbox):
    with Stub(sandbox.environment["CACHESAFE_SOCKET"]) as stub:
        yield stub


def assert_fails_closed(stub):
    assert stub.record(RECORD) is None
    assert stub.should_prune(PRUNE_REQUEST) == wire.Verdict(False, "unprovable")
    assert stub.first_pass(CALL) == wire.Admission(None, "unavailable")
    assert stub.prune_content(wire.PruneContent(content=CONTENT)).content is None
    assert stub.status() is None


def test_stub_warns_once_per_outage_and_reconnects(sandbox, stub, caplog):
    assert_fails_closed(stub)
    assert len(caplog.records) == 1
    daemon = sandbox.start_daemon()
    assert stub.record(RECORD) == 1
    assert stub.should_prune(PRUNE_REQUEST) == wire.Verdict(True, "fresh")
    assert stub.first_pass(CALL).reason == "cut"
    daemon.kill()
    assert_fails_closed(stub)
    assert ["cachesafectl doctor" in record.getMessage() for record in caplog.records] == [True, True]


def test_error_response_does_not_suppress_outage_warning(sandbox, stub, caplog):
    daemon = sandbox.start_daemon()
    stub.prune_content(wire.PruneContent(content=CONTENT, config={"bad": 1}))
    daemon.kill()
    assert_fails_closed(stub)
    assert len(caplog.records) == 2


@pytest.mark.parametrize("respond", INVALID_RESPONSES.values(), ids=INVALID_RESPONSES)
def test_invalid_response_fails_closed(sandbox, stub, respond):
    with run_fake_daemon(sandbox.environment["CACHESAFE_SOCKET"], respond):
        assert_fails_closed(stub)


def test_timeout_pauses_later_calls(sandbox, stub):
    with run_fake_daemon(sandbox.environment["CACHESAFE_SOCKET"], lambda _: b"") as methods:
        assert_fails_closed(stub)
    assert methods == ["record"]


def test_last_resort_ignores_pause_and_discards_late_response(sandbox, stub):
    daemon = sandbox.start_daemon()
    stub.record(RECORD)
    daemon.process.send_signal(signal.SIGSTOP)
    assert stub.status() is None
    daemon.process.send_signal(signal.SIGCONT)
    assert stub.should_prune(wire.ShouldPrune(session="s", seq=0, head=0, last_resort=True)).prune


def test_lone_surrogate_is_replaced(sandbox, stub):
    sandbox.start_daemon()
    (block,) = stub.prune_content(wire.PruneContent(content=make_blocks("\ud83d" + "x" * 9000))).content
    assert block["text"].startswith("\N{REPLACEMENT CHARACTER}x")


def test_large_request_timeout_neither_pauses_stub_nor_counts_as_cut(sandbox, stub):
    daemon = sandbox.start_daemon()
    stub.record(RECORD)
    daemon.process.send_signal(signal.SIGSTOP)
    large_call = msgspec.structs.replace(
        CALL, call_id="large", content=make_blocks(make_numbered_lines(4000))
    )
    assert stub.first_pass(large_call).reason == "unavailable"
    daemon.process.send_signal(signal.SIGCONT)
    assert stub.first_pass(CALL).reason == "cut"
    wait_until(lambda: len(list(sandbox.state.glob("originals/*.txt"))) == 2)
    wait_until(lambda: stub.status().totals.cuts == 1)
