"""A small plugin breaks the prefix in each part, on each real harness."""

import pytest

from cachesafectl.demo.script import call_tools
from tests.audit.sessions import SESSION_FACTORIES, list_breaks
from tests.support.scripts import list_warnings, script_calls

LINE = "It is 10:01."
EXTENDED_NAMES = {"dsh-pi-ai"}


@pytest.mark.breaks_prefix("tool_result", "tools", "system")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.extended] * (name in EXTENDED_NAMES))
        for name in SESSION_FACTORIES
    ],
)
def test_each_break_is_named_across_a_resume_and_a_daemon_restart(name):
    session = SESSION_FACTORIES[name]()
    with session.sandbox as sandbox:
        session.add_editor()
        session.add_cachesafe()
        daemon = sandbox.start_daemon()

        def script():
            for command in ("seq 200", "true", "touch tool_result", "true", "touch tools", "true"):
                yield call_tools(sandbox.make_shell_call(command))

        first_process = session.run_process(script())
        daemon.stop()
        daemon = sandbox.start_daemon()
        (sandbox.project / "system").write_text(LINE)
        second_process = session.run_process(script_calls(), resume=True)

        result_break, tools_break, system_break = breaks = list_breaks(daemon)
        assert [found.part for found in breaks] == ["tool_result", "tools", "system"]
        assert result_break.tool == sandbox.make_shell_call("").tool
        assert tools_break.description.endswith("was moved")
        assert all(found.plugins == ["editor"] and found.rebilled_tokens > 0 for found in breaks)
        warnings = list_warnings(first_process) + list_warnings(second_process)
        assert all(found.describe() in line for found, line in zip(breaks, warnings, strict=True))
        assert f"line {system_break.line} of" in warnings[-1]
        assert warnings[-1].endswith(f'"{LINE}"')
        assert not any(LINE.encode() in path.read_bytes() for path in sandbox.state.glob("ledger*"))
