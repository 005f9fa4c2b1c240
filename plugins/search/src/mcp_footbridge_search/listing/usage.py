"""Counts how often each tool is called, in one file that all of the user's bridges share."""

import asyncio
import logging
import threading
from collections import Counter
from functools import cached_property

from platformdirs import user_state_path

from mcp_footbridge import read_json, replace_file, run_in_thread, write_json

VERSION = 1
MAX_NAMES, MAX_NAME_CHARS, MAX_BYTES = 1000, 200, 2_000_000
SAVE_AFTER_SECONDS = 2
WAIT_SECONDS = 0.5
"""How long a save waits for another bridge. The last one has to fit into the time that the exit may take."""


class Usage:
    """Owns the file. A file that cannot be used costs only what the list would have learnt."""

    def __init__(self, log: logging.Logger) -> None:
        self._path = user_state_path("mcp-footbridge", appauthor=False) / "search" / "uses.json"
        self._log = log
        self._unsaved: list[str] = []
        self._saving = threading.Lock()
        self._later: asyncio.Task[None] | None = None

    @cached_property
    def at_start(self) -> dict[str, int]:
        """The counts, which are read only once, as a list that changed would void the model's prompt cache."""
        return self._read() or {}

    def count(self, name: str) -> None:
        """Note a use. It is saved later, in a thread."""
        if len(name) <= MAX_NAME_CHARS:
            self._unsaved.append(name)
            if self._later is None:
                self._later = asyncio.create_task(self._save_later())

    async def stop(self) -> None:
        if self._later:
            self._later.cancel()
        await run_in_thread(self._save)

    async def _save_later(self) -> None:
        await asyncio.sleep(SAVE_AFTER_SECONDS)
        self._later = None
        await run_in_thread(self._save)

    def _save(self) -> None:
        with self._saving:
            names = self._unsaved[:]
            del self._unsaved[: len(names)]  # The event loop may have added more meanwhile.
            try:
                if names:
                    self._add(Counter(names))
            except OSError as error:
                self._log.info("The counts of the tools' uses cannot be saved in %s: %s", self._path, error)

    def _add(self, uses: Counter[str]) -> None:
        from filelock import FileLock  # The start does not need it.

        for folder in (self._path.parent.parent, self._path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock"), timeout=WAIT_SECONDS, mode=0o600):
            counts = self._read()
            if counts is not None:
                for name, count in uses.items():  # The name moves to the end, so those longest unused are dropped.
                    counts[name] = counts.pop(name, 0) + count
                stored = {"version": VERSION, "counts": dict(list(counts.items())[-MAX_NAMES:])}
                content = write_json(stored, compact=True).encode(errors="backslashreplace")
                replace_file(self._path, content, durable=False, wait=WAIT_SECONDS)

    def _read(self) -> dict[str, int] | None:
        """Return the counts. A missing or damaged file has none, and that of another version gives None."""
        try:
            with self._path.open("rb") as file:
                stored = read_json(file.read(MAX_BYTES).decode("utf-8-sig"))
            if stored["version"] != VERSION:
                return None
            return {name: count for name, count in stored["counts"].items() if isinstance(count, int) and count > 0}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return {}
