"""Overwrite protection in the real pi and OpenCode."""

from cachesafectl.demo.script import call_tools
from tests.support.scripts import create_source_file

REFUSAL = "cachesafe refused to overwrite"


def test_a_script_that_deletes_unseen_lines_gets_a_warning_that_is_sent_again_on_resume(extended_drop_in):
    sandbox, path = extended_drop_in, create_source_file(extended_drop_in, functions=200)
    sandbox.add_plugin()
    sandbox.start_daemon()

    def script():
        yield call_tools(sandbox.make_read_call(path))
        (result,) = yield call_tools(sandbox.make_shell_call("seq 3 > tmp; mv tmp app.py"))
        assert result.startswith(f'cachesafe: after this call, "{path}" no longer has')
        assert "net_150 = sum" in "".join((yield from sandbox.follow_retrieval_calls(result)))

    sandbox.run_script(script())
    sandbox.run_script((reply for reply in ()), resume=True)
    assert not sandbox.provider.bill.rewritten_call_ids


def test_protection_persists_after_a_summary_and_for_the_write_tool_without_the_daemon(drop_in):
    sandbox, path = drop_in, create_source_file(drop_in, functions=200)
    sandbox.window = sandbox.provider.max_tokens = 64_000
    sandbox.add_plugin()
    daemon = sandbox.start_daemon()

    def script():
        yield call_tools(sandbox.make_read_call(path))
        while not sandbox.provider.bill.summary_count:
            yield call_tools(sandbox.make_shell_call("true"), text="Hm. " * 5000)
        assert REFUSAL in (yield call_tools(sandbox.make_write_call(path, "x")))[0]
        daemon.kill()
        (refusal,) = yield call_tools(sandbox.make_write_call("app.py", "x"))
        assert REFUSAL in refusal
        yield from sandbox.follow_retrieval_calls(refusal)
        yield call_tools(sandbox.make_write_call(path, "x"))

    sandbox.run_script(script())
    assert path.read_text() == "x"


def test_a_fork_is_protected(extended_drop_in):
    sandbox, path, results = extended_drop_in, create_source_file(extended_drop_in, functions=200), []
    sandbox.add_plugin()
    sandbox.start_daemon()
    sandbox.run_script(reply for reply in [call_tools(sandbox.make_read_call(path))])
    parent = sandbox.provider.latest_session

    def script():
        results.extend((yield call_tools(sandbox.make_shell_call("echo x > app.py"))))

    sandbox.run_script(
        script(), *(["--fork", parent] if sandbox.name == "pi" else ["--session", parent, "--fork"])
    )
    assert sandbox.provider.latest_session != parent
    assert REFUSAL in results[0]
