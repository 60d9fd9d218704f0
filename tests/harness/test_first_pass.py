import json
import re
from pathlib import Path

import pytest

from cachesafectl.demo.script import Call, Reply, call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_read_call, make_shell_call
from tests.support.harnesses import (
    IN_HARNESS_MODULE,
    find_log_path,
    get_result_text,
    list_replacements,
    read_events,
)
from tests.support.notices import (
    parse_missing_range,
    parse_numbered_lines,
    parse_original_path,
    parse_retrieval_calls,
)
from tests.support.outputs import make_blocks, make_numbered_lines
from tests.support.scripts import create_large_file, make_large_output_call, script_calls


def run_steps(sandbox, *steps, rows=(), **options):
    results = []
    sandbox.start_daemon()
    sandbox.run_script(script_calls(*steps, into=results), make_plugin_row(), *rows, **options)
    return results


def cut_and_read_back(call, into):
    """Make `call` and its notice's read-back calls. Append (cut, read-back results) to `into`."""
    (cut,) = yield call_tools(call)
    into.append((cut, (yield call_tools(*parse_retrieval_calls(cut)))))


def create_file(sandbox, name, text):
    (sandbox.project / name).write_bytes(text.encode())
    return sandbox.project / name


def test_a_large_result_enters_the_log_once_and_already_cut(any_sandbox):
    (cut,) = run_steps(any_sandbox, make_large_output_call(any_sandbox, 50_000))
    result_events = [
        event for event in read_events(find_log_path(any_sandbox)) if event["type"] == "tool/result"
    ]
    assert [get_result_text(event) for event in result_events] == [cut]
    assert list_replacements(find_log_path(any_sandbox)) == []
    assert len(cut) <= 8192
    assert len(parse_original_path(cut).read_text()) == 50_000


def test_one_uncut_read_back_shows_line_517_of_845(any_sandbox):
    lines = [f"setting_{n} = {n * 7919 % 10007}  # one of many ordinary values" for n in range(1, 846)]
    lines[516] = "setting_517 = 31337  # one of many ordinary values"
    read_backs = []
    any_sandbox.start_daemon()
    any_sandbox.run_script(
        cut_and_read_back(
            make_read_call(create_file(any_sandbox, "settings.py", "\n".join(lines))), read_backs
        ),
        make_plugin_row(),
    )
    ((cut, (read_back,)),) = read_backs
    assert cut.split("<content>\n")[1].startswith("[INCOMPLETE")
    assert "[INCOMPLETE" not in read_back
    assert parse_numbered_lines(read_back)[517] == lines[516]


EDGE_CASE_TEXTS = {
    "crlf.txt": make_numbered_lines(600).replace("\n", "\r\n"),
    "tabs and 汉字.txt": "".join(f"\t第{n}行\t没有什么可看的内容\f\N{LINE SEPARATOR}😀\n" for n in range(700))
    + "no final newline",
    "late NUL.txt": make_numbered_lines(300) + "a\0b\n" + make_numbered_lines(300),
    "many reads.txt": "".join(f"{n}\n" for n in range(9000)),
}


def test_line_numbers_match_the_read_tool_even_with_the_daemon_down(any_sandbox):
    sandbox = any_sandbox
    sandbox.environment["CACHESAFE_STATE_DIR"] = str(sandbox.root / 'it\'s "$(touch x)"\nstate')
    daemon, cuts, pages = sandbox.start_daemon(), [], []

    def script():
        yield from script_calls(
            *(
                make_shell_call(f"cat '{create_file(sandbox, *file).name}'")
                for file in EDGE_CASE_TEXTS.items()
            ),
            into=cuts,
        )
        daemon.kill()
        for cut in cuts:
            pages.append((yield call_tools(*parse_retrieval_calls(cut))))

    sandbox.run_script(script(), make_plugin_row())
    assert len(pages[-1]) > 1
    for text, cut, retrieved in zip(EDGE_CASE_TEXTS.values(), cuts, pages, strict=True):
        _, first, last = parse_missing_range(cut)
        lines, actual_lines = (
            text.replace("\r\n", "\n").split("\n"),
            parse_numbered_lines("\n".join(retrieved)),
        )
        assert [actual_lines[number] for number in range(first, last + 1)] == lines[first - 1 : last]


def test_the_read_back_command_returns_the_omitted_characters(sandbox):
    sandbox.environment["CACHESAFE_STATE_DIR"] = str(sandbox.root / 'it\'s "$(touch x)"\n`touch x`')
    text = json.dumps([{"id": n, "name": f"naïve 😀 {n}"} for n in range(700)], ensure_ascii=False)
    read_backs = []
    sandbox.start_daemon()
    sandbox.run_script(
        cut_and_read_back(make_shell_call(f"cat {create_file(sandbox, 'a.json', text)}"), read_backs),
        make_plugin_row(),
    )
    ((cut, (retrieved,)),) = read_backs
    _, first, last = parse_missing_range(cut)
    assert retrieved == text[first - 1 : last]
    assert not (sandbox.project / "x").exists()


def test_an_agent_with_only_a_shell_can_follow_the_notice(sandbox):
    sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row(wholeChars=0), profile="web")
    harness.open_session("s", preset="minimal")
    path, read_backs = create_large_file(sandbox, 15_000), []
    harness.run_turn("s", cut_and_read_back(Call("bash", {"command": f"cat {path}"}), read_backs))
    ((cut, retrieved),) = read_backs
    assert all(line in cut or line in "".join(retrieved) for line in path.read_text().splitlines())


