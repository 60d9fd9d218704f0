"""`status`, `doctor`, `show`, `demo`, and the behaviour that all commands share."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from cachesafe import wire
from cachesafe.stub import Stub
from cachesafectl.logs import past_cuts
from cachesafectl.main import COMMANDS, main
from cachesafed.config import Config
from tests.support.cli import SCRIPTS, run_cli, run_cli_json
from tests.support.harnesses import CHECKOUT
from tests.support.outputs import FIXTURES, cut_text, make_blocks, make_numbered_lines

TRACE_PATH = FIXTURES / "traces/two-bursts-v4.trace.jsonl"
CONTROL_TEXT = "\x1b]0;title\x07\x9b2J\N{RIGHT-TO-LEFT OVERRIDE}"


@pytest.fixture
def stub(sandbox):
    sandbox.start_daemon()
    with Stub(sandbox.environment["CACHESAFE_SOCKET"], timeout_ms=20_000) as stub:
        yield stub


def run_first_pass(stub, text, session="session-abc", call_id="call_1"):
    stub.first_pass(
        wire.FirstPass(session=session, call_id=call_id, tool="bash", arguments={}, content=make_blocks(text))
    )


def run_in_terminal(sandbox, *arguments, **environment):
    reader, terminal = pty.openpty()
    process = subprocess.Popen(
        [SCRIPTS / "cachesafectl", *arguments], env=sandbox.environment | environment, stdout=terminal
    )
    os.close(terminal)
    output = b""
    with open(reader, "rb", buffering=0) as stream, suppress(OSError):  # Linux signals EOF on a pty with EIO.
        while chunk := stream.read(65536):
            output += chunk
    assert process.wait() == 0
    return output


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_and_is_in_the_manual(sandbox, name):
    assert f"cachesafectl {name}" in run_cli(sandbox, name, "--help").stdout.partition("Example:")[2]
    manual = "".join((CHECKOUT / f"docs/{page}.md").read_text() for page in ("cli", "savings"))
    options = [
        option
        for parameter in main.get_command(None, name).params
        for option in parameter.opts
        if option[0] == "-"
    ]
    assert [word for word in (f"cachesafectl {name}", *options) if word not in manual] == []


def test_every_config_key_and_parameter_is_in_the_manual():
    configuration, protocol = (
        (CHECKOUT / f"docs/{page}.md").read_text() for page in ("configuration", "protocol")
    )
    assert [key for key in Config.__struct_encode_fields__ if f"`{key}`" not in configuration] == []
    structs = [struct for struct in vars(wire).values() if hasattr(struct, "__struct_fields__")]
    assert [
        field
        for struct in structs
        for field in struct.__struct_fields__
        if not re.search(rf"\b{field}\b", protocol)
    ] == []


def test_the_notice_in_the_manual_matches_the_generated_one():
    notice = cut_text(make_numbered_lines(600), time=1_798_889_825_000).partition("]\n")[0]
    assert notice in (CHECKOUT / "docs/what-the-model-sees.md").read_text()


def test_status_shows_each_sessions_watermark(sandbox, stub):
    events = [
        wire.Event(seq, event_type)
        for seq, event_type in enumerate(["step/start", "assistant/message", "tool/result"])
    ]
    stub.record(wire.Record(session="session-abc", events=events, project="/home/dev/shop"))
    (session,) = run_cli_json(sandbox, "status")["sessions"]
    assert (session["head"], session["delivered_watermark"], session["fresh_results"]) == (2, 1, 1)
    assert re.search(r"session-abc +dsh +shop +\d+s ago +- +2 +1 +1 ", run_cli(sandbox, "status").stdout)
    assert re.search(r"delivered watermark +1\n", run_cli(sandbox, "status", "session-a").stdout)
    assert run_cli(sandbox, "show", "last").stdout == "Nothing was cut in session-abc.\n"
    assert "no session other" in run_cli(sandbox, "status", "other", status=1).stderr


def test_show_last_skips_later_sessions_without_a_cut(sandbox, stub):
    run_first_pass(stub, make_numbered_lines(600))
    stub.record(wire.Record(session="subagent", events=[wire.Event(0, "step/start")]))
    session, cuts = past_cuts.list_cuts(sandbox.state, "last")
    assert (session, len(cuts)) == ("session-abc", 1)


def test_status_without_a_daemon_fails_and_suggests_install(sandbox):
    result = run_cli(sandbox, "status", "--json", status=1)
    assert result.stdout == ""
    assert "cachesafectl install" in result.stderr


def test_control_characters_never_reach_the_terminal(sandbox, stub):
    stub.record(wire.Record(session=CONTROL_TEXT, events=[wire.Event(0, "a")], project=CONTROL_TEXT))
    run_first_pass(stub, make_numbered_lines(600, CONTROL_TEXT), call_id=CONTROL_TEXT)
    for arguments in (
        ["status"],
        ["status", "--json"],
        ["show", "session-abc"],
        ["show", "session-abc", CONTROL_TEXT],
    ):
        output = run_in_terminal(sandbox, *arguments, NO_COLOR="1").decode()
        assert "title" in output
        assert output.replace("\r\n", "").isprintable()


def test_colour_is_used_only_on_a_terminal(sandbox):
    assert b"\x1b[" in run_in_terminal(sandbox, "report", TRACE_PATH)
    assert "\x1b" not in run_cli(sandbox, "report", TRACE_PATH).stdout


def test_a_closed_pipe_prints_no_error(sandbox):
    pipeline = f"{SCRIPTS}/cachesafectl trace {TRACE_PATH} | head -c 1"
    assert subprocess.run(pipeline, shell=True, env=sandbox.environment, capture_output=True).stderr == b""


def test_show_lists_cuts_and_prints_an_original_exactly(sandbox, stub):
    first, second = (make_numbered_lines(600, label) for label in ("first\x1b[1m", "second"))
    run_first_pass(stub, first)
    assert run_cli(sandbox, "show", "session-a", "call_1").stdout == first
    run_first_pass(stub, second)
    assert "matches 2 originals" in run_cli(sandbox, "show", "session-abc", "call_1", status=1).stderr
    name = run_cli(sandbox, "show", "session-abc").stdout.split()[-1]
    assert run_cli(sandbox, "show", "session-abc", name[:8]).stdout == second
    assert "no cut of the call" in run_cli(sandbox, "show", "session-abc", "call_9", status=1).stderr


def test_doctor_passes_a_valid_installation_and_prints_a_fix_for_each_failure(sandbox):
    subprocess.run(
        [sandbox.executable, "--profile", "sdk", "--dump-config"],
        env=sandbox.environment,
        check=True,
        capture_output=True,
    )
    assert "no cachesafe row" in run_cli(sandbox, "doctor", status=1).stdout
    run_cli(sandbox, "install", "--no-service")
    assert "FAIL  daemon" in run_cli(sandbox, "doctor", status=1).stdout
    sandbox.start_daemon()
    assert "profile sdk: loads cachesafe" in run_cli(sandbox, "doctor").stdout
    sandbox.state.chmod(0o755)
    (sandbox.home / "cachesafe/guard.mjs").write_text("// an older version\n")
    with (sandbox.home / "cordis.patch.yml").open("a") as patch:
        patch.write(
            "- id: cachesafe\n  config: {headChars: -1}\n"
            "- insert: [{id: rival, name: dsh-cache-safe-tool-result}]\n"
        )
    failures = re.findall(r"^FAIL +(.*)\n +fix: .+", run_cli(sandbox, "doctor", status=1).stdout, re.M)
    expected = ("mode 0755", "out of date", "headChars (-1)", "another pruner")
    assert [text in failure for text, failure in zip(expected, failures, strict=True)] == [True] * 4


def test_demo_prints_both_costs_and_writes_no_user_file(sandbox):
    output = run_cli(sandbox, "demo").stdout
    assert re.search(r"modules fixed +10 +10\n", output)
    assert re.search(r"delivered results rewritten +[1-9]\d* +0\n", output)
    assert re.search(r"rewrites refused +0 +[1-9]", output)
    assert [path for path in sandbox.root.rglob("*") if path.is_file()] == []


@pytest.mark.extended
def test_demo_fails_on_a_harness_that_the_plugin_cannot_guard(sandbox):
    patch, wrapper = sandbox.root / "unguard.yml", sandbox.root / "bin/dsh"
    patch.write_text("- {id: cachesafe, disabled: true}\n")
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {sandbox.executable} "$@" --patch {patch}\n')
    wrapper.chmod(0o755)
    assert "NOT guarded" in run_cli(sandbox, "demo", status=1).stderr
