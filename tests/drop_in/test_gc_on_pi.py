from tests.support.cli import run_cli
from tests.support.drop_ins import create_failing_log
from tests.support.scripts import script_calls


def test_a_moved_project_and_an_empty_mount_point_keep_their_originals(pi):
    pi.add_plugin()
    pi.start_daemon()
    pi.run_script(script_calls(pi.make_shell_call(f"cat {create_failing_log(pi, 'default.log')}")))
    pi.run_script(
        script_calls(pi.make_shell_call(f"cat {create_failing_log(pi, 'moved.log')}")),
        "--session-dir",
        ".pi/sessions",
    )
    (default_directory,) = pi.home.glob("sessions/*")
    directories = default_directory, pi.project / ".pi/sessions"
    for index, path in enumerate((default_directory, pi.project)):
        path.rename(pi.root / f"moved-{index}")
        path.mkdir()
    pi.run_script(
        script_calls(pi.make_shell_call(f"cat {create_failing_log(pi, 'new.log')}")),
        "--session-dir",
        ".pi/sessions",
    )
    output = run_cli(pi, "gc").stdout
    assert "Freed 0 sessions and 0 originals" in output
    assert output.count("replaced, moved or unmounted") == 2
    assert all(f"gc --forget {directory}`" in output for directory in directories)
    output = run_cli(pi, "gc", *(f"--forget={directory}" for directory in directories)).stdout
    assert "Freed 2 sessions and 2 originals" in output
