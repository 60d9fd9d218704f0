"""Which lines of which file a call requests, through the read tool or the shell."""

from cachesafed.dialects.dialect import Call, Dialect, get_argument, parse_count
from cachesafed.shell import LineRange, analyze_command, find_line_range


def parse_line_range(call: Call, dialect: Dialect) -> LineRange | None:
    if call.tool != dialect.read_tool:
        return find_line_range(dialect.get_command(call) or "")
    offset, limit = (get_argument(call, name) for name in (dialect.offset_argument, dialect.limit_argument))
    if offset is None and limit is None:
        return None
    first = max(parse_count(offset) or 1, 1)
    last = first + count - 1 if (count := parse_count(limit)) else None
    return LineRange(first, last, [str(get_argument(call, dialect.path_argument))])


def get_printed_file(call: Call, dialect: Dialect) -> str | None:
    """Return the operand if `call` is a plain `cat`."""
    return analyze_command(dialect.get_command(call) or "").printed_file


def is_same_file(path: str, other: str) -> bool:
    """Compare by suffix: `path` or `other` may be relative to an unknown directory."""
    shorter, longer = sorted((path.removeprefix("./"), other.removeprefix("./")), key=len)
    return longer == shorter or longer.endswith(f"/{shorter}")
