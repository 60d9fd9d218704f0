"""`status` reports each fault that stops an installed plugin, while no harness is connected."""

import shutil

from tests.support.cli import run_cli, run_cli_json


def assert_fault(sandbox, harness, expected_message, expected_fix):
    status = run_cli_json(sandbox, "status")
    (fault,) = status["faults"]
    assert (status["health"], fault["harness"]) == ("needs attention", harness)
    assert expected_message in fault["message"]
    assert expected_fix in fault["fix"]


def assert_ready(sandbox):
    status = run_cli_json(sandbox, "status")
    assert (status["health"], status["faults"]) == ("ready", [])


def test_status_reports_faults_of_a_drop_in_plugin(pi):
    pi.start_daemon()
    assert_fault(pi, None, "not installed in any harness", "cachesafectl install")
    run_cli(pi, "install", "--harness", "pi", "--no-service")
    assert_ready(pi)
    for text, expected_message in (
        ('{"headChars": -1}', "headChars (-1)"),
        ("{,}", "JSON"),
        ("[]", "mapping"),
    ):
        config_path = pi.add_file("cachesafe.json", text)
        assert_fault(pi, "pi", expected_message, str(config_path))
    health_line, fault_line, *_ = run_cli(pi, "status").stdout.splitlines()
    assert health_line.startswith("cachesafe needs attention")
    assert fault_line == f"Fault: pi: config ([]) must be a mapping. Fix: correct {config_path}"
    config_path.unlink()
    entry_point = pi.add_file("extensions/cachesafe/index.mjs", "// an older version\n")
    assert_fault(pi, "pi", "out of date", "install --harness pi")
    entry_point.unlink()
    assert_fault(pi, "pi", "does not load it", "install --harness pi")


def test_status_reports_faults_of_the_dsh_row(sandbox):
    sandbox.start_daemon()
    for profile in ("sdk", "web"):
        run_cli(sandbox, "install", "--no-service", "--profile", profile)
    assert_ready(sandbox)
    patch_path = sandbox.home / "profiles/sdk/cordis.patch.yml"
    row = patch_path.read_text()
    for patch, expected_message, expected_fix in (
        ("- {id: cachesafe, config: {headChars: -1}}", "headChars (-1)", "`config`"),
        ("- {id: cachesafe, disabled: true}", "disabled", "remove `disabled"),
        ("- id: [unclosed", "not valid YAML", "correct that file"),
    ):
        patch_path.write_text(row + patch)
        assert_fault(sandbox, "dsh", expected_message, expected_fix)
    # The home's patch file takes precedence over the profile's.
    patch_path.write_text(row + "- {id: cachesafe, config: {headChars: -1}}")
    (sandbox.home / "cordis.patch.yml").write_text("- {id: cachesafe, config: {headChars: 1}}")
    assert_ready(sandbox)
    (sandbox.home / "cachesafe/guard.mjs").write_text("// an older version\n")
    assert_fault(sandbox, "dsh", "out of date", "cachesafectl install")
    shutil.rmtree(sandbox.home / "cachesafe")
    assert_fault(sandbox, "dsh", "is missing", "cachesafectl install")
