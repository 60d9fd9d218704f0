"""Splitting a stream into lines of bounded size. No I/O."""

from collections import deque


class LineBuffer:
    """Queues complete lines in `lines`. None marks a line that was dropped for its size."""

    def __init__(self) -> None:
        self.lines: deque[bytes | None] = deque()
        self._partial = bytearray()
        self._is_dropping = False

    @property
    def partial_bytes(self) -> int:
        return len(self._partial)

    def drop_partial(self) -> None:
        self.lines.append(None)
        self._partial, self._is_dropping = bytearray(), True

    def feed(self, data: bytes, max_line_bytes: int) -> None:
        start = 0
        while start < len(data):
            newline = data.find(b"\n", start)
            stop = len(data) if newline < 0 else newline
            if not self._is_dropping and len(self._partial) + stop - start > max_line_bytes:
                # Report it immediately: the line may never end.
                self.drop_partial()
            if self._is_dropping:
                self._is_dropping = newline < 0
            elif newline < 0:
                self._partial += data[start:]
            elif self._partial:
                self.lines.append(b"".join((self._partial, data[start:stop])))
                self._partial = bytearray()
            elif stop > start:
                self.lines.append(data[start:stop])
            start = stop + 1
