"""The replay sends the daemon the same `step`, `context_id` and results as a plugin."""

import pytest

from cachesafectl.logs import entries
from cachesafectl.logs.entries import Entry, Message, Reply, Result
from cachesafectl.replay.policies import Policy
from cachesafectl.replay.references import find_references
from cachesafectl.replay.simulator import Replay
from cachesafectl.report.prices import Price
from tests.replay.logs import make_job_log
from tests.support.transcripts import build_transcript


class RecordingPolicy(Policy):
    def __init__(self):
        self.results, self.step_contexts = [], []

    def admit_result(self, item, step_context):
        self.results.append(item.result)
        self.step_contexts.append(step_context)
        return super().admit_result(item, step_context)


def record_requests(log_entries, window=1_000_000):
    transcript, policy = build_transcript(log_entries, "s", "dsh", 3), RecordingPolicy()
    replay = Replay(transcript, find_references(transcript), lambda *_: Price(1, 1, 1), window)
    return policy, replay.simulate(policy)


def make_steps(first_seq, step_count, text="ok", reply_text=""):
    for seq in range(first_seq, first_seq + 2 * step_count, 2):
        yield Entry(seq, entries.REPLY, content=Reply(reply_text))
        yield Entry(seq + 1, entries.RESULT, content=Result(f"c{seq}", "bash", {}, text))


def list_context_ids(policy):
    return [step_context.context_id for step_context in policy.step_contexts]


@pytest.mark.parametrize(
    ("entry_type", "fields", "expected_id_count"),
    [
        (entries.MESSAGE, {"content": Message("Go on")}, 1),
        (entries.SETTINGS, {"reason": "change"}, 1),
        (entries.SETTINGS, {"reason": entries.RESUME}, 2),
        (entries.FAILED_ATTEMPT, {}, 1),
        (entries.SUMMARY, {"chars": 100}, 2),
        (entries.BRANCH, {"replaces": 1}, 2),
        (entries.CONTEXT_EDIT, {"replaces": 1, "content": Message("omitted")}, 2),
        (entries.SEED_END, {"inherited": True}, 2),
    ],
)
def test_context_id_changes_unless_history_was_only_appended_to(entry_type, fields, expected_id_count):
    earlier_steps = make_steps(0, 30, make_job_log(600))
    policy, _ = record_requests([*earlier_steps, Entry(60, entry_type, **fields), *make_steps(61, 2)])
    context_ids = list_context_ids(policy)
    assert len(set(context_ids[:30])) == len(set(context_ids[30:])) == 1
    assert len(set(context_ids)) == expected_id_count


def test_context_id_changes_at_a_prune():
    policy, outcome = record_requests(make_steps(0, 12, make_job_log(600)), window=100_000)
    assert (outcome.rewrites > 0, outcome.summaries) == (True, 0)
    assert len(set(list_context_ids(policy))) == 2
