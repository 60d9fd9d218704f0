"""On pi and OpenCode, a repeat references only text that the same request holds."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cachesafectl.demo.script import Call, Reply, call_tools
from tests.support import repeats
from tests.support.opencode_server import OpenCodeServer
from tests.support.repeats import assert_full_read, assert_repeats_start_anew, create_unique_file
from tests.support.scripts import list_warnings, script_calls, wait_until

SHOULD_CLEAR = """import { existsSync, readFileSync } from 'node:fs'
const path = `${process.env.HOME}/clear.json`
const shouldClear = (mode, value) => {
  const settings = existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : {}
  return settings.mode === mode && JSON.stringify(value).includes(settings.text)
}
"""
PI_EXTENSION = """export default (pi) => {
  const clearResults = (mode, messages, content) => messages.map((message, index) =>
    index < messages.length - 1 && shouldClear(mode, message) ? { ...message, content } : message)
  pi.on('context', ({ messages }) =>
    ({ messages: clearResults('context', messages, [{ type: 'text', text: '[cleared]' }]) }))
  pi.on('before_provider_request', ({ payload }) =>
    ({ ...payload, messages: clearResults('payload', payload.messages, '[cleared]') }))
  pi.on('tool_call', ({ input }, ctx) => { if (input.command === 'echo abort') ctx.abort() })
  pi.registerCommand('branch', { handler: (_, ctx) => ctx.navigateTree(
    ctx.sessionManager.getBranch().findLast(({ message }) => message?.role === 'user').id) })
}"""
OPENCODE_PLUGIN = """export const clearer = async () => ({
  'experimental.chat.messages.transform': async (_, { messages }) => {
    for (const { state } of messages.slice(0, -1).flatMap(({ parts }) => parts)) {
      if (shouldClear('output', state ?? '')) state.output = '[cleared]'
      if (shouldClear('compacted', state ?? '')) state.time.compacted = 1
    }
  },
})"""


def check_cleared_sources(sandbox, *modes):
    for mode in modes:
        for is_earlier in (True, False):
            yield from repeats.check_cleared_source(sandbox, mode, is_cleared_earlier=is_earlier)


@pytest.mark.breaks_prefix("tool_result")
def test_no_repeat_on_pi_references_text_that_left_the_context(pi):
    pi.window = 100_000
    pi.add_plugin()
    pi.add_file("extensions/editor.js", SHOULD_CLEAR + PI_EXTENSION)
    repeats.install_reference_checker(pi)
    daemon, finished = pi.start_daemon(), []
    branch_file, resume_file = create_unique_file(pi), create_unique_file(pi)

    def check_summary():
        path = create_unique_file(pi)
        yield from assert_full_read(pi, path)
        yield from repeats.check_summary_before_first_send(pi, filler_count=7)
        yield from assert_repeats_start_anew(pi, path)

    def check_abort():
        call = pi.make_read_call(create_unique_file(pi))
        yield call_tools(call, pi.make_shell_call("echo abort"))
        yield call_tools(call)

    def script():
        yield from repeats.run_common_checks(pi)
        yield from check_cleared_sources(pi, "context", "payload")
        yield from check_summary()
        yield from check_abort()
        yield Reply(text="The next turn is abandoned.")
        yield from assert_full_read(pi, branch_file)
        yield Reply(text="The next turn starts a branch.")
        yield from assert_repeats_start_anew(pi, branch_file)
        yield from assert_full_read(pi, resume_file)
        finished.append(True)

    def resumed_script():
        yield from assert_repeats_start_anew(pi, resume_file)
        yield from repeats.check_daemon_restart(pi, daemon)

    (warning,) = list_warnings(pi.run_script(script(), "Start.", "After the abort.", "Read.", "/branch"))
    assert "changed after it was sent (possibly by editor)" in warning
    assert finished
    pi.run_script(resumed_script(), resume=True)


@pytest.mark.breaks_prefix("tool_result")
@pytest.mark.extended
def test_no_repeat_on_opencode_references_text_that_left_the_context(opencode):
    sandbox, project = opencode, opencode.project
    sandbox.window = 100_000
    sandbox.add_plugin()
    # After a reload, OpenCode may build its agents before the plugin has allowed the originals directory.
    sandbox.settings["permission"] = {"external_directory": "allow"}
    sandbox.settings["plugin"] = [
        sandbox.add_file(sandbox.root / "a.js", SHOULD_CLEAR + OPENCODE_PLUGIN).as_uri()
    ]
    repeats.install_reference_checker(sandbox)
    daemon, server = sandbox.start_daemon(), OpenCodeServer(sandbox)

    def check_history_change(change_history, *later_calls):
        """Read a file, call `change_history` and continue in the same session or the one that it returns."""
        path = create_unique_file(sandbox)
        session = server.run_script(project, script_calls())
        server.run_script(project, script_calls(sandbox.make_read_call(path), *later_calls), session)
        server.run_script(
            project, assert_repeats_start_anew(sandbox, path), change_history(session, project) or session
        )

    def check_abort():
        session, call = (
            server.post("/session", project)["id"],
            sandbox.make_read_call(create_unique_file(sandbox)),
        )
        sleep_call = sandbox.make_shell_call("touch started; sleep 60")
        with ThreadPoolExecutor() as executor:
            turn = executor.submit(server.run_script, project, script_calls((call, sleep_call)), session)
            wait_until((project / "started").exists)
            server.post(f"/session/{session}/abort", project)
            turn.result()
        server.run_script(project, script_calls(call), session)

    task_call = Call("task", {"description": "Read", "prompt": "Read.", "subagent_type": "general"})
    server.run_script(project, repeats.run_common_checks(sandbox))
    server.run_script(project, repeats.check_subagent(sandbox, task_call))
    cleared_session = server.run_script(project, check_cleared_sources(sandbox, "output", "compacted"))
    check_history_change(server.summarize_session, *repeats.make_filler_calls(sandbox, 2))
    for change_history in (server.revert_last_turn, server.fork_session, server.reload_plugins):
        check_history_change(change_history)
    check_abort()
    (warning,) = list_warnings(server.child)
    assert "changed after it was sent" in warning
    sessions = daemon.fetch_status().sessions
    assert [status.session for status in sessions if status.prefix_breaks] == [cleared_session]
    server.run_script(project, repeats.check_daemon_restart(sandbox, daemon))
