"""Overwrite protection in the real DSH. tests/daemon/test_overwrite.py covers the rule itself."""

import pytest

from cachesafectl.demo.script import Call, call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_read_call, make_shell_call
from tests.support.driver import DrivenDshSandbox
from tests.support.harnesses import (
    CODE_MODE,
    IN_HARNESS_MODULE,
    find_log_path,
    install_dsh,
    list_replacements,
)
from tests.support.notices import parse_retrieval_calls, parse_retrieval_programs
from tests.support.scripts import create_source_file, list_warnings, make_program_call, script_calls

CUT_ALL = {"wholeChars": 0}
NEW_TEXT = "replaced = True\n"


def make_write_call(path):
    return Call("write", {"file_path": str(path), "content": NEW_TEXT})


def assert_cut(call):
    (result,) = yield call_tools(call)
    assert "[INCOMPLETE" in result or "middle pruned" in result
    return result


def assert_refused(path, *step_calls):
    """Make `step_calls` in one step, the last of which would overwrite `path`. Return the refusal."""
    expected_bytes = path.read_bytes()
    *_, result = yield call_tools(*(step_calls or [make_write_call(path)]))
    assert "cachesafe refused to overwrite" in result
    assert path.read_bytes() == expected_bytes
    return result


def assert_written(path):
    (result,) = yield call_tools(make_write_call(path))
    assert path.read_text() == NEW_TEXT, result


@pytest.fixture(scope="module")
def shared_harness():
    """One sandbox and its harness for several tests, each of which runs its own session."""
    with DrivenDshSandbox(install_dsh()) as sandbox:
        sandbox.start_daemon()
        harness = sandbox.start_harness(make_plugin_row(**CUT_ALL))
        harness.call_export(IN_HARNESS_MODULE, "addTool", {"name": "mcp__files__write_file", "content": []})
        yield sandbox, harness


def test_a_write_is_refused_until_a_step_after_the_missing_lines_are_read(shared_harness):
    sandbox, harness = shared_harness
    path = create_source_file(sandbox, "written.py")

    def script():
        yield from assert_cut(make_read_call(path))
        refusal = yield from assert_refused(path)
        yield from assert_refused(path, *parse_retrieval_calls(refusal), make_write_call(path))
        yield from assert_written(path)

    harness.run_script(script())


def test_a_shell_write_is_refused_after_a_cut_shell_read_in_another_directory(shared_harness):
    sandbox, harness = shared_harness
    path = create_source_file(sandbox, "shell one.py")
    (sandbox.project / "sub").mkdir()
    overwrite = Call(
        "bash", make_shell_call("cat > '../shell one.py' <<END\nx\nEND").arguments | {"workdir": "sub"}
    )

    def script():
        yield from assert_cut(make_shell_call("cd sub && cat '../shell one.py'"))
        yield call_tools(
            *parse_retrieval_calls((yield from assert_refused(path, overwrite))),
            make_read_call(path, offset=2, limit=1),
        )
        yield from assert_written(path)

    harness.run_script(script())


def test_an_mcp_write_is_refused(shared_harness):
    sandbox, harness = shared_harness
    path = create_source_file(sandbox, "mcp.py")

    def script():
        yield from assert_cut(make_read_call(path))
        yield from assert_refused(path, Call("mcp__files__write_file", {"path": str(path), "content": ""}))

    harness.run_script(script())


def test_a_script_that_deletes_unseen_lines_gets_a_warning_before_its_exit_code(shared_harness):
    sandbox, harness = shared_harness
    path = create_source_file(sandbox, "scripted.py")

    def script():
        yield from assert_cut(make_read_call(path))
        (result,) = yield call_tools(make_shell_call("seq 3 > tmp; mv tmp scripted.py; exit 4"))
        assert result.startswith(f'cachesafe: after this call, "{path}" no longer has')
        assert result.endswith("[exit code: 4]")
        assert "net_70 = sum" in "".join((yield call_tools(*parse_retrieval_calls(result))))

    harness.run_script(script())


@pytest.mark.parametrize("is_daemon_running", [pytest.param(True, marks=pytest.mark.extended), False])
def test_protection_persists_after_a_reload_a_fork_and_a_resume(any_sandbox, is_daemon_running):
    sandbox, daemon = any_sandbox, any_sandbox.start_daemon()
    path = create_source_file(sandbox)
    harness = sandbox.start_harness()
    harness.call_export(IN_HARNESS_MODULE, "loadPlugin", CUT_ALL)
    harness.open_session("s")
    harness.run_turn("s", assert_cut(make_read_call(path)))
    if not is_daemon_running:
        daemon.kill()
    harness.call_export(IN_HARNESS_MODULE, "unloadPlugin")
    harness.call_export(IN_HARNESS_MODULE, "loadPlugin")
    harness.run_turn("s", assert_refused(path))
    harness.open_session("fork", parent="s")
    harness.run_turn("fork", assert_refused(path))
    harness.stop()

    def script():
        yield call_tools(make_read_call(path, offset=2, limit=1))
        yield call_tools(*parse_retrieval_calls((yield from assert_refused(path))))
        yield from assert_written(path)

    harness = sandbox.start_harness(make_plugin_row())
    harness.open_session("s", resume=True)
    assert harness.run_turn("s", script()) == {"kind": "completed"}


@pytest.mark.parametrize(
    "is_overflow",
    [False, pytest.param(True, marks=[pytest.mark.breaks_prefix("tool_result"), pytest.mark.extended])],
    ids=["the guard", "the last resort"],
)
def test_a_read_that_is_cut_after_it_was_logged_is_protected(sandbox, is_overflow):
    if is_overflow:
        sandbox.window, sandbox.provider.max_tokens = 1_000_000, 80_000
    paths = [create_source_file(sandbox, f"file_{n}.py", functions=210) for n in range(6)]

    def script():
        yield call_tools(*map(make_read_call, paths))
        yield call_tools(*parse_retrieval_calls((yield from assert_refused(paths[0]))))
        yield from assert_written(paths[0])

    sandbox.start_daemon()
    child = sandbox.run_script(script(), make_plugin_row(firstPass=False))
    assert len(list_replacements(find_log_path(sandbox))) == 6
    assert any("last resort" in line for line in list_warnings(child)) == is_overflow


def test_in_code_mode_a_program_may_write_what_it_computed_but_not_literal_text(sandbox):
    literal, computed = create_source_file(sandbox, "literal.py"), create_source_file(sandbox, "computed.py")
    overwrite = "await tools.write({file_path: 'literal.py', content: 'replaced = True\\n'})"
    transform = (
        "const { lines } = await tools.read({file_path: 'computed.py'})\n"
        "const content = lines.map(l => l.text.toUpperCase()).join('\\n')\n"
        "await tools.write({file_path: 'computed.py', content})"
    )

    def script():
        for path in (literal, computed):
            yield from assert_cut(make_program_call(f"return await tools.read({{file_path: '{path.name}'}})"))
        read_first = make_program_call(f"await tools.read({{file_path: 'literal.py'}}); {overwrite}")
        refusal = yield from assert_refused(literal, read_first)
        yield from script_calls(
            *parse_retrieval_programs(refusal), make_program_call(overwrite), make_program_call(transform)
        )

    sandbox.start_daemon()
    sandbox.run_script(script(), make_plugin_row(**CUT_ALL), CODE_MODE)
    assert literal.read_text() == NEW_TEXT
    assert "COMPUTED_TOTAL_50" in computed.read_text()
