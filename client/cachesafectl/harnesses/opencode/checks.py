"""The checks of `doctor` that start OpenCode, or read what the plugin wrote there."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cachesafectl.doctor.findings import Finding, make_failure

_TIMEOUT_SECONDS = 60
_MAX_WARNING_AGE_SECONDS = 24 * 3600
_MAX_WARNING_COUNT = 5

_LOAD_COMMANDS = {1: ("debug", "config"), 2: ("api", "--standalone", "GET", "/api/integration")}
"""By major version, a command that waits for the plugins to load and sends no request to a model."""


def check_load(executable: str, major_version: int) -> Finding:
    """Start `executable` in the working directory, with the user's settings and no database.

    The plugin confirms its load by creating a file.
    """
    command = [executable, *_LOAD_COMMANDS[major_version]]
    with tempfile.TemporaryDirectory(prefix="cachesafe-") as directory:
        marker = Path(directory, "loaded")
        environment = os.environ | {
            "CACHESAFE_LOAD_MARKER": str(marker),
            "OPENCODE_DB": ":memory:",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
        }
        try:
            result = subprocess.run(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return make_failure(
                "load", f"OpenCode did not start: {error}", "check that `opencode` starts here"
            )
        if marker.exists():
            return Finding("load", "OpenCode loads the plugin")
    cause, fix = _find_cause(major_version, result)
    return make_failure("load", f"OpenCode does not load the plugin: {cause}", fix)


def _find_cause(major_version: int, result: subprocess.CompletedProcess[str]) -> tuple[str, str]:
    """Return why the plugin did not load in the run that gave `result`, and the fix."""
    if result.returncode != 0:
        return f"it failed to start ({result.stderr.strip()[-300:]})", "correct OpenCode's config"
    if major_version == 1:
        if os.environ.get("OPENCODE_PURE", "").lower() not in ("", "0", "false"):
            return "OPENCODE_PURE disables all plugins", "unset OPENCODE_PURE, and do not pass --pure"
        return "no setting explains it", "look for the error in `opencode debug config --print-logs`"
    if directory := os.environ.get("OPENCODE_CONFIG_DIR"):
        return (
            "OPENCODE_CONFIG_DIR replaces the directory that it is installed in",
            f"unset it, or add a symlink to plugin/+cachesafe in {directory}/plugin",
        )
    return (
        "its config or a policy disables it",
        'remove "-cachesafe" or "-*" from `plugins` in opencode.json, or allow `plugin.use` in `policies`;'
        " otherwise, look for the error in OpenCode's log",
    )


def check_warnings(path: Path) -> Iterator[Finding]:
    """Report the plugin's recent warnings in `path`. `opencode run` has no way to show them."""
    with suppress(OSError):
        if time.time() - path.stat().st_mtime < _MAX_WARNING_AGE_SECONDS:
            for line in path.read_text(errors="replace").splitlines()[-_MAX_WARNING_COUNT:]:
                message = line.removeprefix("cachesafe: ")
                yield Finding("plugin", f"it logged: {message}", fix=f"if that is resolved, delete {path}")
