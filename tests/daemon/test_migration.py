"""A ledger written by a released version opens without data loss."""

import json
import sqlite3
from contextlib import closing

import pytest

from cachesafed.store import cuts
from cachesafed.store.database import FILE_NAME, Ledger, LedgerError
from tests.support.in_process import InProcessDaemon
from tests.support.outputs import FIXTURES


def restore_ledger(schema, state):
    with closing(sqlite3.connect(state / FILE_NAME)) as connection:
        connection.executescript((FIXTURES / f"ledgers/{schema}.sql").read_text())
    return state


@pytest.fixture
def state(tmp_path):
    return restore_ledger("first_schema", tmp_path)


def test_first_schema_migrates_with_same_status_and_verdicts(state):
    expected = json.loads((FIXTURES / "ledgers/first_schema.status.json").read_text())
    daemon = InProcessDaemon(state)
    with closing(daemon.ledger):
        # The released status names a tool under back-off; this one names a kind.
        assert daemon.get_session_status() == expected | {
            "repeats": 0,
            "prefix_breaks": [],
            "harness": "dsh",
            "backed_off": ["output"],
        }
        assert [daemon.get_verdict(seq, head=8) for seq in (6, 8)] == [(False, "delivered"), (True, "fresh")]


def test_second_schema_migrates_with_same_status(tmp_path):
    expected = json.loads((FIXTURES / "ledgers/kinds_and_harnesses.status.json").read_text())
    daemon = InProcessDaemon(restore_ledger("kinds_and_harnesses", tmp_path))
    with closing(daemon.ledger):
        assert daemon.get_session_status() == expected | {"repeats": 0, "prefix_breaks": []}


def test_read_only_open_returns_all_cuts_without_modifying_file(state):
    before = (state / FILE_NAME).read_bytes()
    with closing(Ledger.open_read_only(state)) as ledger:
        cut_fields = [
            (cut.seq, cut.kind, cut.made_by, cut.read_backs)
            for cut in ledger.read(cuts.fetch_applied_cuts, "s")
        ]
    Ledger.open_read_write(state).close()
    assert cut_fields == [
        (3, "output", "first_pass", 1),
        (6, "output", "first_pass", 1),
        (8, "document", "first_pass", 0),
    ]
    assert (state / FILE_NAME).read_bytes() == before


def test_read_only_open_does_not_create_ledger(tmp_path):
    with pytest.raises(LedgerError):
        Ledger.open_read_only(tmp_path)
    assert list(tmp_path.iterdir()) == []
