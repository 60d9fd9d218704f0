"""Records fixtures/traces/ from the real harness, stock: python -m tests.support.record_traces"""

from cachesafectl.demo.script import call_tools
from cachesafectl.harnesses.dsh.runner import make_shell_call
from tests.support.cli import run_cli
from tests.support.driver import DrivenDshSandbox
from tests.support.harnesses import CURRENT_DSH_VERSION, PREVIOUS_DSH_VERSION, find_log_path, install_dsh
from tests.support.outputs import FIXTURES
from tests.support.scripts import make_large_output_call, script_calls, script_until_pressure


def script_two_bursts(sandbox):
    """Script two compactions, each after four large results and many long replies, as in production."""
    for burst in (1, 2):
        yield from script_calls(
            *(make_large_output_call(sandbox, chars) for chars in (22_500, 12_800, 45_000, 18_800))
        )
        while sandbox.provider.bill.summary_count < burst:
            yield call_tools(make_shell_call("echo ok"), text="Let me think this through once more. " * 400)


def write_trace(sandbox, session, name):
    trace = run_cli(sandbox, "trace", find_log_path(sandbox, session)).stdout
    (FIXTURES / "traces" / f"{name}.trace.jsonl").write_text(trace)


def main():
    (FIXTURES / "traces").mkdir(exist_ok=True)
    for version, log_format in ((CURRENT_DSH_VERSION, "v4"), (PREVIOUS_DSH_VERSION, "v3")):
        with DrivenDshSandbox(install_dsh(version), window=440_000) as sandbox:
            sandbox.run_script(script_two_bursts(sandbox), session="two-bursts")
            write_trace(sandbox, "two-bursts", f"two-bursts-{log_format}")
    with DrivenDshSandbox(install_dsh(), window=128_000) as sandbox:
        harness = sandbox.start_harness()
        harness.open_session("parent")
        harness.run_turn("parent", script_until_pressure(sandbox, steps=5))
        harness.open_session("fork", parent="parent", model="deepseek-v4-pro")
        harness.run_turn("fork", script_calls(make_shell_call("echo ok")))
        harness.stop()
        write_trace(sandbox, "parent", "parent-v4")
        write_trace(sandbox, "fork", "fork-on-another-model-v4")


if __name__ == "__main__":
    main()
