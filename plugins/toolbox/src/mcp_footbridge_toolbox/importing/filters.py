"""Applies what a host's file says about a server outside of its entry, so that what was hidden stays hidden.

Such rules go by the server's name, which the host no longer sees. If one cannot be translated, the server stays.
"""

import os
import re
from pathlib import Path
from typing import Any

from .host_file import HostFile, other_settings, table_at
from .servers import CannotImport, Server


def _names(value: Any) -> list[str]:
    return [name for name in value if isinstance(name, str)] if isinstance(value, list) else []


def _tool_glob(written: str) -> str:
    """Return the glob for a tool's name in which the host wrote _ for any other character, such as a dot."""
    return written.replace("_", "[!A-Za-z0-9-]")


def _claude_code_settings(file: HostFile, server: Server) -> None:
    """Apply the switches, and the rules that deny or ask, that Claude Code keeps in its other files."""
    moved = os.environ.get("CLAUDE_CONFIG_DIR")
    paths = [Path(moved or Path.home() / ".claude") / "settings.json"]
    if file.root:
        paths += [file.root / ".claude" / name for name in ("settings.json", "settings.local.json")]
    tables = [table_at(other_settings(path)) for path in paths]
    if file.path.name == ".mcp.json":
        state = other_settings(Path(moved or Path.home()) / ".claude.json")
        switches = [*tables, table_at(state, "projects", str(file.path.parent.resolve()))]
        keys = ("disabledMcpjsonServers", "disabledMcpServers")
        if any(server.name in _names(table.get(key)) for table in switches for key in keys):
            server.enabled = False
    prefix = "mcp__" + re.sub(r"[^A-Za-z0-9_-]", "_", server.name)
    for table in tables:
        for rule in _names(table_at(table, "permissions").get("deny")):
            if rule in (prefix, f"{prefix}*", f"{prefix}__*"):
                server.enabled = False
            elif rule.startswith(f"{prefix}__"):
                server.deny.append(_tool_glob(rule.removeprefix(f"{prefix}__")))
        for rule in _names(table_at(table, "permissions").get("ask")):
            if rule in (prefix, f"{prefix}*"):
                server.confirm.append("*")
            elif rule.startswith(f"{prefix}__"):
                server.confirm.append(_tool_glob(rule.removeprefix(f"{prefix}__")))


def _claude_code(file: HostFile, server: Server) -> None:
    _claude_code_settings(file, server)
    for folder in table_at(file.data, "projects"):
        if server.name in _names(table_at(file.data, "projects", folder).get("disabledMcpServers")):
            if file.servers_path[0] != "projects":
                raise CannotImport(f"it is turned off for {folder}, and would be on there behind the bridge")
            if file.servers_path[1] == folder:
                server.enabled = False


def allowed_servers(file: HostFile) -> list[str]:
    """Return the only servers that Gemini CLI starts. If there are none, it starts all."""
    return _names(table_at(file.data, "mcp").get("allowed") or file.data.get("allowMCPServers"))


def _gemini(file: HostFile, server: Server) -> None:
    allowed = allowed_servers(file)
    excluded = _names(table_at(file.data, "mcp").get("excluded") or file.data.get("excludeMCPServers"))
    if server.name in excluded or (allowed and server.name not in allowed):
        server.enabled = False
    for tool in _names(table_at(file.data, "tools").get("exclude") or file.data.get("excludeTools")):
        own = re.sub(rf"^({re.escape(server.name)}__|mcp_{re.escape(server.name)}_)", "", tool)
        if re.fullmatch(r"[\w.*-]+", own):  # A name without a prefix applies to every server.
            server.deny.append(own)


def _opencode(file: HostFile, server: Server) -> None:
    prefix = re.sub(r"[^A-Za-z0-9_-]", "_", server.name) + "_"
    agents = [agent for key in ("agent", "mode") for agent in table_at(file.data, key).values()]
    for owner in [file.data, *agents]:
        for pattern, verdict in [*table_at(owner, "tools").items(), *table_at(owner, "permission").items()]:
            head = re.split("[*?]", pattern)[0]
            if pattern == "*" or not (head.startswith(prefix) or (head != pattern and prefix.startswith(head))):
                continue
            translatable = head.startswith(prefix) or pattern == head + "*"
            if owner is not file.data or verdict not in (False, "deny") or not translatable:
                raise CannotImport(f"the rule for {pattern} would no longer apply to its tools")
            server.deny.append(_tool_glob(pattern[len(prefix) :]) if head.startswith(prefix) else "*")


def apply_host_rules(file: HostFile, server: Server) -> None:
    """Disable the server, or hide its tools, as the rest of the file does. Raises `CannotImport`."""
    apply = {"claude-code": _claude_code, "gemini": _gemini, "opencode": _opencode}.get(file.host)
    if apply:
        apply(file, server)
