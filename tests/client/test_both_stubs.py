"""Both stubs accept and reject the same results, which fixtures/stub-cases.json lists."""

import json

import msgspec
import pytest

from cachesafe import wire
from cachesafe.stub import Stub
from tests.support.fake_daemon import respond_after_hello, respond_with, run_fake_daemon
from tests.support.harnesses import CHECKOUT, IN_HARNESS_MODULE

CASES = json.loads((CHECKOUT / "fixtures/stub-cases.json").read_text())
SOURCE = {"session": "s", "call_id": "c", "tool": "bash", "arguments": {}}
METHODS = {
    # The params type, the params common to all cases, and the fallback for an invalid result.
    "record": (wire.Record, {"session": "s", "events": []}, None),
    "should_prune": (
        wire.ShouldPrune,
        {"session": "s", "seq": 0, "head": 0},
        {"prune": False, "state": "unprovable"},
    ),
    "first_pass": (wire.FirstPass, SOURCE, {"content": None, "reason": "unavailable"}),
    "prune_content": (wire.PruneContent, {}, {"content": None}),
}


def call_python_stub(sandbox, calls):
    with Stub(sandbox.environment["CACHESAFE_SOCKET"]) as stub:
        results = [
            getattr(stub, method)(msgspec.convert(params, METHODS[method][0])) for method, params in calls
        ]
    return msgspec.to_builtins(results)


def call_javascript_stub(sandbox, calls):
    return sandbox.start_harness().call_export(IN_HARNESS_MODULE, "callStub", calls)


def get_expected_result(case):
    if not case["is_valid"]:
        return METHODS[case["method"]][2]
    return case["result"].get("next_seq", case["result"])


@pytest.mark.parametrize("call_stub", [call_python_stub, call_javascript_stub])
def test_stub_returns_only_valid_results(sandbox, call_stub):
    results = (case["result"] for case in CASES)
    calls = [(case["method"], METHODS[case["method"]][1] | case["params"]) for case in CASES]
    with run_fake_daemon(
        sandbox.environment["CACHESAFE_SOCKET"],
        respond_after_hello(lambda call: respond_with(next(results))(call)),
    ):
        actual = call_stub(sandbox, calls)
    assert {case["name"]: result for case, result in zip(CASES, actual, strict=True)} == {
        case["name"]: get_expected_result(case) for case in CASES
    }
