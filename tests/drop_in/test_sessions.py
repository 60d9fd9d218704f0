"""Behaviour common to pi and OpenCode. OpenCode takes seconds to start, so scenarios share sessions."""

import json
import re
import threading

from cachesafectl.demo.script import call_tools
from cachesafectl.harnesses.dsh.runner import DshSandbox, make_plugin_row, make_shell_call
from tests.support import mcp_server
from tests.support.cli import run_cli, run_cli_json
from tests.support.drop_ins import create_failing_log, decode_error, record_requests
from tests.support.harnesses import install_dsh
from tests.support.notices import parse_missing_range, parse_original_path, parse_retrieval_calls
from tests.support.scripts import create_source_file, list_warnings, script_calls


def parse_read_lines(read_results):
    """Return the file lines in `read_results`, without line number prefixes."""
    bodies = (re.split(r"<content>\n|^Read file .*\n", result)[-1] for result in read_results)
    bodies = (re.split(r"\n\n[(\[]|\n\[Output truncated", body)[0] for body in bodies)
    return [re.sub(r"^\d+: ", "", line) for body in bodies for line in body.split("\n")]


def check_install(sandbox):
    assert (
        "would copy the plugin" in run_cli(sandbox, "install", "--harness", sandbox.name, "--dry-run").stdout
    )
    assert not list(sandbox.home.iterdir())
    run_cli(sandbox, "install", "--harness", sandbox.name, "--no-service")


def check_shell_cut(sandbox):
    log = create_failing_log(sandbox)
    (cut,) = yield call_tools(sandbox.make_shell_call("cat build.log; exit 3"))
    assert len(cut) <= 8192
    assert "no symbol parse_header" in cut
    assert re.search(r"exit(ed with)? code 3\b", cut, re.IGNORECASE)
    _, first, last = parse_missing_range(cut)
    omitted_lines = log.read_text().split("\n")[first - 1 : last]
    assert (
        parse_read_lines((yield from sandbox.follow_retrieval_calls(cut)))[: len(omitted_lines)]
        == omitted_lines
    )
    return cut


def check_mcp_cut(mcp_call, request_bodies):
    (cut,) = yield call_tools(mcp_call)
    assert len(cut) <= 8192
    assert mcp_server.ERROR in cut
    assert "data:image/png;base64," in json.dumps(request_bodies[-1])
    return cut


def check_read_cut(sandbox, small_file, skill_file, large_file):
    """Assert that only `large_file` is cut, around the function that the assistant's text names."""
    results = yield call_tools(sandbox.make_read_call(small_file), sandbox.make_read_call(skill_file))
    assert ["[INCOMPLETE" in result for result in results] == [False, False]
    (cut,) = yield call_tools(sandbox.make_read_call(large_file), text="I must change large_total_150.")
    assert "net_150 = sum" in cut
    assert "net_100 = sum" not in cut
    return cut


def check_overwrite_protection(sandbox, mcp_call, small_file, large_file):
    """Assert that `large_file` can be edited, but overwritten only after a read-back."""
    original_text = large_file.read_text()
    yield from sandbox.wait_for_mcp_server()
    for overwrite in (
        sandbox.make_mcp_write_call(mcp_call, large_file),
        sandbox.make_write_call("large.py", "x\n"),
        sandbox.make_shell_call("cat > large.py <<EOF\nx\nEOF"),
    ):
        (refusal,) = yield call_tools(overwrite)
        assert "cachesafe refused to overwrite" in refusal
    assert large_file.read_text() == original_text
    yield call_tools(
        sandbox.make_write_call(small_file, "small\n"),
        sandbox.make_edit_call(large_file, "net_150 = sum", "net_150 = max"),
    )
    assert "net_150 = max" in large_file.read_text()
    name, path, offset, limit = re.search(
        r'read (\w+)="(.*)" offset=(\d+) limit=(\d+)', decode_error(refusal)
    ).groups()
    call = sandbox.make_read_call(path, offset=int(offset), limit=int(limit))
    assert name in call.arguments
    yield call_tools(call)
    yield call_tools(sandbox.make_write_call(large_file, "large\n"))
    assert (small_file.read_text(), large_file.read_text()) == ("small\n", "large\n")


