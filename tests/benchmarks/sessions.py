"""Replay real sessions on stock, with a head-and-tail first pass, and with cachesafe.

    python -m tests.benchmarks.sessions DIRECTORY... [--set held-out] [--detail] [--config JSON] [--as claude]

Each DIRECTORY is a clone that contains session logs. Every session is simulated as if DSH had run it, with
DSH's prompt, compaction at 80% of the window, and deepseek-flash's off-peak prices. Sessions whose id has a
SHA-256 with an even first byte form the tuning set.

With `--as claude`, only Claude Code's sessions are simulated, each with its own prompt, window and limits, at
its models' list prices. Either way, output tokens that Claude Code under-reported are estimated.

Each policy is simulated under two assumptions of what the model reads after a miss: the 60 lines around each
reference, and the whole result.
"""

import argparse
import hashlib
import json
import os
import pickle
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cachesafectl import harnesses
from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs.discovery import open_logs
from cachesafectl.logs.entries import Settings
from cachesafectl.logs.log import LogFormatError
from cachesafectl.replay import references
from cachesafectl.replay import transcript as transcripts
from cachesafectl.replay.policies import AdmittedText, CachesafePolicy, Policy
from cachesafectl.replay.simulator import EXTRA_REQUEST_OUTPUT_TOKENS, Replay
from cachesafectl.report.prices import Price, Prices
from cachesafed.api import STOCK_BUDGET, get_dialect, parse_config
from tests.benchmarks.dsh_adapters import DSH_ADAPTERS, estimate_output_tokens
from tests.support.transcripts import build_transcript

WINDOWS = {"1M": 1_000_000, "200K": 200_000}
PRICE = Price(cached=0.003, uncached=0.15, output=0.60)
LOG_VERSION = 3
"""This DSH version reserves no headroom, so its threshold does not depend on the maximum output tokens."""
LOGGED_WINDOW = 200_000
"""The context window of nearly all the models in these logs."""
PROMPT_TOKENS = 7500
"""DSH's system prompt and tools. Claude Code's are several times larger."""
MIN_STEP_COUNT = 5
CLAUDE_CODE_LOG = "full.jsonl"
OTHER_LOG_PATTERNS = (
    ".dsh/sessions/**/session*.jsonl.zstd",
    "**/before-compaction.jsonl",
    "**/large-session.jsonl",
)
CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cachesafe-benchmarks"


class HeadAndTailPolicy(Policy):
    """Apply the stock cut before a result is sent. Defined here, so that the baseline stays constant."""

    has_guard = True
    _apply_stock_cut = staticmethod(HARNESSES["dsh"].prune_result)

    def __init__(self, transcript):
        self._dialect = get_dialect(transcript.harness)

    def admit_result(self, item, step_context):
        result = item.result
        arguments = result.arguments if isinstance(result.arguments, dict) else {}
        if len(result.text) <= STOCK_BUDGET.threshold_chars:
            return AdmittedText(result.text, "small")
        if result.tool in self._dialect.never_cut or result.tool.startswith("subagent_"):
            return AdmittedText(result.text, "never cut")
        has_range = any(arguments.get(name) is not None for name in ("offset", "limit"))
        if result.tool == self._dialect.read_tool and has_range:
            return AdmittedText(result.text, "read-back")
        return AdmittedText(self._apply_stock_cut(result.text), "cut")


def get_set_name(session):
    return "held-out" if hashlib.sha256(session.encode()).digest()[0] % 2 else "tuning"


def read_logs(directory):
    """Return a log for each session in `directory`, using Claude Code's longest checkpoint."""
    paths = sorted(directory.rglob(CLAUDE_CODE_LOG), key=lambda path: (path.stat().st_size, path))
    paths += sorted(path for pattern in OTHER_LOG_PATTERNS for path in directory.glob(pattern))
    logs = {}
    for path in paths:
        with suppress(LogFormatError):  # Other agents' checkpoints have the same name.
            logs |= {log.session: log for log in open_logs(path) if log.parent is None}
    return logs.values()


