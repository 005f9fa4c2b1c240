"""Reads the servers that are to move behind the bridge: those of a host's file, and those of an earlier import."""

import argparse
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp_footbridge import Json, SettingsError, is_secret, matches, read_toml

from ..editing.files import references_in
from ..editing.tables import identity
from ..hosts import HOSTS, CannotImport, HostFile, Server, table_at
from ..importing.upstreams import Plan
from ..importing.variables import filled_in, fills_in
from ..redact import load_setup
from .entries import flags_of

_NOT_FROM_IMPORT = ("upstream_url", "upstream_command", "include", "plugins", "profiles")
_WITH_DEFAULT = re.compile(r"(\$\{\w+:-)([^{}]+)\}")
_ACTS_ON_THE_BRIDGE = re.compile(r"(?i)MCP_BRIDGE_.*|\w+_proxy")


@dataclass
class Arrival:
    """One server on its way into the settings."""

    name: str
    """The name that its upstream should have."""
    table: Json
    server: Server
    """What the host said of it, including its restrictions."""
    secrets: dict[str, str]
    """The values of its variables that move to the file of variables."""
    spelt: dict[str, str]
    """Its variables that the host goes on filling in, each with the host's reference."""
    comments: list[str] = field(default_factory=list)

    @property
    def passed(self) -> list[str]:
        """The variables that it takes from the host's environment, or from its env file."""
        return sorted(references_in(self.table) - {*self.secrets, *self.spelt})

    def identity(self) -> str:
        return identity(self.table, meanings(self.secrets, self.spelt))


def meanings(secrets: dict[str, str], spelt: dict[str, str]) -> dict[str, str]:
    """Return what each made-up variable stood for in the host's file. One that is in both has a secret default."""
    return secrets | {name: text.replace(":-}", f":-{secrets.get(name, '')}}}") for name, text in spelt.items()}


def _unescaped(file: HostFile, text: str) -> str:
    return text.replace("\\$", "$") if HOSTS[file.host].references.escapes_dollar else text


def _arrival(name: str, table: Json, server: Server, secrets: dict[str, str], spelt: dict[str, str]) -> Arrival:
    """Keep only the variables that the table uses, and take a secret out of a reference's default."""
    used, public = references_in(table), table_at(table, "secrets_env").get("public", [])
    secrets, spelt = ({key: value for key, value in one.items() if key in used} for one in (secrets, spelt))
    for variable, text in spelt.items():
        if variable not in public and (found := _WITH_DEFAULT.fullmatch(text)):
            secrets[variable], spelt[variable] = found[2], found[1] + "}"  # An empty variable yields to the file.
    return Arrival(name, table, server, secrets, spelt)


def _pruned(table: Json) -> Json:
    inner = {key: _pruned(value) if isinstance(value, dict) else value for key, value in table.items()}
    return {key: value for key, value in inner.items() if value != {}}


def arrivals_of(file: HostFile, plan: Plan) -> list[Arrival]:
    values = plan.variables.values
    secrets = {name: _unescaped(file, text) for name, text in values.items()}
    secrets = {name: value for name, value in secrets.items() if value in plan.variables.secrets}
    spelt = {name: text for name, text in values.items() if name not in secrets}
    return [
        _arrival(
            one.name,
            {key: value for key, value in _pruned(one.table).items() if value != ""},
            one.server,
            secrets,
            spelt,
        )
        for one in plan.upstreams
    ]


@dataclass
class EarlierImport:
    """An entry that `import` wrote, with its settings as they are today."""

    path: Path
    arrivals: list[Arrival]
    shared: Json
    """All its settings but the upstreams."""


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(one, folder) for one in value]
    is_relative = isinstance(value, str) and not re.match(r"~|\$\{|\w+://", value.strip())
    return os.path.normpath(folder / value.strip()) if is_relative else value


