"""The demo scenario: a scripted agent fixes one bug in each module of a generated project."""

import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cachesafectl.demo.billing import Bill
from cachesafectl.demo.sandbox import Sandbox
from cachesafectl.demo.script import Script, call_tools
from cachesafectl.harnesses.base import Harness

CONTEXT_WINDOW = 200_000
"""Small enough that the session reaches the compaction threshold, with cachesafe too."""

MODULES = (
    "orders",
    "stock",
    "prices",
    "refunds",
    "invoices",
    "shipping",
    "coupons",
    "taxes",
    "users",
    "audit",
)

_RULE_COUNT = 110
_BUGGY_LINE = "    return amount - fee\n"
_FIXED_LINE = "    return amount + fee\n"
_REASONING_TEXT = (
    "Each rule adds its fee to the amount, so I will check the one that fails against the rest. " * 125
)
"""In a measured session, two thirds of the context was assistant text."""


class DemoResult(NamedTuple):
    bill: Bill
    cut_count: int
    refused_count: int
    fixed_count: int


def run_scenario(
    harness: Harness, profile: str | None, on_module: Callable[[str], None], *, with_cachesafe: bool
) -> DemoResult:
    """Run the scenario on `harness`, and call `on_module` with each module's name as work on it starts."""
    with harness.create_sandbox(CONTEXT_WINDOW) as sandbox:
        for index, name in enumerate(MODULES):
            _write_module(sandbox.project, name, buggy_rule=40 + 5 * index)
        daemon = sandbox.start_daemon() if with_cachesafe else None
        sandbox.run_demo(_make_script(sandbox, on_module), with_cachesafe=with_cachesafe, profile=profile)
        sessions = daemon.fetch_status().sessions if daemon else []
        return DemoResult(
            sandbox.provider.bill,
            cut_count=sum(session.cuts for session in sessions),
            refused_count=sum(session.refused_rewrites for session in sessions),
            fixed_count=sum(
                _BUGGY_LINE not in (sandbox.project / f"{name}.py").read_text() for name in MODULES
            ),
        )


def _make_script(sandbox: Sandbox, on_module: Callable[[str], None]) -> Script:
    """Fix each module from the tool results alone, so that a cut that omits a failure leaves its bug."""
    for name in MODULES:
        on_module(name)
        path = sandbox.project / f"{name}.py"
        run_tests = sandbox.make_shell_call(f"{shlex.quote(sys.executable)} -B -m unittest -v test_{name}")
        (log,) = yield call_tools(run_tests, text=_REASONING_TEXT)
        failure = re.search(r"^(?:\d+: )?FAIL: test_rule_(\d+)", log, re.MULTILINE)
        if failure is None:
            continue
        # Some models name the function that they need before they read its file.
        (source,) = yield call_tools(
            sandbox.make_read_call(path), text=f"{_REASONING_TEXT}I need {name}_rule_{failure[1]}."
        )
        if _BUGGY_LINE.strip() not in source:
            yield call_tools(sandbox.make_read_call(path, offset=7 * int(failure[1]) + 1, limit=7))
        yield call_tools(sandbox.make_edit_call(path, _BUGGY_LINE, _FIXED_LINE), text=_REASONING_TEXT)
        yield call_tools(run_tests, text=_REASONING_TEXT)


def _write_module(project: Path, name: str, buggy_rule: int) -> None:
    rules, tests = [], [f"import unittest\n\nimport {name}\n\n\nclass Rules(unittest.TestCase):\n"]
    for rule in range(_RULE_COUNT):
        rules.append(
            f'def {name}_rule_{rule}(amount, items):\n    """The amount with fee {rule} for each item."""\n'
            f"    fee = {rule} * len(items)\n{_BUGGY_LINE if rule == buggy_rule else _FIXED_LINE}\n\n\n"
        )
        for item_count in (0, 1):
            call = f"{name}.{name}_rule_{rule}(100, {['pen'] * item_count})"
            tests.append(
                f"    def test_rule_{rule}_with_{item_count}_items(self):\n"
                f"        self.assertEqual({call}, {100 + rule * item_count})\n\n"
            )
    (project / f"{name}.py").write_text("".join(rules))
    (project / f"test_{name}.py").write_text("".join(tests))
