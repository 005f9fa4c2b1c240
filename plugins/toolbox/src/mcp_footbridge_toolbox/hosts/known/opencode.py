"""opencode, with its merged settings, with their permissions and agents, and its plugins."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcp_footbridge import SettingsError

from .. import jsonc
from ..description import Host, Limit, References, Remote, Shape
from ..documents import table_at
from ..rules.patterns import safe_name, tool_globs
from ..rules.reading import Reader
from ..rules.sources import Source, folder_from, items, names, system_folder
from ..server import Server

_DENY, _ALLOW = (False, "deny"), (True, "allow")


def _folders() -> dict[str, Path]:
    user = folder_from("XDG_CONFIG_HOME", "~/.config") / "opencode"
    return {
        "user": user,
        "home": Path.home() / ".opencode",
        "custom": folder_from("OPENCODE_CONFIG_DIR", str(user)),
        "system": system_folder(
            linux="/etc/opencode", macos="/Library/Application Support/opencode", windows=r"%ProgramData%\opencode"
        ),
    }


def _projects(data: Any, reader: Reader) -> Iterator[str]:
    data = folder_from("XDG_DATA_HOME", "~/.local/share") / "opencode"
    yield from (folder for (folder,) in reader.rows(data / "opencode.db", "SELECT worktree FROM project"))
    for path in reader.find(data, ("storage", "project", "*.json")):
        yield from names(table_at(reader.read(path)).get("worktree"))


def _rules(owner: Any) -> list[tuple[str, Any]]:
    """Return each rule's pattern and verdict."""
    listed = [(str(rule.get("action")), rule.get("effect")) for rule in items(table_at(owner).get("permissions"))]
    for_all = [("*", verdict) for verdict in names(table_at(owner).get("permission"))]
    return [*table_at(owner, "tools").items(), *table_at(owner, "permission").items(), *listed, *for_all]


def _verdicts(owner: Any, server: Server) -> Iterator[tuple[list[str], Any]]:
    """Yield the globs of the server's tools that each rule matches, with its verdict."""
    for pattern, verdict in _rules(owner):
        if pattern != "*" and (globs := tool_globs(str(pattern), f"{safe_name(server)}_")):
            yield globs, verdict


def _agent(source: Source, server: Server) -> None:
    if any(_verdicts(source.data, server)):
        source.keep("names its tools for one agent, and the bridge cannot tell agents apart")


def _settings(source: Source, server: Server) -> None:
    source.refuse_namesake(server, source.get("mcp"))
    server.needs_approval |= any(pattern == "*" and verdict in _DENY for pattern, verdict in _rules(source.data))
    for globs, verdict in _verdicts(source.data, server):
        if verdict in _DENY:
            source.restrict(server, globs)
        elif verdict in _ALLOW:
            server.is_approved = True
        else:
            source.keep("has a rule for its tools that would no longer apply")
    # An approval matters only as an exception to a denial, which may be in an earlier or a later file.
    if server.is_approved and (server.deny or server.needs_approval):
        source.keep("has a rule by which its tools are both denied and allowed, and the bridge has no exceptions")
    for key in ("agent", "agents", "mode"):
        for agent in table_at(source.data, key).values():
            _agent(replace(source, data=agent), server)


def _variables(source: Source, server: Server) -> None:
    for name, key in (("OPENCODE_CONFIG_CONTENT", None), ("OPENCODE_PERMISSION", "permission")):
        try:
            data = jsonc.loads(os.environ.get(name) or "{}")
        except (ValueError, RecursionError):
            raise SettingsError(f"The variable {name} may restrict a server, and is not JSON. Correct it.") from None
        _settings(replace(source, path=Path(f"${name}"), data={key: data} if key else data), server)


def _plugin(source: Source, server: Server) -> None:
    if any(hook in source.data for hook in ("tool.execute.before", "permission.ask")):
        source.keep("has a hook that may watch its tools, and would not see their names behind the bridge")


def _in_each_folder(*files: str) -> tuple[str, ...]:
    return tuple(f"{base}/{one}" for base in ("user", "home", "custom", "system", "project/.opencode") for one in files)


_TIMEOUT = Limit("timeout", per_second=1000, above=60)

HOST = Host(
    title="opencode",
    user_files=(
        "user/opencode.json",
        "user/opencode.jsonc",
        "user/config.json",
        "custom/opencode.json",
        "custom/opencode.jsonc",
    ),
    project_files=("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
    tables=(("mcp",),),
    shape=Shape(
        local_type="local",
        remote={"": Remote("remote")},
        args="",
        env="environment",
        cwd="cwd",
        oauth={
            "client_id": "oauth.clientId",
            "client_secret": "oauth.clientSecret",
            "scope": "oauth.scope",
            "redirect_uri": "oauth.redirectUri",
        },
        switch="enabled",
        timeout=_TIMEOUT,
        start_timeout=_TIMEOUT,
    ),
    references=References(spelling="{env:NAME}", pattern=r"\$?\{(?P<inner>(?:env|file):[^{}]+)\}", fills=".+"),
    remark="or into opencode.json for one project",
    rules={
        _settings: (
            "imported",
            "user/config.json",
            "$OPENCODE_CONFIG",
            *_in_each_folder("opencode.json", "opencode.jsonc"),
            "project/opencode.json",
            "project/opencode.jsonc",
        ),
        _variables: ("imported",),
        _agent: _in_each_folder("agent/**/*.md", "agents/**/*.md", "mode/*.md", "modes/*.md"),
        _plugin: _in_each_folder("plugin/*.[jt]s", "plugins/*.[jt]s"),
    },
    folders=_folders,
    projects=_projects,
    unread="the rules in a plugin from npm, or from an organisation's account or device management",
)
