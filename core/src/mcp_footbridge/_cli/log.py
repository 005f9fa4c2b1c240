"""Sends the log to stderr, and masks whatever is written there."""

import atexit
import contextlib
import io
import logging
import os
import queue
import sys
import threading

from .._support.masking import Secrets

BACKLOG = 10_000
_waiting: queue.Queue[bytes | threading.Event] = queue.Queue(BACKLOG)


class _Stream(io.TextIOBase):
    """A thread does the writing, so a host that never reads stderr costs log lines and not the conversation."""

    encoding = "utf-8"

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def fileno(self) -> int:
        return 2

    def write(self, text: str) -> int:
        with contextlib.suppress(queue.Full):
            _waiting.put_nowait(self._secrets.reports.text(text).encode("utf-8", "backslashreplace"))
        return len(text)


def _write_all() -> None:
    while True:
        item = _waiting.get()
        if isinstance(item, threading.Event):
            item.set()
            continue
        with contextlib.suppress(OSError):
            while item:
                item = item[os.write(2, item) :]


def flush_log(seconds: float = 1) -> None:
    with contextlib.suppress(queue.Full):
        written = threading.Event()
        _waiting.put_nowait(written)
        written.wait(seconds)


class _Format(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        name = record.name.replace("mcp_footbridge", "mcp-footbridge", 1)
        return f"{name} {record.levelname.lower()}: {super().format(record)}"


def start_logging(secrets: Secrets, level: str) -> None:
    """Take over the log, warnings and tracebacks. Of what libraries log, only warnings and errors are shown."""
    sys.stdout.flush()
    sys.stderr = _Stream(secrets)
    threading.Thread(target=_write_all, daemon=True).start()
    atexit.register(flush_log)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Format())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("mcp_footbridge").setLevel(level.upper())
