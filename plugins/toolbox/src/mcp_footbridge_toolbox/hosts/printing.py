"""Writes an `Entry` as the text that the command `host` prints."""

import json
import os
import re
from pathlib import Path

from mcp_footbridge import REFERENCE, Json, SettingsError, write_toml

from ..entry import Entry, expands_again
from . import yaml_text
from .description import Host
from .files import user_paths
from .writing import bridge_entry


def file_for(host: Host, entry: Entry) -> str:
    """Return the file in which the entry belongs, as a user would write its path."""
    if entry.portable or host.prefers_project:
        return host.project_files[0]
    path = user_paths(host)[0]
    return f"~/{path.relative_to(Path.home()).as_posix()}" if path.is_relative_to(Path.home()) else str(path)


def _spelt(host: Host, entry: Entry, text: str) -> str:
    """Rewrite the references in an argument or a value, and a path within the project, as this host spells them."""
    spelling = host.references.spelling
    if host.variables_from == "prompt":
        text = REFERENCE.sub(lambda found: f"${{input:{entry.name}-{found[1]}}}", text)
    elif spelling:
        text = REFERENCE.sub(lambda found: spelling.replace("NAME", found[1]), text)
    if entry.portable and text.startswith("./"):
        return host.references.project_root + text.removeprefix(".")
    return text


def _with_escaped_dollars(host: Host, entry: Entry) -> dict[str, str]:
    """Such a host expands each `$WORD` in an entry's variables, even one that a reference has brought in."""
    for name in [*entry.passed, *REFERENCE.findall(" ".join(entry.env.values()))]:
        if name in entry.with_dollar or expands_again(os.environ.get(name, "")):
            raise SettingsError(
                f"The value of {entry.generated.get(name, name)} has a $, which {host.title} would expand. "
                "Refer to it as ${NAME}, and write each $ in that variable's value as \\$."
            )
    return {name: re.sub(r"\$(?!\{\w+\})", r"\\$", text) for name, text in entry.env.items()}


def _inputs(entry: Entry) -> list[Json]:
    return [
        {
            "type": "promptString",
            "id": f"{entry.name}-{name}",  # An input is asked for once by its id, so two servers must not share one.
            "description": f"{name} for {entry.name}",
            "password": True,
        }
        for name in entry.required_variables()
    ]


def entry_text(host: Host, entry: Entry) -> str:
    """Return the entry as the text of this host's file, without the preamble."""
    if host.printer:
        return host.printer(entry)
    spelling = host.references.spelling
    if not spelling and entry.generated.keys() & set(REFERENCE.findall(" ".join(entry.command))):
        raise SettingsError(
            f"The server's arguments hold a secret, and {host.title} cannot refer to one there. "
            "Hand it to the server in [secrets_env.env], or put upstream_command in a settings file."
        )
    env = _with_escaped_dollars(host, entry) if host.references.escapes_dollar else entry.env
    if not host.shape.passed:  # A variable that the host cannot refer to is left empty for the user.
        env = env | {name: f"${{{name}}}" if spelling else "" for name in entry.passed}
    server = bridge_entry(
        host,
        entry.name,
        [entry.command[0], *(_spelt(host, entry, word) for word in entry.command[1:])],
        env={name: _spelt(host, entry, text) for name, text in env.items()},
        passed=entry.passed if host.shape.passed else (),
    )
    table = host.tables[0][0]
    if host.syntax == "TOML":
        return write_toml(server, table, entry.name)
    document: Json = {table: {entry.name: server}}
    if host.variables_from == "prompt" and entry.required_variables():
        document["inputs"] = _inputs(entry)
    if host.syntax == "YAML":
        return yaml_text.dumps(document)
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