def test_a_file_with_special_characters_in_its_name_is_read_back(sandbox):
    path, read_backs = create_file(sandbox, 'a "b" $(c)\n<d>.txt', make_numbered_lines(600)), []
    sandbox.start_daemon()
    sandbox.run_script(cut_and_read_back(make_read_call(path), read_backs), make_plugin_row())
    assert parse_numbered_lines(read_backs[0][1][0])[300].startswith("row 300 ")


@pytest.mark.parametrize(
    "is_loaded_late",
    [False, pytest.param(True, marks=pytest.mark.extended)],
    ids=["loaded at startup", "loaded late"],
)
def test_truncated_grep_and_bash_results_keep_the_path_of_their_full_output(any_sandbox, is_loaded_late):
    sandbox, results = any_sandbox, []
    create_file(sandbox, "many.txt", make_numbered_lines(3000))
    sandbox.start_daemon()
    harness = sandbox.start_harness(*([] if is_loaded_late else [make_plugin_row()]))
    if is_loaded_late:
        harness.call_export(IN_HARNESS_MODULE, "loadPlugin")
    harness.open_session("s")
    large_output_call = make_shell_call("cat many.txt; cat many.txt >&2; exit 7")
    harness.run_turn("s", script_calls(Call("grep", {"pattern": "nothing"}), large_output_call, into=results))
    grep_result, shell_result = results
    assert all(result.startswith("[INCOMPLETE") and "truncation note" in result for result in results)
    assert "row 3000 " in Path(re.search(r"Full grep result stored at: (\S+)\. ", grep_result)[1]).read_text()
    stream_paths = re.findall(r"full output: (\S+)\]", shell_result)
    assert [Path(path).read_text() for path in stream_paths] == [make_numbered_lines(3000)] * 2
    assert shell_result.endswith("\n[exit code: 7]")


def test_skills_subagent_reports_and_user_answers_are_not_cut(sandbox):
    long_text = make_numbered_lines(500)
    skill = sandbox.home / "skills/manual/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text(f"---\nname: manual\ndescription: A long manual\n---\n{long_text}")
    sandbox.provider.scripts.append(reply for reply in [Reply(text=long_text)])
    sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row())
    harness.call_export(
        IN_HARNESS_MODULE, "addTool", {"name": "ask_user_question", "content": make_blocks(long_text)}
    )
    harness.open_session("s")
    results = []
    subagent_call = Call("subagent", {"description": "Report", "prompt": "Report."})
    harness.run_turn(
        "s",
        script_calls(
            Call("skill", {"name": "manual"}), Call("ask_user_question", {}), subagent_call, into=results
        ),
    )
    harness.stop()
    assert [long_text.strip() in result for result in results[:2]] == [True, True]
    assert json.dumps(long_text.strip())[1:-1] in json.dumps(read_events(find_log_path(sandbox, "s"))[-12:])
    assert not (sandbox.state / "originals").exists()


@pytest.mark.parametrize("include_nested", [False, True])
def test_a_code_mode_program_receives_the_full_nested_result(sandbox, include_nested):
    create_file(sandbox, "rows.json", json.dumps(list(range(6000))))
    code = (
        "const { stdout } = await tools.bash({command: 'cat rows.json', description: 'Read'})\n"
        "return JSON.parse(stdout.text).length"
    )
    results = []
    sandbox.start_daemon()
    script = script_calls(Call("run_code", {"code": code, "description": "Count"}), into=results)
    sandbox.run_script(
        script, make_plugin_row(includeNested=include_nested), {"id": "tools", "config": {"mode": "ptc"}}
    )
    assert results == ["6000"]


def test_surrogate_pairs_at_the_cut_boundary_and_lone_surrogates_yield_well_formed_text(sandbox):
    sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row())
    harness.call_export(
        IN_HARNESS_MODULE,
        "addTool",
        {"name": "emoji", "content": make_blocks("a\ud83d" + "😀" * 9000 + "\ude00")},
    )
    harness.open_session("s")
    results = []
    harness.run_turn("s", script_calls(Call("emoji", {}), into=results))
    assert "a\N{REPLACEMENT CHARACTER}😀" in results[0]
    assert results[0].endswith("😀\N{REPLACEMENT CHARACTER}")
    # Check the log too, because the provider replaces lone surrogates itself.
    harness.stop()
    assert [
        get_result_text(event)
        for event in read_events(find_log_path(sandbox))
        if event["type"] == "tool/result"
    ] == results


def test_results_are_not_cut_if_the_agent_cannot_access_the_originals(sandbox):
    sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row())
    harness.call_export(IN_HARNESS_MODULE, "hideHostFiles")
    harness.open_session("s")
    results = []
    harness.run_turn("s", script_calls(make_large_output_call(sandbox), into=results))
    assert len(results[0]) == 18_000


def test_repeated_read_backs_trigger_backoff(sandbox):
    cut_flags = []

    def script():
        for _ in range(4):
            (result,) = yield call_tools(make_read_call(create_large_file(sandbox, 30_000)))
            cut_flags.append("[INCOMPLETE" in result)
            if cut_flags[-1]:
                yield call_tools(*parse_retrieval_calls(result))

    sandbox.set_context_window(1_000_000)
    daemon = sandbox.start_daemon()
    sandbox.run_script(script(), make_plugin_row(wholeChars=0))
    (session,) = daemon.fetch_status().sessions
    assert cut_flags == [True, True, False, False]
    assert (session.cuts, session.read_backs, len(session.backed_off)) == (2, 2, 1)