def _anchor_paths(data: Json, folder: Path) -> None:
    """Make the paths absolute that start at the settings file, as they are about to move to another folder."""
    upstreams = table_at(data, "upstreams").values()
    for table in upstreams:
        program = table.get("command", [""])[0]
        if "cwd" not in table and os.path.dirname(program) and not os.path.isabs(program):
            table["command"][0] = _anchored(program, folder)
    plugins = [inner for table in (data, *upstreams) for key, inner in table.items() if key != "upstreams"]
    for table in (*upstreams, *plugins):
        for key in table_at(table).keys() & {"cwd", "openapi", "path", "folder"}:
            table[key] = _anchored(table[key], folder)
    waiting = [table_at(data, "guard", "rules")]
    while waiting:
        rule = waiting.pop()
        if "within" in rule:
            rule["within"] = _anchored(rule["within"], folder)
        waiting += [inner for key, inner in rule.items() if isinstance(inner, dict) and key != "fixed"]


def _comments(text: str, upstream: str) -> list[str]:
    """Return the comments that have lines of their own, directly above an upstream's table or within it."""
    block = re.search(rf"(?m)^(?:#.*\n)*\[upstreams\.{re.escape(upstream)}\].*\n(?:[^\[\n].*\n?)*", text)
    return re.findall(r"(?m)^# ?(.*)", block[0]) if block else []


def _read_settings(path: Path) -> tuple[str, Json]:
    try:
        load_setup(argparse.Namespace(config=str(path)))
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, SettingsError) as error:
        raise CannotImport(f"its settings do not load: {str(error).rstrip('.')}") from None
    data = read_toml(text)
    for key in _NOT_FROM_IMPORT:
        if key in data:
            raise CannotImport(f"{path} has {key}, which a profile cannot take over")
    data.pop("version", None)
    _anchor_paths(data, path.parent)
    return text, data


def _share_inherited_secrets(data: Json, literal: dict[str, str]) -> None:
    """Have each local server refer to the entry's secrets that it inherited. It would not get a stored one."""
    referred = references_in(data)
    for table in table_at(data, "upstreams").values():
        inherit = (table_at(data, "secrets_env") | table_at(table, "secrets_env")).get("inherit", [])
        for name, value in literal.items() if "command" in table else ():
            is_inherited = name in inherit if name in referred else matches(name, inherit) and is_secret(name, value)
            if is_inherited and not _ACTS_ON_THE_BRIDGE.fullmatch(name):
                table.setdefault("secrets_env", {}).setdefault("env", {}).setdefault(name, f"${{{name}}}")


def earlier_import(file: HostFile, bridge: Server) -> EarlierImport:
    """Read what an entry of the bridge serves. Raises `CannotImport` if `import` did not write it."""
    flags = flags_of(bridge) or {}
    path = Path(os.path.expanduser(filled_in(file, flags.get("--config", "")) or ""))
    if flags.keys() - {"--log-level"} != {"--config"} or not path.is_absolute():
        raise CannotImport("it starts the bridge with settings of your own")
    text, data = _read_settings(path)
    references = HOSTS[file.host].references
    literal, spelt = {}, {}
    for name, written in bridge.env.items():
        plain = written.replace("\\$", "") if references.escapes_dollar else written
        if not any(fills_in(file, found[0]) for found in re.finditer(references.pattern, plain)):
            literal[name] = _unescaped(file, written)
        elif written != references.spelling.replace("NAME", name):
            spelt[name] = written
    _share_inherited_secrets(data, literal)
    tables = data.pop("upstreams", {})
    if not tables:
        raise CannotImport(f"{path} has no upstream")
    arrivals = []
    for name, table in tables.items():
        server = Server(name, enabled=table.get("enabled", True))
        server.env_file = bridge.env_file if references_in(table) - bridge.env.keys() else ""
        server.timeout, server.start_timeout = table.get("request_timeout"), table.get("start_timeout")
        arrivals.append(_arrival(name, table, server, literal, spelt))
        arrivals[-1].comments = _comments(text, name)
        # The only trace of a name that the import had to change is this comment.
        if was := re.search(r'(?m)^This was "(.+)"\.$', "\n".join(arrivals[-1].comments)):
            server.name = was[1]
    return EarlierImport(path, arrivals, data)
