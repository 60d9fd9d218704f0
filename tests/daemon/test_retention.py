from hypothesis import given
from hypothesis import strategies as st

from cachesafed.rules.retention import LogReferences, RetentionReason, SessionRecord, apply_retention_rule

DIGESTS = st.sets(st.sampled_from("abcde"))


@given(
    owners=st.lists(st.tuples(DIGESTS, st.sampled_from([None, RetentionReason.LOGGED]))),
    modified_times=st.dictionaries(st.sampled_from("abcde"), st.integers(0, 2)),
    references=st.builds(LogReferences, DIGESTS, st.booleans()),
)
def test_only_unreferenced_items_are_deleted_and_kept_items_have_reason(owners, modified_times, references):
    sessions = [
        (SessionRecord(id, "s", None, None, 0, digests), reason)
        for id, (digests, reason) in enumerate(owners)
    ]
    verdict = apply_retention_rule(
        sessions, modified_times, ledger_created=1, cutoff=None, search_logs=lambda: references
    )
    assert all(sessions[session.id][1] is None for session in verdict.sessions)
    owned = {
        digest for session, _ in sessions if session not in verdict.sessions for digest in session.originals
    }
    unused = {digest for digest, time in modified_times.items() if time >= 1} - owned - references.digests
    assert set(verdict.originals) == (unused if references.is_complete else set())
    assert len(verdict.originals) + verdict.kept_originals.total() == len(modified_times)
    assert len(verdict.sessions) + verdict.kept_sessions.total() == len(sessions)
