"""Compare the token totals of `report` with the usage in Claude Code's logs.

    python -m tests.benchmarks.claude_totals DIRECTORY...

The expected totals use none of the product's code: each message id counts once, with its largest usage.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

USAGE_FIELDS = ("output_tokens", "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def read_events(path):
    """Yield the JSON objects in `path`. A line may hold several."""
    decoder = json.JSONDecoder()
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as lines:
        for line in lines:
            rest = line if re.search(r'"type": ?"assistant"', line) else ""
            while rest := rest.strip():
                try:
                    event, end = decoder.raw_decode(rest)
                except ValueError:
                    break
                yield event
                rest = rest[end:]


def compute_expected_totals(paths):
    usages = {}
    for event in (event for path in paths for event in read_events(path)):
        if isinstance(event, dict) and event.get("type") == "assistant":
            message = event["message"]
            counts = tuple(message["usage"].get(field) or 0 for field in USAGE_FIELDS)
            usages[message["id"]] = max(counts, usages.get(message["id"], ()))
    billed_usages = list(filter(any, usages.values()))
    output, uncached, written, cached = map(sum, zip(*billed_usages, strict=True))
    return {
        "requests": len(billed_usages),
        "uncached_tokens": uncached + written,
        "cache_write_tokens": written,
        "cached_tokens": cached,
        "output_tokens": output,
    }


def main(directories):
    paths = [path for directory in directories for path in Path(directory).rglob("*.jsonl")]
    start = time.monotonic()
    command = [sys.executable, "-m", "cachesafectl", "report", "--json", *directories]
    sessions = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["sessions"]
    seconds, megabytes = time.monotonic() - start, sum(path.stat().st_size for path in paths) / 1e6
    print(f"{len(paths):,} files, {megabytes:,.0f} MB, {len(sessions):,} sessions, {seconds:.1f} s")
    expected_totals = compute_expected_totals(paths)
    totals = {field: sum(session[field] for session in sessions) for field in expected_totals}
    print(f"{'':20}{'logs':>16}{'report':>16}")
    for field, expected in expected_totals.items():
        print(f"{field:20}{expected:16,}{totals[field]:16,}")
    if totals != expected_totals:
        raise SystemExit("the totals differ")


if __name__ == "__main__":
    main(sys.argv[1:])
