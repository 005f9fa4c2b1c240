"""The pipes to the host. Threads serve them, which works for pipes, files and terminals on every system."""

from __future__ import annotations

import asyncio
import contextlib
import os
import queue
import sys
import threading
from collections.abc import Callable

from .._lines import Lines


class Pipes:
    """Takes stdin and stdout for the protocol. From then on, whoever prints reaches stderr, and reads nothing."""

    def __init__(self) -> None:
        sys.stdout.flush()
        self._input, self._output = os.dup(0), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_all, daemon=True)

    def give_back(self) -> None:
        """For a command, which talks to a person."""
        sys.stdout.flush()
        for private, standard in ((self._input, 0), (self._output, 1)):
            os.dup2(private, standard)
            os.close(private)

    def open(self, limit: int, receive: Callable[[bytes], None], closed: Callable[[], None]) -> None:
        """`receive` gets each line, and `closed` is called when the host has closed either pipe."""
        self._loop, self._closed = asyncio.get_running_loop(), closed
        if sys.platform != "win32":  # some hosts hand over their end of a non-blocking pipe
            os.set_blocking(self._input, True)
            os.set_blocking(self._output, True)
        self._writer.start()
        threading.Thread(target=self._read_all, args=(limit, receive), daemon=True).start()

    def write(self, line: bytes) -> None:
        self._outbox.put(line)

    def flush(self, seconds: float) -> None:
        self._outbox.put(None)
        self._writer.join(seconds)

    def _read_all(self, limit: int, receive: Callable[[bytes], None]) -> None:
        lines = Lines(limit)
        with contextlib.suppress(RuntimeError):  # the loop has ended
            with contextlib.suppress(OSError):
                while chunk := os.read(self._input, 65536):
                    for line in lines.feed(chunk):
                        self._loop.call_soon_threadsafe(receive, line)
            self._loop.call_soon_threadsafe(receive, lines.flush())
            self._loop.call_soon_threadsafe(self._closed)

    def _write_all(self) -> None:
        try:
            while (line := self._outbox.get()) is not None:
                rest = memoryview(line)
                while rest:
                    rest = rest[os.write(self._output, rest) :]
        except OSError:
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._closed)
