"""Which calls the config exempts from cuts and from repeats. Only the last resort overrides that."""

from cachesafe.wire import Source
from cachesafed.config import Config
from cachesafed.dialects import get_source_dialect
from cachesafed.dialects.dialect import list_calls
from cachesafed.shell import analyze_command


def is_never_cut(source: Source, config: Config) -> bool:
    """Return whether `config` exempts `source`, or one of the calls that its program made."""
    dialect = get_source_dialect(source)
    return any(
        config.is_never_cut(dialect.get_origin_tool(call), dialect.never_cut)
        or _is_never_cut_script(dialect.get_command(call), config)
        for call in list_calls(source)
    )


def _is_never_cut_script(script: str | None, config: Config) -> bool:
    """Match `script` as written, and each of its simple commands: any of them may have printed the result."""
    if not (script and config.never_cut_commands):
        return False
    return any(map(config.is_never_cut_command, (script.strip(), *analyze_command(script).simple_commands)))
