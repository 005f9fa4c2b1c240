"""Turns the servers that `add` was given into upstreams' tables, with their secrets in variables."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from mcp_footbridge import Json, SettingsError, did_you_mean

from ..hosts import HOSTS, CannotImport, HostFile, Server
from ..hosts.reading import read_server
from ..importing.settings_text import without_empty_values
from ..importing.upstreams import TableBuilder, upstream_name
from ..importing.variables import Variables, env_file_values
from ..terminal import one_line
from .files import UserFiles, references_in
from .placeholders import Answerer, Filler, Question

_PLAIN_REFERENCES = "claude-code"
"""The host that spells references as the bridge does. `Filler` gives them all that spelling."""


@dataclass(frozen=True)
class NewServer:
    name: str
    server: Server
    table: Json


def named_entries(file: HostFile, wanted: str | None) -> dict[str, Json]:
    """Return the entries by their upstreams' names. A `wanted` name renames the only entry, or picks one of several."""
    if wanted is None:
        entries = {upstream_name(name): entry for name, entry in file.entries.items()}
        if len(entries) < len(file.entries):
            raise SettingsError("Two of the servers would get the same name. Add each alone, with: add NAME -")
        return entries
    if wanted != upstream_name(wanted):
        raise SettingsError("The server's name comes first, and may have letters, digits, - and single _ between them.")
    if len(file.entries) == 1:
        return {wanted: next(iter(file.entries.values()))}
    if wanted not in file.entries:
        raise SettingsError(f"The text has no server {wanted}.{did_you_mean(wanted, file.entries, or_list=True)}")
    return {wanted: file.entries[wanted]}


def _pin_folder(server: Server) -> None:
    """Keep a command that names a file of this folder working, wherever a host starts it."""
    paths = [word for word in server.command[1:] if word != "." and not os.path.isabs(word) and os.path.exists(word)]
    if paths and not server.cwd:
        server.cwd = str(Path.cwd())
        server.notes.append(f"It runs in {server.cwd}, where {paths[0]} is.")


def new_servers(files: UserFiles, file: HostFile, entries: dict[str, Json], answer: Answerer) -> list[NewServer]:
    """Make the tables, and add the values of their variables to `files`. Raises `SettingsError`."""
    plain = replace(file, host=_PLAIN_REFERENCES, root=Path.cwd())
    variables = Variables(
        secrets={f"${{{name}}}" for name in files.variables},
        # A new variable must not have the name of a real one either, as that would win.
        reserved={*files.variables, *files.references(), *references_in(entries), *os.environ},
    )
    added = []
    for name, entry in entries.items():
        try:
            server = read_server(name, entry, HOSTS[file.host].shape)
            if server.env_file:
                server.env, server.env_file = env_file_values(plain, server.env_file) | server.env, ""
            Filler(plain, name, variables, answer).fill(server, {*os.environ, *files.variables})
            _pin_folder(server)
            table = without_empty_values(TableBuilder(plain, server, name, variables).build())
        except CannotImport as reason:
            raise SettingsError(f"{name} cannot be added, as {one_line(reason)}. Nothing was changed.") from None
        added.append(NewServer(name, server, table))
    for name in variables.passed:
        if name not in variables.values and name not in files.variables and not os.environ.get(name):
            variables.values[name] = answer(Question(f"Value of {name}", hidden=name not in variables.public))
    files.variables.update({name: value for name, value in variables.values.items() if value})
    return added
