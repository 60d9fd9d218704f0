"""The check that every tool named in the user's config exists in the harness.

The dialect lists the built-in tools. The tools of plugins and MCP servers appear only in the logs, so the
most recent logs are read too.
"""

from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import islice

from cachesafectl.doctor.findings import Finding
from cachesafectl.failure import CommandError
from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs.discovery import open_logs
from cachesafectl.logs.entries import Result, Settings
from cachesafectl.logs.log import LogFormatError
from cachesafed.api import ConfigError, list_dialects, parse_config

_MAX_LOG_COUNT = 20
_MAX_ENTRY_COUNT = 500
"""Per log. A session lists its tools in its first entries."""


def check_tool_names(harness: str) -> Iterator[Finding]:
    """Report each unknown tool name in the config of `harness`. A likely typo is a failure."""
    try:
        path, raw_config = HARNESSES[harness].read_user_config() or (None, None)
        config = parse_config(raw_config)
    except ConfigError, CommandError:
        return  # The harness's own checks report it.
    builtin_tools = {
        tool for dialect in list_dialects(harness) for tool in (*dialect.tools, *dialect.never_cut)
    }
    # The keys of `tools` are exact names; `never_cut` and `may_cut` also accept globs.
    unknown = [name for name in config.tools if name not in builtin_tools]
    unknown += [glob for glob in (*config.never_cut, *config.may_cut) if not _has_match(glob, builtin_tools)]
    logged_tools = set(_iter_logged_tools(harness)) if unknown else set()
    for name in unknown:
        if name in logged_tools or (name not in config.tools and _has_match(name, logged_tools)):
            continue
        suggestions = get_close_matches(name.lower(), builtin_tools | logged_tools, n=1, cutoff=0.7)
        fix = (
            f"did you mean {suggestions[0]}?"
            if suggestions
            else "remove it, unless a plugin will add that tool"
        )
        message = f"{path} names the tool {name}, which the harness does not have"
        yield Finding("config", message, fix, is_failure=bool(suggestions))


def _has_match(glob: str, names: set[str]) -> bool:
    return any(fnmatchcase(name, glob) for name in names)


def _iter_logged_tools(harness_name: str) -> Iterator[str]:
    harness = HARNESSES[harness_name]
    files = [file for file in harness.list_log_files(harness.get_log_root()) if file.exists()]
    for file in sorted(files, key=lambda file: file.stat().st_mtime)[-_MAX_LOG_COUNT:]:
        with suppress(LogFormatError, OSError):
            for log in open_logs(file)[-_MAX_LOG_COUNT:]:
                for entry in islice(log, _MAX_ENTRY_COUNT):
                    if isinstance(entry.content, Settings):
                        yield from entry.content.tools or ()
                    elif isinstance(entry.content, Result) and not entry.content.is_error:
                        yield entry.content.tool
