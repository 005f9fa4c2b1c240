"""Reads and writes the pipes to the host.

The event loop serves them where it can, since each hand-over between threads adds a tenth to a call's time. Threads
do the rest: files, Windows, and writes that might block.
"""

import asyncio
import contextlib
import os
import queue
import select
import stat
import sys
import threading
from collections.abc import Callable

from .._protocol.lines import LineSplitter
from .._support.flow import BACKLOG_BYTES, ITEM_BYTES, Backpressure

if sys.platform == "linux":
    import fcntl

_DIRECT_BYTES = 0 if sys.platform == "win32" else select.PIPE_BUF
"""A pipe that has any room takes this much without blocking."""


class Pipes:
    """Reserves stdin and stdout for the protocol. Other code then prints to stderr, and finds stdin empty."""

    def __init__(self) -> None:
        _open_closed_streams()
        sys.stdout.flush()
        self._input, self._output = os.dup(0), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._queue: queue.SimpleQueue[bytes | Callable[[], None] | None] = queue.SimpleQueue()
        self._queued = self._written = 0  # Each of these byte counts is changed by one thread alone.
        self._full = self._input_paused = self._had_room = False
        self._may_read = threading.Semaphore()
        self._writer = threading.Thread(target=self._write_all, daemon=True)

    def give_back(self) -> None:
        """Restore stdin and stdout for a command, which talks to a person."""
        sys.stdout.flush()
        for private, standard in ((self._input, 0), (self._output, 1)):
            os.dup2(private, standard)
            os.close(private)

    def open(
        self, limit: int, backpressure: Backpressure, receive: Callable[[bytes], None], closed: Callable[[], None]
    ) -> None:
        """`receive` gets each line, and `closed` is called when the host has closed either pipe."""
        self._loop, self._receive, self._closed = asyncio.get_running_loop(), receive, closed
        self._lines, self._backpressure = LineSplitter(limit), backpressure
        # The bridge answers some requests itself, so a host that only writes must be stopped in the end, too.
        self._input_limit = 2 * (BACKLOG_BYTES + limit)
        self._writer.start()
        if sys.platform != "win32":  # Some hosts hand over a non-blocking pipe.
            os.set_blocking(self._input, True)
            os.set_blocking(self._output, True)
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # With a larger pipe, a long answer takes fewer reads.
                fcntl.fcntl(self._output, fcntl.F_SETPIPE_SZ, 256 * 1024)
        self._polled = sys.platform != "win32" and _is_pipe(self._input)
        if self._polled:
            self._read_more()
        else:
            threading.Thread(target=self._read_all, daemon=True).start()

    def write(self, line: bytes) -> None:
        if len(line) < _DIRECT_BYTES and self._written == self._queued and (self._had_room or self._has_room()):
            self._write(line + b"\n")
            self._had_room = self._has_room()  # The next line then need not wait for this check.
        else:
            self._had_room = False
            self._queued += len(line) + ITEM_BYTES
            self._queue.put(line)
            if not self._full:
                self._check_backlog()

    def _check_backlog(self) -> None:
        self._full = self._queued - self._written > BACKLOG_BYTES
        self._backpressure.report(self, full=self._full)
        if self._full:
            self._queue.put(self._check_backlog)  # It is checked again when all this has been written.
        elif self._input_paused:
            self._input_paused = False
            self._read_more()

    def _read_more(self) -> None:
        if self._polled:
            self._loop.add_reader(self._input, self._read_ready)
        else:
            self._may_read.release()

    def flush(self, seconds: float) -> None:
        self._queue.put(None)
        self._writer.join(seconds)

    def _has_room(self) -> bool:
        return bool(select.select([], [self._output], [], 0)[1])

    def _read(self) -> bytes:
        try:
            return os.read(self._input, 65536)
        except OSError:
            return b""

    def _read_ready(self) -> None:
        chunk = self._read()
        self._feed(chunk)
        if not chunk or self._input_paused:
            self._loop.remove_reader(self._input)

    def _read_all(self) -> None:
        with contextlib.suppress(RuntimeError):  # The event loop has ended.
            for chunk in iter(self._read, b""):
                self._loop.call_soon_threadsafe(self._feed, chunk)
                self._may_read.acquire()
            self._loop.call_soon_threadsafe(self._feed, b"")

    def _feed(self, chunk: bytes) -> None:
        for line in self._lines.feed(chunk) if chunk else [self._lines.flush()]:
            self._receive(line)
        if not chunk:
            self._closed()
        elif self._full and self._queued - self._written > self._input_limit:
            self._input_paused = True
        elif not self._polled:
            self._read_more()

    def _write(self, line: bytes) -> None:
        try:
            rest = memoryview(line)
            while rest:
                rest = rest[os.write(self._output, rest) :]
        except OSError:
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._closed)

    def _write_all(self) -> None:
        for line in iter(self._queue.get, None):
            if callable(line):
                with contextlib.suppress(RuntimeError):  # The event loop has ended.
                    self._loop.call_soon_threadsafe(line)
                continue
            self._write(line)
            self._write(b"\n")  # Appending it to the line could copy megabytes.
            self._written += len(line) + ITEM_BYTES


def _open_closed_streams() -> None:
    """Put the null device in place of each standard stream that was closed at the start, as with `<&-`."""
    # A new file gets the lowest free descriptor, so in this order each stream gets its own.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8", errors="backslashreplace"))  # noqa: SIM115


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