def build_replayed_transcript(log, harness):
    """Return the transcript of `log` as `harness` would have run it."""
    if harness == "claude":
        return build_transcript(map(estimate_output_tokens, log), log.session, harness, log.version)
    transcript = build_transcript(map(DSH_ADAPTERS[log.harness], log), log.session, harness, LOG_VERSION)
    transcript.settings = Settings()
    for step in transcript.list_steps()[:1]:
        step.unlogged_tokens = PROMPT_TOKENS
    return transcript


def load_transcripts(directory, set_name, harness):
    """Return (transcript, references) pairs of `set_name`, cached until the parsing code changes."""
    code_paths = [
        *sorted(Path(harnesses.__file__).parent.glob("*/log_*.py")),
        *map(Path, (transcripts.__file__, references.__file__, __file__)),
        Path(__file__).with_name("dsh_adapters.py"),
    ]
    code = b"".join(path.read_bytes() for path in code_paths)
    key = f"{hashlib.sha256(os.fsencode(directory.resolve()) + code).hexdigest()[:16]}-{harness}"
    if not (CACHE_DIRECTORY / f"{key}-{set_name}").exists():
        sets = {"tuning": [], "held-out": []}
        for log in read_logs(directory):
            if harness not in ("dsh", log.harness):
                continue
            transcript = build_replayed_transcript(log, harness)
            if len(transcript.list_steps()) >= MIN_STEP_COUNT:
                sets[get_set_name(log.session)].append((transcript, references.find_references(transcript)))
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        for name, sessions in sets.items():
            temporary_path = CACHE_DIRECTORY / f"partial-{os.getpid()}"
            temporary_path.write_bytes(pickle.dumps(sessions))
            temporary_path.replace(CACHE_DIRECTORY / f"{key}-{name}")
    return pickle.loads((CACHE_DIRECTORY / f"{key}-{set_name}").read_bytes())


def load_replays(directories, set_name, harness="dsh"):
    sessions = [pair for directory in directories for pair in load_transcripts(directory, set_name, harness)]
    if harness == "dsh":
        return [Replay(*session, lambda *_: PRICE, LOGGED_WINDOW) for session in sessions]
    return [
        Replay(transcript, found, Prices().get_price, transcript.settings.window, transcript.peak_tokens)
        for transcript, found in sessions
    ]


def sum_field(outcomes, field):
    return sum(getattr(outcome, field) for outcome in outcomes)


def simulate_policies(replays, window, policies):
    return {
        name: [replay.simulate(make_policy(replay.transcript), window) for replay in replays]
        for name, make_policy in policies.items()
    }


def measure_policy(outcomes, stock):
    """Return the fraction of the bill that `outcomes` save, and their extra requests per 100 steps."""
    extra_count = sum_field(outcomes, "extra_requests") - sum_field(stock, "extra_requests")
    saving = 1 - sum_field(outcomes, "cost") / sum_field(stock, "cost")
    return saving, 100 * extra_count / sum_field(stock, "steps")


def print_comparison(outcomes_by_policy, reread_outcomes_by_policy):
    """Print a row for each policy: stock, the baseline, then the others."""
    stock, baseline, *_ = outcomes_by_policy.values()
    reread_stock = reread_outcomes_by_policy["stock"]
    baseline_saving, baseline_rate = measure_policy(baseline, stock)
    print(f"{'':16}{'a miss reads 60 lines':<91}a miss reads the whole result")
    print(
        f"{'':16}bill saved  extra/100 steps  summaries  rewrites  saving ratio  request ratio  worst bill"
        "  bill saved  extra/100 steps"
    )
    for name, outcomes in outcomes_by_policy.items():
        saving, extra_request_rate = measure_policy(outcomes, stock)
        reread_saving, reread_rate = measure_policy(reread_outcomes_by_policy[name], reread_stock)
        worst_ratio = max(
            outcome.cost / stock_outcome.cost for outcome, stock_outcome in zip(outcomes, stock, strict=True)
        )
        print(
            f"{name:16}{saving:10.2%}{extra_request_rate:17.2f}{sum_field(outcomes, 'summaries'):11}"
            f"{sum_field(outcomes, 'rewrites'):10}{format_ratio(saving, baseline_saving):>14}"
            f"{format_ratio(extra_request_rate, baseline_rate):>15}"
            f"{worst_ratio:11.2f}x{reread_saving:12.2%}{reread_rate:17.2f}"
        )
    bill, extra_count = sum_field(stock, "cost"), sum_field(stock, "extra_requests")
    print(f"Stock's bill is ${bill:.2f}, with {extra_count} extra requests of its own.", flush=True)


