"""Overwrite protection, with real commands on real files."""

import json
import re
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from cachesafed.rules import overwrite
from tests.support.in_process import InProcessDaemon
from tests.support.notices import parse_original_path
from tests.support.outputs import make_numbered_lines
from tests.support.scripts import create_source_file
from tests.support.simulated_agent import SimulatedAgent

REFUSAL = "cachesafe refused to overwrite"
WARNING = "that you have not seen, because your earlier view"


@pytest.fixture
def agent(daemon, tmp_path):
    """An agent whose project has app.py, with 1,000 lines, and build.log."""
    project = tmp_path / "project"
    (project / "sub").mkdir(parents=True)
    create_source_file(SimpleNamespace(project=project), functions=200)
    (project / "build.log").write_text(make_numbered_lines(500))
    return SimulatedAgent(daemon, project)


@pytest.fixture
def app(agent):
    """The path of app.py, after a cut read of it."""
    assert "[INCOMPLETE" in agent.read_file("app.py")
    return agent.project / "app.py"


def assert_write_refused(agent, path="app.py", **options):
    before = (agent.project / path).read_bytes()
    refusal = agent.write_file(path, **options)
    assert REFUSAL in refusal
    assert (agent.project / path).read_bytes() == before
    return refusal


def assert_write_allowed(agent, path="app.py", content="replaced = True\n"):
    assert agent.write_file(path, content) == ""
    assert (agent.project / path).read_text() == content


@pytest.mark.parametrize(
    "command",
    [
        "cat > app.py <<END\nx\nEND",
        "LC_ALL=C cat > app.py <<END\nx\nEND",
        "/bin/cat <<'END' > app.py\nx\nEND",
        "if cat > app.py <<END\nx\nEND\nthen echo done; fi",
        "{ echo a; echo b; } > app.py",
        "( echo a; echo b ) > app.py",
        "(cd sub && ls); cat > app.py <<< x",
        "cd sub; cd -; echo x > app.py",
        "pushd sub; echo x > ../app.py",
        "echo x > $PWD/app.py",
        "bash -c 'echo x > app.py'",
        "printf x | tee other app.py",
        ": > app.py",
    ],
)
def test_shell_write_of_literal_text_is_refused(agent, app, command):
    before = app.read_text()
    assert REFUSAL in agent.run_command(command)
    assert app.read_text() == before


@pytest.mark.parametrize(
    "command",
    [
        "echo x >> app.py",
        "echo 'x > app.py' > other",
        "cat > run.sh <<END\necho x > app.py\nEND",
        "touch app.py",
        "sed -i '1i import os' app.py",
        "sed -i 's/order/sale/g' app.py",
        "mkfifo pipe; (cat pipe &); echo x > pipe",
    ],
)
def test_a_command_that_loses_no_line_is_neither_refused_nor_flagged(agent, app, command):
    assert "cachesafe" not in agent.run_command(command)


@pytest.mark.parametrize(
    "command",
    [
        "python3 - <<END\nopen('app.py', 'w').write('x')\nEND",
        "echo x > tmp && mv tmp app.py",
        "echo 'seq 3 > app.py' > run.sh; sh run.sh",
        "sed -i 100,900d app.py",
        "rm app.py",
    ],
)
def test_unrecognised_overwrite_is_reported_once_with_retrieval_call(agent, command):
    app = agent.project / "app.py"
    before, cut = app.read_text(), agent.read_file("app.py")
    warning = agent.run_command(command)
    remaining = {"", *(app.read_text().splitlines() if app.exists() else [])}
    numbered = enumerate(before.splitlines(), 1)
    lost = [line for number, line in numbered if line not in remaining and f"\n{number}: {line}\n" not in cut]
    assert f'"{app}" no longer has {len(lost):,} lines {WARNING}' in warning
    recovered = "".join(agent.follow_retrieval_calls(warning))
    assert [line for line in lost if line not in recovered] == []
    assert agent.run_command("true") == ""


def test_a_result_that_is_cut_has_the_warning_in_its_notice(agent, app):
    cut = agent.run_command("seq 3 > app.py; cat build.log")
    assert cut.startswith("[INCOMPLETE")
    assert cut.count(WARNING) == 1
    assert len(cut) <= 8192


def test_a_change_between_steps_is_not_attributed_to_a_call(agent, app):
    app.write_text("edited = 'by the user'\n")
    assert agent.run_command("true") == ""


def test_restored_lines_are_protected_again(agent, app):
    agent.run_command("cp app.py stash; seq 3 > app.py")
    agent.run_command("cp stash app.py")
    assert_write_refused(agent)


def test_a_renamed_file_stays_protected_without_a_warning(agent, app):
    assert agent.run_command("mv app.py sub/new.py") == ""
    assert_write_refused(agent, "sub/new.py")


@pytest.mark.parametrize("name", ["./sub/../app.py", "link.py"])
def test_path_alias_is_refused(agent, app, name):
    (agent.project / "link.py").symlink_to(app)
    assert_write_refused(agent, name)


