"""Another plugin's secret filter has the same effect as on stock, in any listener order."""

import pytest

from cachesafectl.demo.script import call_tools
from cachesafectl.harnesses.dsh.runner import make_plugin_row, make_read_call, make_shell_call
from tests.support.harnesses import IN_HARNESS_MODULE
from tests.support.notices import parse_original_path, parse_retrieval_calls
from tests.support.outputs import make_numbered_lines
from tests.support.scripts import make_ranged_read_call

KEY = [
    "-----BEGIN PRIVATE KEY-----",
    *(f"SECRET{n:02}{'Ab9' * 18}" for n in range(50)),
    "-----END PRIVATE KEY-----",
]
FAILURE = "ERROR: the disk is full"


def create_file_with_key(sandbox, line_count, key_index):
    """Write a file of `line_count` lines with FAILURE in the middle and KEY inserted at `key_index`."""
    lines = make_numbered_lines(line_count).splitlines()
    lines[line_count // 2] = FAILURE
    lines[key_index:key_index] = KEY
    path = sandbox.project / f"key-{line_count}-{key_index}.txt"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("is_loaded_late", [False, True], ids=["cachesafe first", "the filter first"])
@pytest.mark.parametrize(
    "prepend", [pytest.param(False, marks=pytest.mark.extended), True], ids=["plain", "prepended"]
)
def test_cuts_originals_and_read_backs_are_all_filtered(any_sandbox, is_loaded_late, prepend):
    sandbox, results = any_sandbox, []

    def cut_and_read_back(call):
        (cut,) = yield call_tools(call)
        assert "[INCOMPLETE" in cut
        results.extend([cut, *(yield call_tools(*parse_retrieval_calls(cut)))])
        return cut

    def read_back_shell_and_read_results(path):
        yield from cut_and_read_back(make_shell_call(f"cat {path}"))
        yield from cut_and_read_back(make_read_call(path))

    def read_back_after_refusal(path, call):
        overwrite = make_shell_call(f"cat > {path} <<END\nEND")
        yield call_tools(call)
        (refusal,) = yield call_tools(overwrite)
        results.extend((yield call_tools(*parse_retrieval_calls(refusal))))
        yield call_tools(overwrite)
        assert path.read_text() == ""

    def read_back_output_over_preview_limit(path):
        assert 52_000 < path.stat().st_size < 64_000
        assert FAILURE in (yield from cut_and_read_back(make_shell_call(f"cat {path}")))

    sandbox.start_daemon()
    harness = sandbox.start_harness(*([] if is_loaded_late else [make_plugin_row(wholeChars=0)]))
    harness.call_export(IN_HARNESS_MODULE, "addFilter", {"prepend": prepend})
    if is_loaded_late:
        harness.call_export(IN_HARNESS_MODULE, "loadPlugin", {"wholeChars": 0})
    # Each key is adjacent to the failure, or crosses a boundary of the cut or of the harness's preview.
    for key_index in (10, 251, 480):
        harness.run_script(read_back_shell_and_read_results(create_file_with_key(sandbox, 500, key_index)))
    for key_index in (590, 676):
        harness.run_script(
            read_back_output_over_preview_limit(create_file_with_key(sandbox, 1350, key_index))
        )
    # A read of `capped_file` is truncated inside its key, so no line range of that file is safe to read.
    small_file, capped_file = (
        create_file_with_key(sandbox, 500, 200),
        create_file_with_key(sandbox, 1300, 1140),
    )
    assert capped_file.read_text().index("BEGIN") < 50 * 1024 < capped_file.read_text().index("END")
    harness.run_script(read_back_after_refusal(small_file, make_read_call(small_file)))
    harness.run_script(read_back_after_refusal(capped_file, make_shell_call(f"cat {capped_file}")))
    originals = [path.read_text() for path in (sandbox.state / "originals").iterdir()]
    assert len(originals) == 10
    assert all("[redacted]" in text for text in originals)
    assert not any("SECRET" in text for text in [*results, *originals])


def test_an_uncut_result_is_still_previewed_and_unloading_restores_the_listener_order(sandbox):
    def script():
        (preview,) = yield call_tools(make_shell_call(f"cat {create_file_with_key(sandbox, 1350, 10)}"))
        assert "Full formatted result stored at" in preview
        assert "SECRET" not in preview

    harness = sandbox.start_harness()
    harness.call_export(IN_HARNESS_MODULE, "addFilter", {"prepend": True})
    expected_order = harness.call_export(IN_HARNESS_MODULE, "listPostExecuteListeners")
    harness.call_export(IN_HARNESS_MODULE, "loadPlugin")
    harness.open_session("s")
    harness.run_turn("s", script())
    harness.call_export(IN_HARNESS_MODULE, "unloadPlugin")
    assert harness.call_export(IN_HARNESS_MODULE, "listPostExecuteListeners") == expected_order


def test_the_guards_cut_of_a_value_filtered_read_references_the_filtered_original(sandbox):
    def script():
        cut, *_ = yield call_tools(
            make_read_call(create_file_with_key(sandbox, 500, 10)),
            *(make_ranged_read_call(sandbox, 40_000) for _ in range(5)),
        )
        assert [call.arguments["file_path"] for call in parse_retrieval_calls(cut)] == [
            str(parse_original_path(cut))
        ]
        assert "SECRET" not in parse_original_path(cut).read_text()

    sandbox.start_daemon()
    harness = sandbox.start_harness(make_plugin_row())
    harness.call_export(IN_HARNESS_MODULE, "addValueFilter")
    harness.run_script(script())
