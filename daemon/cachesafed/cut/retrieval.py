"""Formats the tool calls that read a cut's omitted span, paged to the limits of the harness's tools."""

import re
import shlex
from itertools import accumulate
from math import ceil

from cachesafe.wire import Source
from cachesafed.cut.body import Body, Span
from cachesafed.dialects import get_source_dialect
from cachesafed.dialects.dialect import ToolLimits, has_tool

_SNIFFED_CHARS = 8192
"""At least the prefix length that any harness inspects to detect a file's type."""

_WINDOWS_PER_READ = 32
_LONE_CR = re.compile(r"\r[^\n]")


class NoRetrievalToolError(Exception):
    """None of the agent's tools can read the omitted span."""


def can_open_files(source: Source) -> bool:
    dialect = get_source_dialect(source)
    return not source.remote and (has_tool(source, dialect.read_tool) or has_tool(source, dialect.shell_tool))


def format_retrieval_call(body: Body, span: Span, original_path: str, source: Source) -> str:
    """Format the read call, or else the shell command, that returns `span` of `body`."""
    dialect = get_source_dialect(source)
    text, limits, has_shell = body.text, dialect.get_limits(source), has_tool(source, dialect.shell_tool)
    first, last = body.get_line_number(span.start), body.get_line_number(span.end - 1)
    line_count = last - first + 1
    if body.file is not None:
        # One read returned all these lines, so they are within its byte limit.
        return _format_read_calls(source, body.file, first, line_count, limits.read_lines)
    # After another tool's truncation, a line number could be mistaken for one in that tool's full output.
    prefers_shell = has_shell and (body.truncation_note_spans or body.has_long_lines)
    if has_tool(source, dialect.read_tool) and not prefers_shell:
        start = text.rfind("\n", 0, span.start) + 1
        lines = text[start : text.find("\n", span.end - 1) + 1 or len(text)].encode()
        is_text = dialect.is_read_as_text(text[:_SNIFFED_CHARS].encode())
        is_text &= not (dialect.read_rejects_nul and "\0" in text)
        is_miscounted = dialect.read_ends_lines_at_cr and _LONE_CR.search(text, 0, span.end) is not None
        if is_text and not is_miscounted and not _has_overlong_line(lines, limits.read_line_chars):
            max_line_count = _compute_lines_per_read(lines, limits)
            # One run of long lines lowers the limit of every read, and each read costs a request.
            min_read_count = max(ceil(len(lines) / limits.read_bytes), ceil(line_count / limits.read_lines))
            if max_line_count and (ceil(line_count / max_line_count) <= 2 * min_read_count or not has_shell):
                return _format_read_calls(source, original_path, first, line_count, max_line_count)
    if not has_shell:
        raise NoRetrievalToolError
    return _format_shell_calls(source, text, span, original_path, limits)


def _format_read_calls(source: Source, path: str, first_line: int, line_count: int, max_limit: int) -> str:
    read_count = ceil(line_count / max_limit)
    limit = ceil(line_count / read_count)
    dialect = get_source_dialect(source)
    call = dialect.format_read_call(source, path, first_line, limit)
    if read_count == 1:
        return f"{call} (1 read covers the gap)"
    paging = f"add {limit} to {dialect.offset_argument} each time"
    return f"{call} ({read_count} such reads cover the gap; {paging})"


def _compute_lines_per_read(lines: bytes, limits: ToolLimits) -> int:
    """Return a line count that fits one read at any offset in `lines`."""
    if len(lines) <= limits.read_bytes:
        return limits.read_lines
    # A read that starts in one window and has no more lines than end in the next 31 spans at most 32.
    window_bytes = max(limits.read_bytes // _WINDOWS_PER_READ, 1)
    starts = range(0, len(lines), window_bytes)
    cumulative_counts = [0, *accumulate(lines.count(b"\n", start, start + window_bytes) for start in starts)]
    pairs = zip(cumulative_counts, cumulative_counts[_WINDOWS_PER_READ - 1 : -1], strict=False)
    return min(limits.read_lines, *(after - before for before, after in pairs))


def _has_overlong_line(lines: bytes, max_utf16_units: int) -> bool:
    start = 0
    while start + max_utf16_units < len(lines):
        end = lines.rfind(b"\n", start, start + max_utf16_units + 1)
        if end < 0:
            end = lines.find(b"\n", start) % (len(lines) + 1)
            if len(lines[start:end].decode().removesuffix("\r").encode("utf-16-le")) > 2 * max_utf16_units:
                return True
        start = end + 1
    return False


def _format_shell_calls(source: Source, text: str, span: Span, path: str, limits: ToolLimits) -> str:
    omitted_bytes = text[span.start : span.end].encode()
    start_byte, byte_count = len(text[: span.start].encode()), len(omitted_bytes)
    page_bytes = _compute_bytes_per_call(omitted_bytes, limits)
    # A page may end inside a UTF-8 sequence, so consecutive pages overlap.
    overlap = 0 if byte_count == span.end - span.start else 3
    call_count = max(1, ceil((byte_count - overlap) / max(page_bytes - overlap, 1)))
    step = ceil((byte_count - overlap) / call_count)
    command = f"tail -c +{start_byte + 1} {_quote_shell_path(path)} | head -c {step + overlap}"
    call = get_source_dialect(source).format_shell_call(source, command)
    if call_count == 1:
        return f"{call} (1 run covers the gap)"
    return f"{call} ({call_count} such runs cover the gap; add {step} to +{start_byte + 1} each time)"


def _compute_bytes_per_call(omitted_bytes: bytes, limits: ToolLimits) -> int:
    """Return a byte count that fits one shell call at any offset in `omitted_bytes`."""
    if limits.shell_lines is None:
        return limits.shell_bytes
    line_ends = list(accumulate(len(line) + 1 for line in omitted_bytes.split(b"\n")))
    # A page may start and end inside a line.
    pairs = zip(line_ends, line_ends[max(limits.shell_lines - 2, 1) :], strict=False)
    return min([limits.shell_bytes, *(after - before for before, after in pairs)])


def _quote_shell_path(path: str) -> str:
    if path.isprintable() and "`" not in path:
        return shlex.quote(path)
    # A line feed or a backtick would terminate the command in the notice.
    escaped = (
        chr(byte) if chr(byte) in "/._-" or bytes([byte]).isalnum() else f"\\x{byte:02x}"
        for byte in path.encode()
    )
    return f"$'{''.join(escaped)}'"
