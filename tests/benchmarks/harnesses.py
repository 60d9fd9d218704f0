"""Time 100 steps on each harness but DSH against stock: python -m tests.benchmarks.harnesses [NAME...]"""

import statistics
import sys
import time

from cachesafectl.demo.script import call_tools
from tests.benchmarks.inputs import load_sample_texts
from tests.benchmarks.measuring import print_comparison, run_benchmarks
from tests.support.claude import ClaudeTestSandbox
from tests.support.drop_ins import OpenCode2TestSandbox, OpenCodeTestSandbox, PiTestSandbox

STEP_COUNT = 100
ROUND_COUNT = 3
LARGE_RESULT_INTERVAL = 14
"""In public sessions, about one step in fourteen has a result over the threshold."""


def measure_session(sandbox_class, with_cachesafe, large_result_chars):
    """Return the milliseconds from the first request to the last, and those of the entire process."""
    with sandbox_class() as sandbox:
        sandbox.environment.pop("BASH_ENV", None)  # It delays each command.
        if with_cachesafe:
            sandbox.add_plugin()
            sandbox.start_daemon()
        for step in range(STEP_COUNT):
            size = large_result_chars if step % LARGE_RESULT_INTERVAL == LARGE_RESULT_INTERVAL // 2 else 400
            (sandbox.project / f"{step}.txt").write_text(load_sample_texts()["log"][step * 100 :][:size])
        timestamps = []

        def script(step_count):
            timestamps.append(time.perf_counter())
            for step in range(step_count):
                yield call_tools(sandbox.make_shell_call(f"cat {step}.txt"))
            timestamps.append(time.perf_counter())

        sandbox.run_script(script(1))  # A harness's first start in a home fills its caches.
        start = time.perf_counter()
        sandbox.run_script(script(STEP_COUNT))
        return (timestamps[-1] - timestamps[-2]) * 1000, (time.perf_counter() - start) * 1000


def compare_durations(sandbox_class):
    for label, large_result_chars in (("every result small", 400), ("7 results of 20 KB", 20_000)):
        rounds = [
            (
                *measure_session(sandbox_class, True, large_result_chars),
                *measure_session(sandbox_class, False, large_result_chars),
            )
            for _ in range(ROUND_COUNT)
        ]
        steps_ms, process_ms, stock_steps_ms, stock_process_ms = map(
            statistics.median, zip(*rounds, strict=True)
        )
        print_comparison(f"{label}: a step", steps_ms / STEP_COUNT, stock_steps_ms / STEP_COUNT)
        print_comparison(f"{label}: the whole run", process_ms, stock_process_ms)


def benchmark_claude():
    """median wall time of three / stock"""
    compare_durations(ClaudeTestSandbox)


def benchmark_pi():
    """median wall time of three / stock"""
    compare_durations(PiTestSandbox)


def benchmark_opencode():
    """median wall time of three / stock"""
    compare_durations(OpenCodeTestSandbox)


def benchmark_opencode2():
    """median wall time of three / stock"""
    compare_durations(OpenCode2TestSandbox)


if __name__ == "__main__":
    run_benchmarks([benchmark_claude, benchmark_pi, benchmark_opencode, benchmark_opencode2], sys.argv[1:])
