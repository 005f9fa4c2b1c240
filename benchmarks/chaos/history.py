"""Gathers, for one call at a time, what the host was told, what the servers did, and what the audit log says."""

import contextlib
import itertools
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .service import Json


@dataclass
class History:
    """Holds the lines of each file that concern one call, with its steps and undos, in the order of the file."""

    answers: list[Json] = field(default_factory=list)
    ledger: list[Json] = field(default_factory=list)
    audit: list[Json] = field(default_factory=list)

    def runs(self, tool: str, key: str | None) -> int:
        """Return how often the servers ran this write."""
        return sum((write["tool"], write["key"]) == (tool, key) for write in self.ledger)


def read_lines(path: Path) -> Iterator[Any]:
    """Yield the value on each line. A file that was never written has none."""
    if path.exists():
        with path.open("rb") as file:
            yield from map(json.loads, file)


def read_histories(folder: Path) -> Iterator[History]:
    """Yield the history of each call. SQLite sorts the lines on disk, so a long run needs no more memory."""
    with contextlib.closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE lines (call, file, line)")
        for file in ("answers", "ledger", "audit"):
            rows = ((_call_of(line), file, json.dumps(line)) for line in read_lines(folder / f"{file}.jsonl"))
            database.executemany("INSERT INTO lines VALUES (?, ?, ?)", rows)
        ordered = database.execute("SELECT call, file, line FROM lines ORDER BY call, rowid")
        for _, group in itertools.groupby(ordered, key=lambda row: row[0]):
            history = History()
            for _, file, line in group:
                getattr(history, file).append(json.loads(line))
            yield history


def _call_of(line: Json) -> str:
    """Return the key of the host's call: `k7` for the step `k7.two`. An audit line without a key goes by its id."""
    key: str = line.get("arguments", line).get("key") or line.get("id", "")
    return key.partition(".")[0]
