"""Splits chunks of bytes into lines, in linear time and bounded memory."""

import io

from .messages import Oversized

EDGE_BYTES = 1024


class LineSplitter:
    """Splits at LF. Of a line longer than `limit`, only the two ends are kept."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._line = io.BytesIO()  # Unlike a list of pieces, it becomes bytes without a copy.
        self._size = 0

    @property
    def overflowing(self) -> bool:
        return self._size > self._limit

    def feed(self, chunk: bytes) -> list[bytes]:
        *ended, rest = chunk.split(b"\n") if b"\n" in chunk else [chunk]  # Finding is quicker than splitting.
        lines = []
        for piece in ended:
            if self._size or len(piece) > self._limit:
                self._append(piece)
                piece = self.flush()
            lines.append(piece)
        if rest:
            self._append(rest)
        return lines

    def flush(self) -> bytes:
        """End the current line, as the end of input does."""
        line = self._line.getvalue()
        if self.overflowing:
            line = Oversized(line)
        self._line, self._size = io.BytesIO(), 0
        return line

    def _append(self, piece: bytes) -> None:
        self._line.write(piece)
        self._size += len(piece)
        if self.overflowing:
            line, self._line = self._line.getvalue(), io.BytesIO()
            self._line.write(line[:EDGE_BYTES] + line[-EDGE_BYTES:])
