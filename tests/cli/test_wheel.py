import subprocess
import sys

from tests.support.harnesses import CHECKOUT
from tests.support.scripts import make_large_data_call, script_calls


def test_a_built_wheel_needs_no_checkout(sandbox):
    site = sandbox.root / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, CHECKOUT], check=True
    )
    sandbox.environment["PYTHONPATH"] = str(site)
    script = "from cachesafectl import BUNDLED; print(BUNDLED)"
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=sandbox.environment, cwd=sandbox.root, text=True
    )
    bundled = site / "cachesafectl/bundled"
    assert output.strip() == str(bundled)
    plugins = [f"client/{harness}/index.mjs" for harness in ("claude", "dsh", "pi", "opencode")]
    for name in (*plugins, "systemd/cachesafe.service", "systemd/cachesafe.socket"):
        assert (bundled / name).exists()
    assert (site / "cachesafectl/harnesses/dsh/driver.mjs").exists()
    subprocess.run(
        [site / "bin/cachesafectl", "install", "--no-service"], env=sandbox.environment, check=True
    )
    sandbox.start_daemon()
    results = []
    sandbox.run_script(script_calls(make_large_data_call(sandbox), into=results))
    assert results[0].startswith("[INCOMPLETE")
