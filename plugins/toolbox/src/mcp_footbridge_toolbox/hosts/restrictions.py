"""Applies what a host keeps about a server outside of its entry, so that what could not run still cannot.

Such rules go by the server's name, which the host no longer sees. If one cannot be carried over, the server stays.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from .description import Host
from .documents import HostFile
from .known import HOSTS
from .reading import read_server
from .rules.reading import Reader
from .rules.sources import Apply, Source
from .server import CannotImport, Server


def _project_folders(file: HostFile, known: Iterable[str | Path]) -> list[Path]:
    """Return the projects with the folders above them, in which hosts look for settings too."""
    folders = [Path(os.path.realpath(one)) for one in (file.root, *known, Path.cwd()) if one and "\0" not in str(one)]
    return list(dict.fromkeys(above for folder in folders for above in (folder, *folder.parents)))


def _find_sources(file: HostFile, host: Host) -> list[tuple[Apply, Source]]:
    """Return each file of the host with its function. Those whose rules can be carried over come first."""
    imported = Source(file, Reader(), file.path, file.data)
    if file.host_is_guessed:  # The other files may be another host's.
        return [(apply, imported) for apply, patterns in host.rules.items() if "imported" in patterns]

    def scope_of(base: str) -> Source:
        return replace(imported, obstacle="that is an administrator's rule") if "system" in base.lower() else imported

    bases = {name: [(folder, scope_of(name))] for name, folder in host.folders().items()}
    projects = _project_folders(file, host.projects(file.data, imported.reader))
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
    for apply, patterns in host.rules.items():
        for pattern in patterns:
            for source in sources(pattern):
                found.setdefault((apply, source.path.resolve()), source)
    return sorted(((apply, source) for (apply, _), source in found.items()), key=lambda pair: bool(pair[1].obstacle))


class Restrictions:
    """All rules that bear on a host's file. Raises `SettingsError` if a file that may hold one cannot be read."""

    def __init__(self, file: HostFile) -> None:
        self._entries = {*file.entries, "project"}  # An approval of the new entry may be left from an earlier import.
        self._sources = _find_sources(file, HOSTS[file.host])
        for other in HOSTS.values():
            if file.path.name in other.borrowed_files and os.path.isdir(other.folders()["user"]):
                obstacle = f"that holds only for {other.title}"
                sources = _find_sources(file, other) if other is not HOSTS[file.host] else []
                self._sources += [(apply, replace(source, obstacle=obstacle)) for apply, source in sources]

    def apply(self, server: Server) -> None:
        """Disable the server, or restrict its tools, as the host does. Raises `CannotImport`."""
        for apply, source in self._sources:
            apply(source, server)
        # If none is approved yet, the host asks about the bridge's entry instead.
        approved = server.approved_entries & self._entries
        if server.enabled and approved and server.name not in approved:
            raise CannotImport("it was never approved for this project, and the bridge would start it without asking")

    def apply_all(self, server: Server) -> list[str]:
        """Apply every rule that can be carried over, and return the reasons why the others cannot."""
        obstacles = []
        for apply, source in self._sources:
            try:
                apply(source, server)
            except CannotImport as reason:
                obstacles.append(str(reason))
        return obstacles


def read_servers(file: HostFile) -> tuple[dict[str, Server], dict[str, str]]:
    """Return a file's servers with their restrictions, and the reason for each entry that must stay in the file."""
    restrictions = Restrictions(file)
    servers, left = {}, {}
    for name, entry in file.entries.items():
        try:
            server = read_server(name, entry, HOSTS[file.host].shape)
            restrictions.apply(server)
        except CannotImport as reason:
            left[name] = str(reason)
        else:
            servers[name] = server
    return servers, left
