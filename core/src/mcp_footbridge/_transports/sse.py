"""Reads server-sent events, as the HTML standard defines them."""

import codecs
from dataclasses import dataclass

from .._protocol.errors import UpstreamError
from .._protocol.lines import EDGE_BYTES, LineSplitter
from .._protocol.messages import Oversized

LONGEST_DELAY = 15.0
"""The bridge's own delays grow to this. A server may ask for more."""
LONGEST_RETRY = 3600.0
"""A longer `retry` is cut to this, so that a server's mistake does not close its stream for good."""
_PREFIX_BYTES = len(codecs.BOM_UTF8 + b"data: ")


def is_transient(error: UpstreamError) -> bool:
    """Tell whether a stream that failed in this way is worth opening again."""
    return error.kind in ("unreachable", "broken") or (error.status or 0) >= 500 or error.status in (408, 409, 429)


@dataclass(eq=False, repr=False)
class StreamPosition:
    """Records how far a stream has been read, and how long to wait before it is opened again."""

    last_id: str = ""
    retry: float = 0
    _closings: int = 0

    def next_delay(self, *, healthy: bool) -> float:
        """Return the seconds to wait, which grow for as long as the stream keeps closing in an unhealthy state."""
        self._closings = 0 if healthy else min(self._closings + 1, 10)
        return max(self.retry, min(LONGEST_DELAY, 0.125 * 2.0**self._closings))


class SseParser:
    """Turns the chunks of one connection into (type, data) pairs. Data past `limit` comes as `Oversized`."""

    def __init__(self, limit: int, position: StreamPosition) -> None:
        self._limit, self._position = limit, position
        self._lines = LineSplitter(limit + _PREFIX_BYTES)
        self._id = position.last_id
        self._type = b""
        self._data: list[bytes] = []
        self._size = 0
        self._first = True
        self._after_cr = False

    @property
    def overflowing(self) -> bool:
        return self._size > self._limit + 1 or self._lines.overflowing

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        events = []
        for line in self._lines.feed(chunk):
            oversized = isinstance(line, Oversized)
            if self._first:
                line, self._first = line.removeprefix(codecs.BOM_UTF8), False
            if line:
                self._parse_field(line, oversized)
            else:
                events += self._end_event()
        return events

    def _parse_field(self, line: bytes, oversized: bool) -> None:
        if line.startswith(b"data: "):  # The value may be megabytes, so it is copied only once.
            name, value = b"data", line[len(b"data: ") :]
        else:
            name, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
        if name == b"data":
            self._data.append(value)
            self._size += (self._limit + 1 if oversized else len(value)) + 1
            if self._size > self._limit + 1:
                self._data = [self._data[0][:EDGE_BYTES], value[-EDGE_BYTES:]]
        elif name == b"event":
            self._type = value
        elif name == b"id" and b"\0" not in value:
            fits_header = value.isascii() and value.decode().isprintable()
            self._id = value.decode() if fits_header else ""
        elif name == b"retry" and value.isdigit():
            self._position.retry = min(float(value) / 1000, LONGEST_RETRY)

    def _end_event(self) -> list[tuple[bytes, bytes]]:
        # Only a whole event counts as seen, or resuming would skip the one that was cut.
        self._position.last_id = self._id
        kind, data = self._type or b"message", b"\n".join(self._data)
        if self._size > self._limit + 1:
            data = Oversized(data)
        self._type, self._data, self._size = b"", [], 0
        return [(kind, data)] if data else []
