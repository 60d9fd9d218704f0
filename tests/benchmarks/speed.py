"""Measure speed and memory against the stock pruner: python -m tests.benchmarks.speed [NAME...]"""

import itertools
import json
import statistics
import subprocess
import sys
import sysconfig
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec

from cachesafe import wire
from cachesafe.stub import Stub
from cachesafectl.demo.script import call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_read_call
from tests.benchmarks.inputs import WORST_CASES, load_sample_texts, make_worst_case, resize_text
from tests.benchmarks.measuring import measure_interleaved, measure_ms, print_comparison, run_benchmarks
from tests.support.driver import DrivenDshSandbox
from tests.support.harnesses import find_log_path, install_dsh, read_log_text
from tests.support.outputs import make_blocks

IN_HARNESS_MODULE = Path(__file__).with_name("in_harness.mjs")
CACHESAFECTL = Path(sysconfig.get_path("scripts"), "cachesafectl")
FOCUS = "Find why the parser rejects a quoted header value, and fix it."
unique_numbers = itertools.count()


@contextmanager
def start_sandbox():
    with DrivenDshSandbox(install_dsh()) as sandbox:
        sandbox.daemon = sandbox.start_daemon()
        with connect_stub(sandbox) as stub:
            yield sandbox, stub


def connect_stub(sandbox):
    return Stub(sandbox.environment["CACHESAFE_SOCKET"], timeout_ms=60_000)


def make_first_pass_request(text):
    return wire.FirstPass(
        session="speed",
        call_id="c",
        tool="bash",
        arguments={"command": "cat it"},
        content=make_blocks(text),
        focus=FOCUS,
    )


def run_first_pass(stub, text):
    """Cut `text` with a unique prefix, so that each call saves a new original."""
    assert stub.first_pass(make_first_pass_request(f"{next(unique_numbers)}\n{text}")).content


def make_record_request(session, first_seq, count):
    """Return a `record` request for `count` events of `session`, starting at `first_seq`."""
    types = ("step/start", "assistant/message", "tool/call", "tool/result", "step/end")
    return wire.Record(
        session=session,
        events=[wire.Event(seq, types[seq % 5]) for seq in range(first_seq, first_seq + count)],
    )


def save_input(sandbox, text):
    path = sandbox.root / "input.txt"
    path.write_bytes(text.encode())
    return str(path)


def benchmark_cuts():
    """one oversized result, socket included / the stock cut"""
    with start_sandbox() as (sandbox, stub):
        harness = sandbox.start_harness()
        for chars, label, rounds in ((50_000, "50 KB", 200), (1_000_000, "1 MB", 25)):
            for kind, sample_text in load_sample_texts().items():
                text = resize_text(sample_text, chars)
                js_times = harness.call_export(
                    IN_HARNESS_MODULE, "measureCuts", {"file": save_input(sandbox, text), "rounds": rounds}
                )
                prune = partial(stub.prune_content, wire.PruneContent(content=make_blocks(text)))
                python_times = measure_interleaved(rounds, prune, partial(run_first_pass, stub, text))
                print_comparison(
                    f"prune_content, {label} {kind}, JavaScript", js_times["pruneContent"], js_times["stock"]
                )
                print_comparison(f"prune_content, {label} {kind}, Python", python_times[0], js_times["stock"])
                print_comparison(
                    f"first_pass, {label} {kind}, JavaScript", js_times["firstPass"], js_times["stock"]
                )
                print_comparison(f"first_pass, {label} {kind}, Python", python_times[1], js_times["stock"])


def benchmark_scaling():
    """first_pass of 10 MB / ten times that of 1 MB"""
    text_factories = {kind: partial(resize_text, text) for kind, text in load_sample_texts().items()}
    text_factories |= {name: partial(make_worst_case, name) for name in WORST_CASES}
    with start_sandbox() as (_, stub):
        for kind, make_text in text_factories.items():
            large_ms, small_ms = measure_interleaved(
                3, *(partial(run_first_pass, stub, make_text(chars)) for chars in (10**7, 10**6))
            )
            print_comparison(kind, large_ms, 10 * small_ms)


