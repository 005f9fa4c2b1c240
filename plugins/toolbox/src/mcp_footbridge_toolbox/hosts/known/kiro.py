"""Kiro, as an editor and on the command line, with its permissions, agents and hooks."""

import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mcp_footbridge import Json

from ..description import Host, Limit, References, Remote, Shape
from ..documents import table_at
from ..rules.editors import remembered_projects
from ..rules.patterns import keep_for_hook, remainders
from ..rules.sources import Source, applications_folder, folder_from, items, names
from ..server import Server

_BUILT_IN = r"@builtin|fs_\w+|execute_(bash|cmd)|use_aws|read|write|shell|aws|web\w*|spec|grep|glob|str_replace"


def _folders() -> dict[str, Path]:
    return {"user": folder_from("KIRO_HOME", "~/.kiro")}


def _servers(source: Source, server: Server) -> None:
    source.refuse_namesake(server, source.get("mcpServers"))


def _tools(pattern: str, server: Server) -> list[str]:
    """Return the globs of the server's tools that `SERVER/TOOL` means. A rule for all also holds for the bridge."""
    pattern = pattern.removeprefix("@")
    if not pattern.strip("*/"):
        return []
    if "/" not in pattern and fnmatchcase(server.name, pattern):
        return ["*"]
    return remainders(pattern, f"{server.name}/")


def _mcp_rules(rules: Any) -> Iterator[Json]:
    for rule in items(rules):
        if {"mcp", "all"} & set(names(rule.get("capability"))) and rule.get("effect") != "allow":
            yield rule


def _permissions(source: Source, server: Server) -> None:
    for rule in _mcp_rules(source.get("rules")):
        patterns = names(rule.get("match"))
        globs = [glob for pattern in patterns for glob in _tools(pattern, server)]
        is_for_all = not patterns or any(not pattern.strip("*/") for pattern in patterns)
        if (rule.get("exclude") and (globs or is_for_all)) or any(re.search(r"[{[]", one) for one in patterns):
            source.keep("has a rule with exceptions or alternatives, which the bridge cannot apply")
        source.restrict(server, globs, ask=rule.get("effect") == "ask")


def _workspace_permissions(source: Source, server: Server) -> None:
    """The file's folder is named after a digest, which does not show its project."""
    _permissions(replace(source, obstacle="that holds only for one workspace"), server)


def _may_watch(matcher: str, server: Server) -> bool:
    other_server = re.fullmatch(r"@(?!mcp\b|powers\b)([\w-]+)(/.*)?", matcher)
    if other_server:
        return other_server[1] == server.name
    return not all(re.fullmatch(_BUILT_IN, one) for one in matcher.strip("^$()").split("|"))


def _hooks(source: Source, server: Server) -> None:
    """Hooks are a table by event in an agent, and a list or a single `when` in a file of their own."""
    hooks = items(source.get("hooks", "preToolUse"))
    hooks += [one for one in items(source.get("hooks")) if str(one.get("trigger")).lower() == "pretooluse"]
    matchers = [str(one.get("matcher", "")) for one in hooks if one.get("enabled") is not False]
    if source.get("when", "type") == "preToolUse" and source.get("enabled") is not False:
        matchers += names(source.get("when", "toolTypes")) or [""]
    if any(_may_watch(matcher, server) for matcher in matchers):
        keep_for_hook(source, "preToolUse")


def _agent(source: Source, server: Server) -> None:
    listed = [*names(source.get("tools")), *names(source.get("excludedTools")), *table_at(source.data, "toolsSettings")]
    is_named = any(_tools(one, server) for text in listed for one in re.findall(r"@[^\s,]+", text))
    if is_named or server.name in table_at(source.data, "mcpServers"):
        source.keep("names its tools for one agent, and the bridge cannot tell agents apart")
    _permissions(replace(source, data=source.get("permissions"), obstacle="that holds only for one agent"), server)
    _hooks(source, server)


def _in_each_folder(*files: str) -> tuple[str, ...]:
    return tuple(f"{base}/{one}" for base in ("user", "project/.kiro") for one in files)


HOST = Host(
    title="Kiro",
    folders=_folders,
    projects=lambda data, reader: remembered_projects(applications_folder() / "Kiro" / "User", reader),
    user_files=("user/settings/mcp.json",),
    project_files=(".kiro/settings/mcp.json",),
    path_signs=(".kiro/settings/*",),
    shape=Shape(
        remote={"": Remote(), "http": Remote("http"), "sse": Remote("sse")},
        oauth={
            "client_id": "oauth.clientId",
            "client_secret": "oauth.clientSecret",
            "redirect_uri": "oauth.redirectUri",
            "scopes": "oauthScopes",
        },
        switch="disabled",
        deny="disabledTools",
        timeout=Limit("timeout", per_second=1000, default=120),
    ),
    references=References(spelling="${NAME}", fills=r"(env:)?\w+"),
    rules={
        _servers: _in_each_folder("settings/mcp.json"),
        _permissions: _in_each_folder("settings/permissions.yaml"),
        _workspace_permissions: ("user/workspace-roots/*/permissions.yaml",),
        _agent: _in_each_folder("agents/**/*.json", "agents/**/*.md"),
        _hooks: _in_each_folder("hooks/*.json", "hooks/*.kiro.hook"),
    },
    unread="the rules on its command line, and an organisation's registry and rules",
    remark="or into .kiro/settings/mcp.json for one project",
)
