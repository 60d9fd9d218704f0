"""Time Claude Code's hooks, the mod and its audit: python -m tests.benchmarks.claude [NAME...]

It needs Linux, for CPU times.
"""

import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from cachesafectl.demo.script import call_tools
from tests.benchmarks.audit import CALLS_PER_STEP, RESULT_CHARS, SETUP_STEPS, read_cpu_ms
from tests.benchmarks.measuring import run_benchmarks
from tests.support.claude import ClaudeTestSandbox
from tests.support.outputs import make_numbered_lines

BLOCK_STEPS = 10
BLOCK_COUNT = 12
BARRIER_TIMEOUT_SECONDS = 60
SYNC_SECONDS = 1.1
"""The mod's deferred work must not run during another session's block."""
PASS = "($, event, next) => next(event)"
EMPTY_HOOKS = {
    "http.fetch": f"on('http.fetch', {PASS})",
    "tool.call": f"on('tool.call', {PASS})",
    "classic.PostToolUse": f"on('classic.PostToolUse', {PASS})",
    "session.append": f"on('session.append', {{ door: 'tool-result' }}, {PASS})",
}
"""Those that the mod has in each step."""
STEP_HOOK = "on('turn.step', async function* ($, event, next) { return yield* next(event) })"
AUDIT_TIMER = """
const { auditRequest } = Auditor.prototype
Auditor.prototype.auditRequest = function (describeRequest) {
  auditRequest.call(this, async () => {
    await previousAudit
    startTime = performance.now()
    return describeRequest()
  })
  const previousAudit = latestAudit
  latestAudit = this.idle.then(() => logMessage(`audit ms: ${sendTime - startTime}`))
}
let [startTime, sendTime, latestAudit] = []
"""


def add_cachesafe(sandbox):
    sandbox.add_plugin(timeoutMs=10_000)
    return sandbox.start_daemon()


def measure_steps(prepare_sandbox, index, barrier, first_command):
    """Return a step's median wall ms and mean CPU ms. The session `index` runs when the others are idle."""
    wall_ms, cpu_ms = [], []
    with ClaudeTestSandbox() as sandbox:
        prepare_sandbox(sandbox)
        pid_file = sandbox.project / "pid"

        def read_harness_cpu_ms():
            fields = Path(f"/proc/{int(pid_file.read_text())}/stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) * 10

        def script():
            for command in (f"echo $PPID > {pid_file}", first_command, *["true"] * BLOCK_STEPS):
                yield call_tools(sandbox.make_shell_call(command))
            start_cpu_ms = read_harness_cpu_ms()
            for block in range(BLOCK_COUNT * barrier.parties):
                barrier.wait()
                if block % barrier.parties != index:
                    continue
                for step in range(BLOCK_STEPS):
                    start = time.perf_counter()
                    yield call_tools(sandbox.make_shell_call(f"echo {block} {step}"))
                    wall_ms.append((time.perf_counter() - start) * 1000)
                time.sleep(SYNC_SECONDS if (sandbox.home / "skills/cachesafe").exists() else 0)
            barrier.wait()
            cpu_ms.append(read_harness_cpu_ms() - start_cpu_ms)

        sandbox.run_script(script())
    return statistics.median(wall_ms), cpu_ms[0] / len(wall_ms)


def compare_with_stock(variants):
    """Alternate blocks of steps among `variants` and stock, so that load affects all equally."""
    variants = {"stock": (lambda _: None, "true"), **variants}
    barrier = threading.Barrier(len(variants), timeout=BARRIER_TIMEOUT_SECONDS)
    with ThreadPoolExecutor(len(variants)) as pool:
        futures = [
            pool.submit(measure_steps, prepare_sandbox, index, barrier, first_command)
            for index, (prepare_sandbox, first_command) in enumerate(variants.values())
        ]
    stock_wall_ms, stock_cpu_ms = futures[0].result()
    for label, future in zip(variants, futures, strict=True):
        wall_ms, cpu_ms = future.result()
        print(
            f"  {label}: {wall_ms:.1f} ms ({wall_ms - stock_wall_ms:+.1f}),"
            f" {cpu_ms:.1f} ms of CPU ({cpu_ms - stock_cpu_ms:+.1f})"
        )


def make_mod_variant(hooks):
    return partial(ClaudeTestSandbox.add_mod, name="empty", hooks=hooks), "true"


def benchmark_hooks():
    """a step with one empty hook"""
    hooks = EMPTY_HOOKS | {"turn.step": STEP_HOOK}
    compare_with_stock({event: make_mod_variant(hook) for event, hook in hooks.items()})


def benchmark_steps():
    """a step with a small result"""
    compare_with_stock(
        {
            "the mod's four hooks, empty": make_mod_variant(";".join(EMPTY_HOOKS.values())),
            "the mod, before its first cut": (add_cachesafe, "true"),
            "the mod, after a cut": (add_cachesafe, "seq 4000"),
        }
    )


def benchmark_audit():
    """the audit of a step at 200K tokens, which runs after the reply"""
    with ClaudeTestSandbox() as sandbox:
        daemon, list_warnings, cpu_samples = add_cachesafe(sandbox), sandbox.capture_warnings(), []
        (path,) = sandbox.home.rglob("auditor.mjs")
        source = path.read_text().replace("await this.#stub.audit(", "await sendAudit(this.#stub, ")
        send_audit = (
            "const sendAudit = (stub, params) => [stub.audit(params), sendTime = performance.now()][0]"
        )
        path.write_text(f"{source}{AUDIT_TIMER}{send_audit}")

        def script():
            for step in range(SETUP_STEPS):
                paths = [sandbox.project / f"{step}-{index}.txt" for index in range(CALLS_PER_STEP)]
                for path in paths:
                    path.write_text(make_numbered_lines(RESULT_CHARS // 20, path.stem)[:RESULT_CHARS])
                yield call_tools(*map(sandbox.make_read_call, paths))
            for step in range(BLOCK_STEPS * BLOCK_COUNT):
                cpu_samples.append(read_cpu_ms(daemon))
                yield call_tools(sandbox.make_shell_call(f"echo {step}"))

        sandbox.run_script(script())
        audit_ms = [float(line.removeprefix("audit ms: ")) for line in list_warnings()[SETUP_STEPS + 1 :]]
        daemon_ms = (cpu_samples[-1] - cpu_samples[0]) / (len(cpu_samples) - 1)
        print(f"  {sum(sandbox.provider.bill.charges[-1]):,} tokens")
        print(f"  the audit in the mod: {statistics.median(audit_ms):.2f} ms")
        print(f"  all of the daemon's work for a step: {daemon_ms:.2f} ms of CPU")


if __name__ == "__main__":
    run_benchmarks([benchmark_hooks, benchmark_steps, benchmark_audit], sys.argv[1:])
