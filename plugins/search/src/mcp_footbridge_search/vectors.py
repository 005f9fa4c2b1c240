"""Stores the vectors of texts on disk, where all of the user's bridges share them. The texts are not stored."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from platformdirs import user_cache_path


class VectorStore:
    """The vectors of one model. A file that cannot be used costs one warning, and the time to compute them again."""

    def __init__(self, model_digest: str, log: logging.Logger) -> None:
        self._path = user_cache_path("mcp-footbridge", appauthor=False) / "search" / f"v1-{model_digest}.sqlite"
        self._log = log
        self._has_warned = False

    def read(self, texts: Sequence[str]) -> dict[str, bytes]:
        found = {}
        with self._warning_of_failure(), self._database() as database:
            for text in texts:
                for (vector,) in database.execute("SELECT vector FROM vectors WHERE digest = ?", [_digest(text)]):
                    found[text] = vector
        return found

    def write(self, vectors: Mapping[str, bytes]) -> None:
        rows = [(_digest(text), vector) for text, vector in vectors.items()]
        with self._warning_of_failure(), self._database() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with closing(sqlite3.connect(self._path)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB NOT NULL)")
            yield database

    @contextmanager
    def _warning_of_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if not self._has_warned:
                self._log.warning("Vectors cannot be stored in %s: %s. Delete it, or allow writing.", self._path, error)
            self._has_warned = True


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
