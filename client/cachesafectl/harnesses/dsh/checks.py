"""Checks of the installed plugin files, and of the rows that each DSH profile loads."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote
lazy import subprocess

from ruamel.yaml import MappingNode, Node, SequenceNode

from cachesafe.places import get_dsh_home
from cachesafectl.doctor.findings import Finding, make_failure
from cachesafectl.failure import CommandError
from cachesafectl.harnesses.dsh import plugin
from cachesafectl.harnesses.dsh.patch_file import (
    PatchFile,
    get_patch_path,
    list_files_with_row,
    list_patch_paths,
)
from cachesafectl.harnesses.dsh.rows import (
    ROW_ID,
    Expression,
    PatchFileError,
    convert_node,
    get_field,
    get_text_field,
    iter_mappings,
    parse_rows,
)
from cachesafectl.install.plugin_copy import PluginCopy
lazy from cachesafectl.harnesses.dsh.executable import find_dsh, run_dsh
lazy from cachesafed.api import ConfigError, parse_config

TESTED_VERSIONS = ("0.2.1-rc.2", "0.1.5-rc.1")

_INSTALL_COMMAND = "cachesafectl install"
_INSTALL_IN_ALL_PROFILES = "cachesafectl install --harness dsh"
_BUNDLE_PATCH = f"- insert: [{{id: {ROW_ID}, name: {ROW_ID}}}]"
_PRUNER_NAME = re.compile(r"prun|cache.?safe|tool.?result.?(?:trim|trunc|compress)", re.IGNORECASE)


def check_copies() -> Iterator[Finding]:
    # A missing copy is no failure here: a profile may load the bundle instead.
    if plugin.get_copy().entry_point.exists():
        yield plugin.get_copy().check_files(_INSTALL_COMMAND)
        return
    for name in plugin.list_bundle_profiles(get_dsh_home()):
        bundle = PluginCopy("dsh", get_patch_path(name).parent / "node_modules/cachesafe")
        yield bundle.check_files(
            f"run `dsh plugin --profile {name} remove cachesafe`, then `{_INSTALL_COMMAND}`"
        )


def check_profiles() -> Iterator[Finding]:
    executable = find_dsh()
    names = sorted(path.parent.name for path in get_dsh_home().glob("profiles/*/package.json"))
    if executable is None:
        yield Finding(
            "dsh", "not on PATH, so only the patch files are checked", fix="put dsh on PATH for a full check"
        )
    else:
        yield _check_version(executable)
    if executable is None or not names:
        yield from check_patch_files()
        with suppress(CommandError):  # Reported by `check_patch_files`.
            yield from _find_other_pruners(
                "patch files", [PatchFile(path).root for path in list_patch_paths()]
            )
        return
    for name in names:
        try:
            subject, roots = (
                f"profile {name}",
                [parse_rows(run_dsh(executable, "--profile", name, "--dump-config"))],
            )
            yield _check_row(subject, roots) or _report_missing_row(subject)
            yield from _find_other_pruners(subject, roots)
        except (PatchFileError, subprocess.SubprocessError) as error:
            yield make_failure(
                f"profile {name}", f"DSH cannot compose it: {error}", "correct the patch file that DSH names"
            )


def _check_version(executable: str) -> Finding:
    try:
        version = run_dsh(executable, "--version")
    except subprocess.SubprocessError as error:
        return make_failure("dsh", f"{executable} does not run: {error}", "reinstall DSH")
    if version in TESTED_VERSIONS:
        return Finding("dsh", f"version {version}")
    return Finding("dsh", f"cachesafe has not been tested with version {version}", fix="cachesafectl demo")


def check_patch_files() -> Iterator[Finding]:
    """Check the row without running DSH, in DSH's order: bundles, profile patch file, home patch file."""
    try:
        roots = {path: PatchFile(path).root for path in list_patch_paths()}
    except CommandError as error:
        yield make_failure("patch files", str(error), "correct that file")
        return
    home_path = get_patch_path(None)
    bundle_paths = {get_patch_path(name) for name in plugin.list_bundle_profiles(get_dsh_home())}
    findings: list[Finding] = []
    for path in dict.fromkeys([*roots, *sorted(bundle_paths)]):
        subject = "patch files" if path == home_path else f"profile {path.parent.name}"
        layers = [parse_rows(_BUNDLE_PATCH) if path in bundle_paths else None]
        layers += [roots.get(layer) for layer in dict.fromkeys([path, home_path])]
        finding = _check_row(subject, layers)
        # A profile inherits the result for the home's row, which is reported once.
        if finding and not (home_path in roots and any(finding[1:] == other[1:] for other in findings)):
            findings.append(finding)
    yield from findings or [_report_missing_row("patch files")]


