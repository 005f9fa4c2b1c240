"""Gemini CLI, with its lists of servers and tools, its switches, policies, hooks, subagents and extensions."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mcp_footbridge import Json

from ..description import BRACED_OR_BARE, Host, Limit, References, Remote, Shape
from ..documents import table_at
from ..rules.patterns import refuse_hooks, remainders
from ..rules.reading import Reader
from ..rules.sources import Source, folder_from, items, names, system_folder
from ..server import Server

_BUILT_IN = (
    "run_shell_command|write_file|replace|read_file|read_many_files|list_directory|glob|grep_search|search_file_content"
    "|web_fetch|google_web_search|save_memory|write_todos|ask_user|activate_skill|(enter|exit)_plan_mode"
    "|(Shell|WriteFile|Edit|ReadFile|ReadManyFiles|LS|Glob|Grep|WebFetch|WebSearch|Memory)Tool"
)


def _folders() -> dict[str, Path]:
    return {
        "user": folder_from("GEMINI_CLI_HOME", "~") / ".gemini",
        "system": system_folder(
            linux="/etc/gemini-cli", macos="/Library/Application Support/GeminiCli", windows=r"%ProgramData%\gemini-cli"
        ),
    }


def _projects(data: Any, reader: Reader) -> Iterable[str]:
    user = _folders()["user"]
    return table_at(reader.read(user / "projects.json"), "projects") | table_at(
        reader.read(user / "trustedFolders.json")
    )


def _prefix(server: Server) -> str:
    return f"mcp_{re.sub(r'[^A-Za-z0-9_.:-]', '_', server.name)}_"


def _qualified_tools(rule: str, server: Server) -> list[str]:
    """Return the globs of the tools that a name with the server's prefix means."""
    if remainders(rule, "mcp_\0_") == ["*"]:  # A rule for all servers also holds for the bridge.
        return []
    return remainders(rule, _prefix(server)) or remainders(rule, f"{server.name}__")


def _tools(rule: str, server: Server) -> list[str]:
    """Return the globs of the tools that a name means. One without a prefix applies to every server."""
    is_bare = re.fullmatch(r"(?!mcp_|\*$)[\w.*-]+", rule) and "__" not in rule
    return [rule] if is_bare else _qualified_tools(rule, server)


def _hooks(source: Source, server: Server) -> None:
    refuse_hooks(source, _prefix(server), before=("BeforeTool",), after=("AfterTool",), built_in=_BUILT_IN)


def _is_for_all(rule: Json) -> bool:
    if "mcpName" in rule:
        return bool(rule["mcpName"] == rule.get("toolName", "*") == "*")
    return any(remainders(tool, "mcp_\0_") == ["*"] for tool in names(rule.get("toolName")))


def _policy(source: Source, server: Server) -> None:
    """Keep a server that a policy concerns. The bridge has no priorities, modes or patterns for arguments."""
    rules = items(source.get("rule")) + items(source.get("safety_checker"))
    # An approval matters as an exception to a rule for all tools, or if it would pass to the entry with the name.
    approvals_matter = server.lends_name or any(_is_for_all(one) and one.get("decision") == "deny" for one in rules)
    for rule in rules:
        if _is_for_all(rule):
            is_affected = bool(rule.keys() & {"argsPattern", "toolAnnotations"})
        elif "mcpName" in rule:
            is_affected = any(fnmatchcase(server.name, name) for name in names(rule["mcpName"]))
        else:
            is_affected = any(
                _tools(one, server) for one in names(rule.get("toolName")) if not re.fullmatch(_BUILT_IN, one)
            )
        if is_affected and (rule.get("decision") != "allow" or approvals_matter):
            source.keep("has a policy for its tools, which the bridge cannot apply")


def _exclusions(source: Source, server: Server) -> None:
    for tool in names(source.get("tools", "exclude")) + names(source.get("excludeTools")):
        if not (source.obstacle and re.fullmatch(_BUILT_IN, tool)):
            source.restrict(server, _tools(tool, server))


