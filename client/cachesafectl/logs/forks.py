"""Deduplication of the requests that a fork or a copy of a log holds without marking them as inherited."""

from collections import defaultdict
from collections.abc import Iterator

from cachesafectl.logs.entries import SEED_END, Entry
from cachesafectl.logs.log import IndexedLog, Log


def group_copies(logs: list[IndexedLog]) -> list[list[IndexedLog]]:
    """Group `logs` by session, in the order of billing.

    A fork may keep its parent's timestamps. Then the session that ended first is taken as the parent.
    """
    groups: defaultdict[tuple[str, str | None], list[IndexedLog]] = defaultdict(list)
    for log in logs:
        groups[log.session, log.parent].append(log)
    return sorted(
        groups.values(),
        key=lambda group: (min(log.start_time for log in group), max(log.end_time for log in group)),
    )


class RequestIndex:
    """Records which requests have been billed.

    A request is identified by its `request_key`, or else by its timestamp, model and usage.
    """

    def __init__(self) -> None:
        self.is_last_log_redundant = False
        """The last log given to `deduplicate_requests` had request keys, and all of them had been billed."""
        self._billed_keys: set[int] = set()
        self._sessions: dict[int, str] = {}

    def select_copies(self, copies: list[IndexedLog]) -> list[IndexedLog]:
        """Return one session's `copies` that have a request that is unbilled and in no longer copy."""
        copies = sorted(copies, key=lambda log: (len(log.request_keys), log.event_count), reverse=True)
        if not copies[0].request_keys:
            return copies[:1]
        selected, selected_keys = [], set[int]()
        for log in copies:
            if new_keys := set(log.request_keys) - selected_keys - self._billed_keys:
                selected.append(log)
                selected_keys |= new_keys
        return selected

    def deduplicate_requests(self, log: Log) -> Iterator[Entry]:
        """Yield the entries of `log`, without billing the requests that another log was billed for."""
        has_own_request = self.is_last_log_redundant = False
        for entry in log:
            if not entry.has_usage:
                yield entry
                continue
            if self._claim_request(log, entry):
                has_own_request, self.is_last_log_redundant = True, False
            elif has_own_request:
                entry.usage = entry.cost = None  # A fork of a whole tree interleaves its branches.
            else:
                self.is_last_log_redundant = entry.request_key is not None
                yield entry
                entry = Entry(entry.seq, SEED_END, entry.time, inherited=True)
            yield entry

    def _claim_request(self, log: Log, request: Entry) -> bool:
        """Return whether `log` is billed for `request`."""
        if request.request_key is not None:
            is_new = request.request_key not in self._billed_keys
            self._billed_keys.add(request.request_key)
            return is_new
        key = hash((request.time, request.model, request.input_tokens, request.output_tokens))
        return self._sessions.setdefault(key, log.session) == log.session or not log.is_orphan_fork
