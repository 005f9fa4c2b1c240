"""Sends the log to stderr, and masks whatever is written there."""

import atexit
import contextlib
import functools
import io
import logging
import queue
import sys
import threading

from .._support.flow import BACKLOG_BYTES, ITEM_BYTES
from .._support.masking import Secrets


class _Backlog:
    """Holds the text that waits for stderr, and counts the lines for which there was no room."""

    def __init__(self) -> None:
        self.queue: queue.SimpleQueue[bytes | threading.Event] = queue.SimpleQueue()
        self._lock = threading.RLock()  # A finalizer may log while its thread holds the lock.
        self._bytes = self._dropped = 0

    def add(self, data: bytes) -> None:
        with self._lock:
            if self._dropped or self._bytes >= BACKLOG_BYTES:
                self._dropped += data.count(b"\n")
            else:
                self._bytes += len(data) + ITEM_BYTES
                self.queue.put(data)

    def written(self, data: bytes) -> bytes:
        """Make room. Once all is written, return the notice of any lines that were dropped."""
        with self._lock:
            self._bytes -= len(data) + ITEM_BYTES
            if self._bytes or not self._dropped:
                return b""
            dropped, self._dropped = self._dropped, 0
        return b"mcp-footbridge warning: %d log lines were dropped, as stderr was not read in time.\n" % dropped


_backlog = _Backlog()


class _Stream(io.TextIOBase):
    """A thread does the writing, so a host that never reads stderr costs log lines and not the conversation."""

    encoding = "utf-8"

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def fileno(self) -> int:
        return 2

    def write(self, text: str) -> int:
        _backlog.add(self._secrets.reports.text(text).encode("utf-8", "backslashreplace"))
        return len(text)


def _write(data: bytes) -> None:
    # Unlike `os.write`, a file object shows UTF-8 properly in Windows' console.
    with contextlib.suppress(OSError), open(2, "wb", closefd=False) as stderr:
        stderr.write(data)


def _write_all() -> None:
    while True:
        item = _backlog.queue.get()
        if isinstance(item, threading.Event):
            item.set()
        else:
            _write(item)
            if notice := _backlog.written(item):
                _write(notice)


def flush_log(seconds: float = 1) -> None:
    written = threading.Event()
    _backlog.queue.put(written)
    written.wait(seconds)


@functools.cache
def _start_writer() -> None:
    """Start the thread once. A second one would reorder the text, and could end a flush before all is written."""
    threading.Thread(target=_write_all, daemon=True).start()
    atexit.register(flush_log)


class _Format(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        name = record.name.replace("mcp_footbridge", "mcp-footbridge", 1)
        return f"{name} {record.levelname.lower()}: {super().format(record)}"


def start_logging(secrets: Secrets, level: str) -> None:
    """Take over the log, warnings and tracebacks. Of what libraries log, only warnings and errors are shown."""
    sys.stdout.flush()
    sys.stderr = _Stream(secrets)
    _start_writer()
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Format())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("mcp_footbridge").setLevel(level.upper())
