"""Install the pinned versions of the real harnesses, and read DSH's session logs."""

import fcntl
import json
import platform
import subprocess
import sys
import sysconfig
import tempfile
from compression import zstd
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from cachesafectl.harnesses.claude.harness import ClaudeHarness
from cachesafectl.harnesses.opencode.harness import OpenCodeHarness
from cachesafectl.harnesses.pi.harness import PiHarness

CHECKOUT = Path(__file__).resolve().parents[2]
IN_HARNESS_MODULE = CHECKOUT / "tests/harness/in_harness.mjs"
CURRENT_DSH_VERSION = "0.2.1rc2"
PREVIOUS_DSH_VERSION = "0.1.5rc1"
CODE_MODE = {"id": "tools", "config": {"mode": "ptc"}}


@cache
def _create_cache_directory():
    return tempfile.TemporaryDirectory(prefix="cachesafe-test-cache-")


def get_cache_environment():
    """Return variables that let this process's harnesses share unpacked and compiled code."""
    directory = _create_cache_directory().name
    return {"NODE_COMPILE_CACHE": f"{directory}/node", "PKG_NATIVE_CACHE_PATH": directory}


def install_dsh(version=CURRENT_DSH_VERSION):
    """Return the executable of DSH `version`, which gets its own venv unless the `test` extra has it."""
    if version == CURRENT_DSH_VERSION:
        return str(Path(sysconfig.get_path("scripts"), "dsh"))
    with _lock_install_directory(version) as directory:
        if not (directory / "bin/dsh").exists():
            subprocess.run([sys.executable, "-m", "venv", directory], check=True)
            requirement = f"deepseek-harness-runtime-bin=={version}"
            subprocess.run([directory / "bin/python", "-m", "pip", "install", "-q", requirement], check=True)
    return str(directory / "bin/dsh")


def install_pi():
    directory = _install_npm_package("pi", f"@earendil-works/pi-coding-agent@{PiHarness.tested_version}")
    return str(directory / "node_modules/.bin/pi")


def install_opencode(prefix="opencode", version=OpenCodeHarness.tested_version):
    """Install only this platform's build: the main package downloads two, and needs an install script."""
    build = _get_build_name(prefix)
    directory = _install_npm_package("opencode", f"{build}@{version}")
    return str(directory / "node_modules" / build / "bin/opencode")


def install_claude():
    """Install only this platform's build: the main package needs an install script."""
    build = _get_build_name("@anthropic-ai/claude-code")
    directory = _install_npm_package("claude", f"{build}@{ClaudeHarness.tested_version}")
    return str(directory / "node_modules" / build / "claude")


def _get_build_name(prefix):
    architecture = "arm64" if platform.machine() in ("arm64", "aarch64") else "x64"
    is_musl = sys.platform == "linux" and platform.libc_ver()[0] != "glibc"
    return f"{prefix}-{sys.platform}-{architecture}{'-musl' if is_musl else ''}"


def install_opencode2():
    return install_opencode("@opencode/cli", *OpenCodeHarness.other_tested_versions)


def _install_npm_package(name, package):
    with _lock_install_directory(f"{name}-{package.rpartition('@')[2]}") as directory:
        # npm writes package-lock.json last, so it marks a complete install.
        if not (directory / "package-lock.json").exists():
            options = [
                "--prefix",
                directory,
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--loglevel=error",
            ]
            subprocess.run(["npm", "install", *options, package], check=True)
    return directory


@contextmanager
def _lock_install_directory(name):
    """Yield `.harnesses/<name>` under an exclusive lock, because parallel tests may install it."""
    directory = CHECKOUT.joinpath(".harnesses").resolve() / name
    directory.parent.mkdir(exist_ok=True)
    with open(directory.parent / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield directory


def find_log_path(sandbox, session="*"):
    (path,) = sandbox.home.glob(f"sessions/*/{session}/session.*.jsonl.zstd")
    return path


def read_log_text(path):
    return zstd.decompress(path.read_bytes()).decode()


def read_events(path):
    """Parse the log at `path` independently of cachesafe's log reader."""
    return [json.loads(line) for line in read_log_text(path).split("\n")[1:] if line]


def get_result_text(event):
    blocks = event["data"]["message"]["content"]
    return "".join(inner.get("text", "") for block in blocks for inner in block.get("content", [block]))


def list_replacements(path):
    """Return the events in the log at `path` that replace an earlier tool result."""
    return [
        event
        for event in read_events(path)
        if event["type"] == "tool/result" and isinstance(event["surfaceOp"], dict)
    ]
