"""A checker of the `[REPEATED` results that a provider receives, and scripts for every harness."""

import itertools
import json
from pathlib import Path

from cachesafectl.demo.script import Call, call_tools
from tests.support.scripts import create_source_file

_file_numbers = itertools.count()


def is_repeat(result):
    return "[REPEATED" in result


def install_reference_checker(sandbox):
    """Fail the script if a request is the first to carry a repeat, and lacks a line of the repeated file.

    The check is independent of the notice's wording: no two files of `create_unique_file` share a line.
    """
    handle_request, calls, sent_call_ids = sandbox.provider.handle_request, {}, set()

    def check_request(api, session, body, is_summary):
        results = dict(api.iter_tool_results(body))
        for call_id, result in results.items():
            if is_repeat(result) and call_id not in sent_call_ids:
                path, request_text = _parse_path(calls[call_id]), json.dumps(body)
                absent_lines = [line for line in path.read_text().splitlines() if line not in request_text]
                assert not absent_lines, f"{call_id} references lines of {path} that the request lacks"
        response = handle_request(api, session, body, is_summary)
        if response and not is_summary:
            calls.update(response.calls)
            sent_call_ids.update(results)
        return response

    sandbox.provider.handle_request = check_request


def _parse_path(call):
    (path,) = (word for value in call.arguments.values() for word in str(value).split() if word[0] == "/")
    return Path(path)


def create_unique_file(sandbox):
    """Write 5 KB of lines that no other file has and that JSON does not escape. Return the path."""
    path = sandbox.project / f"unique_{next(_file_numbers)}.py"
    path.write_text("".join(f"{path.stem}_rate_{n} = compute_rate(region={n})\n" for n in range(120)))
    return path


def make_filler_calls(sandbox, count):
    """Return `count` ranged reads of 45 KB, which are never cut."""
    paths = [create_source_file(sandbox, f"filler_{next(_file_numbers)}.py", 190) for _ in range(count)]
    return [sandbox.make_read_call(path, offset=2) for path in paths]


def read_file(sandbox, path):
    return (yield call_tools(sandbox.make_read_call(path)))[0]


def assert_full_read(sandbox, path):
    result = yield from read_file(sandbox, path)
    assert not is_repeat(result)
    assert all(line in result for line in path.read_text().splitlines())


def assert_repeats_start_anew(sandbox, path):
    """Assert that `path` is read in full, and that this read is the source of the next one."""
    yield from assert_full_read(sandbox, path)
    yield call_tools(sandbox.make_shell_call("echo next"))
    assert is_repeat((yield from read_file(sandbox, path)))


def check_edited_file_is_repeated_once(sandbox):
    path = create_unique_file(sandbox)
    yield from assert_full_read(sandbox, path)
    yield call_tools(sandbox.make_edit_call(path, "(region=60)", "(region=-1)"))
    # Neither an empty result nor a failed command's may change the context id.
    yield call_tools(sandbox.make_shell_call("true"), sandbox.make_shell_call("seq 1000 1500; exit 3"))
    result = yield from read_file(sandbox, path)
    assert is_repeat(result)
    assert "(region=-1)" in result
    assert "(region=20)" not in result
    yield from assert_full_read(sandbox, path)


def check_written_file_is_repeated(sandbox):
    path = create_unique_file(sandbox)
    read_call = sandbox.make_read_call(path)
    call = Call(
        "Write" if read_call.tool == "Read" else "write", {**read_call.arguments, "content": path.read_text()}
    )
    path.unlink()
    yield call_tools(call)
    assert is_repeat((yield from read_file(sandbox, path)))


def check_read_after_failed_edit_is_full(sandbox):
    path = create_unique_file(sandbox)
    yield from assert_full_read(sandbox, path)
    yield call_tools(sandbox.make_edit_call(path, "no such text", "other text"))
    yield from assert_full_read(sandbox, path)


def check_parallel_reads_are_full(sandbox):
    call = sandbox.make_read_call(create_unique_file(sandbox))
    assert not any(map(is_repeat, (yield call_tools(call, call))))


def check_daemon_restart(sandbox, daemon):
    path = create_unique_file(sandbox)
    yield from assert_full_read(sandbox, path)
    daemon.stop()
    sandbox.start_daemon()
    yield from assert_full_read(sandbox, path)


def check_summary_before_first_send(sandbox, filler_count):
    """Assert that a repeat is sent in full if `filler_count` later results of its step cause a summary."""
    path, summary_count = create_unique_file(sandbox), sandbox.provider.bill.summary_count
    yield from assert_full_read(sandbox, path)
    yield call_tools(sandbox.make_shell_call("echo next"))
    result, *_ = yield call_tools(sandbox.make_read_call(path), *make_filler_calls(sandbox, filler_count))
    assert sandbox.provider.bill.summary_count > summary_count
    assert not is_repeat(result)


def check_cleared_source(sandbox, plugin_mode, *, is_cleared_earlier):
    """Have the test plugin clear a read, from the step before the next read or only after that read.

    The plugin clears each result but the latest that contains the `text` of clear.json, by `plugin_mode`.
    """
    path, settings = create_unique_file(sandbox), sandbox.root / "clear.json"
    yield from assert_full_read(sandbox, path)
    settings_text = json.dumps({"mode": plugin_mode, "text": f"{path.stem}_rate_50 "})
    if is_cleared_earlier:
        settings.write_text(settings_text)
    yield call_tools(sandbox.make_shell_call("echo next"))
    settings.write_text(settings_text)
    yield from assert_full_read(sandbox, path)
    settings.unlink()


def run_common_checks(sandbox):
    yield from check_edited_file_is_repeated_once(sandbox)
    yield from check_written_file_is_repeated(sandbox)
    yield from check_read_after_failed_edit_is_full(sandbox)
    yield from check_parallel_reads_are_full(sandbox)


def check_subagent(sandbox, subagent_call):
    """Assert that a subagent has its own context, and leaves its parent's unchanged."""
    path = create_unique_file(sandbox)
    yield from assert_full_read(sandbox, path)
    sandbox.provider.scripts.append(assert_repeats_start_anew(sandbox, path))
    yield call_tools(subagent_call)
    assert is_repeat((yield from read_file(sandbox, path)))
