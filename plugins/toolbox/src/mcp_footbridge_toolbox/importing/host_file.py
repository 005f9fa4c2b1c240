"""Finds hosts' files, parses one, and works out whose it is and where its servers are."""

import argparse
import json
import os
import re
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp_footbridge import Json, SettingsError

from ..host_formats import HOSTS
from . import jsonc

READABLE_HOSTS = [name for name, host in HOSTS.items() if host.servers_key]
MAX_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 100
_DEEP_TOML_KEY = re.compile(
    rf"""(?m)(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}"""
)
"""A dotted key with too many parts, for which the parser would need quadratic time and memory."""
_SERVER_TABLES = (("mcpServers",), ("mcp_servers",), ("servers",), ("mcp", "servers"), ("mcp.servers",), ("mcp",))
_HOST_BY_KEY = {"mcp_servers": "codex", "servers": "vscode", "mcp.servers": "vscode", "mcp": "opencode"}
_HOST_BY_NAME = {
    ".claude.json": "claude-code",
    ".mcp.json": "claude-code",
    ".claude": "claude-code",
    "claude_desktop_config.json": "claude-desktop",
    ".cursor": "cursor",
    ".gemini": "gemini",
}


def table_at(value: Any, *path: str) -> Json:
    """Return the table that the keys lead to, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


@dataclass(frozen=True)
class HostFile:
    """A host's file as it was read."""

    path: Path
    content: bytes
    data: Json
    host: str
    """The host's key in `HOSTS`."""
    servers_path: tuple[str, ...]
    """The keys that lead to the table of servers."""
    root: Path | None
    """The project's root folder, if the servers belong to one project."""
    host_is_guessed: bool = False
    """Whether only the content hints at the host. The file may then be any other host's."""

    @property
    def entries(self) -> Json:
        return table_at(self.data, *self.servers_path)


def decode(content: bytes) -> str:
    return content.decode(json.detect_encoding(content))


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        containers = [one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list)]
        level = [member for container in containers for member in container]
    return bool(level)


def parse(text: str, *, is_toml: bool) -> Any:
    """Parse a file's text. Raises `ValueError`, or `RecursionError` if it is nested too deeply."""
    if is_toml and _DEEP_TOML_KEY.search(text):
        raise RecursionError
    value = tomllib.loads(text) if is_toml else jsonc.loads(text)
    if _is_too_deep(value):
        raise RecursionError
    return value


def load(path: Path, host: str | None, *, may_be_blank: bool = False) -> tuple[bytes, Any]:
    """Return a JSON or TOML file's content, and what it holds. Raises `SettingsError`."""
    is_toml = host == "codex" or ".toml" in path.name.lower()
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise SettingsError(f"{path} is larger than 64 MiB, so it is not taken for a host's file.")
        text = decode(content)
        return content, None if may_be_blank and jsonc.is_blank(text) else parse(text, is_toml=is_toml)
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not in UTF-8. Save it in that encoding.") from None
    except RecursionError:
        raise SettingsError(f"{path} is nested more than {MAX_DEPTH} levels deep, so it is not read.") from None
    except ValueError as error:
        kind = "TOML" if is_toml else "JSON"
        raise SettingsError(
            f"{path} is not valid {kind}. {error}. Correct it, or restore it if it is cut off."
        ) from None


def _host_by_place(path: Path, servers_path: tuple[str, ...]) -> str | None:
    return _HOST_BY_KEY.get(servers_path[-1]) or _HOST_BY_NAME.get(path.name) or _HOST_BY_NAME.get(path.parent.name)


def _guess_host(path: Path, entries: Json) -> str:
    """Many hosts share the key mcpServers, so a copy of a file is told by what only one of them writes."""
    text = json.dumps(entries, default=str)
    if any(sign in text for sign in ("${env:", "${workspaceFolder", "${userHome}", '"envFile"')):
        return "cursor"
    is_gemini = path.name == "settings.json" or any(sign in text for sign in ('"httpUrl"', 'cludeTools"', '"trust"'))
    return "gemini" if is_gemini else "claude-code"


def _project_root(path: Path) -> Path | None:
    root = None
    if path.parent.name in (".cursor", ".vscode", ".gemini", ".codex", ".opencode"):
        root = path.parent.parent
    elif path.name == ".mcp.json" or (path.stem == "opencode" and path.parent.parent.name != ".config"):
        root = path.parent
    return None if root is None or root.resolve() == Path.home().resolve() else root


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags whose values `read` takes."""
    parser.add_argument("--project", metavar="FOLDER", help="take this project's servers from ~/.claude.json")
    hosts = ", ".join(READABLE_HOSTS)
    parser.add_argument("--host", choices=READABLE_HOSTS, metavar="HOST", help=f"whose file it is: {hosts}")


def read(name: str | Path, host: str | None = None, project: str | None = None) -> HostFile:
    """Read a host's file. `project` picks the servers that Claude Code keeps there for one folder."""
    path = Path(os.path.abspath(os.path.expanduser(name)))
    content, data = load(path, host)
    if project is not None:
        root = Path(os.path.abspath(os.path.expanduser(project)))
        for folder in table_at(data, "projects"):
            if Path(folder).resolve() == root.resolve():
                return HostFile(path, content, data, "claude-code", ("projects", folder, "mcpServers"), root)
        raise SettingsError(f"{path} has no project {root}. --project is for Claude Code's ~/.claude.json.")
    tables = [keys for keys in _SERVER_TABLES if table_at(data, *keys)]
    if not tables and not projects_with_servers(data):
        raise SettingsError(f"{path} lists no servers under mcpServers, servers, mcp or mcp_servers.")
    servers_path = tables[0] if tables else ("mcpServers",)
    known = host or _host_by_place(path, servers_path)
    host = known or _guess_host(path, table_at(data, *servers_path))
    return HostFile(path, content, data, host, servers_path, _project_root(path), host_is_guessed=not known)


def projects_with_servers(data: Any) -> list[str]:
    return [folder for folder in table_at(data, "projects") if table_at(data, "projects", folder, "mcpServers")]


def applications_folder() -> Path:
    """Return the folder in which desktop applications keep the user's settings."""
    places = {"darwin": "~/Library/Application Support", "win32": "%APPDATA%"}
    folder = places.get(sys.platform, os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    return Path(os.path.expandvars(folder)).expanduser()


def usual_files() -> list[Path]:
    """Return the hosts' files that exist, in the working folder and for this user."""
    names = [name for host in READABLE_HOSTS for name in (HOSTS[host].project_file, HOSTS[host].file) if name]
    names += [name + "c" for name in names if name.endswith("opencode.json")]
    names += ["~/.claude.json", "$CLAUDE_CONFIG_DIR/.claude.json", "$CODEX_HOME/config.toml"]
    names += [f"{applications_folder()}/Code/User/{name}" for name in ("mcp.json", "settings.json")]
    paths = [Path(os.path.expandvars(name)).expanduser().absolute() for name in names]
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]
