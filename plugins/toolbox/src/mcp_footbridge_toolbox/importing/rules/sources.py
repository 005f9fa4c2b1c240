"""Finds the files in which a host keeps rules, and decides whether a rule from one of them can be carried over."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

from mcp_footbridge import Json

from ..host_file import HostFile
from ..servers import CannotImport, Server
from .reading import Reader


def names(value: Any) -> list[str]:
    """Return the texts of a list, or a single text as a list."""
    return [name for name in (value if isinstance(value, list) else [value]) if isinstance(name, str)]


def items(value: Any) -> list[Json]:
    """Return the tables of a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def folder_from(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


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

    def refuse_namesake(self, server: Server, table: Any) -> None:
        """Keep a server that overrides another of its name, or is overridden. After an import, both would run."""
        if isinstance(table, dict) and table.get(server.name) not in (None, self.file.entries[server.name]):
            where = f" ({self.obstacle})" if self.obstacle else ""
            self.keep(f"has another entry of this name{where}, and one overrides the other")


Apply = Callable[[Source, Server], None]


@dataclass(frozen=True, kw_only=True)
class HostRules:
    """Where one host keeps its rules."""

    files: Mapping[Apply, tuple[str, ...]] = field(default_factory=dict)
    """The files by the function that applies them. A path may have globs, and begins with the name of a folder:
    one of `folders`, or `project`. The path `imported` is the imported file, and `$NAME` the file in a variable."""
    folders: Callable[[], dict[str, Path]] = dict
    """Returns the host's folders by name. A folder or a variable with `system` in its name is an administrator's."""
    projects: Callable[[HostFile, Reader], Iterable[str | Path]] = lambda file, reader: ()
    """Returns the folders of the projects that the host knows of."""
    unread: str
    """The rules that are in no file that can be read here, for the user to repeat."""


def _project_folders(file: HostFile, known: Iterable[str | Path]) -> list[Path]:
    """Return the projects with the folders above them, in which hosts look for settings too."""
    folders = [Path(os.path.realpath(one)) for one in (file.root, *known, Path.cwd()) if one and "\0" not in str(one)]
    return list(dict.fromkeys(above for folder in folders for above in (folder, *folder.parents)))


def find_sources(file: HostFile, rules: HostRules) -> list[tuple[Apply, Source]]:
    """Return each file of the host with its function. Those whose rules can be carried over come first."""
    imported = Source(file, Reader(), file.path, file.data)
    if file.host_is_guessed:  # The other files may be another host's.
        return [(apply, imported) for apply, patterns in rules.files.items() if "imported" in patterns]

    def scope_of(base: str) -> Source:
        return replace(imported, obstacle="that is an administrator's rule") if "system" in base.lower() else imported

    bases = {name: [(folder, scope_of(name))] for name, folder in rules.folders().items()}
    projects = _project_folders(file, rules.projects(file, imported.reader))
    bases["project"] = [(folder, scope) for folder in projects for scope in imported.for_project(folder, None)]

    def sources(pattern: str) -> Iterator[Source]:
        base, *parts = pattern.split("/")
        if base == "imported":
            yield imported
        elif base.startswith("$"):
            if os.environ.get(base[1:]):
                yield from scope_of(base).referred(os.path.abspath(os.path.expanduser(os.environ[base[1:]])))
        else:
            for folder, scope in bases[base]:
                for path in scope.reader.find(folder, parts):
                    yield replace(scope, path=path, data=scope.reader.read(path))

    # The home folder may also be a project, and its files are still the user's.
    found: dict[tuple[Apply, Path], Source] = {}
    for apply, patterns in rules.files.items():
        for pattern in patterns:
            for source in sources(pattern):
                found.setdefault((apply, source.path.resolve()), source)
    return sorted(((apply, source) for (apply, _), source in found.items()), key=lambda pair: bool(pair[1].obstacle))
