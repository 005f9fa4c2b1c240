"""Gathers a bridge's news in memory, and stores it from a thread of its own."""

import atexit
import logging
import sqlite3
import threading
import time
from collections import deque
from pathlib import Path

from mcp_footbridge import Health

from .store import MAX_LINES, Entry, store_path, write

PAUSE_SECONDS = 0.5
"""News is gathered this long between two writes, unless it is of a failure."""
CLOSE_SECONDS = 0.5


class Writer:
    """Owns the entries that are not stored yet. While the disk fails, the newest are kept for the next write."""

    def __init__(self, folder: Path | None, log: logging.Logger) -> None:
        self._folder, self._log = folder, log
        self._lock = threading.Lock()
        self._lines: deque[Entry] = deque(maxlen=MAX_LINES)
        self._facts: dict[tuple[str | None, str], Entry] = {}
        self._last_lines: dict[str | None, tuple[str, str]] = {}
        self._last_time = 0.0
        self._has_news, self._is_urgent = threading.Event(), threading.Event()
        self._is_closing = self._has_warned = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        atexit.register(self.close)  # A bridge that fails to start is not stopped.

    def add(self, health: Health) -> None:
        settings = str(health.settings_file or "")
        # The times tell the order of events, also where Windows' clock gives two of them the same one.
        self._last_time = max(time.time(), self._last_time + 1e-6)
        entry = Entry(settings, health.upstream, health.kind, self._last_time, health.profile, health.text)
        with self._lock:
            for fact in _facts_of(health, entry):
                self._facts[fact.upstream, fact.kind] = fact
            if health.kind == "answered":
                self._last_lines.pop(health.upstream, None)
            else:
                self._add_line(_line_of(health, entry))
        if not self._has_news.is_set():
            self._has_news.set()
        if health.kind == "failed":
            self._is_urgent.set()

    def close(self) -> None:
        """Store what is left, unless the disk is too slow."""
        atexit.unregister(self.close)
        self._is_closing = True
        self._has_news.set()
        self._is_urgent.set()
        self._thread.join(CLOSE_SECONDS)

    def _add_line(self, line: Entry) -> None:
        if self._last_lines.get(line.upstream) != (line.kind, line.text):  # A server that is down fails many times.
            self._last_lines[line.upstream] = line.kind, line.text
            self._lines.append(line)

    def _run(self) -> None:
        while self._has_news.wait():
            self._has_news.clear()
            self._is_urgent.clear()
            is_last = self._is_closing
            self._write()
            if is_last:
                return
            self._is_urgent.wait(PAUSE_SECONDS)

    def _write(self) -> None:
        with self._lock:
            lines, facts = list(self._lines), self._facts
            self._lines.clear()
            self._facts = {}
        try:
            if lines or facts:
                write(store_path(self._folder), lines, facts.values())
        except (OSError, sqlite3.Error) as error:
            with self._lock:
                self._lines = deque([*lines, *self._lines], MAX_LINES)
                self._facts = facts | self._facts
            if not self._has_warned:
                self._has_warned = True
                self._log.warning("The history cannot be stored in %s: %s.", store_path(self._folder), error)


def _facts_of(health: Health, entry: Entry) -> list[Entry]:
    match health.kind:
        case "answered":
            return [entry, entry._replace(kind="used")]
        case "reached":
            return [entry]
        case "listed":
            return [entry._replace(text=str(health.tools))]
        case "failed" if health.in_call:
            return [entry._replace(kind="failed" if health.speaks_mcp else "api_failed"), entry._replace(kind="used")]
        case "failed":
            return [entry]
    return []


def _line_of(health: Health, entry: Entry) -> Entry:
    texts = {"reached": "Connected.", "listed": f"Tools listed: {health.tools}."}
    return entry._replace(text=texts.get(health.kind, health.text))
