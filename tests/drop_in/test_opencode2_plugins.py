"""OpenCode 2 beside other plugins. Each case has its own project, and so its own plugin instances."""

import json
from base64 import b64encode

import pytest

from cachesafectl.demo.script import Call, call_tools
from tests.audit.sessions import list_breaks
from tests.drop_in.test_filters import KEY, REDACT, read_originals, run_secret_commands, script_secret_reads
from tests.support import repeats
from tests.support.drop_ins import record_requests
from tests.support.opencode_server import OpenCode2Server
from tests.support.scripts import script_calls

PRELUDE = f"""import {{ existsSync, readFileSync }} from 'node:fs'
{REDACT}const editStrings = (value, edit) => {{
  for (const [key, item] of Object.entries(value)) {{
    if (typeof item === 'string') value[key] = edit(item)
    else if (item && typeof item === 'object') editStrings(item, edit)
  }}
}}
const listResults = (messages) => messages.flatMap(({{ content }}) => content).filter((part) => part.result)
"""
RESULT_FILTER = "await ctx.tool.hook('execute.after', (event) => editStrings(event.result ?? {}, redact))"
AUTH_HOOK = """await ctx.session.hook('http.request', (event) => {
  event.request = new Request(event.request, { headers: new Headers(event.request.headers) })
  event.request.headers.set('authorization', 'Bearer not-a-key')
})"""
# It would also redact the name of the original in a notice, and it tags every result.
MESSAGE_FILTER = """await ctx.session.hook('context', ({ messages }) => {
  editStrings(messages, (text) => redact(text).replace(/[0-9a-f]{32}[.]txt/g, '[token]'))
  for (const { result } of listResults(messages)) result.value += '<tag>'
})"""
LAZY_MESSAGE_FILTER = """let isActive = false
await ctx.tool.hook('execute.after', (event) => { isActive ||= /BEGIN KEY/.test(JSON.stringify(event)) })
await ctx.session.hook('context', (event) => {
  if (isActive || existsSync(`${ctx.location.directory}/active`)) editStrings(event.messages, redact)
})"""
BODY_FILTER = """await ctx.session.hook('http.request', async (event) => {
  const text = await event.request.clone().text(), body = redact(text)
  if (body !== text) event.request = new Request(event.request, { body })
})"""
CLEARER = """await ctx.session.hook('context', ({ messages }) => {
  const path = `${process.env.HOME}/clear.json`
  if (!existsSync(path)) return
  const { text } = JSON.parse(readFileSync(path, 'utf8'))
  for (const { result } of listResults(messages.slice(0, -1)))
    if (result.value.includes(text)) result.value = '[cleared]'
})"""


def format_plugin(plugin_id, setup):
    return f"{PRELUDE}export default {{ id: '{plugin_id}', async setup(ctx) {{\n{setup}\n}} }}"


@pytest.mark.breaks_prefix("tool_result")
def test_results_are_cut_beside_other_plugins_and_no_secret_is_sent_or_saved(opencode2):
    sandbox, cuts = opencode2, []
    sandbox.add_plugin()
    daemon, bodies = sandbox.start_daemon(), record_requests(sandbox)
    server, bill = OpenCode2Server(sandbox), sandbox.provider.bill

    def enter_project(name, *setups, plugin_path="plugin/0-first.js"):
        """Replace the other plugin. By default it has the first path that a user would choose."""
        sandbox.project = sandbox.root / name
        sandbox.project.mkdir()
        setup = f"if (ctx.location.directory !== '{sandbox.project}') return\n{'\n'.join(setups)}"
        sandbox.add_file(plugin_path.replace(".js", f"-{name}.js"), format_plugin(name, setup))

    def run_commands():
        results = []
        session = server.run_script(sandbox.project, run_secret_commands(sandbox, results))
        assert "[key]" in results[0]
        assert "SECRET" not in read_originals(sandbox)
        return session, [result.startswith("[INCOMPLETE") for result in results]

    def check_resume_and_fork(session):
        (sandbox.project / "active").touch()
        server.reload_plugins(session, sandbox.project)
        server.run_script(sandbox.project, script_calls(), session)
        messages = bodies[-1]["messages"][1:]
        server.run_script(sandbox.project, script_calls(), server.fork_session(session, sandbox.project))
        assert bodies[-1]["messages"][1 : len(messages) + 1] == messages

    def check_unlimited_result():
        """The filter gets the whole of a result that OpenCode would truncate after the result hooks."""
        code = f"return 'a line\\n'.repeat(9000) + atob('{b64encode(KEY.encode()).decode()}')"
        (result,) = yield call_tools(Call("execute", {"code": code}))
        assert "[showing 2000 of" in result

    enter_project("result", RESULT_FILTER, AUTH_HOOK)
    server.run_script(sandbox.project, script_secret_reads(sandbox, cuts))
    assert "full output saved to " in cuts[0]

    for name, setup, plugin_path in (
        ("messages", MESSAGE_FILTER, "plugin/0-first.js"),
        ("lazy", LAZY_MESSAGE_FILTER, str(sandbox.root / "lazy/.opencode/plugins/last.js")),
    ):
        enter_project(name, setup, plugin_path=plugin_path)
        session, cut_flags = run_commands()
        assert cut_flags == [False, True, True]
        assert "[token]" not in json.dumps(bodies)
        assert [status.cuts for status in daemon.fetch_status().sessions if status.session == session] == [2]
        server.run_script(sandbox.project, check_unlimited_result(), session)
        check_resume_and_fork(session)
    assert sandbox.read_warnings() == ""

    enter_project("body", AUTH_HOOK, BODY_FILTER)
    assert run_commands()[1] == [False] * 3
    assert "0-first-body reads the body of each request to mock" in sandbox.read_warnings()
    assert (bill.rewritten_call_ids, list_breaks(daemon)) == (set(), [])

    enter_project("clearer", CLEARER)
    repeats.install_reference_checker(sandbox)
    for is_earlier in (True, False):
        script = repeats.check_cleared_source(sandbox, "", is_cleared_earlier=is_earlier)
        server.run_script(sandbox.project, script)

    enter_project("unobserved", MESSAGE_FILTER, plugin_path="plugin/!.js")
    assert run_commands()[1] == [False] * 3
    assert "!-unobserved.js loads before cachesafe" in sandbox.read_warnings()
    assert "SECRET" not in json.dumps(bodies)