def benchmark_guard():
    """the guard's work for one step / the stock pruneSession on 3,700 events"""
    with start_sandbox() as (sandbox, stub):
        harness = sandbox.start_harness()
        file = save_input(sandbox, resize_text(load_sample_texts()["log"], 800_000))
        measure_step = partial(harness.call_export, IN_HARNESS_MODULE, "measureGuardStep")
        baseline = measure_step({"file": file, "resultCount": 740, "rounds": 41})
        print_comparison("3,700 events", baseline["guard"], baseline["stock"])
        print_comparison(
            "37,000 events",
            measure_step({"file": file, "resultCount": 7400, "rounds": 41})["guard"],
            baseline["stock"],
        )
        for number in range(10_000):
            stub.record(make_record_request(f"stored-{number}", 0, 50))
        print_comparison(
            "3,700 events, 10,000 sessions stored",
            measure_step({"file": file, "resultCount": 740, "rounds": 41})["guard"],
            baseline["stock"],
        )
        stub.record(make_record_request("python", 0, 3700))
        heads = itertools.count(3700, 5)

        def run_python_step():
            first_seq = next(heads)
            stub.record(make_record_request("python", first_seq, 5))
            assert stub.should_prune(
                wire.ShouldPrune(session="python", seq=first_seq + 3, head=first_seq + 4)
            ).prune

        print_comparison(
            "Python: record and should_prune, 10,000 sessions stored",
            *measure_interleaved(200, run_python_step),
            baseline["stock"],
        )


def benchmark_overwrite():
    """check_call and first_pass of one small call, after thirty cuts of `cat logs/*` / with no cuts"""
    with start_sandbox() as (sandbox, stub):
        (sandbox.project / "logs").mkdir()
        source_file = sandbox.project / "app.py"
        source_file.write_text(resize_text(load_sample_texts()["source"], 200_000))

        def run_call(session, tool, arguments, text="ok"):
            fields = {"session": session, "call_id": f"c{next(unique_numbers)}", "cwd": str(sandbox.project)}
            fields |= {"tool": tool, "arguments": arguments}
            verdict = stub.check_call(wire.CheckCall(**fields))
            return (
                verdict.refusal
                or stub.first_pass(wire.FirstPass(**fields, content=make_blocks(text))).content
            )

        assert run_call("busy", "bash", {"command": "cat app.py"}, source_file.read_text())
        for number in range(30):
            (sandbox.project / f"logs/{number}.log").write_text(
                resize_text(load_sample_texts()["log"][number * 999 :], 50_000)
            )
            text = "".join(path.read_text() for path in sorted(sandbox.project.glob("logs/*")))
            assert run_call("busy", "bash", {"command": "cat logs/*"}, text)
        for label, tool, arguments in (
            ("a three-line write", "write", {"file_path": "new.txt", "content": "a\nb\nc\n"}),
            ("a shell command", "bash", {"command": "cd logs && grep -c ERROR *.log | sort > ../counts"}),
            ("a refused write", "write", {"file_path": "app.py", "content": "a\nb\nc\n"}),
        ):
            print_comparison(
                label,
                *measure_interleaved(
                    200, *(partial(run_call, name, tool, arguments) for name in ("busy", "idle"))
                ),
            )


def script_long_session(sandbox, count):
    """Run `count` reads, of which one in ninety is over the threshold, as in production."""
    for step in range(count):
        path = sandbox.project / f"{step}.txt"
        path.write_text(load_sample_texts()["source"][step * 1000 :][: 20_000 if step % 90 == 45 else 400])
        yield call_tools(make_read_call(path))


def benchmark_session():
    """a 700-step session, median wall time of three / stock"""

    def measure_session(rows):
        with start_sandbox() as (sandbox, _):
            return measure_ms(lambda: sandbox.run_script(script_long_session(sandbox, 700), *rows))

    cachesafe_times, stock_times = zip(
        *((measure_session([make_plugin_row()]), measure_session([])) for _ in range(3)), strict=True
    )
    print_comparison("700 steps", statistics.median(cachesafe_times), statistics.median(stock_times))


def benchmark_status():
    """the whole `cachesafectl status` process / a bare Python start"""
    with start_sandbox() as (sandbox, stub):
        run = partial(subprocess.run, env=sandbox.environment, stdout=subprocess.DEVNULL, check=True)
        for sessions in (20, 10_000):
            for number in range(sessions):
                stub.record(make_record_request(f"stored-{number}", 0, 50))
            times = measure_interleaved(
                21, partial(run, [CACHESAFECTL, "status"]), partial(run, [sys.executable, "-c", "pass"])
            )
            print_comparison(f"{sessions:,} sessions", *times)


