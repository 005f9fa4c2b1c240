"""Finds the hosts' files, and works out whose a file is and where its servers are."""

import argparse
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from mcp_footbridge import SettingsError

from .description import Host
from .documents import HostFile, Syntax, load, parse, table_at
from .known import HOSTS
from .rules.reading import Reader

READABLE_HOSTS = {name: host for name, host in HOSTS.items() if host.tables}
_USUAL_HOST = "claude-code"
"""Most files of unknown origin have this host's shape. Its file also has a table of servers for each project."""
_LOST_BRACES = (("", "}"), ("{", ""), ("{", "}}"), ('{"mcpServers": {', ""))
_LAUNCH_KEYS = {host.shape.command for host in HOSTS.values()} | {
    remote.url for host in HOSTS.values() for remote in host.shape.remote.values()
}


def _absolute(name: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(name)))


def user_paths(host: Host) -> list[Path]:
    """Return the places of the user's files, whether they exist or not. A glob gives only those that do."""
    folders, paths = host.folders(), []
    for pattern in host.user_files:
        base, _, rest = pattern.partition("/")
        paths += sorted(folders[base].glob(rest)) if "*" in rest else [folders[base] / rest]
    return list(map(_absolute, paths))


def _host_by_path(path: Path) -> str | None:
    by_place = (name for name, host in READABLE_HOSTS.items() if path in user_paths(host))
    by_sign = (name for name, host in READABLE_HOSTS.items() if any(map(path.match, host.path_signs)))
    return next(by_place, None) or next(by_sign, None)


def _host_by_table(keys: tuple[str, ...]) -> str | None:
    owners = [name for name, host in HOSTS.items() if keys in host.tables]
    return owners[0] if len(owners) == 1 else None


def _guess_host(path: Path, entries: Any) -> str:
    """Many hosts share the key mcpServers, so a copy of a file is told by what only one of them writes."""
    text = json.dumps({path.name: entries}, default=str)
    return next((name for name, host in HOSTS.items() if any(sign in text for sign in host.content_signs)), _USUAL_HOST)


def _project_root(path: Path) -> Path | None:
    """Return the project to which a file belongs. Any file in a folder such as .cursor counts."""
    if path.parent.parent.name == ".config" or any(path in user_paths(host) for host in READABLE_HOSTS.values()):
        return None
    places = [PurePath(name) for host in HOSTS.values() for name in host.project_files]
    for place in sorted(places, key=lambda one: -len(one.parts)):
        if path.match(str(place.with_name("*") if place.parent.name else place)):
            root = path.parents[len(place.parts) - 1]
            return None if root.resolve() == Path.home().resolve() else root
    return None


def _host_file(path: Path, content: bytes, data: Any, host: str, keys: tuple[str, ...], syntax: Syntax) -> HostFile:
    built_in = HOSTS[host].shape.built_in_types
    entries = {name: one for name, one in table_at(data, *keys).items() if table_at(one).get("type") not in built_in}
    root = Path(keys[1]) if keys[0] == "projects" else _project_root(path)
    return HostFile(path, content, table_at(data), syntax, host, keys, entries, root)


def _table_of_servers(data: Any, host: str | None, syntax: Syntax) -> tuple[str, ...] | None:
    """Return the keys of the first table that has entries: the host's own, or else that of any host of this syntax."""
    hosts = [HOSTS[name] for name in (host, _USUAL_HOST) if name]
    hosts += [one for one in reversed(HOSTS.values()) if one.syntax == syntax or one.syntax != "YAML"]
    return next((keys for one in hosts for keys in one.tables if table_at(data, *keys)), None)


