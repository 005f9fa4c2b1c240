"""The stored history: one SQLite file that all of a user's bridges share, with a bounded number of rows."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from mcp_footbridge import open_private

FILE_NAME = "history-v1.sqlite"
"""A release that changes the format takes the next version's name, so that older bridges can run beside it."""
LINES_EACH, MAX_LINES, MAX_FACTS = 200, 4000, 2000
"""Each server has its own share of the lines, so that a talkative one does not push the others' out."""
MAX_TEXT_BYTES = 2000

_COLUMNS = "settings TEXT, upstream TEXT, kind TEXT, time REAL, profile TEXT, text TEXT"
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS lines ({_COLUMNS});
    CREATE TABLE IF NOT EXISTS facts ({_COLUMNS}, PRIMARY KEY (settings, upstream, kind));
"""
_ADD_FACT = """
    INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (settings, upstream, kind)
    DO UPDATE SET time = excluded.time, profile = excluded.profile, text = excluded.text WHERE excluded.time >= time
"""
_DROP_OLD = "DELETE FROM {0} WHERE rowid IN (SELECT rowid FROM {0} {1} ORDER BY time DESC LIMIT -1 OFFSET ?)"


class Entry(NamedTuple):
    """A line of the log, or a fact, which is the latest entry of its kind for an upstream."""

    settings: str
    """The settings file, since two of them may have different upstreams of one name."""
    upstream: str | None
    kind: str
    time: float
    profile: str | None
    text: str


def store_path(folder: Path | None) -> Path:
    return (folder or user_state_path("mcp-footbridge", appauthor=False)) / FILE_NAME


def write(path: Path, lines: Iterable[Entry], facts: Iterable[Entry]) -> None:
    """Add entries, and drop the oldest beyond the limits. Raises `OSError` or `sqlite3.Error`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        open(path, "xb", opener=open_private).close()  # SQLite gives its journal the same mode.
    lines = [_storable(line) for line in lines]
    try:
        with _opened(path) as database:
            database.executemany("INSERT INTO lines VALUES (?, ?, ?, ?, ?, ?)", lines)
            database.executemany(_ADD_FACT, map(_storable, facts))
            for owner in {line[:2] for line in lines}:
                database.execute(
                    _DROP_OLD.format("lines", "WHERE settings = ? AND upstream IS ?"), (*owner, LINES_EACH)
                )
            if lines:
                database.execute(_DROP_OLD.format("lines", ""), (MAX_LINES,))
            database.execute(_DROP_OLD.format("facts", ""), (MAX_FACTS,))
    except sqlite3.Error as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            path.unlink(missing_ok=True)  # The next write starts a new history.
        raise


def read(path: Path, table: str, settings: Path | None) -> list[Entry]:
    """Return the `lines` or the `facts` of a settings file, the oldest first. Raises `sqlite3.Error`."""
    if not path.exists():
        return []
    with _opened(path) as database:
        query = f"SELECT * FROM {table} WHERE settings = ? ORDER BY time, rowid"
        return [Entry(*row) for row in database.execute(query, (_key(str(settings or "")),))]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")  # The last lines must be written in the moment before an exit.
        database.executescript(_TABLES)
        yield database


def _storable(entry: Entry) -> Entry:
    text = entry.text.encode(errors="backslashreplace")[:MAX_TEXT_BYTES].decode(errors="ignore")
    return entry._replace(settings=_key(entry.settings), text=text)


def _key(settings: str) -> str:
    return settings and os.path.realpath(settings).encode(errors="backslashreplace").decode()
