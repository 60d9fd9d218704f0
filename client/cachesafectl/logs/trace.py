"""The trace format: a header line, then one line for each log entry, without its `content`."""

from collections.abc import Iterator

import msgspec

from cachesafectl.logs.entries import Entry
from cachesafectl.logs.log import LineLog, Log, LogFile, LogFormatError

VERSION = 1


class _VersionHeader(msgspec.Struct):
    type: str
    version: int


class _TraceHeader(_VersionHeader, omit_defaults=True):
    session: str
    log_version: int
    is_orphan_fork: bool = False
    parent: str | None = None


class Trace(LineLog):
    harness = None
    _decoder = msgspec.json.Decoder(Entry)

    def parse_line(self, line: bytes) -> list[Entry]:
        return [self._decoder.decode(line)]


def open_logs(file: LogFile) -> list[Log] | None:
    """Return the trace in `file`, or None if `file` has no trace header."""
    version_header = file.decode_header(_VersionHeader)
    if version_header is None or version_header.type != "cachesafe-trace":
        return None
    if version_header.version != VERSION:
        raise LogFormatError(
            f"it is a trace in format {version_header.version},"
            " newer than this version supports; upgrade cachesafe"
        )
    header = file.decode_header(_TraceHeader)
    if header is None:
        return None
    trace = Trace(file, header.session, None, header.log_version)
    trace.is_orphan_fork, trace.parent = header.is_orphan_fork, header.parent
    return [trace]


def encode_trace_lines(log: Log) -> Iterator[bytes]:
    yield msgspec.json.encode(
        _TraceHeader("cachesafe-trace", VERSION, log.session, log.version, log.is_orphan_fork, log.parent)
    )
    for entry in log:
        yield msgspec.json.encode(msgspec.structs.replace(entry, content=None))
