"""Puts the bridge's entry in the place of the imported servers, within the text of the host's file."""

import contextlib
import copy
import difflib
import json
from pathlib import Path

import tomlkit

from mcp_footbridge import Json, SettingsError, write_toml

from ..entry import bridge_command
from ..host_formats import CODEX_KEYS, HOSTS
from . import jsonc
from .host_file import HostFile, decode, parse, table_at
from .upstreams import Plan, unused_name


def entry_name(file: HostFile, plan: Plan) -> str:
    """Choose a name that differs by scope, since a project's entry hides the user's entry of the same name."""
    if any(one.server.lends_name for one in plan.upstreams):
        return next(one.server.name for one in plan.upstreams if one.server.enabled)
    scope = "local" if file.servers_path[0] == "projects" else "project" if file.root else "bridge"
    return unused_name(scope, list(file.entries))


def bridge_entry(file: HostFile, plan: Plan, settings: Path) -> Json:
    """Return the entry that starts the bridge with these settings, in the host's format."""
    variables = plan.variables
    command = [*bridge_command(), "--config", str(settings)]
    spelling = "${env:NAME}" if file.host == "vscode" else HOSTS[file.host].reference
    env = {name: spelling.replace("NAME", name) for name in variables.passed if spelling} | variables.values
    timeout = max(one.server.timeout or 0 for one in plan.upstreams)
    start = max(one.server.start_timeout or 0 for one in plan.upstreams)  # A lazy server starts within a call.
    entry: Json = {"command": command[0], "args": command[1:], "env": env, "envFile": variables.env_file}
    if file.host == "opencode":
        entry = {"type": "local", "command": command, "environment": env, "timeout": round(start * 1000)}
    elif file.host == "codex":
        entry |= {"env_vars": variables.passed, **CODEX_KEYS}
        timeout = max(timeout, 60) + start
        entry["tool_timeout_sec"] = timeout if timeout > 60 else None  # Only a limit above the default is needed.
        if any(one.server.asks_before_writes for one in plan.upstreams):
            entry["default_tools_approval_mode"] = "writes"
    elif file.host == "gemini":
        entry["timeout"] = round(timeout * 1000) if timeout > 600 else None
    elif file.host != "claude-desktop":
        entry = {"type": "stdio", **entry}
    return {key: value for key, value in entry.items() if value}


def _replace_tables(text: str, key: str, old: list[str], name: str, entry: Json) -> str:
    document = tomlkit.parse(text)
    for server in old:
        del document[key][server]
    if isinstance(document.get(key), tomlkit.items.InlineTable):
        document[key][name] = entry
        return document.as_string()
    # tomlkit drops the comments up to the next header along with a table, so they are put back.
    before, after = text.splitlines(keepends=True), document.as_string().splitlines(keepends=True)
    lines = []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        if change != "equal":
            lines += [line for line in before[start:end] if line.lstrip().startswith("#")]
        lines += after[new_start:new_end]
    kept = "".join(lines).rstrip()
    added = ("\n\n" if kept else "") + write_toml(entry, key, name)
    return kept + (added.replace("\n", "\r\n") if "\r\n" in text else added)


def replaced_content(file: HostFile, plan: Plan, name: str, entry: Json) -> bytes:
    """Return the host's file with the entry in it. It is parsed again, to be sure that nothing else has changed."""
    old, is_toml = [one.server.name for one in plan.upstreams], file.host == "codex"
    expected = copy.deepcopy(file.data)
    servers = table_at(expected, *file.servers_path)
    for server in old:
        del servers[server]
    servers[name] = entry
    with contextlib.suppress(ValueError, KeyError):
        if is_toml:
            text = _replace_tables(decode(file.content), file.servers_path[0], old, name, entry)
        else:
            text = jsonc.replace_members(decode(file.content), file.servers_path, old, name, entry)
        if parse(text, is_toml=is_toml) == expected:
            return text.encode(json.detect_encoding(file.content))
    raise SettingsError(f"{file.path} cannot be edited without changing more than its servers. Leave out --replace.")
