"""Reads the files that may hold a host's rules. Only one that does not exist counts as having none."""

import contextlib
import json
import os
import plistlib
import re
import sqlite3
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import yaml

from mcp_footbridge import Json, SettingsError

from ..documents import Syntax, decode, load

_SYNTAX: dict[str, Syntax] = {".toml": "TOML", ".yaml": "YAML", ".roomodes": "YAML"}
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---", re.DOTALL | re.MULTILINE)
_RULE_IN_FRONT_MATTER = re.compile(
    r"""^["']?(?:tools|disallowed-?[Tt]ools|hooks|permissions?|mcp_?[Ss]ervers)["']? *:.*(?:\n(?![\w"']).*)*""",
    re.MULTILINE,
)
_UNQUOTED_VALUE = re.compile(r"""^([\w-]+: +)(\*.*|["'].*["'] *,.*|[^\s\[{"'|>#].*: .*)$""", re.MULTILINE)
"""A value that hosts take for text although YAML does not, as in `tools: *` or `tools: "A", "B"`."""


def _refusal(problem: str) -> SettingsError:
    return SettingsError(f"{problem} That file may restrict a server, so nothing is imported until it can be read.")


def _front_matter(text: str) -> Json:
    """Return the rules at the top of a Markdown file. The other keys, such as a description, are often not YAML."""
    found = _FRONT_MATTER.match(text.replace("\r\n", "\n"))
    rules = "\n".join(_RULE_IN_FRONT_MATTER.findall(found[1] if found else ""))
    return dict(yaml.safe_load(_UNQUOTED_VALUE.sub(lambda line: line[1] + json.dumps(line[2]), rules)) or {})


def _parse(path: Path) -> Any:
    if path.suffix == ".md":
        return _front_matter(path.read_bytes().decode("utf-8-sig", errors="replace"))
    if path.suffix in (".js", ".ts"):
        return decode(path.read_bytes())
    if path.suffix == ".plist":
        return plistlib.loads(path.read_bytes())
    # A database is large, so `Reader.rows` reads only what is needed. Of a hook's program, only the name counts.
    if path.suffix == ".vscdb" or (path.name.startswith("PreToolUse") and path.suffix != ".json"):
        return None
    return load(path, _SYNTAX.get(path.suffix or path.name, "JSON"), may_be_blank=True)[1]


def _names_in(path: Path) -> list[str]:
    return [] if path.is_file() else sorted(os.listdir(path))  # Systems differ in the error for listing a file.


class Reader:
    """Finds and reads files, each only once. Its methods raise `SettingsError`."""

    def __init__(self) -> None:
        self._read: dict[tuple[Path, str], Any] = {}

    def find(self, path: Path, parts: Sequence[str]) -> Iterator[Path]:
        """Yield the files below `path` that match the parts. `Path.glob` would skip what it may not read."""
        try:
            if not parts:
                path.stat()
                if path.is_file():
                    yield path
            elif "*" not in parts[0]:
                yield from self.find(path / parts[0], parts[1:])
            elif parts[0] == "**":
                yield from self.find(path, parts[1:])
                for name in _names_in(path):
                    if not path.resolve().is_relative_to((path / name).resolve()):  # A link may lead back up.
                        yield from self.find(path / name, parts)
            else:
                for name in _names_in(path):
                    if fnmatchcase(name, parts[0]):
                        yield from self.find(path / name, parts[1:])
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise _refusal(f"{path} cannot be read: {error.strerror}.") from None

    def read(self, path: Path) -> Any:
        """Return what a file holds, or None if it does not exist."""
        if (path, "") not in self._read:
            try:
                self._read[path, ""] = _parse(path) if any(self.find(path, ())) else None
            except SettingsError as error:
                raise _refusal(str(error)) from None
            except OSError as error:
                raise _refusal(f"{path} cannot be read: {error.strerror}.") from None
            except (ValueError, RecursionError, yaml.YAMLError, ExpatError):
                raise _refusal(f"{path} has a syntax error.") from None
        return self._read[path, ""]

    def paths(self) -> list[Path]:
        """Return the files that `read` has been asked for."""
        return [path for path, query in self._read if not query]

    def rows(self, path: Path, query: str) -> list[Any]:
        """Return the rows that a query finds in an SQLite file, or none if the file does not exist."""
        if (path, query) not in self._read and any(self.find(path, ())):
            try:
                with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
                    self._read[path, query] = database.execute(query).fetchall()
            except sqlite3.Error as error:
                raise _refusal(f"{path} cannot be read: {error}. Close the host.") from None
        return list(self._read.get((path, query), ()))
