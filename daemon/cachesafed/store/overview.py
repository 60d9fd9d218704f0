"""Ledger queries for the `status` method."""

from sqlite3 import Connection
from typing import get_args

import msgspec

from cachesafe.wire import SessionStatus, StatusQuery, Totals
from cachesafed.cut.classifier import Kind
from cachesafed.dialects import get_dialect
from cachesafed.rules.admission import CHARS_PER_TOKEN
from cachesafed.rules.back_off import find_back_off
from cachesafed.rules.delivery import DeliveryState, RecordedResult, get_result_state
from cachesafed.store import audits, cuts

_CUT_STATISTICS = """
    count(*) AS cuts,
    count(*) FILTER (WHERE made_by = 'last_resort') AS last_resort_cuts,
    count(*) FILTER (WHERE kind = 'repeat') AS repeats,
    coalesce(sum((SELECT count(*) FROM read_backs WHERE cut_id = cuts.id)), 0) AS read_backs,
    coalesce(sum(stock_chars - chars_after - (SELECT total(chars) FROM read_backs WHERE cut_id = cuts.id)), 0)
        AS saved_chars
"""

_SESSIONS_QUERY = """
    SELECT s.id, session, harness, nullif(home, '') AS home, project, last_activity,
        nullif(next_seq - 1, -1) AS head,
        latest.watermark AS delivered_watermark,
        (SELECT count(*) FROM refusals WHERE session_id = s.id) AS refused_rewrites,
        latest.cached_tokens / (latest.cached_tokens + latest.uncached_tokens) AS cache_hit_rate
    FROM (SELECT * FROM sessions WHERE :session IS NULL OR session = :session
          ORDER BY last_activity DESC, id DESC LIMIT coalesce(:limit, -1)) AS s
    LEFT JOIN events AS latest
        ON latest.session_id = s.id AND latest.seq = (SELECT max(seq) FROM events WHERE session_id = s.id)
    ORDER BY last_activity DESC, s.id DESC
"""


def count_sessions(db: Connection) -> int:
    count: int = db.execute("SELECT count(*) FROM sessions").fetchone()[0]
    return count


def fetch_totals(db: Connection) -> Totals:
    row = db.execute(f"SELECT {_CUT_STATISTICS} FROM cuts WHERE applied").fetchone()
    tokens = round(row["saved_chars"] / CHARS_PER_TOKEN)
    return msgspec.convert(dict(row, saved_tokens=tokens), Totals, strict=False)


def fetch_session_statuses(db: Connection, query: StatusQuery) -> list[SessionStatus]:
    """Return the status of each session that `query` selects, most recently active first."""
    statuses = []
    for row in db.execute(_SESSIONS_QUERY, msgspec.structs.asdict(query)).fetchall():
        statistics = db.execute(
            f"SELECT {_CUT_STATISTICS} FROM cuts WHERE session_id = ? AND applied", (row["id"],)
        )
        fields = dict(row) | dict(statistics.fetchone())
        fields["fresh_results"] = _count_fresh_results(db, row["id"], row["delivered_watermark"])
        recent_cuts = cuts.fetch_recent_cuts_by_session_id(db, row["id"]) if fields["read_backs"] else []
        fields["backed_off"] = [kind for kind in get_args(Kind.__value__) if find_back_off(recent_cuts, kind)]
        status = msgspec.convert(fields, SessionStatus, strict=False)
        status.prefix_breaks = audits.fetch_breaks(db, row["id"], get_dialect(status.harness).events.reply)
        statuses.append(status)
    return statuses


def _count_fresh_results(db: Connection, session_id: int, watermark: int | None) -> int:
    # The lower bound on `seq` only limits the scan.
    query = "SELECT seq, replaces FROM events WHERE session_id = ? AND seq >= ? AND is_result"
    rows = db.execute(query, (session_id, watermark or 0))
    return sum(
        get_result_state(RecordedResult(**row), DeliveryState(watermark), is_up_to_date=True) == "fresh"
        for row in rows
    )


def list_session_ids(db: Connection) -> list[str]:
    """Return each session id once, most recently active first."""
    query = "SELECT session FROM sessions GROUP BY session ORDER BY max(last_activity) DESC, max(id) DESC"
    return [row["session"] for row in db.execute(query)]
