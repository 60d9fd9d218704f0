"""Time the prefix audit at a context of 200K tokens: python -m tests.benchmarks.audit [NAME...]

One harness process alternates blocks of steps with and without the audit, so that load affects both equally.
The audit runs while the provider responds; $PROVIDER_LATENCY_MS sets that time, 0 by default.
It needs Linux, for the daemon's CPU time.
"""

import os
import re
import statistics
import sys
import time
from itertools import batched, pairwise
from pathlib import Path

from cachesafectl.demo.billing import CHARS_PER_TOKEN
from cachesafectl.demo.script import call_tools
from tests.audit.sessions import SESSION_FACTORIES, list_breaks
from tests.support.outputs import make_numbered_lines

CONTEXT_TOKENS = 200_000
RESULT_CHARS = 4000
CALLS_PER_STEP = 5
BLOCK_STEPS = 10
MEASURED_STEPS = 200
LATENCY_SECONDS = int(os.environ.get("PROVIDER_LATENCY_MS", 0)) / 1000
SETUP_STEPS = CONTEXT_TOKENS * CHARS_PER_TOKEN // RESULT_CHARS // CALLS_PER_STEP

INSTRUMENTATION = f"""
const {{ auditRequest }} = Auditor.prototype
let step = -{SETUP_STEPS}
Auditor.prototype.auditRequest = function (describeRequest) {{
  if (step++ >= 0 && Math.floor((step - 1) / {BLOCK_STEPS}) % 2 === 1) return
  auditRequest.call(this, () => {{
    const start = performance.now()
    // This runs after the microtasks that compare, encode and send the request.
    process.nextTick(() => console.error(`audit ms: ${{performance.now() - start}}`))
    return describeRequest()
  }})
}}
"""


def read_cpu_ms(daemon):
    paths = Path(f"/proc/{daemon.process.pid}/task").glob("*/schedstat") if daemon else []
    return sum(int(path.read_text().split()[0]) for path in paths) / 1e6


def measure_session(name, with_cachesafe):
    """Return each measured step's wall ms and daemon CPU ms, and the plugin's ms for each audit."""
    session, samples, daemon = SESSION_FACTORIES[name](), [], None
    with session.sandbox as sandbox:
        if with_cachesafe:
            session.add_cachesafe()
            (auditor_path,) = sandbox.root.rglob("auditor.mjs")
            auditor_path.write_text(auditor_path.read_text() + INSTRUMENTATION)
            daemon = sandbox.start_daemon()

        def make_read_call(stem, char_count):
            path = sandbox.project / f"{stem}.txt"
            path.write_text(make_numbered_lines(char_count // 20, stem)[:char_count])
            return sandbox.make_read_call(path)

        def script():
            for step in range(SETUP_STEPS):
                stems = (f"large-{step}-{index}" for index in range(CALLS_PER_STEP))
                yield call_tools(*(make_read_call(stem, RESULT_CHARS) for stem in stems))
            for call in [make_read_call(f"small-{step}", 200) for step in range(MEASURED_STEPS + 1)]:
                samples.append((time.perf_counter() * 1000, read_cpu_ms(daemon)))
                time.sleep(LATENCY_SECONDS)
                yield call_tools(call)

        process = session.run_process(script())
        assert not (daemon and list_breaks(daemon))
        steps = [(end[0] - start[0], end[1] - start[1]) for start, end in pairwise(samples)]
        return steps, [float(ms) for ms in re.findall(r"audit ms: (\S+)", process.stderr)[SETUP_STEPS:]]


def compute_medians(blocks):
    """Skip the first and last step of each of `blocks`, because an audit overlaps two steps."""
    steps = [step for block in blocks for step in block[1:-1]]
    return map(statistics.median, zip(*steps, strict=True))


def compare_steps(name):
    steps, plugin_ms = measure_session(name, with_cachesafe=True)
    blocks = list(batched(steps, BLOCK_STEPS, strict=True))
    audited_ms, audited_daemon_ms = compute_medians(blocks[::2])
    unaudited_ms, unaudited_daemon_ms = compute_medians(blocks[1::2])
    stock_ms, _ = compute_medians([measure_session(name, with_cachesafe=False)[0]])
    print(
        f"{name}: a step takes {audited_ms:.1f} ms with the audit, {unaudited_ms:.1f} without it,"
        f" {stock_ms:.1f} on stock. The audit takes {statistics.median(plugin_ms):.2f} ms"
        f" in the plugin and {audited_daemon_ms - unaudited_daemon_ms:.2f} ms of CPU in the daemon.",
        flush=True,
    )


if __name__ == "__main__":
    # tests.benchmarks.opencode covers OpenCode, whose audit spans several tasks.
    for harness_name in sys.argv[1:] or [name for name in SESSION_FACTORIES if "opencode" not in name]:
        compare_steps(harness_name)
