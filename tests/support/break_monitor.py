"""Reads the prefix audit's breaks from the ledgers of sandboxes."""

import sqlite3
from contextlib import closing, suppress

from cachesafed.store.database import FILE_NAME

_QUERY = "SELECT id, part, prefix_break FROM audits WHERE part IS NOT NULL AND id > ? ORDER BY id"


class BreakMonitor:
    def __init__(self):
        self._latest_ids = {}
        """By open sandbox, the id of the latest break that was read."""
        self._breaks = []

    def watch_sandbox(self, sandbox):
        """Read the ledger of `sandbox` a last time when its processes have stopped."""
        self._latest_ids[sandbox] = 0
        sandbox._stack.callback(self._latest_ids.pop, sandbox)
        sandbox._stack.callback(self._read_breaks, sandbox)

    def take_breaks(self):
        """Return the part and the JSON of each break that was recorded since the previous call."""
        for sandbox in self._latest_ids:
            self._read_breaks(sandbox)
        breaks, self._breaks = self._breaks, []
        return breaks

    def _read_breaks(self, sandbox):
        uri = f"{(sandbox.state / FILE_NAME).as_uri()}?mode=ro"
        # A test may run no daemon, or corrupt its ledger.
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(uri, uri=True)) as db:
            for audit_id, part, text in db.execute(_QUERY, (self._latest_ids[sandbox],)):
                self._latest_ids[sandbox] = audit_id
                self._breaks.append((part, text))