def check_reporting_commands(sandbox):
    """Compare the CLI's statistics with the provider's bill, and return the session id."""
    bill, (session,) = sandbox.provider.bill, run_cli_json(sandbox, "status")["sessions"]
    assert (session["harness"], session["home"], session["cuts"]) == (sandbox.name, str(sandbox.home), 3)
    assert session["read_backs"] >= 5
    assert session["delivered_watermark"] == session["head"]
    assert session["cache_hit_rate"] == bill.cached_tokens / (bill.cached_tokens + bill.uncached_tokens)
    assert "cat build.log" in run_cli(sandbox, "show", session["session"]).stdout
    (report,) = run_cli_json(sandbox, "report", session["session"][:20])["sessions"]
    assert (report["requests"], report["cached_tokens"]) == (len(bill.charges), bill.cached_tokens)
    assert (report["results_cut"], report["cache_drops"]) == (3, [])
    (saving,) = run_cli_json(sandbox, "savings", "--price", "scripted=0.02,1,2")["sessions"]
    assert (saving["harness"], saving["ran_with_cachesafe"]) == (sandbox.name, True)
    doctor_output = run_cli(sandbox, "doctor", "--harness", sandbox.name).stdout
    assert "FAIL" not in doctor_output
    assert sandbox.name != "opencode" or "OpenCode loads the plugin" in doctor_output
    return session["session"]


def check_gc(sandbox, session_id, cuts):
    assert "Freed 0 sessions and 0 originals" in run_cli(sandbox, "gc").stdout
    sandbox.delete_session(session_id)
    assert "Freed 1 session and 3 originals" in run_cli(sandbox, "gc").stdout
    assert not any(parse_original_path(cut).exists() for cut in cuts)


def check_uninstall(sandbox):
    run_cli(sandbox, "uninstall", "--harness", sandbox.name)
    assert not [*sandbox.home.glob("*/cachesafe*"), *sandbox.home.glob("plugin")]
    assert not (sandbox.root / ".config/cachesafe").exists()


def test_lifecycle_from_install_to_uninstall(every_drop_in):
    sandbox, cuts = every_drop_in, []
    check_install(sandbox)
    sandbox.start_daemon()
    mcp_call, request_bodies = sandbox.add_mcp_server(), record_requests(sandbox)
    small_file = create_source_file(sandbox, "small.py", 100)
    large_file = create_source_file(sandbox, "large.py", 200)
    skill_file = sandbox.add_file(
        "skills/release/SKILL.md", f"---\nname: release\ndescription: Ship\n---\n{large_file.read_text()}"
    )

    def script():
        cuts.append((yield from check_shell_cut(sandbox)))
        yield from sandbox.wait_for_mcp_server()
        cuts.append((yield from check_mcp_cut(mcp_call, request_bodies)))
        cuts.append((yield from check_read_cut(sandbox, small_file, skill_file, large_file)))

    assert list_warnings(sandbox.run_script(script())) == []
    request_count, delivered_messages = len(request_bodies), request_bodies[-1]["messages"]
    resumed_script = check_overwrite_protection(sandbox, mcp_call, small_file, large_file)
    assert list_warnings(sandbox.run_script(resumed_script, resume=True)) == []
    assert request_bodies[request_count]["messages"][: len(delivered_messages)] == delivered_messages
    assert not sandbox.provider.bill.rewritten_call_ids

    session_id = check_reporting_commands(sandbox)
    check_gc(sandbox, session_id, cuts)
    check_uninstall(sandbox)


def test_without_a_daemon_calls_succeed_and_results_are_unchanged(every_drop_in):
    sandbox, results = every_drop_in, []
    sandbox.add_plugin()
    create_failing_log(sandbox)
    large_file = create_source_file(sandbox, functions=200)
    script = script_calls(
        sandbox.make_shell_call("cat build.log; exit 3"),
        sandbox.make_read_call(large_file),
        sandbox.make_write_call(large_file, "x"),
        into=results,
    )
    (warning,) = list_warnings(sandbox.run_script(script))
    assert "no daemon" in warning
    assert len(results[0]) > 50_000
    assert "[INCOMPLETE" not in "".join(results)
    assert large_file.read_text() == "x"


