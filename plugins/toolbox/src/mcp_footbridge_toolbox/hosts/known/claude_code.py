"""Claude Code, with its permissions, switches, approvals, hooks and subagents."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..description import Host, References, Remote, Shape
from ..documents import table_at
from ..rules.patterns import refuse_hooks, remainders, safe_name, tool_globs
from ..rules.reading import Reader
from ..rules.sources import Source, folder_from, items, names, system_folder
from ..server import Server


def _folders() -> dict[str, Path]:
    return {
        "state": folder_from("CLAUDE_CONFIG_DIR", "~"),
        "user": folder_from("CLAUDE_CONFIG_DIR", "~/.claude"),
        "system": system_folder(
            linux="/etc/claude-code",
            macos="/Library/Application Support/ClaudeCode",
            windows=r"%ProgramFiles%\ClaudeCode",
        ),
        "system-preferences": Path("/Library/Managed Preferences"),
    }


def _projects(data: Any, reader: Reader) -> Iterable[str]:
    return table_at(data, "projects") | table_at(reader.read(_folders()["state"] / ".claude.json"), "projects")


def _trusted_projects(data: Any, reader: Reader) -> Iterable[str]:
    projects = table_at(reader.read(_folders()["state"] / ".claude.json"), "projects")
    return [folder for folder in projects if table_at(projects, folder).get("hasTrustDialogAccepted") is not False]


def _tools(rule: str, server: Server) -> list[str]:
    """Return the globs of the server's tools that a rule names. One for all servers also holds for the bridge."""
    rule, name = rule.partition("(")[0].strip(), f"mcp__{safe_name(server)}"
    if remainders(rule, "mcp__\0__") == ["*"]:
        return []
    return ["*"] if rule.startswith("mcp__") and fnmatchcase(name, rule) else tool_globs(rule, f"{name}__")


def _hooks(source: Source, server: Server) -> None:
    refuse_hooks(
        source,
        f"mcp__{safe_name(server)}__",
        before=("PreToolUse", "PermissionRequest"),
        after=("PostToolUse", "PostToolUseFailure"),
        built_in=r"[A-Z].*|bash|edit|multiedit|write|read",
    )


def _is_denied(entry: dict[str, object], source: Source, server: Server) -> bool:
    written = source.file.entries[server.name]
    command, url = " ".join(names(written.get("command")) + names(written.get("args"))), str(written.get("url", ""))
    denied_command, denied_url = " ".join(names(entry.get("serverCommand"))), "".join(names(entry.get("serverUrl")))
    if command and denied_command:  # The host fills in references first, so they may match anything.
        return command == denied_command or "${" in command + denied_command
    if url and denied_url:
        return fnmatchcase(f"{url.lower()}/", denied_url.lower().rstrip("/") + "*") or "${" in url + denied_url
    return entry.get("serverName") == server.name


def _switches(source: Source, server: Server) -> None:
    off = names(source.get("disabledMcpServers"))
    if source.file.path.name == ".mcp.json":
        off += names(source.get("disabledMcpjsonServers"))
        if not source.obstacle:
            approved = names(source.get("enabledMcpjsonServers"))
            server.approved_entries.update(
                source.file.entries if source.get("enableAllProjectMcpServers") else approved
            )
    if server.name in off:
        source.turn_off(server)


def _settings(source: Source, server: Server) -> None:
    _switches(source, server)
    server.allow_start(source.get("env", "MCP_TIMEOUT"), per_second=1000)
    if source.get("allowedMcpServers") is not None:
        source.keep("allows only certain servers, and could not tell them apart behind the bridge")
    if any(_is_denied(entry, source, server) for entry in items(source.get("deniedMcpServers"))):
        source.keep("lists it in deniedMcpServers")
    for key in ("deny", "ask"):
        for rule in names(source.get("permissions", key)):
            globs = _tools(rule, server)
            if globs and "(" in rule:
                source.keep("has a rule about the arguments of its tools")
            if globs == ["*"] and key == "deny":
                source.turn_off(server)
            else:
                source.restrict(server, globs, ask=key == "ask")
    _hooks(source, server)


