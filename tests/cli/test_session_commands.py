"""Inspecting and controlling cachesafe: `status`, `show`, `cut`, `pause` and `resume`."""

import re
import subprocess

import pytest

from cachesafectl.demo.script import call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_read_call, make_shell_call
from tests.support.cli import SCRIPTS, run_cli, run_cli_json
from tests.support.outputs import make_numbered_lines, make_source_code
from tests.support.scripts import create_large_file, make_large_output_call, script_calls


def test_status_is_ready_after_install_and_leaves_no_daemon_running(sandbox):
    run_cli(sandbox, "install")
    assert run_cli(sandbox, "status").stdout.startswith("cachesafe is ready.")
    assert run_cli_json(sandbox, "status")["sessions"] == []
    assert not list(sandbox.root.rglob("*.sock"))


def test_pause_and_resume_take_effect_in_a_running_session(sandbox):
    results, statuses = [], []

    def script():
        for command in ("pause", "resume"):
            run_cli(sandbox, command)
            results.extend((yield call_tools(make_large_output_call(sandbox))))
            statuses.append(run_cli(sandbox, "status").stdout)

    sandbox.start_daemon()
    sandbox.run_script(script(), make_plugin_row())
    assert [result.startswith("[INCOMPLETE") for result in results] == [False, True]
    assert statuses[0].startswith("cachesafe is paused: the guard is on")
    assert re.match(
        r"cachesafe is working\.\nSo far: 1 cut, 0 read-backs, and about [\d,]+ tokens", statuses[1]
    )
    assert re.search(r"State: [\d.]+ MB in ", statuses[1])


def test_status_reports_added_tokens_when_read_backs_exceed_the_cuts(sandbox):
    def script():
        (cut,) = yield call_tools(make_large_output_call(sandbox))
        original = re.search(r'Saved original: "(.+)"', cut)[1]
        for _ in range(2):
            yield call_tools(make_read_call(original))

    sandbox.start_daemon()
    sandbox.run_script(script(), make_plugin_row())
    assert re.search(r"about [\d,]+ tokens added to the context", run_cli(sandbox, "status").stdout)


def test_show_lists_each_command_or_path_and_prints_the_sent_text(sandbox):
    results, command, path = [], f"cat {create_large_file(sandbox).name} # 汉字", create_large_file(sandbox)
    daemon = sandbox.start_daemon()
    sandbox.run_script(
        script_calls(make_shell_call(command), make_read_call(path), into=results), make_plugin_row()
    )
    daemon.stop()
    listing = run_cli(sandbox, "show", "scripted").stdout
    assert command in listing
    assert path.name in listing
    assert [run_cli(sandbox, "show", "scripted", f"call_{n}", "--seen").stdout for n in (1, 2)] == results


@pytest.mark.extended
def test_saved_chars_is_relative_to_the_stock_result(sandbox):
    stock_results, cut_results, call = [], [], make_large_output_call(sandbox, 62_000)
    sandbox.run_script(script_calls(call, into=stock_results), session="stock")
    daemon = sandbox.start_daemon()
    sandbox.run_script(script_calls(call, into=cut_results), make_plugin_row())
    assert (
        0.95
        < daemon.fetch_status().sessions[0].saved_chars / (len(stock_results[0]) - len(cut_results[0]))
        <= 1
    )


def test_cut_applies_the_user_config_prints_the_reason_and_stores_nothing(sandbox):
    (sandbox.project / "app.py").write_text(make_source_code(20_000))
    uncut = run_cli(sandbox, "cut", "app.py")
    assert (uncut.stdout, "it is a document" in uncut.stderr) == (make_source_code(20_000), True)
    assert (
        "<content>\n[INCOMPLETE" in run_cli(sandbox, "cut", "app.py", "--room", "0", "--tool", "read").stdout
    )
    repeat = run_cli(sandbox, "cut", "app.py", "--after", "app.py")
    assert (repeat.stdout.startswith("[REPEATED"), "it is a repeat" in repeat.stderr) == (True, True)
    (sandbox.home / "cordis.patch.yml").write_text(
        "- insert: [{id: cachesafe, name: x, config: {thresholdChars: 3000}}]"
    )
    piped = subprocess.run(
        [SCRIPTS / "cachesafectl", "cut"],
        input=b"\xff" + make_numbered_lines(100).encode(),
        env=sandbox.environment,
        capture_output=True,
    )
    assert piped.stdout.startswith(b"[INCOMPLETE")
    assert b"it is output over thresholdChars" in piped.stderr
    assert not sandbox.state.exists()
    assert "No such file" in run_cli(sandbox, "cut", "missing.log", status=2).stderr


def test_doctor_reports_unknown_tool_names(sandbox):
    run_cli(sandbox, "install")
    with (sandbox.home / "cordis.patch.yml").open("a") as patch:
        patch.write("- id: cachesafe\n  config: {tools: {Read: {}, grep: {}}, neverCut: [web_*, jira_*]}\n")
    findings = re.findall(
        r"^(\w+) +config: .* the tool (\S+),.*\n +fix: (.*)",
        run_cli(sandbox, "doctor", status=1).stdout,
        re.M,
    )
    assert findings == [
        ("FAIL", "Read", "did you mean read?"),
        ("note", "jira_*", "remove it, unless a plugin will add that tool"),
    ]
