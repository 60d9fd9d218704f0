"""Scripts for the simulated model, and helpers to inspect a session."""

import itertools
import time

from cachesafectl.demo.script import Call, call_tools
from cachesafectl.harnesses.dsh.runner import make_read_call, make_shell_call
from tests.support.outputs import make_numbered_lines

_file_numbers = itertools.count()


def create_large_file(sandbox, chars=18_000):
    """Write a file of `chars` characters with unique content, and return its path."""
    path = sandbox.project / f"output-{next(_file_numbers)}.txt"
    path.write_text(make_numbered_lines(chars // 40, path.stem)[:chars])
    return path


def make_large_output_call(sandbox, chars=18_000):
    return make_shell_call(f"cat {create_large_file(sandbox, chars).name}")


def make_large_data_call(sandbox, chars=18_000):
    """Return a call with output that has no template, whose guided cut is longer than the stock cut."""
    return make_shell_call(f"tr ' ,' __ < {create_large_file(sandbox, chars).name}")


def make_ranged_read_call(sandbox, chars=18_000):
    """Return a ranged read: the first pass never cuts it, so it remains a stock pruner candidate."""
    return make_read_call(create_large_file(sandbox, chars), offset=2)


def create_source_file(sandbox, name="app.py", functions=100):
    """Write `functions` functions of about 200 characters to `name`. All non-blank lines are unique."""
    path, stem = sandbox.project / name, name.partition(".")[0].replace(" ", "_")
    path.write_text(
        "".join(
            f"def {stem}_total_{n}(order, rate_{n}):\n"
            f'    """The total of an order in region {n}, with its tax."""\n'
            f"    net_{n} = sum(line.price for line in order.lines)\n"
            f"    return round(net_{n} * (1 + rate_{n}), 2)\n\n"
            for n in range(functions)
        )
    )
    return path


def make_program_call(code):
    return Call("run_code", {"code": code, "description": "Run a program"})


def script_calls(*steps, into=None):
    """Run each of `steps` (a call, or a tuple of parallel calls), and append the results to `into`."""
    for step in steps:
        results = yield call_tools(*(step if type(step) is tuple else (step,)))
        if into is not None:
            into.extend(results)


def script_until_pressure(sandbox, steps=24, into=None):
    """Return a script of `steps` calls. The default reaches both DSH versions' compaction threshold."""
    return script_calls(
        *(
            (make_ranged_read_call if step % 4 < 3 else make_large_output_call)(sandbox)
            for step in range(steps)
        ),
        into=into,
    )


def list_warnings(child):
    return [line for line in child.stderr.splitlines() if line.startswith("cachesafe:")]


def wait_until(condition, timeout_seconds=20):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout_seconds} s"
        time.sleep(0.02)
    return value
