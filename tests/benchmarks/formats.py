"""Check that cuts show the odd lines of regular output.

    python -m tests.benchmarks.formats [tuning|held-out] [--show NAME]

The held-out formats are measured only when named, so that cuts are not tuned on them.
"""

import argparse
import statistics
from contextlib import closing
from typing import NamedTuple

from tabulate import tabulate

from cachesafe.wire import FirstPass, get_text
from cachesafed.api import STOCK_BUDGET, DryRun, apply_stock_cut
from tests.benchmarks.format_sets import held_out, tuning
from tests.benchmarks.format_sets.generation import generate_output

FORMAT_SETS = {"tuning": tuning.FORMATS, "held-out": held_out.FORMATS}
ODD_LINE_COUNTS = (1, 12)
TARGET_CHARS = 2000
ROOM_TOKENS = 750_000
"""Early in a session with a 1M window."""


class Measurement(NamedTuple):
    shown_count: int
    odd_count: int
    chars: int

    @property
    def is_complete(self):
        return self.shown_count == self.odd_count


def cut_with_first_pass(text, command):
    """Return what the model receives when the shell `command` prints `text`."""
    call = FirstPass(
        session="formats",
        call_id="call-1",
        tool="bash",
        arguments={"command": command},
        content=[{"type": "text", "text": text}],
        room=ROOM_TOKENS,
    )
    with closing(DryRun()) as dry_run:
        return get_text(dry_run.first_pass(call).content or call.content)


def cut_head_and_tail(text, _command):
    return get_text(apply_stock_cut([{"type": "text", "text": text}], STOCK_BUDGET))


CUTTERS = {"first_pass": cut_with_first_pass, "head and tail": cut_head_and_tail}


def measure_cut(cut, odd_lines):
    """Count the `odd_lines` that `cut` contains. Inner spacing must match, because it marks empty cells."""
    return Measurement(sum(line.strip() in cut for line in odd_lines), len(odd_lines), len(cut))


def format_measurement(measurement):
    verdict = "yes" if measurement.is_complete else "NO"
    return f"{verdict:<3} {measurement.shown_count:>2}/{measurement.odd_count:<2} {measurement.chars:>7,}"


def summarize_measurements(measurements):
    """Return the cells of one row of the totals."""
    sizes = [measurement.chars for measurement in measurements]
    complete_sizes = [measurement.chars for measurement in measurements if measurement.is_complete]
    return [
        len(measurements),
        len(complete_sizes),
        sum(size <= TARGET_CHARS for size in sizes),
        sum(size <= TARGET_CHARS for size in complete_sizes),
        round(statistics.median(sizes)),
        max(sizes),
    ]


def print_report(formats):
    """Print a row for each of `formats` and each odd line count, then the totals."""
    rows = []
    measurements = {(count, name): [] for count in ODD_LINE_COUNTS for name in CUTTERS}
    for output_format in formats:
        for count in ODD_LINE_COUNTS:
            text, odd_lines = generate_output(output_format, count)
            cells = []
            for name, cutter in CUTTERS.items():
                measurement = measure_cut(cutter(text, output_format.command), odd_lines)
                measurements[count, name].append(measurement)
                cells.append(format_measurement(measurement))
            rows.append([output_format.name, count, len(text), *cells])
    headers = ["format", "odd lines", "uncut", *(f"{name}: shown, size" for name in CUTTERS)]
    print(tabulate(rows, headers, intfmt=","), end="\n\nTotals\n")
    totals = [[*key, *summarize_measurements(values)] for key, values in measurements.items()]
    headers = ["odd lines", "cutter", "cuts", "all shown", f"within {TARGET_CHARS:,}", "both"]
    print(tabulate(totals, [*headers, "median size", "largest"], intfmt=","))


def print_cuts(output_format):
    """Print each cut of `output_format`, and the odd lines that it omits."""
    for count in ODD_LINE_COUNTS:
        text, odd_lines = generate_output(output_format, count)
        cut = cut_with_first_pass(text, output_format.command)
        print(f"=== {output_format.name}: {format_measurement(measure_cut(cut, odd_lines))}\n{cut}")
        for line in odd_lines:
            if line.strip() not in cut:
                print(f"=== omitted: {line}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.formats")
    parser.add_argument("set", nargs="?", choices=FORMAT_SETS, default="tuning")
    parser.add_argument("--show", metavar="NAME", help="print the cuts of one format of the set")
    arguments = parser.parse_args()
    formats = {output_format.name: output_format for output_format in FORMAT_SETS[arguments.set]}
    if arguments.show is None:
        print_report(formats.values())
    elif arguments.show in formats:
        print_cuts(formats[arguments.show])
    else:
        parser.error(f"unknown format {arguments.show!r}; choose from {', '.join(formats)}")


if __name__ == "__main__":
    main()