@pytest.mark.parametrize(
    ("tool", "arguments", "is_refused"),
    [
        ("write_file", {"path": "app.py", "content": "x"}, True),
        ("mcp__files__write_file", {"path": "app.py", "content": "x"}, True),
        ("mcp__files__write_file", {"path": "app.py", "content": "x", "mode": "append"}, False),
        ("apply_patch", {"patchText": "*** Begin Patch\n*** Add File: app.py\n+x\n*** End Patch"}, True),
        ("apply_patch", {"patchText": "*** Delete File: app.py\n*** Add File: app.py\n+x"}, True),
        ("patch", {"patchText": "*** Update File: old.py\n*** Move to: app.py\n@@\n-a\n+b"}, True),
        ("apply_patch", {"patchText": "*** Update File: app.py\n@@\n-a\n+b"}, False),
        ("write", {"file_path": "a\0b", "content": 7}, False),
        ("write", None, False),
    ],
)
def test_write_tools_and_patches_are_checked(agent, app, tool, arguments, is_refused):
    assert (REFUSAL in agent.call_tool(tool, arguments, str)) == is_refused


def test_a_write_that_keeps_every_unseen_line_is_allowed(agent, app):
    assert_write_allowed(agent, content=f"import os\n{app.read_text()}")


def test_the_refusal_narrows_as_lines_are_read(agent, app):
    def get_range(refusal):
        return tuple(map(int, re.search(r"lines (\d+)-(\d+)", refusal).groups()))

    first, last = get_range(assert_write_refused(agent))
    agent.read_file("app.py", offset=500)
    refusal = assert_write_refused(agent)
    assert get_range(refusal)[0] == first < get_range(refusal)[1] < 500 < last
    agent.follow_retrieval_calls(refusal)
    assert_write_allowed(agent)


def test_a_read_in_the_same_step_as_the_write_does_not_count(agent, app):
    agent.read_file("app.py", offset=2)
    assert_write_refused(agent, same_step=True)
    assert_write_allowed(agent)


def test_retrieval_call_clears_refusal(agent):
    agent.follow_retrieval_calls(agent.read_file("app.py"))
    assert_write_allowed(agent)


@pytest.mark.parametrize(
    "edit", ["{ seq 300; cat app.py; } > tmp; mv tmp app.py", "sed -i 's/_/__/g; s/order/sale/g' app.py"]
)
def test_unseen_lines_that_an_edit_moved_or_changed_stay_protected(agent, app, edit):
    agent.run_command(edit)
    agent.follow_retrieval_calls(assert_write_refused(agent))
    assert_write_allowed(agent)


def test_reading_a_copy_does_not_clear_the_refusal(agent, app):
    agent.run_command("cp app.py copy.py")
    agent.read_file("copy.py", offset=2)
    assert_write_refused(agent)


@pytest.mark.parametrize(
    "command",
    [
        "cat app.py",
        "cat -n app.py",
        "head -n 300 app.py",
        "cat app.py | head -2000",
        "sed -n '1,1200p' app.py",
        "nl -ba app.py | sed -n 1,2000p",
        "tail -n +1 ./app.py",
        "grep -n '' app.py",
        "cd sub && cat ../app.py",
        "for f in app; do cat $f.py; done",
        "cat *.py build.log",
        "cat {app.py,build.log}",
        "find . -name 'a?[op].py' | xargs cat",
    ],
)
def test_a_cut_command_that_printed_the_file_protects_it_until_the_original_is_read(agent, command):
    cut = agent.run_command(command)
    refusal = assert_write_refused(agent)
    assert str(parse_original_path(cut)) in refusal
    agent.follow_retrieval_calls(refusal)
    assert_write_allowed(agent)


@pytest.mark.parametrize("command", ["grep -n return app.py", "wc app.py; cat build.log", "cat *.log"])
def test_cut_command_that_did_not_print_file_does_not_protect_it(agent, command):
    assert "[INCOMPLETE" in agent.run_command(command)
    assert_write_allowed(agent)


@pytest.mark.parametrize(
    "text", ["".join(f"{n} = '{'é' * 2500}'\n" for n in range(30)), json.dumps(list(range(5000)))], ids=len
)
def test_byte_pages_of_long_lines_clear_the_refusal(agent, text):
    (agent.project / "app.py").write_text(text)
    cut = agent.run_command("cat app.py")
    assert_write_refused(agent)
    agent.follow_retrieval_calls(cut)
    assert_write_allowed(agent)


def test_refusal_after_filtered_result_references_only_filtered_text(agent):
    agent.run_command("cat app.py", lambda text: text.replace("rate_1", "[redacted]"))
    assert "rate_1" not in "".join(agent.follow_retrieval_calls(assert_write_refused(agent)))
    assert_write_allowed(agent)


@pytest.mark.parametrize("is_shell", [False, True])
def test_the_stock_cut_is_protected_too(agent, is_shell):
    agent.config = {"cut": "stock"}
    assert "middle pruned" in (agent.run_command("cat app.py") if is_shell else agent.read_file("app.py"))
    agent.follow_retrieval_calls(assert_write_refused(agent))
    assert_write_allowed(agent)


