"""One installation, and one session, on both major versions of OpenCode."""

import pytest

from cachesafectl.demo.script import call_tools
from tests.support.cli import run_cli, run_cli_json
from tests.support.drop_ins import create_failing_log
from tests.support.notices import parse_retrieval_calls
from tests.support.scripts import create_source_file, list_warnings


def test_a_session_continues_after_an_upgrade_with_no_reinstall(opencode):
    sandbox, bill, cuts = opencode, opencode.provider.bill, []
    sandbox.window = sandbox.provider.max_tokens = 64_000
    run_cli(sandbox, "install", "--harness", "opencode", "--no-service")
    sandbox.start_daemon()
    path, log = create_source_file(sandbox, functions=200), create_failing_log(sandbox)

    def run_until_summary():
        summary_count = bill.summary_count
        while bill.summary_count == summary_count:
            yield call_tools(sandbox.make_shell_call("true"), text="Hm. " * 8000)

    def script_version_1():
        yield call_tools(sandbox.make_read_call(path))
        yield from run_until_summary()
        cuts.extend((yield call_tools(sandbox.make_shell_call(f"grep -C 400 ERROR {log}"))))

    def script_version_2():
        assert "cachesafe refused" in (yield call_tools(sandbox.make_write_call(path, "x")))[0]
        assert "test_build.log_2600 " in "".join((yield call_tools(*version_1_read_backs)))
        cuts.extend((yield call_tools(sandbox.make_shell_call("cat build.log"))))
        assert "read path=" in cuts[1]
        yield from run_until_summary()

    sandbox.run_script(script_version_1())
    version_1_read_backs = parse_retrieval_calls(cuts[0], sandbox.make_read_call, sandbox.make_shell_call)
    sandbox.upgrade()
    assert list_warnings(sandbox.run_script(script_version_2(), resume=True)) == []
    assert (bill.summary_count, bill.rewritten_call_ids) == (2, set())

    (status,) = run_cli_json(sandbox, "status")["sessions"]
    assert (status["harness"], status["cuts"], status["read_backs"]) == ("opencode", 3, 1)
    (report,) = run_cli_json(sandbox, "report")["sessions"]
    assert (report["cached_tokens"], report["uncached_tokens"]) == (bill.cached_tokens, bill.uncached_tokens)
    assert report["results_cut"] == 3
    (saving,) = run_cli_json(sandbox, "savings", "--price", "scripted=0.02,1,2")["sessions"]
    assert (saving["harness"], saving["ran_with_cachesafe"]) == ("opencode", True)
    # Version 1 can still resume the session from its own rows.
    sandbox.delete_session(status["session"])
    assert "Freed 0 sessions and 0 originals" in run_cli(sandbox, "gc").stdout


@pytest.mark.extended
def test_doctor_reports_a_disabled_plugin_and_the_warnings_on_version_2(opencode2):
    sandbox = opencode2
    sandbox.settings["plugins"] = ["-cachesafe"]
    sandbox.prepare_command()
    run_cli(sandbox, "install", "--harness", "opencode", "--no-service")
    sandbox.add_file(sandbox.root / ".local/share/opencode/log/cachesafe.log", "cachesafe: no daemon\n")
    output = run_cli(sandbox, "doctor", status=1).stdout
    assert "FAIL  load: OpenCode does not load the plugin: its config or a policy disables it" in output
    assert "it logged: no daemon" in output


@pytest.mark.extended
@pytest.mark.parametrize(
    ("version", "variable"), [("opencode", "OPENCODE_PURE"), ("opencode2", "OPENCODE_CONFIG_DIR")]
)
def test_doctor_names_the_variable_that_disables_the_plugin(request, version, variable):
    sandbox = request.getfixturevalue(version)
    sandbox.prepare_command()
    run_cli(sandbox, "install", "--harness", "opencode", "--no-service")
    settings = sandbox.add_file(
        sandbox.root / "other/opencode.json", (sandbox.home / "opencode.json").read_text()
    )
    sandbox.environment[variable] = "1" if version == "opencode" else str(settings.parent)
    assert f"does not load the plugin: {variable}" in run_cli(sandbox, "doctor", status=1).stdout


def test_install_replaces_the_flat_layout_of_the_first_release(opencode):
    old_names = ("index", "first-pass", "history", "tools", "shared/drop-in")
    for name in old_names:
        opencode.add_file(f"plugins/cachesafe/{name}.mjs", "// old\n")
    opencode.add_file("plugins/cachesafe.js", "export { cachesafe } from './cachesafe/index.mjs'\n")
    run_cli(opencode, "install", "--harness", "opencode", "--no-service")
    files = {path: path.read_bytes() for path in opencode.home.rglob("*") if path.is_file()}
    del files[opencode.home / "plugins/cachesafe/installed-files.txt"]
    assert files == opencode.harness.read_plugin_files(opencode.home)