def _check_row(subject: str, roots: list[SequenceNode | None]) -> Finding | None:
    """Check the cachesafe row in `roots`, with later patches applied. Return None if none inserts it."""
    fields: dict[str, Node] = {}
    for row in (row for root in roots for row in iter_mappings(root) if _is_cachesafe_row(row)):
        if get_text_field(row, "name") or fields:
            fields |= {str(key.value): value for key, value in row.value}
    if not fields:
        return None
    if convert_node(fields.get("disabled")) is True:
        return make_failure(subject, "the cachesafe row is disabled", "remove `disabled: true` from it")
    return _check_plugin_and_config(subject, str(convert_node(fields["name"])), fields.get("config"))


def _report_missing_row(subject: str) -> Finding:
    if subject.startswith("profile") and (row_files := list_files_with_row()):
        return Finding(
            subject, f"not guarded: the row is in {row_files[0].path}", fix=_INSTALL_IN_ALL_PROFILES
        )
    return make_failure(
        subject, f"no cachesafe row in {get_dsh_home()}, so it is not guarded", _INSTALL_IN_ALL_PROFILES
    )


def _find_other_pruners(subject: str, roots: list[SequenceNode | None]) -> Iterator[Finding]:
    """Report each enabled third-party row in `roots` whose id or name suggests a pruner."""
    for row in (row for root in roots for row in iter_mappings(root)):
        row_id, name = get_text_field(row, "id"), get_text_field(row, "name")
        if (
            row_id
            and name
            and convert_node(get_field(row, "disabled")) is not True
            and not _is_cachesafe_row(row)
            and not name.startswith("@deepseek-ai/")
            and _PRUNER_NAME.search(f"{row_id} {Path(name).name}")
        ):
            fix = f"add the patch `- {{id: {row_id}, disabled: true}}`"
            yield make_failure(
                subject, f"{name} looks like another pruner, and may rewrite delivered results", fix
            )


def _is_cachesafe_row(row: MappingNode) -> bool:
    return ROW_ID in (get_text_field(row, "id"), get_text_field(row, "name"))


def _check_plugin_and_config(subject: str, name: str, raw_config: Node | None) -> Finding:
    path = unquote(name.removeprefix("file://")) if name.startswith("file://") else name
    if os.path.isabs(path) and not os.path.isfile(path):
        return make_failure(subject, f"the row's plugin {path} is missing", _INSTALL_COMMAND)
    if raw_config is None:  # The defaults are valid, and importing the parser is slow.
        return Finding(subject, "loads cachesafe")
    try:
        config = parse_config(_remove_expressions(convert_node(raw_config)))
    except ConfigError as error:
        return make_failure(subject, str(error), "correct `config` in the cachesafe row")
    if not config.guarded_pruner:
        return Finding(
            subject, "guardedPruner is false, so delivered results are rewritten", fix="remove that key"
        )
    return Finding(subject, "loads cachesafe")


def _remove_expressions(config: Any) -> Any:
    if isinstance(config, dict):
        return {
            key: _remove_expressions(value)
            for key, value in config.items()
            if not isinstance(value, Expression)
        }
    return None if isinstance(config, Expression) else config
