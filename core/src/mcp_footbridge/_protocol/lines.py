"""Splits chunks of bytes into lines, in linear time and bounded memory."""

from .messages import Oversized

EDGE_BYTES = 1024


class LineSplitter:
    """Splits at LF. Of a line longer than `limit`, only the two ends are kept."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pieces: list[bytes] = []
        self._size = 0

    @property
    def overflowing(self) -> bool:
        return self._size > self._limit

    def feed(self, chunk: bytes) -> list[bytes]:
        *ended, rest = chunk.split(b"\n") if b"\n" in chunk else [chunk]  # Finding is quicker than splitting.
        lines = []
        for piece in ended:
            if self._pieces or len(piece) > self._limit:
                self._append(piece)
                piece = self.flush()
            lines.append(piece)
        if rest:
            self._append(rest)
        return lines

    def flush(self) -> bytes:
        """End the current line, as the end of input does."""
        line = b"".join(self._pieces)
        if self.overflowing:
            line = Oversized(line)
        self._pieces, self._size = [], 0
        return line

    def _append(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._size += len(piece)
        if self.overflowing:
            head = b"".join(piece[:EDGE_BYTES] for piece in self._pieces[:EDGE_BYTES])[:EDGE_BYTES]
            tail = b"".join(piece[-EDGE_BYTES:] for piece in self._pieces[-EDGE_BYTES:])[-EDGE_BYTES:]
            self._pieces = [head, tail]