def _servers(source: Source, server: Server) -> None:
    source.refuse_namesake(server, source.get("mcpServers"))
    for folder, table in table_at(source.data, "projects").items():
        for project in source.for_project(Path(folder), table):
            project.refuse_namesake(server, project.get("mcpServers"))
            _switches(project, server)


def _is_in_unused_plugin(source: Source) -> bool:
    """Tell whether the file belongs to a plugin that the user has turned off, and that nobody else turns on."""
    folders = _folders()
    cache = folders["user"] / "plugins" / "cache"
    if not source.path.is_relative_to(cache):
        return False
    market, plugin = source.path.relative_to(cache).parts[:2]

    def switch(path: Path) -> object:
        return table_at(source.reader.read(path), "enabledPlugins").get(f"{plugin}@{market}")

    is_off = switch(folders["user"] / "settings.json") is False
    return is_off and not any(map(switch, source.reader.paths()))


def _plugin_hooks(source: Source, server: Server) -> None:
    if _is_in_unused_plugin(source):
        return
    _hooks(source, server)
    for written in names(source.get("hooks")):  # A manifest may name files instead, relative to the plugin's root.
        for file in source.referred(f"../{written}"):
            _hooks(file, server)


def _start_limit(source: Source, server: Server) -> None:
    server.allow_start(os.environ.get("MCP_TIMEOUT"), per_second=1000)


def _exclusive(source: Source, server: Server) -> None:
    source.keep("lets only an administrator add servers, so the bridge would not start")


def _agent(source: Source, server: Server) -> None:
    if _is_in_unused_plugin(source):
        return
    lists = [text for key in ("tools", "disallowedTools", "disallowed-tools") for text in names(source.get(key))]
    rules = [rule for text in lists for rule in re.split(r"[,\s\"']+", re.sub(r"\([^()]*\)", "", text))]
    if any(_tools(rule, server) for rule in rules) or server.name in names(source.get("mcpServers")):
        source.keep("names its tools for one agent, and the bridge cannot tell agents apart")
    _hooks(source, server)


_AGENTS = ("agents/**/*.md", "commands/**/*.md", "skills/*/SKILL.md")
_PLUGIN = "user/plugins/cache/*/*/*"

HOST = Host(
    title="Claude Code",
    user_files=("state/.claude.json",),
    project_files=(".mcp.json",),
    path_signs=(".claude.json", ".mcp.json", ".claude/*"),
    shape=Shape(
        local_type="stdio",
        remote={"http": Remote("http"), "sse": Remote("sse")},
        oauth={"client_id": "oauth.clientId", "port": "oauth.callbackPort", "scope": "oauth.scopes"},
        needs_host={"headersHelper": ()},
    ),
    references=References(spelling="${NAME}", fills=".+"),
    remark="in the project's root folder",
    prefers_project=True,
    rules={
        _start_limit: ("imported",),
        _exclusive: ("system/managed-mcp.json",),
        _settings: (
            "user/settings.json",
            "user/remote-settings.json",
            "system/managed-settings.json",
            "system/managed-settings.d/*.json",
            "system-preferences/com.anthropic.claudecode.plist",
            "project/.claude/settings.json",
            "project/.claude/settings.local.json",
        ),
        _servers: ("imported", "state/.claude.json", "project/.mcp.json"),
        _plugin_hooks: (f"{_PLUGIN}/hooks/hooks.json", f"{_PLUGIN}/.claude-plugin/plugin.json"),
        _agent: tuple(
            f"{base}/{files}" for base in ("user", "system/.claude", "project/.claude", _PLUGIN) for files in _AGENTS
        ),
    },
    folders=_folders,
    projects=_projects,
    trusted_projects=_trusted_projects,
    approves_servers=True,
    unread="the rules on its command line or in the Windows registry",
)