def format_ratio(value, baseline):
    return f"{value / baseline:.2f}x" if baseline else "-"


def print_details(replays, outcomes, stock):
    """Print `outcomes` by tool and admission reason. Savings are estimated from sizes, ignoring summaries."""
    rows = defaultdict(Counter)
    for replay, outcome in zip(replays, outcomes, strict=True):
        chars_per_token = replay.transcript.chars_per_token
        price = replay.get_price(replay.transcript.list_steps()[-1].request, 0)
        request_cost = price.compute_token_cost(
            outcome.input_tokens / outcome.steps, 0, EXTRA_REQUEST_OUTPUT_TOKENS
        )
        for result_outcome in outcome.result_outcomes.values():
            result = result_outcome.item.result
            if result_outcome.reason == "small" and not result_outcome.extra_requests:
                continue
            omitted_tokens = (
                len(result.text) - len(result_outcome.text) - result_outcome.fetched_chars
            ) / chars_per_token
            later_step_count = max(outcome.steps - result_outcome.step - 1, 0)
            saving = (
                price.compute_token_cost(omitted_tokens * later_step_count, omitted_tokens, 0)
                - result_outcome.extra_requests * request_cost
            )
            rows[get_tool_label(result), result_outcome.reason].update(
                results=1,
                chars=len(result.text),
                shown=len(result_outcome.text),
                extra=result_outcome.extra_requests,
                saved=saving,
            )
    print(f"\n{'tool':22}{'reason':20}results  mean chars  mean shown  extra requests  bill saved")
    for (tool, reason), row in sorted(rows.items(), key=lambda pair: -pair[1]["chars"]):
        count = row["results"]
        print(
            f"{tool[:21]:22}{reason:20}{count:7}{row['chars'] // count:12,}{row['shown'] // count:12,}"
            f"{row['extra']:16}{row['saved'] / sum_field(stock, 'cost'):12.2%}"
        )


def get_tool_label(result):
    return "mcp" if result.tool.startswith("mcp__") else result.tool


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIRECTORY")
    parser.add_argument("--set", choices=("tuning", "held-out"), default="tuning")
    parser.add_argument("--window", choices=WINDOWS, help="simulate only this context window")
    parser.add_argument(
        "--detail", action="store_true", help="also print results by tool and admission reason"
    )
    parser.add_argument("--config", type=json.loads, help="cachesafe's config, as JSON")
    parser.add_argument(
        "--as", dest="harness", choices=("dsh", "claude"), default="dsh", help="the harness to simulate"
    )
    options = parser.parse_args()
    parse_config(options.config)
    replays = load_replays(options.directories, options.set, options.harness)
    if not replays:
        raise SystemExit(f"the directories contain no session of the {options.set} set")
    step_count = sum(len(replay.transcript.list_steps()) for replay in replays)
    sizes = [len(item.logged_text) for replay in replays for item in replay.transcript.list_results()]
    large_count = sum(size > STOCK_BUDGET.threshold_chars for size in sizes)
    print(f"{options.set}: {len(replays)} sessions, {step_count:,} steps, {large_count:,} large results")
    policies = {
        "stock": lambda _: Policy(),
        "head and tail": HeadAndTailPolicy,
        "cachesafe": lambda transcript: CachesafePolicy(transcript, options.config),
    }
    rereading_replays = [replace(replay, rereads_whole_results=True) for replay in replays]
    default_windows = WINDOWS if options.harness == "dsh" else ["logged"]
    for name in [options.window] if options.window else default_windows:
        outcomes_by_policy = simulate_policies(replays, WINDOWS.get(name), policies)
        reread_outcomes_by_policy = simulate_policies(rereading_replays, WINDOWS.get(name), policies)
        print(f"\n{name} window")
        print_comparison(outcomes_by_policy, reread_outcomes_by_policy)
        if options.detail:
            print_details(replays, outcomes_by_policy["cachesafe"], outcomes_by_policy["stock"])


if __name__ == "__main__":
    main()
