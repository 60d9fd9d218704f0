"""Reads a plain or multi-frame zstd log file line by line, in bounded memory."""

from collections.abc import Callable, Iterator
from compression import zstd
from io import BufferedReader
from pathlib import Path

from cachesafed.api import LineBuffer

MAX_LINE_BYTES = 16 * 1024 * 1024
"""Harnesses truncate a result to about 50 KB, so valid events are far smaller."""

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_READ_BYTES = 64 * 1024
"""Small, because `unused_data` copies the rest of the input after each frame."""


class LineReader:
    """Yields each line, or None for one over `MAX_LINE_BYTES`.

    `decompression_error` and `is_truncated` are set when the iteration ends.
    """

    def __init__(self, path: Path, on_progress: Callable[[int], None] = lambda _: None) -> None:
        self._path = path
        self._on_progress = on_progress
        self.decompression_error: str | None = None
        self.is_truncated = False

    def __iter__(self) -> Iterator[bytes | None]:
        buffer = LineBuffer()
        for chunk in self.iter_chunks():
            buffer.feed(chunk, MAX_LINE_BYTES)
            while buffer.lines:
                yield buffer.lines.popleft()
        buffer.feed(b"\n", MAX_LINE_BYTES)
        yield from buffer.lines

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield the file's decompressed bytes, without splitting them into lines."""
        with self._path.open("rb") as file:
            is_compressed = file.peek(4).startswith(_ZSTD_MAGIC)
            yield from self._decompress(self._read_chunks(file)) if is_compressed else self._read_chunks(file)

    def _read_chunks(self, file: BufferedReader) -> Iterator[bytes]:
        while data := file.read(_READ_BYTES):
            self._on_progress(len(data))
            yield data

    def _decompress(self, compressed: Iterator[bytes]) -> Iterator[bytes]:
        """Decompress frame by frame: `zstd.open` loses buffered output when a later frame is damaged."""
        frame = None
        try:
            for data in compressed:
                while data or (frame and not frame.needs_input):
                    frame = frame or zstd.ZstdDecompressor()
                    yield frame.decompress(data, _READ_BYTES)
                    data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
        except zstd.ZstdError as error:
            self.decompression_error = (
                f"the compressed data is corrupt ({error}); the rest of the file was skipped"
            )
        else:
            self.is_truncated = frame is not None