@pytest.mark.parametrize("is_shell", [False, True])
def test_lines_that_the_model_wrote_are_not_unseen(agent, is_shell):
    text = (agent.project / "app.py").read_text()
    if is_shell:
        agent.run_command(f"cat > new.py <<'END'\n{text}END")
    else:
        agent.write_file("new.py", text)
    assert "[INCOMPLETE" in agent.read_file("new.py")
    assert_write_allowed(agent, "new.py")


@pytest.mark.parametrize("has_summary", [False, True])
def test_lines_that_were_shown_earlier_are_unseen_only_after_a_summary(agent, has_summary):
    agent.run_command("seq 9000 9040 > app.py; cat app.py")
    agent.events += ["compaction/summary"] * has_summary
    assert "[INCOMPLETE" in agent.run_command("cat build.log app.py build.log")
    assert (REFUSAL in agent.write_file("app.py")) == has_summary


@pytest.mark.parametrize(
    ("command", "name"),
    [("seq 90000 > results", "results"), ("echo 'seq 90000 > run.log' > run.sh; sh run.sh", "run.log")],
)
def test_a_log_that_the_sessions_own_command_wrote_may_be_reset(agent, command, name):
    agent.run_command(command)
    assert "[INCOMPLETE" in agent.run_command(f"cat {name}")
    assert agent.run_command(f": > {name}") == ""


def test_a_log_from_before_the_session_is_protected(agent):
    agent.run_command("cat build.log")
    assert REFUSAL in agent.run_command(": > build.log")


def test_protection_persists_after_summary_and_daemon_restart(agent, app):
    agent.events.append("compaction/summary")
    assert_write_refused(agent)
    agent.daemon = InProcessDaemon(agent.daemon.state)
    assert_write_refused(agent)
    assert WARNING in agent.run_command("seq 3 > app.py")


def test_a_fork_inherits_the_state_at_its_fork_point(agent, app):
    agent.read_file("app.py", offset=2)
    early, late, unrelated = (SimulatedAgent(agent.daemon, agent.project, name) for name in "abc")
    early.events, late.events = agent.events[:1], agent.events[:2]
    before = app.read_text()
    assert_write_refused(early)
    for other in (late, unrelated):
        assert_write_allowed(other)
        app.write_text(before)


def test_unapplied_cut_does_not_protect_file(agent, app):
    agent.events[-1] |= {"chars": 10**6, "time": 2**46}
    assert_write_allowed(agent)


def test_a_file_that_the_released_version_cut_is_protected_after_the_migration(agent, app):
    agent.daemon.record(*agent.events, project=str(agent.project))
    agent.daemon.ledger.close()
    with closing(sqlite3.connect(agent.daemon.ledger.path)) as sql:
        sql.executescript("DROP TABLE line_events; DELETE FROM _sqlite_migrations WHERE name = 'line_events'")
    agent.daemon = InProcessDaemon(agent.daemon.state)
    agent.follow_retrieval_calls(assert_write_refused(agent))
    assert_write_allowed(agent)


def test_a_stock_cut_that_carries_a_warning_protects_its_own_file(agent, app):
    agent.config = {"cut": "stock"}
    create_source_file(SimpleNamespace(project=agent.project), "other.py", functions=200)
    assert WARNING in agent.run_command("seq 3 > app.py; cat other.py")
    assert_write_refused(agent, "other.py")


@pytest.mark.parametrize(("stock_chars", "is_refused"), [(None, False), (9000, True)])
def test_a_late_cut_clears_the_lines_of_its_result_unless_the_harness_truncates_it(
    agent, app, stock_chars, is_refused
):
    call = {"arguments": {"command": "cat app.py"}, "cwd": str(agent.project), "stock_chars": stock_chars}
    admission = agent.daemon.first_pass(app.read_text(), **call, deadline=1, config=agent.config)
    assert admission["reason"] == "unavailable"
    assert (REFUSAL in agent.write_file("app.py")) == is_refused


@pytest.mark.parametrize("numbers", [(), (1,), (200,), (64, 65), (3, 100, 137), (1, 200)])
def test_span_has_the_first_and_last_selected_line_numbers(numbers):
    lines = [f"{number}: text {number}" for number in range(1, 201)]
    line_hashes = overwrite.hash_lines("\n".join(lines))
    selected = {line_hashes[number - 1] for number in numbers}
    expected = (numbers[0], numbers[-1]) if numbers else None
    assert (
        overwrite.find_line_span(lines, selected)
        == overwrite.find_hash_span(line_hashes, selected)
        == expected
    )


def test_refusal_has_the_line_numbers_of_a_file_that_changed_within_the_step(agent, app, daemon):
    def get_first_unseen_line():
        call = {"session": "s", "call_id": "w", "step": 99, "cwd": str(agent.project), "tool": "write"}
        verdict = daemon.call("check_call", **call, arguments={"file_path": "app.py", "content": ""})
        return int(re.search(r"lines (\d+)-", verdict["refusal"])[1])

    first_line = get_first_unseen_line()
    app.write_text("# new\n" * 3 + app.read_text())
    assert get_first_unseen_line() == first_line + 3
