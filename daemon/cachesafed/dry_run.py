"""The daemon's rules and cuts with nothing stored, for previews and for replaying a session."""

import sqlite3
from collections.abc import Callable, Collection
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Concatenate

import msgspec

from cachesafe.wire import Admission, Block, Event, FirstPass, RawConfig, Source, Verdict
from cachesafed.config import parse_config
from cachesafed.cut.classifier import Kind
from cachesafed.cutter import Cutter
from cachesafed.dialects.dialect import Call, Dialect, EventTypes
from cachesafed.parsed_result import ParsedResult
from cachesafed.rules import delivery
from cachesafed.rules.line_ranges import is_same_file, parse_line_range
from cachesafed.store.database import Ledger
from cachesafed.store.originals import Originals, find_digests

_EXAMPLE_STATE_DIRECTORY = Path("/home/dev/.local/state/cachesafe")


class _OriginalsInMemory(Originals):
    def __init__(self, state_directory: Path) -> None:
        super().__init__(state_directory)
        self._saved: dict[str, bytes] = {}

    def read(self, digest: str) -> bytes | None:
        return self._saved.get(digest)

    def check_free_space(self) -> None:
        """Nothing is written to disk."""

    def save(self, digest: str, data: bytes) -> None:
        self._saved[digest] = data


class _LedgerInMemory(Ledger):
    """A ledger for one thread, without the locks, transactions and recovery that a file needs."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect(":memory:", autocommit=True)
        self._connection.deserialize(_serialize_empty_ledger())
        self._connection.execute("PRAGMA foreign_keys = ON")
        self._connection.row_factory = sqlite3.Row

    def read[**Arguments, Result](
        self,
        query: Callable[Concatenate[sqlite3.Connection, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        return query(self._connection, *args, **kwargs)

    write = read

    def close(self) -> None:
        self._connection.close()


@cache
def _serialize_empty_ledger() -> bytes:
    with closing(Ledger.open_in_memory()) as ledger:
        return ledger.read(sqlite3.Connection.serialize)


class DryRun:
    """Keeps the cuts of one session in memory. `state_directory` only appears in notices."""

    def __init__(
        self, config: RawConfig | None = None, state_directory: Path = _EXAMPLE_STATE_DIRECTORY
    ) -> None:
        self._config = parse_config(config)
        self._ledger = _LedgerInMemory()
        self._cutter = Cutter(self._ledger, _OriginalsInMemory(state_directory))

    def first_pass(self, call: FirstPass) -> Admission:
        return self._cutter.first_pass(call, self._config)

    def cut_under_pressure(self, source: Source, content: list[Block]) -> list[Block] | None:
        return self._cutter.cut_under_pressure(source, content, self._config)

    def classify_result(self, call: FirstPass) -> Kind:
        return ParsedResult(call, call.content).kind

    def close(self) -> None:
        self._ledger.close()


class DeliveryTracker:
    """Applies the delivery rule to the events of one log, in order."""

    def __init__(self, event_types: EventTypes) -> None:
        self._event_types = event_types
        self._state = delivery.DeliveryState()

    def apply_event(self, event: Event) -> None:
        self._state = delivery.apply_event(self._state, event, self._event_types)

    def evaluate_rewrite(self, result_seq: int) -> Verdict:
        return delivery.evaluate_prune_request(
            delivery.RecordedResult(result_seq), self._state, is_up_to_date=True
        )


def is_read_back(call: Call, dialect: Dialect, cut_files: Collection[str]) -> bool:
    """Return whether `call` names an original, or requests a line range of one of `cut_files`."""
    if find_digests(msgspec.json.encode(call.arguments)):
        return True
    line_range = parse_line_range(call, dialect) if cut_files else None
    return line_range is not None and any(
        is_same_file(file, path) for file in cut_files for path in line_range.paths
    )
