import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachesafe import wire
from cachesafed import service
from cachesafed.transport.decoding import MAX_DEPTH, MAX_VALUES
from cachesafed.transport.framing import LineBuffer
from cachesafed.transport.rpc import MAX_BATCH_SIZE
from tests.support.in_process import make_request
from tests.support.outputs import make_blocks

NOTIFICATION = {
    "jsonrpc": "2.0",
    "method": "record",
    "params": {"session": "s", "events": [{"seq": 0, "type": "a"}]},
}


@pytest.mark.parametrize(
    ("message", "code", "expected_text"),
    [
        (b"{not json", -32700, "Parse error"),
        (b'"\xff"', -32700, "Parse error"),
        (b"7", -32600, "Expected `object`"),
        ([], -32600, "batch"),
        ({"id": 1, "method": "status"}, -32600, "jsonrpc"),
        ({"jsonrpc": "2.0", "id": 1, "method": 7}, -32600, "method"),
        (make_request("prune"), -32601, "not found"),
        (make_request("should_prune", {"session": "s", "seq": 1}), -32602, "head"),
        (make_request("should_prune", {"session": "s", "seq": "1", "head": 1}), -32602, "$.seq"),
        (make_request("should_prune", {"session": "s", "seq": 2**64, "head": 1}), -32602, "$.seq"),
        (make_request("status", {"sesion": "s"}), -32602, "sesion"),
        (make_request("status", ["s"]), -32602, "named"),
        (make_request("prune_content", {"content": [{"type": "text"}]}), -32602, "content[0].text"),
        (
            make_request("prune_content", {"content": [], "config": {"headChars": -5}}),
            -32602,
            "headChars (-5)",
        ),
    ],
)
def test_invalid_request_error_has_standard_code_and_field_name(daemon, message, code, expected_text):
    error = daemon.send(message)["error"]
    assert error["code"] == code
    assert expected_text in error["message"]


@pytest.mark.parametrize("request_id", [0, "a", None, 1.5])
def test_response_has_request_id(daemon, request_id):
    assert daemon.send(make_request("status", request_id=request_id))["id"] == request_id


def test_notification_is_executed_without_response(daemon):
    assert daemon.send(NOTIFICATION) is None
    assert daemon.send([NOTIFICATION, {"jsonrpc": "2.0", "method": "unknown"}]) is None
    assert daemon.get_session_status()["head"] == 0


def test_invalid_member_does_not_fail_batch(daemon):
    bad, good = daemon.send([7, NOTIFICATION, make_request("status", request_id="last")])
    assert bad["error"]["code"] == -32600
    assert (good["id"], good["result"]["session_count"]) == ("last", 1)


def test_internal_error_does_not_leak_result_text(daemon, monkeypatch):
    monkeypatch.setattr(service, "apply_stock_cut", lambda content, _: int(content[0]["text"]))
    response = daemon.send(make_request("prune_content", {"content": make_blocks("a secret")}))
    assert response["error"]["code"] == -32603
    assert "secret" not in json.dumps(response)


@pytest.mark.parametrize(("extra", "is_accepted"), [(0, True), (1, False), (100_000, False)])
def test_nesting_is_accepted_up_to_max_depth(daemon, extra, is_accepted):
    depth = MAX_DEPTH - 2 + extra
    response = daemon.send(
        json.dumps(make_request("hello", {"config": "X"})).replace('"X"', "[" * depth + "]" * depth).encode()
    )
    assert "result" in response if is_accepted else f"{MAX_DEPTH} levels" in response["error"]["message"]


def test_oversized_batch_is_rejected(daemon):
    assert "1,000" in daemon.send([make_request("status")] * (MAX_BATCH_SIZE + 1))["error"]["message"]


def test_value_limit_ignores_separators_in_strings(daemon):
    assert "JSON values" in daemon.send(b"[" + b"[]," * MAX_VALUES + b"0]")["error"]["message"]
    assert daemon.call("prune_content", content=make_blocks('",[\\' * MAX_VALUES))["content"]


@given(st.text(st.sampled_from("\ud83d\ude00\udc00\\ud8a😀"), max_size=12))
def test_only_lone_surrogates_are_replaced(daemon, text):
    config = {"thresholdChars": 100, "headChars": 20, "tailChars": 0}
    (block,) = daemon.call("prune_content", content=make_blocks(text + "x" * 200), config=config)["content"]
    assert block["text"].startswith(
        (text + "x").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "text", "seq", "tools"]), inner)
    ),
    max_leaves=6,
)
CALL = {"session": "s", "call_id": "c", "tool": "read", "arguments": {}}
VALID_PARAMS = {
    "record": (wire.Record, NOTIFICATION["params"]),
    "should_prune": (wire.ShouldPrune, {"session": "s", "seq": 0, "head": 0}),
    "first_pass": (wire.FirstPass, CALL | {"content": make_blocks("line\n" * 2000)}),
    "prune_content": (wire.PruneContent, {"content": make_blocks("line\n" * 2000), "source": CALL}),
    "status": (wire.StatusQuery, {}),
    "hello": (wire.Hello, {}),
}


@pytest.mark.parametrize("method", VALID_PARAMS)
@given(data=st.data())
def test_arbitrary_field_value_returns_result_or_invalid_params(daemon, method, data):
    params_type, params = VALID_PARAMS[method]
    changed = params | {data.draw(st.sampled_from(params_type.__struct_fields__)): data.draw(json_values)}
    response = daemon.send(make_request(method, changed))
    assert "result" in response or response["error"]["code"] == -32602


@given(st.binary(max_size=60))
def test_arbitrary_bytes_return_error(daemon, line):
    response = daemon.send(line)
    assert all("error" in member for member in (response if isinstance(response, list) else [response]))


@given(st.lists(st.text("ab\n", max_size=9).map(str.encode), max_size=12))
def test_framing_is_independent_of_chunk_boundaries(chunks):
    buffer = LineBuffer()
    for chunk in (*chunks, b"\n"):
        buffer.feed(chunk, max_line_bytes=5)
    assert list(buffer.lines) == [
        line if len(line) <= 5 else None for line in b"".join(chunks).split(b"\n") if line
    ]
