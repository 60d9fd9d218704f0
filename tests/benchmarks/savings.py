"""How close `cachesafectl savings` comes, and what it takes.

python -m tests.benchmarks.savings accuracy
python -m tests.benchmarks.savings month FOLDER...
"""

import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cachesafectl.demo.script import call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_shell_call
from cachesafectl.replay.transcript import MessageItem, StepItem, ToolResultItem
from tests.benchmarks.sessions import load_replays
from tests.replay.logs import SessionBuilder, make_job_log
from tests.support.cli import run_cli_json
from tests.support.driver import DrivenDshSandbox
from tests.support.harnesses import CURRENT_DSH_VERSION, PREVIOUS_DSH_VERSION, install_dsh
from tests.support.scripts import make_large_output_call, script_until_pressure

MONTH_SESSIONS = 500
SESSION_BYTES = 1_000_000
# On Linux a child's ru_maxrss starts from its parent's, so the command reports its own peak.
WITH_PEAK_MEMORY = """
from cachesafectl.main import main
main(standalone_mode=False)
print(*[line for line in open("/proc/self/status") if line.startswith("VmHWM")], end="")
"""


def logs(sandbox):
    for number in range(12):
        (sandbox.project / "job.log").write_text(make_job_log(250 + 300 * (number % 3), f"job{number}"))
        yield call_tools(make_shell_call("cat job.log"))
        yield call_tools(make_shell_call("echo ok"), text="Let me think. " * 100)


def long_replies(sandbox):
    for _ in range(14):
        yield call_tools(make_large_output_call(sandbox, 20_000))
        for _ in range(3):
            yield call_tools(make_shell_call("echo ok"), text="Let me think this through once more. " * 200)


def estimate(version, window, script, with_cachesafe):
    with DrivenDshSandbox(install_dsh(version), window=window) as sandbox:
        if with_cachesafe:
            sandbox.start_daemon()
        sandbox.run_script(script(sandbox), *([make_plugin_row()] if with_cachesafe else []))
        return run_cli_json(sandbox, "savings", "--price", "deepseek-flash=0.003,0.15,0.60")["sessions"][0]


def accuracy():
    """Each script runs on the real harness, stock and with cachesafe. Each log then gives an estimate."""
    print(f"{'DSH':10}{'window':>10}  {'script':14}{'true':>7}{'from stock':>12}{'from ours':>12}")
    places = (
        (CURRENT_DSH_VERSION, 1_000_000),
        (CURRENT_DSH_VERSION, 128_000),
        (CURRENT_DSH_VERSION, 64_000),
        (PREVIOUS_DSH_VERSION, 128_000),
    )
    for (version, window), script in itertools.product(places, (logs, long_replies, script_until_pressure)):
        stock, ours = (estimate(version, window, script, with_cachesafe) for with_cachesafe in (False, True))
        shares = "".join(f"{1 - each['cachesafe_cost'] / each['stock_cost']:12.1%}" for each in (stock, ours))
        truth = 1 - ours["bill"] / stock["bill"]
        print(f"{version:10}{window:10,}  {script.__name__:14}{truth:7.1%}{shares}", flush=True)


def fill(session, items):
    says, size = "", 0
    while size < SESSION_BYTES:
        item, before = next(items), len(session.events)
        if isinstance(item, MessageItem):
            session.add_user_message(item.text)
        elif isinstance(item, StepItem):
            says = item.output_text
        elif isinstance(item, ToolResultItem):
            arguments = {key: value for key, value in item.result.arguments.items() if len(str(value)) < 300}
            session.add_call(item.result.tool, arguments, item.result.text, says)
            says = ""
        size += len(json.dumps(session.events[before:]))
    return session


def month(*folders):
    """DSH logs that hold nothing but the text of the real sessions in `folders`, repeated as needed."""
    replays = load_replays([Path(folder) for folder in folders], "tuning")
    items = itertools.cycle([item for replay in replays for item in replay.transcript.items])
    with tempfile.TemporaryDirectory() as folder:
        for number in range(MONTH_SESSIONS):
            fill(SessionBuilder(), items).write_log(Path(folder, f"{number}.jsonl"), session=f"s{number}")
        size, start = sum(path.stat().st_size for path in Path(folder).iterdir()), time.monotonic()
        subprocess.run([sys.executable, "-c", WITH_PEAK_MEMORY, "savings", folder], check=True)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, cpu_seconds = time.monotonic() - start, used.ru_utime + used.ru_stime
    print(f"\n{size / 1e6:.0f} MB in {seconds:.0f} s ({cpu_seconds:.0f} s of CPU)")


if __name__ == "__main__":
    {"accuracy": accuracy, "month": month}[sys.argv[1]](*sys.argv[2:])
