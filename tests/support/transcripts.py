"""Builds a replay transcript without running the report."""

from cachesafectl.replay.transcript import TranscriptBuilder


def build_transcript(log, session, harness, log_version):
    builder = TranscriptBuilder(session, harness, log_version)
    for _ in builder.tee_entries(log):
        pass
    return builder.finish()
