"""The version of a harness's executable."""

import re
from functools import cache
lazy import subprocess

from cachesafectl.failure import CommandError

_TIMEOUT_SECONDS = 60
_VERSION = re.compile(r"\d+\.\d+\.\d+\S*")


@cache
def query_version(executable: str) -> str:
    """Run `executable --version` and return the version number, or "unknown" if it prints none."""
    try:
        result = subprocess.run(
            [executable, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise CommandError(f"{executable} does not run: {error}") from error
    return next(iter(_VERSION.findall(result.stdout + result.stderr)), "unknown")
