"""Property: in any history, a result that a request has sent is never `fresh`."""

import itertools
import tempfile
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from cachesafed.dialects.dsh import Dsh
from tests.support.in_process import InProcessDaemon

writers = map(str, itertools.count())
session_indexes = st.integers(0, 7)


@dataclass(eq=False)
class LoggedEvent:
    type: str
    is_sent: bool = False


@dataclass
class Session:
    name: str
    log: list[LoggedEvent] = field(default_factory=list)
    flushed_count: int = 0
    acknowledged_count: int = 0
    writer: str = field(default_factory=writers.__next__)

    def append(self, *types):
        self.log += map(LoggedEvent, types)

    def send_request(self):
        for event in self.log:
            event.is_sent = True


class HistoryMachine(RuleBasedStateMachine):
    """The simulated client calls `should_prune` even if its `record` calls were lost."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.daemon = InProcessDaemon(Path(self.directory.name))
        self.sessions = [Session("root")]
        self.delayed = []

    def teardown(self):
        self.daemon.ledger.close()
        self.directory.cleanup()

    def get_session(self, index):
        return self.sessions[index % len(self.sessions)]

    @rule(index=session_indexes, result_count=st.integers(1, 2))
    def finish_tools(self, index, result_count):
        self.get_session(index).append(*["tool/result"] * result_count, "step/end")

    @rule(
        index=session_indexes, start=st.sampled_from(["step/start", "compaction/start"]), flush=st.booleans()
    )
    def start_request(self, index, start, flush):
        session = self.get_session(index)
        session.append(start)
        session.flushed_count = len(session.log) if flush else session.flushed_count
        session.send_request()

    @rule(index=session_indexes, settlement=st.sampled_from(["assistant/message", "assistant/attempt"]))
    def settle_request(self, index, settlement):
        self.get_session(index).append(settlement)

    @rule(index=session_indexes, surviving_count=st.integers(0, 5))
    def kill_and_resume_harness(self, index, surviving_count):
        old = self.get_session(index)
        resumed = Session(old.name, old.log[: old.flushed_count + surviving_count])
        resumed.append("session/end-seed")
        self.sessions[self.sessions.index(old)] = resumed

    @rule(index=session_indexes, fork_seq=st.integers(0, 12))
    def fork_session(self, index, fork_seq):
        child = Session(f"fork-{len(self.sessions)}", list(map(copy, self.get_session(index).log[:fork_seq])))
        child.append("session/end-seed")
        self.sessions.append(child)

    @rule(
        index=session_indexes,
        outcome=st.sampled_from(["arrives", "arrives", "is lost", "response is lost", "is delayed"]),
    )
    def record_batch(self, index, outcome):
        session = self.get_session(index)
        types = [event.type for event in session.log[session.acknowledged_count :]]
        batch = {"first": session.acknowledged_count, "session": session.name, "writer": session.writer}
        if outcome == "is delayed":
            self.delayed.append((types, batch))
        elif outcome != "is lost":
            next_seq = self.daemon.record(*types, **batch)
            session.acknowledged_count = next_seq if outcome == "arrives" else session.acknowledged_count

    @precondition(lambda self: self.delayed)
    @rule(index=session_indexes)
    def deliver_delayed_batch(self, index):
        types, batch = self.delayed.pop(index % len(self.delayed))
        self.daemon.record(*types, **batch)

    @rule(loses_ledger=st.booleans())
    def restart_daemon(self, loses_ledger):
        self.daemon.ledger.close()
        if loses_ledger:
            self.daemon.ledger.path.write_bytes(b"garbage" * 1000)
        self.daemon = InProcessDaemon(self.daemon.state)

    @invariant()
    def assert_no_sent_result_is_fresh(self):
        for session in self.sessions:
            for seq, event in enumerate(session.log):
                if event.is_sent and event.type == "tool/result":
                    verdict = self.daemon.get_verdict(
                        seq, len(session.log) - 1, session.name, writer=session.writer
                    )
                    assert verdict[1] != "fresh"
                    assert not verdict[0]


def test_sent_result_is_never_fresh():
    run_state_machine_as_test(HistoryMachine, settings=settings(stateful_step_count=30))


@pytest.mark.parametrize(
    "settlement_type",
    ["step/start", "compaction/start", pytest.param("session/end-seed", marks=pytest.mark.extended)],
)
def test_property_detects_missing_settlement_type(monkeypatch, settlement_type):
    monkeypatch.setattr(
        Dsh,
        "events",
        Dsh.events._replace(non_settlement_types=Dsh.events.non_settlement_types | {settlement_type}),
    )
    with pytest.raises(AssertionError, match="fresh"):
        run_state_machine_as_test(
            HistoryMachine, settings=settings(max_examples=2000, phases=[Phase.generate])
        )
