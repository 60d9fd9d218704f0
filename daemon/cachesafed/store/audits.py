"""Storage for the prefix audit: its hash key, each session's latest hashes, and each request's outcome."""

import os
from bisect import bisect_left
from collections import Counter
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from sqlite3 import Connection
from typing import Literal, NamedTuple

import msgspec

from cachesafe.wire import Audit, PrefixBreak, RequestPart
from cachesafed.audit.comparison import Prefix
from cachesafed.store.atomic import replace_file
from cachesafed.store.rows import insert_row

KEY_FILE = "audit.key"
"""Outside the ledger, so that a copy of the ledger allows no dictionary attack on the hashes."""

_KEY_BYTES = 32

type Outcome = Literal["unchanged", "break", "not compared"]


class StoredPrefix(NamedTuple):
    audit_id: int
    prefix: Prefix


class AuditRecord(NamedTuple):
    time: int
    outcome: Outcome
    prefix_break: PrefixBreak | None


def load_key(state_directory: Path) -> bytes:
    """Create the key if it is missing. A new key changes each `Prefix.route`, so it causes no false break."""
    path = state_directory / KEY_FILE
    if not path.exists():
        replace_file(path, os.urandom(_KEY_BYTES))
    return path.read_bytes()[:_KEY_BYTES]


def fetch_prefix(db: Connection, request: Audit) -> StoredPrefix | None:
    row = db.execute(
        """SELECT audit_id, hashes FROM prefixes JOIN sessions ON sessions.id = session_id
           WHERE session = ? AND home = ?""",
        (request.session, request.home or ""),
    ).fetchone()
    return StoredPrefix(row["audit_id"], msgspec.msgpack.decode(row["hashes"], type=Prefix)) if row else None


def insert_audit(
    db: Connection,
    session_id: int,
    request: Audit,
    prefix: Prefix,
    outcome: Outcome,
    found: PrefixBreak | None,
) -> int:
    row = {"session_id": session_id, "time": request.time, "seq": request.seq, "outcome": outcome}
    break_columns = {"part": found.part, "prefix_break": msgspec.json.encode(found).decode()} if found else {}
    audit_id = insert_row(db, "audits", {**row, **break_columns})
    db.execute(
        "INSERT OR REPLACE INTO prefixes (session_id, audit_id, hashes) VALUES (?, ?, ?)",
        (session_id, audit_id, msgspec.msgpack.encode(prefix)),
    )
    return audit_id


def has_break(db: Connection, session_id: int, part: RequestPart) -> bool:
    query = "SELECT 1 FROM audits WHERE session_id = ? AND part = ?"
    return db.execute(query, (session_id, part)).fetchone() is not None


def fetch_audits(db: Connection, session: str) -> list[AuditRecord]:
    """Return the outcome of each audited request of `session`, oldest first."""
    rows = db.execute(
        """SELECT time, outcome, prefix_break FROM audits JOIN sessions ON sessions.id = session_id
           WHERE session = ? ORDER BY time, audits.id""",
        (session,),
    )
    return [AuditRecord(time, outcome, text and _decode_break(text)) for time, outcome, text in rows]


def fetch_breaks(db: Connection, session_id: int, reply_type: str) -> list[PrefixBreak]:
    """Return the session's breaks, oldest first, with the provider's own token counts where it gave them."""
    query = "SELECT seq, prefix_break FROM audits WHERE session_id = ? AND outcome != 'unchanged' ORDER BY id"
    rows = db.execute(query, (session_id,)).fetchall()
    replies = _fetch_reply_usages(db, session_id, reply_type) if any(text for _, text in rows) else []
    reply_indexes = [
        0 if seq is None else bisect_left(replies, seq, key=attrgetter("seq")) for seq, _ in rows
    ]
    # Requests that failed share the next reply, whose usage then measures none of their changes alone.
    change_counts = Counter(reply_indexes)
    breaks = []
    for index, (_, text) in zip(reply_indexes, rows, strict=True):
        if text is None:
            continue
        found = _decode_break(text)
        if 0 < index < len(replies) and change_counts[index] == 1:
            previous, reply = replies[index - 1 : index + 1]
            missed_tokens = min(previous.uncached + previous.cached - reply.cached, reply.uncached)
            found.rebilled_tokens, found.is_measured = max(round(missed_tokens), 0), True
        breaks.append(found)
    return breaks


class _ReplyUsage(NamedTuple):
    seq: int
    uncached: float
    cached: float


def _fetch_reply_usages(db: Connection, session_id: int, reply_type: str) -> list[_ReplyUsage]:
    query = "SELECT seq, type, uncached_tokens, cached_tokens FROM events WHERE session_id = ? ORDER BY seq"
    totals = [(0, "", 0, 0), *db.execute(query, (session_id,))]
    usages = (
        _ReplyUsage(seq, uncached - previous[2], cached - previous[3])
        for previous, (seq, event_type, uncached, cached) in pairwise(totals)
        if event_type == reply_type
    )
    return [usage for usage in usages if usage.uncached or usage.cached]


def _decode_break(text: str) -> PrefixBreak:
    return msgspec.json.decode(text, type=PrefixBreak)
