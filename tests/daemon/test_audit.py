"""The prefix audit, on requests in each provider's format."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachesafed.store.audits import KEY_FILE
from tests.support.in_process import InProcessDaemon

MARKER = {"cache_control": {"type": "ephemeral"}}
PROMPT = "You are an agent.\nIt is 10:00.\nBe brief."


def make_anthropic_request(tools, prompt, results):
    messages = [{"role": "user", "content": "Go on."}]
    for index, text in enumerate(results):
        call = {"type": "tool_use", "id": f"c{index}", "name": "bash", "input": {}}
        result = {"type": "tool_result", "tool_use_id": f"c{index}", "content": text}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    last_block = messages[-1]["content"][0] if results else {"type": "text", "text": "Go on."}
    messages[-1]["content"] = [last_block | MARKER]
    return [{"name": name} for name in tools], [{"type": "text", "text": prompt} | MARKER], messages


def make_chat_request(tools, prompt, results):
    messages = [{"role": "user", "content": "Go on."}]
    for index, text in enumerate(results):
        call = {"id": f"c{index}", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{index}", "content": text},
        ]
    messages[-1]["content"] = [{"type": "text", "text": messages[-1]["content"]} | MARKER]
    definitions = [{"type": "function", "function": {"name": name}} for name in tools]
    return definitions, [{"role": "system", "content": prompt}], messages


def make_responses_request(tools, prompt, results):
    messages = [{"role": "user", "content": [{"type": "input_text", "text": "Go on."}]}]
    for index, text in enumerate(results):
        messages += [
            {"type": "function_call", "id": f"fc{index}", "call_id": f"c{index}", "name": "bash"},
            {"type": "function_call_output", "call_id": f"c{index}", "output": text},
        ]
    return [{"type": "function", "name": name} for name in tools], [prompt], messages


def make_gemini_request(tools, prompt, results):
    messages = [{"role": "user", "parts": [{"text": "Go on."}]}]
    for text in results:
        messages += [
            {"role": "model", "parts": [{"functionCall": {"name": "bash", "args": {}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "bash", "response": {"output": text}}}]},
        ]
    declarations = [{"name": name} for name in tools]
    return [{"functionDeclarations": declarations}], [{"parts": [{"text": prompt}]}], messages


def make_bedrock_request(tools, prompt, results):
    marker = {"cachePoint": {"type": "default"}}
    messages = [{"role": "user", "content": [{"text": "Go on."}]}]
    for index, text in enumerate(results):
        result = {"toolUseId": f"c{index}", "content": [{"text": text}]}
        messages += [
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": f"c{index}", "name": "bash"}}]},
            {"role": "user", "content": [{"toolResult": result}]},
        ]
    messages[-1]["content"].append(marker)
    return [*({"toolSpec": {"name": name}} for name in tools), marker], [{"text": prompt}, marker], messages


FORMATS = (
    make_anthropic_request,
    make_chat_request,
    make_responses_request,
    make_gemini_request,
    make_bedrock_request,
)


def audit(daemon, make_request=make_anthropic_request, tools="ab", prompt=PROMPT, results=(), **params):
    lists = dict(zip(("tools", "system", "messages"), make_request(tools, prompt, results), strict=True))
    updates = {name: {"added": elements} for name, elements in lists.items()}
    return daemon.call(
        "audit", **({"session": "s", "time": 1, "parameters": {"model": "m"}} | updates | params)
    )


def list_breaks(daemon, *fields):
    return [tuple(found[field] for field in fields) for found in daemon.get_session_status()["prefix_breaks"]]


@pytest.mark.parametrize("make_request", FORMATS)
def test_each_part_is_named_and_appends_with_moving_markers_are_no_break(daemon, make_request):
    results = ["first " * 100, "second", "third"]
    for count in range(4):
        assert audit(daemon, make_request, results=results[:count])["message"] is None
    assert list_breaks(daemon) == []
    results[1] = "[cleared]"
    prompt = PROMPT.replace("10:00", "10:01")
    audit(daemon, make_request, results=results)
    message = audit(daemon, make_request, prompt=prompt, results=results)["message"]
    audit(daemon, make_request, "ba", prompt, results)
    assert list_breaks(daemon, "part", "tool", "line", "message") == [
        ("tool_result", "bash", None, 5),
        ("system", None, 2, None),
        ("tools", "b", None, None),
    ]
    assert message.endswith('The line is now: "It is 10:01."')


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ("abcd", "d was added"),
        ("ab", "c was removed"),
        ("ac", "b was removed"),
        ("axbc", "x was added"),
        ("acb", "c was moved"),
        ("", "a was removed"),
    ],
)
def test_tool_break_says_what_happened(daemon, tools, expected):
    audit(daemon, tools="abc")
    audit(daemon, tools=tools)
    assert list_breaks(daemon, "description") == [(f"the tool {expected}",)]


def test_deferred_tool_is_no_break_and_a_changed_definition_is(daemon):
    for definitions in (
        [{"name": "a"}],
        [{"name": "a"}, {"name": "b", "defer_loading": True}],
        [{"name": "a", "x": 1}],
    ):
        daemon.call("audit", session="s", time=1, tools={"added": definitions})
    assert list_breaks(daemon, "description") == [("the tool a was changed",)]


def test_summary_branch_and_model_switch_are_no_break(daemon):
    audit(daemon, results=["one", "two"], history={"added": ["1", "2"]})
    audit(daemon, results=["other"], history={"added": ["1", "3"]})
    history = {"added": ["1", "3", "4"]}
    audit(daemon, prompt="For n", results=["other"], history=history, parameters={"model": "n"})
    assert list_breaks(daemon) == []
    audit(daemon, prompt="For n", results=["edited"], history=history, parameters={"model": "n"})
    assert list_breaks(daemon, "part", "model") == [("tool_result", "n")]


def test_user_is_told_once_per_part_with_the_plugin(daemon):
    plugins = {"system": ["clock"], "message": ["pruner"]}
    messages = [audit(daemon, prompt=f"at {minute}", plugins=plugins)["message"] for minute in range(3)]
    assert [message is not None for message in messages] == [False, True, False]
    assert "line 1 of the system prompt changed (possibly by clock)" in messages[1]
    assert list_breaks(daemon, "plugins") == [(["clock"],)] * 2
    assert [audit(daemon, prompt=f"at {minute}", session="subagent")["message"] for minute in range(2)] == [
        None
    ] * 2


def test_kept_elements_refer_to_the_base_request(daemon):
    base = daemon.call("audit", session="s", time=1, system={"added": ["a\nb", "c\nd"]})["audit_id"]
    update = {"kept": 1, "added": ["c\ne"]}
    assert daemon.call("audit", session="s", time=2, base=base + 1, system=update)["audit_id"] is None
    assert daemon.call("audit", session="s", time=2, base=base, system=update)["message"].endswith('"e"')
    assert list_breaks(daemon, "line") == [(4,)]


def test_break_is_found_after_a_restart_and_no_text_is_stored(tmp_path):
    for prompt, is_key_deleted in (("first secret", False), ("second secret", True), ("third secret", False)):
        daemon = InProcessDaemon(tmp_path)
        with closing(daemon.ledger):
            audit(daemon, prompt=prompt, results=["secret"])
            parts = list_breaks(daemon, "part")
        if is_key_deleted:
            (tmp_path / KEY_FILE).unlink()
    assert parts == [("system",)]
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir() if path.is_file())


def test_rebilled_tokens_are_estimated_until_the_reply_is_recorded(daemon):
    def make_reply(uncached, cached):
        return {"type": "assistant/message", "usage": {"uncached": uncached, "cached": cached}}

    audit(daemon, results=["x" * 35_000], seq=0)
    daemon.record(make_reply(12_000, 0))
    audit(daemon, prompt="Other", results=["x" * 35_000, "new"], seq=1)
    ((tokens, is_measured),) = list_breaks(daemon, "rebilled_tokens", "is_measured")
    assert (tokens, is_measured) == (pytest.approx(10_000, abs=100), False)
    daemon.record(make_reply(11_900, 500), first=1)
    assert list_breaks(daemon, "rebilled_tokens", "is_measured") == [(11_500, True)]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | st.sampled_from(["", "tool", "tool_result", "a\nb"]),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["role", "type", "content", "text", "name", "function", "functionDeclarations", "parts"]
            ),
            children,
            max_size=3,
        )
    ),
    max_leaves=8,
)
requests = st.fixed_dictionaries(
    dict.fromkeys(("tools", "system", "messages"), st.lists(json_values, max_size=3))
)


def test_any_json_is_accepted_and_a_repeated_request_is_no_break(daemon):
    @given(requests)
    def check_request(request):
        updates = {name: {"added": elements} for name, elements in request.items()}
        daemon.call("audit", session="s", time=1, **updates)
        break_count = len(list_breaks(daemon))
        daemon.call("audit", session="s", time=1, **updates)
        assert len(list_breaks(daemon)) == break_count

    check_request()
