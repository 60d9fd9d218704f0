"""Count the expected texts that each cut keeps: python -m tests.benchmarks.evidence [GROUP...]

Held-out fixtures are measured only when named, so that selectors are not tuned on them.
"""

import statistics
import sys

from cachesafe.wire import get_text
from cachesafed.config import STOCK_BUDGET
from cachesafed.cut.stock import apply_stock_cut
from tests.support.outputs import classify_command_output, cut_text, load_recorded_outputs, make_blocks


def cut_guided(result):
    return cut_text(result.text, arguments={"command": result.command})


def cut_head_and_tail(result):
    return get_text(apply_stock_cut(make_blocks(result.text), STOCK_BUDGET))


def print_recall(title, results):
    """Print how many of the expected texts of `results` each cutter keeps, and the cuts' sizes."""
    print(f"{title}: {len(results)} results")
    if not results:
        return
    for name, cutter in (("guided", cut_guided), ("head and tail", cut_head_and_tail)):
        cuts = list(map(cutter, results))
        kept_flags = [
            text in cut for result, cut in zip(results, cuts, strict=True) for text in result.expected_texts
        ]
        sizes = list(map(len, cuts))
        print(
            f"  {name:<15}{sum(kept_flags)} of {len(kept_flags)} expected texts"
            f" ({statistics.mean(kept_flags):.1%});"
            f" mean {statistics.mean(sizes):,.0f} characters, largest {max(sizes):,}"
        )


def main(groups):
    for group in groups or ("base", "development", "regressions"):
        results_by_kind = {"output": [], "document": []}
        for result in load_recorded_outputs(group):
            results_by_kind[classify_command_output(result.text, result.command)].append(result)
        for kind, results in results_by_kind.items():
            print_recall(f"{group}, {kind}", results)


if __name__ == "__main__":
    main(sys.argv[1:])