def _servers(source: Source, server: Server) -> None:
    source.refuse_namesake(server, source.get("mcpServers"))
    if source.get("admin", "mcp", "config"):
        source.keep("allows only certain servers, and could not tell them apart behind the bridge")
    allowed = names(source.get("mcp", "allowed") or source.get("allowMCPServers"))
    excluded = names(source.get("mcp", "excluded")) + names(source.get("excludeMCPServers"))
    server.lends_name |= bool(allowed)
    if server.name.lower() in (name.strip().lower() for name in excluded) or (allowed and server.name not in allowed):
        source.turn_off(server)


def _settings(source: Source, server: Server) -> None:
    _exclusions(source, server)
    for tool in names(source.get("tools", "confirmationRequired")):
        if not re.fullmatch(_BUILT_IN, tool):
            source.restrict(server, _tools(tool, server), ask=True)
    if server.lends_name and any(_qualified_tools(tool, server) for tool in names(source.get("tools", "allowed"))):
        source.keep("approves its tools, which would hold for every server behind an entry of its name")
    for written in names(source.get("policyPaths")) + names(source.get("adminPolicyPaths")):
        for policy in (*source.referred(written), *source.referred(f"{written}/*.toml")):
            _policy(policy, server)
    _hooks(source, server)


def _switches(source: Source, server: Server) -> None:
    if source.get(server.name.strip().lower(), "enabled") is False:
        source.turn_off(server)


def _trust(source: Source, server: Server) -> None:
    source.refuse_distrusted(folder for folder, level in table_at(source.data).items() if level == "DO_NOT_TRUST")


def _agent(source: Source, server: Server) -> None:
    if any(_qualified_tools(tool, server) for tool in names(source.get("tools"))):
        source.keep("names its tools for one agent, and the bridge cannot tell agents apart")


_SETTINGS = (
    "imported",
    "user/settings.json",
    "system/settings.json",
    "system/system-defaults.json",
    "$GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    "$GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
    "project/.gemini/settings.json",
)

_TIMEOUT = Limit("timeout", per_second=1000, default=600)

HOST = Host(
    title="Gemini CLI",
    user_files=("user/settings.json",),
    project_files=(".gemini/settings.json",),
    path_signs=(".gemini/*",),
    content_signs=('{"settings.json"', '"httpUrl"', 'cludeTools"', '"trust"'),
    shape=Shape(
        remote={"": Remote(), "http": Remote(url="httpUrl"), "sse": Remote("sse")},
        cwd="cwd",
        oauth={
            "client_id": "oauth.clientId",
            "client_secret": "oauth.clientSecret",
            "scopes": "oauth.scopes",
            "redirect_uri": "oauth.redirectUri",
        },
        allow="includeTools",
        deny="excludeTools",
        timeout=_TIMEOUT,
        start_timeout=_TIMEOUT,
        needs_host={"targetAudience": (), "authProviderType": ("dynamic_discovery",), "toolPolicy": ()},
    ),
    references=References(spelling="${NAME}", pattern=BRACED_OR_BARE, fills=".+", escapes_dollar=True),
    inherits="public",
    remark="or into .gemini/settings.json for one project",
    rules={
        _servers: (*_SETTINGS, "user/extensions/*/gemini-extension.json"),
        _switches: ("user/mcp-server-enablement.json",),
        _trust: ("user/trustedFolders.json",),
        _settings: _SETTINGS,
        _exclusions: ("user/extensions/*/gemini-extension.json",),
        _policy: (
            "user/policies/*.toml",
            "user/extensions/*/policies/*.toml",
            "system/policies/*.toml",
            "project/.gemini/policies/*.toml",
        ),
        _hooks: ("user/extensions/*/hooks/hooks.json",),
        _agent: ("user/agents/*.md", "user/extensions/*/agents/*.md", "project/.gemini/agents/*.md"),
    },
    folders=_folders,
    projects=_projects,
    trusted_projects=lambda data, reader: table_at(reader.read(_folders()["user"] / "trustedFolders.json")),
    unread="the rules on its command line or from an organisation's account",
)
