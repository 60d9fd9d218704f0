"""The registry of supported harnesses."""

from cachesafe.wire import DEFAULT_HARNESS
from cachesafectl.harnesses.base import Harness
from cachesafectl.harnesses.claude.harness import ClaudeHarness
from cachesafectl.harnesses.dsh.harness import DshHarness
from cachesafectl.harnesses.opencode.harness import OpenCodeHarness
from cachesafectl.harnesses.pi.harness import PiHarness

HARNESSES: dict[str, Harness] = {
    harness.name: harness for harness in (DshHarness(), OpenCodeHarness(), PiHarness(), ClaudeHarness())
}


def list_installed() -> list[str]:
    return [name for name, harness in HARNESSES.items() if harness.is_installed(harness.get_home())]


def list_configured() -> list[str]:
    return [name for name, harness in HARNESSES.items() if harness.is_configured()]


def list_present() -> list[str]:
    return [name for name, harness in HARNESSES.items() if harness.is_present()]


def detect_default_harness() -> str:
    """Return `DEFAULT_HARNESS`, unless only other harnesses have the plugin or are present."""
    names = list_installed() or list_present()
    return names[0] if names and DEFAULT_HARNESS not in names else DEFAULT_HARNESS


def detect_demo_harness() -> str:
    """Return the first harness that can run here, preferring one that has the plugin."""
    names = [name for name, harness in HARNESSES.items() if harness.has_executable()]
    return next(iter([name for name in list_installed() if name in names] or names), DEFAULT_HARNESS)


def format_command(verb: str, harness_name: str | None = None) -> str:
    """Return the command line that runs `verb` on `harness_name`, or else on the detected harness."""
    return HARNESSES[harness_name or detect_default_harness()].format_command(verb)
