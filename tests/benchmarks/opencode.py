"""Time a step of OpenCode beside stock, and the prefix audit: python -m tests.benchmarks.opencode [1|2]

One server runs for each variant, and they take turns by step, so that load affects all equally. A step's wall
time runs from a reply to the next request. It needs Linux, for CPU times.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event, Semaphore

from cachesafectl.demo.script import call_tools
from tests.support.drop_ins import OpenCode2TestSandbox, OpenCodeTestSandbox
from tests.support.opencode_server import OpenCode2Server, OpenCodeServer
from tests.support.outputs import make_numbered_lines

VERSIONS = {"1": (OpenCodeTestSandbox, OpenCodeServer), "2": (OpenCode2TestSandbox, OpenCode2Server)}
STEP_COUNT = 150
PROVIDER_LATENCY_SECONDS = 0.05
RESULT_CHARS = 4000
CALLS_PER_STEP = 10
LARGE_CONTEXT_STEPS = 20
"""They add 200K tokens."""
COLUMNS = ("wall", "harness main thread CPU", "daemon main thread CPU")


class Variant:
    def __init__(self, name, version, stack):
        sandbox_class, server_class = VERSIONS[version]
        self.sandbox = sandbox = stack.enter_context(sandbox_class())
        self.turn, self.finished, self.samples, self._pids = Semaphore(0), Event(), [], []
        sandbox.environment.pop("BASH_ENV", None)  # It delays each command.
        if name != "stock":
            sandbox.add_plugin()
            self._pids.append(sandbox.start_daemon().process.pid)
        if name == "no audit":
            (path,) = sandbox.root.rglob("auditor.mjs")
            path.write_text(f"{path.read_text()}\nAuditor.prototype.auditRequest = () => {{}}\n")
        self.server = server_class(sandbox)
        self._pids.insert(0, self.server.child.process.pid)

    def run_steps(self, setup_step_count, other):
        with suppress(TimeoutError):  # The turn outlasts the timeout of the request that waits for it.
            self.server.run_script(self.sandbox.project, self._create_script(setup_step_count, other))
        assert self.finished.wait(600)

    def _create_script(self, setup_step_count, other):
        for step in range(setup_step_count):
            paths = [self._write_file(f"large-{step}-{n}", RESULT_CHARS) for n in range(CALLS_PER_STEP)]
            yield call_tools(*map(self.sandbox.make_read_call, paths))
        for step in range(STEP_COUNT):
            call = self.sandbox.make_shell_call(f"cat {self._write_file(f'small-{step}', 400)}")
            assert self.turn.acquire(timeout=120)
            start_cpu_ms, start = self._read_cpu_ms(), time.perf_counter()
            yield call_tools(call)
            wall_ms = (time.perf_counter() - start) * 1000
            time.sleep(PROVIDER_LATENCY_SECONDS)
            cpu_ms = (end - start for start, end in zip(start_cpu_ms, self._read_cpu_ms(), strict=True))
            self.samples.append((wall_ms, *cpu_ms))
            other.turn.release()
        self.finished.set()

    def _write_file(self, name, char_count):
        (self.sandbox.project / name).write_text(make_numbered_lines(char_count // 20, name)[:char_count])
        return self.sandbox.project / name

    def _read_cpu_ms(self):
        times = [int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6 for pid in self._pids]
        return [*times, 0][:2]


def compare_variants(version, baseline_name, setup_step_count):
    with ExitStack() as stack, ThreadPoolExecutor() as executor:
        variants = baseline, full = [Variant(name, version, stack) for name in (baseline_name, "full")]
        baseline.turn.release()
        list(executor.map(Variant.run_steps, variants, [setup_step_count] * 2, variants[::-1]))
    print(f"OpenCode {version} against {baseline_name}, median ms per step:")
    for index, column in enumerate(COLUMNS):
        pairs = [(old[index], new[index]) for old, new in zip(baseline.samples, full.samples, strict=True)]
        baseline_ms = statistics.median(old for old, _ in pairs)
        print(f"  {column}: {baseline_ms:.1f} {statistics.median(new - old for old, new in pairs):+.1f}")


if __name__ == "__main__":
    for major_version in sys.argv[1:] or VERSIONS:
        compare_variants(major_version, "stock", 0)
        compare_variants(major_version, "no audit", LARGE_CONTEXT_STEPS)
