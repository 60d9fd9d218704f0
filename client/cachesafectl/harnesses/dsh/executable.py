"""Finding the `dsh` executable, and running its commands that start no agent."""

import os
import shutil
import subprocess
import sysconfig

from cachesafe.places import get_dsh_home

_TIMEOUT_SECONDS = 60


def find_dsh() -> str | None:
    """Return the `dsh` on PATH, or else the one that the `demo` extra installed in this environment."""
    return shutil.which("dsh") or shutil.which("dsh", path=sysconfig.get_path("scripts"))


def run_dsh(executable: str, *arguments: str) -> str:
    """Run `executable` with `arguments` and return its stdout. Raise `SubprocessError` on failure."""
    result = subprocess.run(
        [executable, *arguments],
        env=os.environ | {"DSH_HOME": str(get_dsh_home()), "DSH_TELEMETRY_DISABLED": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_TIMEOUT_SECONDS,
        check=False,
    )
    if result.returncode != 0:
        # Skip the source line that Node prints before the error message.
        error_lines = [line for line in result.stderr.splitlines() if "dsh:" in line and "${" not in line]
        raise subprocess.SubprocessError((error_lines[0] if error_lines else result.stderr.strip())[:400])
    return result.stdout.strip()
