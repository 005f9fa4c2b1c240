"""A file in which a host keeps rules, and whether a rule from it can be carried over."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from mcp_footbridge import Json

from ..documents import HostFile
from ..server import CannotImport, Server
from .reading import Reader


def names(value: Any) -> list[str]:
    """Return the texts of a list, or a single text as a list."""
    return [name for name in (value if isinstance(value, list) else [value]) if isinstance(name, str)]


def items(value: Any) -> list[Json]:
    """Return the tables of a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def folder_from(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def applications_folder() -> Path:
    """Return the folder in which desktop applications keep the user's settings."""
    places = {"darwin": "~/Library/Application Support", "win32": "%APPDATA%"}
    folder = places.get(sys.platform, os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    return Path(os.path.expandvars(folder)).expanduser()


def system_folder(*, linux: str, macos: str, windows: str) -> Path:
    """Return the folder of an administrator's settings on this system."""
    return Path(os.path.expandvars({"darwin": macos, "win32": windows}.get(sys.platform, linux)))


@dataclass(frozen=True)
class Source:
    """A file with rules, or the part of one that concerns a project."""

    file: HostFile
    """The file that is being imported."""
    reader: Reader
    path: Path
    data: Any
    obstacle: str = ""
    """Why its rules cannot be copied into the bridge's settings, if they cannot."""

    def get(self, *keys: str) -> Any:
        """Return the value that the keys lead to, or None."""
        value = self.data
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def for_project(self, folder: Path, data: Any) -> Iterator["Source"]:
        """Yield data that holds in one project as a source, unless the imported servers never run there."""
        folder, root = Path(os.path.realpath(folder)), self.file.root and self.file.root.resolve()
        if folder == root:
            yield replace(self, data=data)
        elif root is None or folder.is_relative_to(root) or root.is_relative_to(folder):
            yield replace(self, data=data, obstacle=f"that holds only for {folder}")

    def referred(self, written: str) -> Iterator["Source"]:
        """Yield the files that this one refers to by a path, which may have globs."""
        path = self.path.parent / os.path.expanduser(written)
        for found in self.reader.find(Path(path.anchor), path.parts[1:]):
            yield replace(self, path=found, data=self.reader.read(found))

    def keep(self, what: str) -> NoReturn:
        """Leave the server in the host's file, because of what this source says."""
        raise CannotImport(f"{self.path} {what}")

    def turn_off(self, server: Server) -> None:
        if self.obstacle and server.enabled:
            self.keep(f"turns it off, and {self.obstacle}")
        server.enabled = False

    def restrict(self, server: Server, globs: list[str], *, ask: bool = False) -> None:
        """Deny the server's tools that match the globs, or have the user confirm each call."""
        target = server.confirm if ask else server.deny
        for glob in globs:
            if glob in target or glob in server.deny:
                continue
            if self.obstacle and server.enabled:
                self.keep(f"has a rule for its tools, and {self.obstacle}")
            target.append(glob)

    def refuse_distrusted(self, folders: Iterable[str]) -> None:
        """Keep the server of a project that the user does not trust, since a command such as `check` would start it."""
        if self.file.root and os.path.realpath(self.file.root) in map(os.path.realpath, folders):
            self.keep("says that its project is not trusted")

    def refuse_namesake(self, server: Server, table: Any) -> None:
        """Keep a server that overrides another of its name, or is overridden. After an import, both would run."""
        if isinstance(table, dict) and table.get(server.name) not in (None, self.file.entries[server.name]):
            where = f" ({self.obstacle})" if self.obstacle else ""
            self.keep(f"has another entry of this name{where}, and one overrides the other")


Apply = Callable[[Source, Server], None]
