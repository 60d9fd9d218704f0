"""Measure each cut's recall of the failure cause, on public build logs that people labelled.

    python -m tests.benchmarks.build_logs [--logchunks DIRECTORY] [--cidiff DIRECTORY] [OPTION...]

LogChunks (Brandt, Panichella, Zaidman and Beller, 2020) is the directory `LogChunks` of
OthmanSEBTI/LOG6309_FinalProject at fc6a7ef7. CiDiff is a clone of labri-progress/cidiff at 3cad9e8e.
The selectors were tuned on CiDiff and on LogChunks' languages A to J. Languages L to Z are held out.

The labels have lost their escape codes and some punctuation, so only letters and digits are compared: a
labelled line with six or more counts as kept if its first 100 are in the cut. Logs under the threshold,
which are never cut, are excluded.
"""

import argparse
import re
import statistics
from pathlib import Path
from xml.etree import ElementTree

from cachesafe.wire import get_text
from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs.entries import Result
from cachesafed.config import STOCK_BUDGET
from cachesafed.cut.stock import apply_stock_cut
from tests.support.outputs import cut_text, make_blocks

COLOUR_CODE = re.compile(r"\x1b?\[[0-9;]*[mK]")


def load_logchunks(directory, languages):
    for labels_path in sorted(directory.glob(f"build-failure-reason/[{languages}]*/*.xml")):
        for example in ElementTree.parse(labels_path).getroot():
            yield (
                read_log(directory / "logs" / example.findtext("Log")),
                example.findtext("Chunk").split("\n"),
            )


def load_cidiff(directory):
    for path in sorted(directory.glob("data/**/fail.log")):
        log = read_log(path)
        # CiDiff's line numbers count a lone carriage return as a line end.
        lines = re.split(r"\r\n|\r|\n", log)
        ranges = re.findall(r"^E (\d+)(?:-(\d+))?", read_log(path.with_name("groundtruth")), re.M)
        yield log, [line for first, last in ranges for line in lines[int(first) - 1 : int(last or first)]]


def read_log(path):
    return path.read_bytes().decode(errors="replace")


def extract_alphanumerics(text):
    return re.sub(r"[^A-Za-z0-9]+", "", COLOUR_CODE.sub("", text))


def cut_head_and_tail(log):
    return get_text(apply_stock_cut(make_blocks(log), STOCK_BUDGET))


# The uncut log is the upper bound, because some labelled lines do not occur in their logs.
CUTTERS = {"guided": cut_text, "head and tail": cut_head_and_tail, "whole log": str}


def make_preview(log):
    return HARNESSES["claude"].truncate_result(Result("c", "Bash", {}, log))


def cut_to_preview_size(log):
    return cut_text(log, budget=STOCK_BUDGET.shrink_to_fit(len(make_preview(log))), harness="claude")


PREVIEW_CUTTERS = {"guided": cut_to_preview_size, "preview": make_preview}


def print_recall(title, examples, cutters):
    """Print each cutter's recall and output size on `examples`, which are (log, labelled lines) pairs."""
    recalls, sizes = {name: [] for name in cutters}, {name: [] for name in cutters}
    for log, labelled_lines in examples:
        expected_lines = [line[:100] for line in map(extract_alphanumerics, labelled_lines) if len(line) >= 6]
        if not expected_lines or len(log) <= STOCK_BUDGET.threshold_chars:
            continue
        if cutters is PREVIEW_CUTTERS and make_preview(log) == log:
            continue
        for name, cutter in cutters.items():
            cut = cutter(log)
            normalized_cut = extract_alphanumerics(cut)
            recalls[name].append(statistics.mean(line in normalized_cut for line in expected_lines))
            sizes[name].append(len(cut))
    if not recalls["guided"]:
        raise SystemExit(f"{title}: the directory contains no labelled logs")
    print(f"{title}: {len(recalls['guided'])} logs")
    for name, values in recalls.items():
        print(
            f"  {name:<15}{statistics.mean(values):6.1%} of labelled lines kept;"
            f" none in {values.count(0) / len(values):.1%} of logs;"
            f" mean {statistics.mean(sizes[name]):,.0f} characters"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--logchunks", type=Path)
    parser.add_argument("--cidiff", type=Path)
    parser.add_argument("--held-out", action="store_true", help="measure LogChunks L-Z instead of A-J")
    parser.add_argument("--previews", action="store_true", help="compare with Claude Code's 2 KB previews")
    options = parser.parse_args()
    cutters = PREVIEW_CUTTERS if options.previews else CUTTERS
    if not (options.logchunks or options.cidiff):
        parser.error("give --logchunks, --cidiff or both")
    if options.logchunks:
        languages = "L-Z" if options.held_out else "A-J"
        print_recall(f"LogChunks {languages}", load_logchunks(options.logchunks, languages), cutters)
    if options.cidiff:
        print_recall("CiDiff", load_cidiff(options.cidiff), cutters)


if __name__ == "__main__":
    main()