def _syntax_of(path: Path, host: str | None) -> Syntax:
    if host and HOSTS[host].syntax != "JSON":
        return HOSTS[host].syntax
    return "TOML" if ".toml" in path.name.lower() else "YAML" if re.search(r"(?i)\.ya?ml", path.name) else "JSON"


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags whose values `read_file` takes."""
    parser.add_argument("--project", metavar="FOLDER", help="take this project's servers from ~/.claude.json")
    hosts = ", ".join(READABLE_HOSTS)
    parser.add_argument("--host", choices=list(READABLE_HOSTS), metavar="HOST", help=f"whose file it is: {hosts}")


def projects_with_servers(data: Any) -> list[str]:
    return [folder for folder in table_at(data, "projects") if table_at(data, "projects", folder, "mcpServers")]


def read_file(
    name: str | Path, host: str | None = None, project: str | Path | None = None, *, may_be_empty: bool = False
) -> HostFile:
    """Read a host's file. `project` picks the servers that Claude Code keeps there for one folder.

    With `may_be_empty` and a host, the file may be missing or blank, and only that host's own tables count.
    Raises `SettingsError`.
    """
    path = _absolute(name)
    syntax = _syntax_of(path, host)
    is_missing = may_be_empty and not os.path.lexists(path)
    content, data = (b"", None) if is_missing else load(path, syntax, may_be_blank=may_be_empty)
    if project is not None:
        root = _absolute(project)
        for folder in table_at(data, "projects"):
            if os.path.realpath(folder) == os.path.realpath(root):
                file = _host_file(path, content, data, _USUAL_HOST, ("projects", folder, "mcpServers"), syntax)
                return replace(file, root=root)
        raise SettingsError(f"{path} has no project {root}. --project is for Claude Code's ~/.claude.json.")
    if host and may_be_empty:
        tables = HOSTS[host].tables
        own = next((keys for keys in tables if table_at(data, *keys)), tables[0])
        return _host_file(path, content, data, host, own, syntax)
    keys = _table_of_servers(data, host, syntax)
    if not keys and not projects_with_servers(data):
        raise SettingsError(f"{path} lists no servers under mcpServers, servers, mcp, mcp_servers or extensions.")
    keys = keys or HOSTS[_USUAL_HOST].tables[0]
    known = host or _host_by_table(keys) or _host_by_path(path)
    file = _host_file(path, content, data, known or _guess_host(path, table_at(data, *keys)), keys, syntax)
    return replace(file, host_is_guessed=not known)


def _paths_of(host: Host, problems: list[str]) -> Iterator[Path]:
    yield from user_paths(host)
    folders: list[str | Path] = [Path.cwd()]
    try:
        folders += host.projects(None, Reader()) if host.project_files else ()
    except SettingsError as error:
        problems.append(str(error))
    yield from (_absolute(Path(folder, name)) for folder in folders for name in host.project_files)


def find_files() -> tuple[list[HostFile], list[str]]:
    """Return the files that have entries, and a message for each file that cannot be read.

    They are the user's, the working folder's, and those of the projects that each host remembers.
    """
    files: list[HostFile] = []
    problems: list[str] = []
    seen = set()
    for name, host in READABLE_HOSTS.items():
        for path in _paths_of(host, problems):
            if not os.path.isfile(path) or path.resolve() in seen:
                continue
            seen.add(path.resolve())
            try:
                file = read_file(path, name, may_be_empty=True)
            except SettingsError as error:
                problems.append(str(error))
                continue
            files.append(file)
            for folder in projects_with_servers(file.data) if name == _USUAL_HOST else ():
                keys = ("projects", folder, "mcpServers")
                files.append(_host_file(path, file.content, file.data, name, keys, file.syntax))
    return [file for file in files if file.entries], list(dict.fromkeys(problems))


def _parse_snippet(text: str) -> tuple[Any, Syntax]:
    attempts: list[tuple[str, Syntax]] = [(text, "JSON"), (f"{{{text}\n}}", "JSON"), (text, "TOML")]
    if text.rstrip().endswith(("}", "},")):  # An outer brace may have been left behind when the text was copied.
        attempts += [(f"{start}{text}\n{end}", "JSON") for start, end in _LOST_BRACES]
    if not re.match(r'\s*[{"]', text):  # Broken JSON often passes as YAML, with another meaning.
        attempts.append((text, "YAML"))
    errors = []
    for attempt, syntax in attempts:
        try:
            return parse(attempt, syntax), syntax
        except ValueError as error:
            errors.append(error)
        except RecursionError:
            raise SettingsError("The text is nested too deeply for a server's entry.") from None
    raise SettingsError(f"The text is not valid JSON. {errors[0]}. Copy the server's whole entry.")


def read_snippet(text: str, name: str | None = None) -> HostFile:
    """Read the servers that a README gives: a whole file, its table of servers, some of its members, or one entry.

    Only the last has no name of its own, and takes `name`. Raises `SettingsError`.
    """
    fenced = re.search(r"^[ \t]*```[^\n]*\n(.*?)^[ \t]*```", text, re.DOTALL | re.MULTILINE)
    data, syntax = _parse_snippet(fenced[1] if fenced else text.removeprefix("\ufeff"))

    def is_entry(value: Any) -> bool:
        return any(isinstance(table_at(value).get(key), str | list) for key in _LAUNCH_KEYS)

    keys = _table_of_servers(data, None, syntax)
    if not keys:
        if is_entry(data):
            name = name or data.get("name")
            if not isinstance(name, str):
                raise SettingsError('The entry has no name. Write it as "NAME": {...}.')
            data = {name: data}
        if not any(map(is_entry, table_at(data).values())):
            raise SettingsError("The text has no server. Copy an entry with a command or a URL.")
        keys, data = ("mcpServers",), {"mcpServers": data}
    path = Path("stdin")
    host = _host_by_table(keys) or _guess_host(path, table_at(data, *keys))
    return replace(_host_file(path, b"", data, host, keys, syntax), host_is_guessed=True)
