"""In any load order, text that another plugin's filter redacts or never receives is not sent or saved."""

import json

import pytest

from cachesafectl.demo.script import call_tools
from tests.support.drop_ins import create_failing_log, record_requests
from tests.support.notices import parse_original_path
from tests.support.opencode_server import OpenCodeServer
from tests.support.scripts import create_source_file, script_calls

KEY = "-----BEGIN KEY-----\n" + "".join(f"error: SECRET line {n}\n" for n in range(40)) + "-----END KEY-----"
REDACT = "const redact = (text) => text.replace(/-----BEGIN KEY.*?END KEY-----/gs, '[key]')\n"
REDACTED_BLOCKS = "content.map((block) => ({ ...block, text: redact(block.text) }))"
PI_FILTERS = {
    "tool_result": f"({{ content }}) => ({{ content: {REDACTED_BLOCKS} }})",
    "message_end": f"""({{ message }}) => message.role === 'toolResult'
        ? {{ message: {{ ...message, content: message.{REDACTED_BLOCKS} }} }} : undefined""",
}
OPENCODE_FILTER = """export const filter = async () => ({
    'tool.execute.after': async (_, result) => { result.output = redact(result.output) },
})"""


def script_secret_reads(sandbox, cuts):
    """Assert that KEY is redacted from three cuts and their originals. Append the cuts to `cuts`."""
    create_failing_log(sandbox, "middle.log", middle=f"{KEY}\nERROR: no symbol parse_header")
    tail_log, source = create_failing_log(sandbox, "tail.log"), create_source_file(sandbox, functions=200)
    lines = tail_log.read_text().split("\n")
    tail_log.write_text("\n".join([*lines[:5000], KEY, *lines[5000:]]))
    source.write_text(source.read_text().replace("def app_total_100(", f"{KEY}\ndef app_total_100("))
    for call in (
        sandbox.make_shell_call("cat middle.log"),
        sandbox.make_shell_call("cat tail.log"),
        sandbox.make_read_call(source),
    ):
        (cut,) = yield call_tools(call)
        assert "[INCOMPLETE" in cut
        cuts.append(cut)
        if call.tool == "read":
            assert "refused" in (yield call_tools(sandbox.make_write_call(source, "x")))[0]
        read_back = yield from sandbox.follow_retrieval_calls(cut)
        assert "SECRET" not in "".join([cut, parse_original_path(cut).read_text(), *read_back])
    yield call_tools(
        sandbox.make_read_call(source, offset=2), sandbox.make_read_call(source, offset=1, limit=2)
    )
    yield call_tools(sandbox.make_write_call(source, "x"))
    assert source.read_text() == "x"


@pytest.mark.parametrize("event", PI_FILTERS)
@pytest.mark.parametrize("loads_first", [True, False])
def test_pi_filters_the_full_output_file(pi, event, loads_first):
    pi.add_plugin()
    pi.start_daemon()
    code = f"{REDACT}export default (pi) => pi.on('{event}', {PI_FILTERS[event]})"
    pi.add_file(f"extensions/{'a' if loads_first else 'z'}-filter.js", code)
    cuts = []
    pi.run_script(script_secret_reads(pi, cuts))
    assert "no symbol parse_header" in cuts[0]
    assert "Full output: " in cuts[1]


ENVIRONMENT_DUMP = "\n".join([*(f"VARIABLE_{n}=/opt/tool/{n}/bin" for n in range(600)), KEY, "DONE=1"])
REDACT_DEEP = (
    f"{REDACT}const redactDeep = (value) => JSON.parse(JSON.stringify(value),"
    " (_, item) => typeof item === 'string' ? redact(item) : item)\n"
)
PI_REQUEST_FILTERS = {
    "context": "({ messages }) => ({ messages: redactDeep(messages) })",
    "context_with_system": "({ messages }) => ({ messages: redactDeep(messages) })",
    "before_provider_request": "({ payload }) => redactDeep(payload)",
}
# With `isActive` false, the filter is inactive until a tool prints a key.
OPENCODE_REQUEST_FILTER = """let isActive = %s
export const filter = async () => ({
    'tool.execute.after': async (_, { output }) => { isActive ||= output.includes('BEGIN KEY') },
    'experimental.chat.messages.transform': async (_, output) => {
        if (isActive) output.messages.splice(0, Infinity, ...redactDeep(output.messages))
    },
})"""


def run_secret_commands(sandbox, results):
    """Append to `results`: output with a key, the same over the harness's limit, and output with no key."""
    (sandbox.project / "environment").write_text(ENVIRONMENT_DUMP)
    create_failing_log(sandbox, "middle.log", middle=KEY)
    commands = ("grep . environment", "cat middle.log", "head -n 600 environment | tr = :")
    return script_calls(*map(sandbox.make_shell_call, commands), into=results)


def run_environment_dump(sandbox):
    sandbox.add_plugin()
    sandbox.start_daemon()
    bodies, results = record_requests(sandbox), []
    sandbox.run_script(run_secret_commands(sandbox, results))
    assert "SECRET" not in json.dumps(bodies)
    assert not sandbox.provider.bill.rewritten_call_ids
    return results


def read_originals(sandbox):
    return "".join(path.read_text() for path in sandbox.state.glob("originals/*"))


@pytest.mark.parametrize(
    ("event", "prefix"), [("context", "a"), *((event, "z") for event in PI_REQUEST_FILTERS)]
)
def test_pi_cuts_and_saves_only_what_a_request_filter_passes(pi, event, prefix):
    code = f"{REDACT_DEEP}export default (pi) => pi.on('{event}', {PI_REQUEST_FILTERS[event]})"
    pi.add_file(f"extensions/{prefix}-filter.js", code)
    cut_flags = [result.startswith("[INCOMPLETE") for result in run_environment_dump(pi)]
    assert cut_flags == [event != "before_provider_request", True, True]
    assert "SECRET" not in read_originals(pi)


def test_opencode_1_filters_in_each_order(opencode):
    sandbox = opencode
    sandbox.add_plugin()
    sandbox.start_daemon()
    server, bodies = OpenCodeServer(sandbox), record_requests(sandbox)

    def enter_project(name, code, loads_first):
        """Plugins that the config lists load before those in directories, and a project's load last."""
        sandbox.project = sandbox.root / name
        directory = sandbox.project / ("listed" if loads_first else ".opencode/plugins")
        path = sandbox.add_file(directory / "filter.js", code)
        sandbox.write_json(sandbox.project / "opencode.json", {"plugin": [path.as_uri()] * loads_first})

    for loads_first in (True, False):
        enter_project(f"result-{loads_first}", REDACT + OPENCODE_FILTER, loads_first)
        cuts = []
        server.run_script(sandbox.project, script_secret_reads(sandbox, cuts))
        assert "Full output saved to: " in cuts[0]
    for name, is_active, expected_flags in (
        ("earlier", "true", [False, True, True]),
        ("later", "true", [False] * 3),
        ("lazy", "false", [False] * 3),
    ):
        enter_project(name, REDACT_DEEP + OPENCODE_REQUEST_FILTER % is_active, name == "earlier")
        results = []
        server.run_script(sandbox.project, run_secret_commands(sandbox, results))
        assert [result.startswith("[INCOMPLETE") for result in results] == expected_flags
        assert "SECRET" not in read_originals(sandbox) + json.dumps(bodies)
    assert not sandbox.provider.bill.rewritten_call_ids
