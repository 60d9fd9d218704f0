"""Compare scripted sessions' bills with stock's: python -m tests.benchmarks.bill [NAME...]

`production` replays the first 200 rows of the workload named by $CACHESAFE_WORKLOAD; see docs/benchmarks.md.
"""

import csv
import itertools
import os
import sys

from cachesafectl.demo.billing import CHARS_PER_TOKEN
from cachesafectl.demo.script import call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_read_call, make_shell_call
from tests.benchmarks.inputs import load_sample_texts, resize_text
from tests.benchmarks.measuring import print_comparison, run_benchmarks
from tests.support.driver import DrivenDshSandbox
from tests.support.harnesses import install_dsh
from tests.support.notices import parse_retrieval_calls

SMALL_WINDOW, LARGE_WINDOW = 200_000, 1_000_000


def compare_bills(script, *windows):
    """Run `script` on stock and with cachesafe at each of `windows`, and print both bills."""
    for window in windows:
        bills = []
        for rows in ([], [make_plugin_row()]):
            with DrivenDshSandbox(install_dsh(), window) as sandbox:
                sandbox.start_daemon()
                sandbox.run_script(script(ScriptedModel(sandbox)), *rows)
                bills.append(sandbox.provider.bill)
        stock_bill, cachesafe_bill = bills
        print(
            f"  window {window:,}: {len(cachesafe_bill.charges)} requests"
            f" and {cachesafe_bill.summary_count} summaries;"
            f" stock {len(stock_bill.charges)} and {stock_bill.summary_count},"
            f" with {len(stock_bill.rewritten_call_ids)} rewritten"
        )
        print_comparison("  uncached", cachesafe_bill.uncached_tokens, stock_bill.uncached_tokens, "tokens")
        print_comparison("  input bill", cachesafe_bill.input_cost, stock_bill.input_cost, "tokens")


class ScriptedModel:
    """Builds calls whose results have a given size, each from a different offset in real text."""

    def __init__(self, sandbox):
        self._project = sandbox.project
        self._offsets = itertools.count(0, 23_456)

    def _create_file(self, text, chars, suffix):
        start = next(self._offsets)
        path = self._project / f"{start}{suffix}"
        path.write_text(resize_text(text[start % len(text) :] + text, chars))
        return path

    def make_source_read_call(self, chars):
        # `read` adds about 5 characters to each line of 36.
        return make_read_call(self._create_file(load_sample_texts()["source"], chars * 36 // 41, ".py"))

    def make_diff_call(self, chars):
        added_lines = "".join(f"+{line}\n" for line in load_sample_texts()["source"][:400_000].splitlines())
        path = self._create_file(added_lines, chars, ".diff")
        path.write_text(
            "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -0,0 +1,900 @@\n+" + path.read_text()
        )
        return make_shell_call(f"cat {path.name}")

    def make_output_call(self, chars, sample_name="failures"):
        return make_shell_call(
            f"sh -c 'cat {self._create_file(load_sample_texts()[sample_name], chars, '.log').name}'"
        )

    def call_without_read_back(self, call, output_tokens=100):
        yield call_tools(call, text=self.make_prose(output_tokens))

    def call_and_read_back(self, call, output_tokens=100):
        (result,) = yield call_tools(call, text=self.make_prose(output_tokens))
        if "[INCOMPLETE" in result[:500] and (calls := parse_retrieval_calls(result)):
            yield call_tools(*calls)

    def make_prose(self, tokens):
        return resize_text(load_sample_texts()["prose"], tokens * CHARS_PER_TOKEN)


def benchmark_production():
    """the first 200 requests of a production session, which reaches compaction at 350,000 tokens"""
    if "CACHESAFE_WORKLOAD" not in os.environ:
        return print("  skipped: set CACHESAFE_WORKLOAD")
    with open(os.environ["CACHESAFE_WORKLOAD"], newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))[:200]

    def script(model):
        for row in rows:
            sizes = [result.split(":") for result in (row["results"] or "bash:1").split()]
            calls = [
                (model.make_source_read_call if tool == "read" else model.make_output_call)(int(chars))
                for tool, chars in sizes
            ]
            yield call_tools(*calls, text=model.make_prose(int(row["output_tokens"])))

    return compare_bills(script, 437_500)


def benchmark_heavy():
    """40 steps in which every other result is 18,000 characters of output; stock reaches compaction once"""

    def script(model):
        for step in range(40):
            yield from model.call_without_read_back(model.make_output_call(400 if step % 2 else 18_000))

    compare_bills(script, 185_000)


def benchmark_whole_files():
    """the model needs every line of twenty 45 KB files"""

    def script(model):
        for _ in range(20):
            yield from model.call_and_read_back(model.make_source_read_call(50_000))

    compare_bills(script, LARGE_WINDOW, SMALL_WINDOW)


def benchmark_whole_logs():
    """the model needs every line of twenty 30 KB logs"""

    def script(model):
        for _ in range(20):
            yield from model.call_and_read_back(model.make_output_call(30_000, "log"))

    compare_bills(script, LARGE_WINDOW, SMALL_WINDOW)


def benchmark_diffs_then_logs():
    """two 40 KB diffs are read in full, then thirty 45 KB logs are not"""

    def script(model):
        for _ in range(2):
            yield from model.call_and_read_back(model.make_diff_call(40_000))
        for _ in range(30):
            yield from model.call_without_read_back(model.make_output_call(45_000, "log"))

    compare_bills(script, LARGE_WINDOW, SMALL_WINDOW)


def benchmark_logs_then_logs():
    """two 45 KB logs are read in full, then thirty are not"""

    def script(model):
        for number in range(32):
            yield from (model.call_and_read_back if number < 2 else model.call_without_read_back)(
                model.make_output_call(45_000, "log")
            )

    compare_bills(script, LARGE_WINDOW, SMALL_WINDOW)


def benchmark_every_other():
    """of thirty big files and logs, every other pair is read in full, so back-off never starts"""

    def script(model):
        for number in range(30):
            call = (
                model.make_source_read_call(40_000) if number % 2 else model.make_output_call(20_000, "log")
            )
            yield from (model.call_and_read_back if number % 4 < 2 else model.call_without_read_back)(call)

    compare_bills(script, LARGE_WINDOW, SMALL_WINDOW)


def benchmark_many_files():
    """sixty 20 KB files are read, each followed by a small step"""

    def script(model):
        for _ in range(60):
            yield from model.call_without_read_back(model.make_source_read_call(20_000))
            yield from model.call_without_read_back(model.make_output_call(400), output_tokens=400)

    compare_bills(script, LARGE_WINDOW, SMALL_WINDOW)


if __name__ == "__main__":
    workloads = [
        benchmark_whole_files,
        benchmark_whole_logs,
        benchmark_diffs_then_logs,
        benchmark_logs_then_logs,
        benchmark_every_other,
        benchmark_many_files,
    ]
    run_benchmarks([benchmark_production, benchmark_heavy, *workloads], sys.argv[1:])
