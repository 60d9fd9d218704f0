"""The checks of `doctor` for Claude Code: whether mods are turned off, and whether ours really loads."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cachesafe.places import find_places
from cachesafectl.doctor.findings import Finding, make_failure
lazy from cachesafectl.demo.processes import SandboxError
lazy from cachesafectl.demo.script import Script, call_tools
lazy from cachesafectl.harnesses.claude.runner import ClaudeSandbox

_POLICY_DIRECTORY = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)
_MODE_VARIABLES = {"CLAUDE_CODE_SIMPLE": "--bare", "CLAUDE_CODE_SAFE_MODE": "--safe-mode"}
"""Each variable that turns mods off, and the flag that does the same."""
_POLICY_KEYS = ("allowManagedHooksOnly", "allowManagedModsOnly", "strictPluginOnlyCustomization")
_PROVIDER_VARIABLES = ("ANTHROPIC_", "CLAUDE_CODE_USE_")
_MOD_ID = "cachesafe@skills-dir"


def check_switches(home: Path) -> Iterator[Finding]:
    """Yield a failure for each variable, setting or policy that turns off the mod in `home`."""
    for name in _list_mode_variables(os.environ):
        yield make_failure("mod", f"{name} turns mods off, so nothing is cut", f"unset {name}")
    policy_paths = _list_policy_paths(home)
    project_paths = [Path(".claude", name).absolute() for name in ("settings.json", "settings.local.json")]
    for path in dict.fromkeys([home / "settings.json", *project_paths, *policy_paths]):
        settings, is_policy = _read_settings(path), path in policy_paths
        keys = [
            key for key in ("disableAllHooks", *_POLICY_KEYS * is_policy) if _blocks_mods(settings.get(key))
        ]
        keys += [f"env.{name}" for name in _list_mode_variables(_get_object(settings, "env"))]
        keys += ["enabledPlugins"] * (_get_object(settings, "enabledPlugins").get(_MOD_ID) is False)
        fix = "ask your administrator to allow it" if is_policy else "remove that setting"
        for key in keys:
            yield make_failure("mod", f"{key} in {path} turns it off, so nothing is cut", fix)
    yield from _check_read_rule(home)


def _check_read_rule(home: Path) -> Iterator[Finding]:
    """Yield a failure if a policy exists, under which a mod cannot waive a prompt, and no rule does."""
    rule, paths = _format_read_rule(Path(find_places().state)), _list_policy_paths(home)
    permissions = [
        _get_object(_read_settings(path), "permissions") for path in (home / "settings.json", *paths)
    ]
    policy_path = next(filter(_read_settings, paths), None)
    if policy_path and not any(
        rule in rules for each in permissions if isinstance(rules := each.get("allow"), list)
    ):
        yield make_failure(
            "mod",
            f"under the policy in {policy_path} it cannot let the agent read originals, so nothing is cut",
            f"add {json.dumps(rule)} to permissions.allow in {home / 'settings.json'}",
        )


def check_mod_loads(sandbox: ClaudeSandbox, home: Path) -> Finding:
    """Run one tool call in `sandbox`, and expect a cut."""
    results: list[str] = []

    def script() -> Script:
        results.extend((yield call_tools(sandbox.make_shell_call("seq 4000"))))

    with sandbox:
        for path in filter(_read_settings, _list_policy_paths(home)):
            sandbox.settings["permissions"] = {"allow": [_format_read_rule(sandbox.state)]}
            if any(name.startswith(_PROVIDER_VARIABLES) for name in _get_object(_read_settings(path), "env")):
                message = f"not tried: {path} sets the provider, so a trial could reach a real model"
                return Finding("mod", message, fix="run a session, then `cachesafectl status`")
        sandbox.add_plugin(timeoutMs=10_000)
        try:
            sandbox.start_daemon()
            sandbox.run_script(script())
        except SandboxError as error:
            return make_failure("mod", f"the trial session failed: {error}", "reinstall Claude Code")
    if results and results[0].startswith("[INCOMPLETE"):
        flags = " and ".join(_MODE_VARIABLES.values())
        return Finding("mod", f"it cut a result in a trial session ({flags} turn it off)")
    return make_failure(
        "mod",
        "it cut nothing in a trial session",
        "update Claude Code; if that does not help, `claude --debug` logs why a mod is skipped",
    )


def _format_read_rule(state: Path) -> str:
    return f"Read(/{state}/originals/**)"


def _list_policy_paths(home: Path) -> list[Path]:
    """Return this machine's managed settings, and the copy of the organisation's in `home`."""
    drop_ins = sorted(_POLICY_DIRECTORY.glob("managed-settings.d/*.json"))
    return [_POLICY_DIRECTORY / "managed-settings.json", *drop_ins, home / "remote-settings.json"]


def _blocks_mods(value: object) -> bool:
    """`strictPluginOnlyCustomization` may be a list of what it restricts."""
    return value is True or (isinstance(value, list) and ("skills" in value or "hooks" in value))


def _read_settings(path: Path) -> dict[str, Any]:
    """Return {} if `path` is missing or invalid, which Claude Code reports itself."""
    try:
        settings = json.loads(path.read_bytes())
    except OSError, ValueError, RecursionError:
        return {}
    return settings if isinstance(settings, dict) else {}


def _get_object(settings: dict[str, Any], key: str) -> dict[str, Any]:
    value = settings.get(key)
    return value if isinstance(value, dict) else {}


def _list_mode_variables(variables: Mapping[str, Any]) -> list[str]:
    return [
        name for name in _MODE_VARIABLES if str(variables.get(name)).lower() in ("1", "true", "yes", "on")
    ]
