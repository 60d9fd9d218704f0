"""The RPC methods, with typed parameters and results. They are independent of the transport."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from cachesafe import __version__, wire
from cachesafed import event_ingestion
from cachesafed.audit.auditor import Auditor
from cachesafed.config import DEFAULT_CONFIG, ConfigError, parse_config
from cachesafed.cut.stock import apply_stock_cut
from cachesafed.cutter import Cutter
from cachesafed.dialects import get_dialect, get_source_dialect
from cachesafed.store import log_locations, overview
from cachesafed.store.database import Ledger, get_time_ms, list_corruption_warnings
from cachesafed.store.originals import Originals
from cachesafed.store.pause import is_paused

MAX_LIVE_SESSIONS = 1000
"""Per connection, to bound memory. Older sessions are reported as not connected."""


class InvalidParamsError(ValueError):
    pass


@dataclass(eq=False)
class Peer:
    """The state that one connection has reported. It is discarded when the connection closes."""

    harness: wire.HarnessStatus | None = None
    guards: dict[tuple[str, str | None], wire.Guard] = field(default_factory=dict)
    reported_breaks: set[str] = field(default_factory=set)
    """Their descriptions, so that each subagent does not report the same break again."""

    def update_knows_room(self, knows_room: bool) -> None:
        if self.harness:
            self.harness.knows_room = knows_room and self.harness.knows_room is not False

    def update_guard(self, session: tuple[str, str | None], guard: wire.Guard) -> None:
        self.guards.pop(session, None)
        self.guards[session] = guard
        if len(self.guards) > MAX_LIVE_SESSIONS:
            del self.guards[next(iter(self.guards))]
        # One unguarded session marks the entire harness as unguarded.
        if (
            self.harness
            and self.harness.guard != "unsupported"
            and (guard != "no pruner" or not self.harness.guard)
        ):
            self.harness.guard = guard


class Service:
    def __init__(self, state_directory: Path, ledger: Ledger) -> None:
        self.peers: set[Peer] = set()
        self._state_directory = state_directory
        self._ledger = ledger
        self._originals = Originals(state_directory)
        self._cutter = Cutter(ledger, self._originals)
        self._auditor = Auditor(state_directory, ledger)
        self._start_time = get_time_ms()

    def hello(self, peer: Peer, params: wire.Hello) -> wire.Welcome:
        try:
            config, config_error = parse_config(params.config), None
        except ConfigError as error:
            config, config_error = DEFAULT_CONFIG, str(error)
        peer.harness = wire.HarnessStatus(
            harness=get_dialect(params.harness).name,
            pid=params.pid,
            home=params.home,
            profile=params.profile,
            guard=None,
            config_error=config_error,
        )
        return wire.Welcome(
            wire.PROTOCOL,
            __version__,
            str(self._originals.directory),
            config.get_min_threshold_chars(),
            config_error,
            config.get_detail_chars(),
        )

    def record(self, peer: Peer, params: wire.Record) -> wire.Recorded:
        for index, event in enumerate(params.events):
            if event.seq != params.events[0].seq + index:
                expected_seq = params.events[0].seq + index
                raise InvalidParamsError(
                    f"Expected consecutive seq {expected_seq} - at `$.events[{index}].seq`"
                )
        if params.knows_room is not None:
            peer.update_knows_room(params.knows_room)
        if params.guard:
            peer.update_guard((params.session, params.home), params.guard)
        # The write comes last: `gc` must see the session as running even if the disk is full.
        locations = log_locations.inspect_locations(params)
        next_seq, has_inherited = self._ledger.write(event_ingestion.record_events, params, locations)
        self._cutter.protector.apply_events(params, has_inherited=has_inherited)
        return wire.Recorded(next_seq)

    def check_call(self, _: Peer, params: wire.CheckCall) -> wire.CallVerdict:
        return wire.CallVerdict(self._cutter.protector.check_call(params) if params.cwd else None)

    def should_prune(self, _: Peer, params: wire.ShouldPrune) -> wire.Verdict:
        return self._ledger.read(event_ingestion.should_prune, params)

    def first_pass(self, peer: Peer, params: wire.FirstPass) -> wire.Admission:
        _validate_blocks(params.content)
        if params.context:
            peer.update_knows_room(get_source_dialect(params).compute_room(params.context) is not None)
        return self._cutter.first_pass(
            params, parse_config(params.config), is_paused=is_paused(self._state_directory)
        )

    def prune_content(self, _: Peer, params: wire.PruneContent) -> wire.Pruned:
        _validate_blocks(params.content)
        config = parse_config(params.config)
        if params.source is None:
            return wire.Pruned(apply_stock_cut(params.content, config.get_budget()))
        if is_paused(self._state_directory) and not params.last_resort:
            return wire.Pruned(None)
        cut = self._cutter.cut_as_last_resort if params.last_resort else self._cutter.cut_under_pressure
        return wire.Pruned(cut(params.source, params.content, config))

    def audit(self, peer: Peer, params: wire.Audit) -> wire.AuditResult:
        get_dialect(params.harness)  # Rejects an unknown name before it is stored.
        return self._auditor.audit_request(params, peer.reported_breaks)

    def status(self, _: Peer, params: wire.StatusQuery) -> wire.Status:
        peers = list(self.peers)
        guards: dict[tuple[str, str | None], wire.Guard] = {}
        for peer in peers:
            guards |= peer.guards
        sessions = self._ledger.read(overview.fetch_session_statuses, params)
        for session in sessions:
            session.guard = guards.get((session.session, session.home))
        warnings = list_corruption_warnings(self._state_directory)
        warnings += filter(
            None, [self._originals.check_free_space(), self._cutter.save_error, self._ledger.write_error]
        )
        return wire.Status(
            wire.DaemonStatus(
                __version__,
                wire.PROTOCOL,
                os.getpid(),
                self._start_time,
                str(self._state_directory),
                warnings,
                is_paused(self._state_directory),
            ),
            [peer.harness for peer in peers if peer.harness],
            self._ledger.read(overview.count_sessions),
            sessions,
            self._ledger.read(overview.fetch_totals),
        )


def _validate_blocks(content: list[wire.Block]) -> None:
    if error := wire.find_block_error(content):
        raise InvalidParamsError(error)
