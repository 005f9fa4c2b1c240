"""Keeps the entries in files that only their owner can read, and that several bridges share."""

import contextlib
import logging
import os
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from platformdirs import user_cache_path

from mcp_footbridge import Address, Json, read_json, replace_file, write_json

from .program import fingerprint

VERSION = 1
MAX_FILES = 200
REWRITE_SECONDS = 60
"""An entry that has not changed is written again, for its time, no more often than this."""
_NAMES = "entry-*.json*"  # This includes the drafts that a killed bridge has left.
_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "skills/list": "skills",
}


@dataclass
class Entry:
    """What one upstream has said of itself to one set of credentials."""

    results: dict[str, Json] = field(default_factory=dict)
    """The results of `initialize` and of the lists, by method."""
    listed_at: float = 0
    """When the tools were last listed or, for an upstream with none, when it last greeted."""
    without_schema: list[str] = field(default_factory=list)
    """The tools whose schemas were never worked out. The entry is of no use once one of them is shown."""
    program: str = ""
    """The fingerprint of a local server's code. An entry without one is taken to be up to date."""

    @property
    def has_tools(self) -> bool:
        return "tools" in self.results.get("initialize", {}).get("capabilities", {})

    @property
    def is_complete(self) -> bool:
        """Whether the entry can stand in for its upstream."""
        return "initialize" in self.results and ("tools/list" in self.results or not self.has_tools)


class Store:
    """Owns the folder. Nothing here raises: a file that cannot be read or written costs only speed."""

    def __init__(self, folder: Path | None, log: logging.Logger) -> None:
        self._given_folder, self._log = folder, log
        self._program: str | None = None

    def use_program(self, address: Address) -> None:
        """Ignore the entries of other versions of a local server.

        The fingerprint is taken once, because a server that runs goes on with the code that it started with.
        """
        if self._program is None:
            self._program = fingerprint(address)

    @cached_property
    def _folder(self) -> Path:
        return self._given_folder or user_cache_path("mcp-footbridge", appauthor=False)

    def _path(self, identity: str) -> Path:
        return self._folder / f"entry-{identity}.json"

    def read(self, identity: str) -> Entry:
        try:
            entry = _parse(self._path(identity).read_bytes())
        except (OSError, RuntimeError, ValueError, OverflowError, LookupError, TypeError, AttributeError) as error:
            self._log.debug("No stored list is used: %s", error)
            return Entry()
        return entry if entry.program in ("", self._program) else Entry()

    def update(self, identity: str, method: str, result: Json | None, without_schema: list[str]) -> None:
        """Store one result, or with None remove it. Of two bridges that do so at once, the later one's entry stays."""
        entry = self.read(identity)
        program = self._program or ""
        is_same = entry.results.get(method) == result and entry.program == program
        if is_same and 0 <= time.time() - entry.listed_at < REWRITE_SECONDS:
            return
        entry.program = program
        entry.results.pop(method, None)
        if result is not None:
            entry.results[method] = result
        if method == "tools/list":
            entry.without_schema = without_schema
        try:
            if method == "tools/list" or not entry.has_tools:
                entry.listed_at = time.time()
            self._write(self._path(identity), write_json({"version": VERSION, **vars(entry)}, compact=True).encode())
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            self._log.debug("The list cannot be stored: %s", error)

    def _write(self, path: Path, data: bytes) -> None:
        is_new = not path.exists()
        replace_file(path, data, durable=False, wait=0.1)  # A lost entry costs less than holding up a call.
        if is_new:
            self._remove_oldest()

    def _remove_oldest(self) -> None:
        with contextlib.suppress(OSError):  # Another bridge may be doing the same.
            for path in sorted(self._folder.glob(_NAMES), key=os.path.getmtime)[:-MAX_FILES]:
                path.unlink()


def _parse(data: bytes) -> Entry:
    """Return the entry without its damaged results. Raise an error if the file as a whole is of no use."""
    written = read_json(data)
    if written["version"] != VERSION:
        raise ValueError("the file is of another version")
    results = {method: result for method, result in written["results"].items() if _is_whole(method, result)}
    without_schema = list(map(str, written["without_schema"]))
    return Entry(results, float(written["listed_at"]), without_schema, str(written.get("program", "")))


def _is_whole(method: str, result: Json) -> bool:
    """Tell whether a result has the very shape that the core relies on."""
    try:
        if method == "initialize":
            return isinstance(result["protocolVersion"], str) and isinstance(result["capabilities"], dict)
        items, member = result[_LISTS[method]], "uri" if method == "skills/list" else "name"
        return isinstance(items, list) and all(isinstance(item[member], str) for item in items)
    except (LookupError, TypeError):
        return False
