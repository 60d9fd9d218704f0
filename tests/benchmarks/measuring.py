"""Time functions, and print each measurement beside its baseline."""

import statistics
import time


def measure_ms(function):
    start = time.perf_counter()
    function()
    return (time.perf_counter() - start) * 1000


def measure_interleaved(round_count, *functions):
    """Return the median ms of each of `functions`, interleaved so that system load affects all equally."""
    durations = [[measure_ms(function) for function in functions] for _ in range(round_count)]
    return [statistics.median(column) for column in zip(*durations, strict=True)]


def print_comparison(label, value, baseline, unit="ms"):
    digits = 3 if baseline < 10 else 0
    print(
        f"{label:<58}{value:>12,.{digits}f} /{baseline:>12,.{digits}f} {unit:<7}{value / baseline:6.2f}x",
        flush=True,
    )


def run_benchmarks(benchmarks, names):
    """Run `benchmark_<name>` from `benchmarks` for each of `names`, or all. Docstrings are the headings."""
    by_name = {benchmark.__name__.removeprefix("benchmark_"): benchmark for benchmark in benchmarks}
    if unknown := set(names) - set(by_name):
        raise SystemExit(f"unknown benchmark {', '.join(unknown)}; choose from {', '.join(by_name)}")
    for name in names or by_name:
        print(f"\n{name}: {by_name[name].__doc__}", flush=True)
        by_name[name]()