def test_unusual_output_is_read_back_and_the_session_completes_on_a_small_window(extended_drop_in):
    sandbox = extended_drop_in
    sandbox.window = sandbox.provider.max_tokens = 64_000
    sandbox.add_plugin()
    sandbox.start_daemon()
    progress_lines = [f"step {n}: 10%\rstep {n}: done" for n in range(900)]
    # The long line exceeds the read tool's limit, and the short lines exceed the shell's line limit.
    uneven_lines = [*map(str, range(3000)), "x" * 60_000, *map(str, range(3000, 6000))]
    finished = []

    def check_progress_output_is_read_back():
        (sandbox.project / "progress").write_text("\n".join(progress_lines), newline="")
        (cut,) = yield call_tools(sandbox.make_shell_call("cat progress"))
        combined_text = cut + "".join((yield from sandbox.follow_retrieval_calls(cut)))
        assert all(f"step {n}: done" in combined_text for n in range(900))

    def check_long_line_is_read_back():
        (sandbox.project / "uneven").write_text("\n".join(uneven_lines))
        (cut,) = yield call_tools(sandbox.make_shell_call("cat uneven"))
        page = (
            yield call_tools(parse_retrieval_calls(cut, sandbox.make_read_call, sandbox.make_shell_call)[0])
        )[0]
        assert page in parse_original_path(cut).read_text()

    def script():
        yield from check_progress_output_is_read_back()
        yield from check_long_line_is_read_back()
        for number in range(16):
            (cut,) = yield call_tools(
                sandbox.make_read_call(create_source_file(sandbox, f"m{number}.py")), text="Hm. " * 2000
            )
            assert len(cut) <= 8192
        finished.append(True)

    sandbox.run_script(script())
    assert finished
    assert sandbox.provider.bill.summary_count
    assert not sandbox.provider.bill.rewritten_call_ids


def test_savings_are_relative_to_the_stock_result(pi):
    pi.add_plugin()
    daemon, results = pi.start_daemon(), []
    create_failing_log(pi)
    pi.run_script(script_calls(pi.make_shell_call("cat build.log"), into=results))
    pi.run_script(script_calls(pi.make_shell_call("cat build.log"), into=results), "--no-extensions")
    cut, stock_result = results
    assert daemon.fetch_status().totals.saved_chars == len(stock_result) - len(cut)


def test_concurrent_harnesses_share_one_daemon(claude, pi, opencode, opencode2):
    with DshSandbox(install_dsh()) as dsh:
        daemon, barrier, observations = dsh.start_daemon(), threading.Barrier(5, timeout=120), {}

        def script(sandbox, make_call):
            barrier.wait()
            (cut,) = yield call_tools(
                make_call(f"grep -C 400 ERROR {create_failing_log(sandbox, sandbox.root.name)}")
            )
            observations[sandbox] = cut, {peer.harness for peer in daemon.fetch_status().harnesses}
            barrier.wait()

        for sandbox in (claude, pi, opencode, opencode2):
            sandbox.add_plugin()
            sandbox.environment |= {
                key: value for key, value in dsh.environment.items() if "CACHESAFE" in key
            }
        threads = [
            threading.Thread(target=sandbox.run_script, args=[script(sandbox, sandbox.make_shell_call)])
            for sandbox in (claude, pi, opencode, opencode2)
        ]
        for thread in threads:
            thread.start()
        dsh.run_script(script(dsh, make_shell_call), make_plugin_row())
        for thread in threads:
            thread.join()
        for sandbox in (claude, pi, opencode, opencode2, dsh):
            cut, connected = observations[sandbox]
            assert "no symbol parse_header" in cut
            assert connected == {"claude", "dsh", "pi", "opencode"}
        sessions = {
            (session.harness, session.home, session.cuts) for session in daemon.fetch_status().sessions
        }
        assert sessions == {
            ("claude", str(claude.home), 1),
            ("dsh", str(dsh.home), 1),
            ("pi", str(pi.home), 1),
            ("opencode", str(opencode.home), 1),
            ("opencode", str(opencode2.home), 1),
        }


def test_a_session_without_a_log_stores_nothing(drop_in):
    sandbox, results = drop_in, []
    sandbox.add_plugin()
    daemon = sandbox.start_daemon()
    create_failing_log(sandbox)
    sandbox.environment["OPENCODE_DB"] = ":memory:"
    sandbox.run_script(
        script_calls(sandbox.make_shell_call("cat build.log"), into=results),
        *["--no-session"] * (sandbox.name == "pi"),
    )
    assert len(results[0]) > 50_000
    assert daemon.fetch_status().sessions == []
    assert not list(sandbox.state.glob("originals/*"))