def read_rss_mib(pid):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024


def benchmark_memory():
    """the daemon's resident memory after each round of load / idle"""
    with start_sandbox() as (sandbox, _):
        idle_mib = read_rss_mib(sandbox.daemon.process.pid)
        text = resize_text(load_sample_texts()["failures"], 1_000_000)

        def run_client(session):
            with connect_stub(sandbox) as stub:
                for first_seq in range(0, 10_000, 1250):
                    assert stub.record(make_record_request(session, first_seq, 1250)) == first_seq + 1250
                    run_first_pass(stub, text[: 50_000 if first_seq else 1_000_000])

        for round_number in range(1, 6):
            with ThreadPoolExecutor(32) as clients:
                list(clients.map(run_client, (f"busy-{round_number}-{number}" for number in range(32))))
            print_comparison(
                f"round {round_number}: 32 clients, 320,000 events",
                read_rss_mib(sandbox.daemon.process.pid),
                idle_mib,
                "MiB",
            )


def benchmark_repeats():
    """first_pass with a full context / with no `context_id`; then the daemon's memory / idle"""
    with start_sandbox() as (sandbox, stub):
        idle_mib = read_rss_mib(sandbox.daemon.process.pid)

        def submit_text(session, text, **fields):
            number = next(unique_numbers)
            call = {"session": session, "call_id": f"c{number}", "step": number, "tool": "bash"}
            call |= {"arguments": {"command": f"run {number}"}, "cwd": str(sandbox.project)}
            return stub.first_pass(wire.FirstPass(**call, content=make_blocks(text), **fields)).reason

        def fill_context(session):
            """Send 100 results of 200 distinct lines each, which is all that one context keeps."""
            for _ in range(100):
                text = "".join(f"line {next(unique_numbers)} of output\n" for _ in range(200))
                assert submit_text(session, text, context_id="x") == "small"

        def submit_new_text(**fields):
            text = "".join(f"line {next(unique_numbers):<34}\n" for _ in range(125))
            assert submit_text("timed", text, **fields) == "small"

        fill_context("timed")
        times = measure_interleaved(300, partial(submit_new_text, context_id="x"), submit_new_text)
        print_comparison("a 5 KB result that is no repeat", *times)
        for number in range(1, 401):
            fill_context(f"session-{number}")
            if number % 100 == 0:
                rss_mib = read_rss_mib(sandbox.daemon.process.pid)
                print_comparison(f"{number} sessions of 20,000 lines", rss_mib, idle_mib, "MiB")


BASELINE_READER_SCRIPT = """
import json, sys
from compression import zstd
for line in zstd.open(sys.argv[1]): json.loads(line)
"""
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def benchmark_report():
    """`report` on a 100 MB log / decompressing it and calling json.loads on each line"""
    with DrivenDshSandbox(install_dsh()) as sandbox:
        sandbox.run_script(script_long_session(sandbox, 100))
        header, *lines = read_log_text(find_log_path(sandbox)).splitlines()
        log, size, seqs = sandbox.root / "big.jsonl.zstd", 0, itertools.count()
        with log.open("wb") as file:
            file.write(zstd.compress(f"{header}\n".encode()))
            for batch in itertools.cycle(zip(*[iter(map(json.loads, lines))] * 3, strict=False)):
                frame = b"".join(msgspec.json.encode(event | {"seq": next(seqs)}) + b"\n" for event in batch)
                file.write(zstd.compress(frame))
                if (size := size + len(frame)) >= 100_000_000:
                    break
        run = partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
        command = [CACHESAFECTL, "report", log]
        print_comparison(
            "time",
            *measure_interleaved(
                3, partial(run, command), partial(run, [sys.executable, "-c", BASELINE_READER_SCRIPT, log])
            ),
        )
        peak = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, *command]))
        print_comparison(
            "peak memory / 100 MB", peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), 100, "MB"
        )


if __name__ == "__main__":
    run_benchmarks(
        [
            benchmark_cuts,
            benchmark_scaling,
            benchmark_guard,
            benchmark_overwrite,
            benchmark_session,
            benchmark_status,
            benchmark_memory,
            benchmark_repeats,
            benchmark_report,
        ],
        sys.argv[1:],
    )
