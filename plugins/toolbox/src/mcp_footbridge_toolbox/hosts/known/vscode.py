"""VS Code, with its switches for servers and tools, its settings, custom agents and hooks."""

import re
from pathlib import Path
from typing import Any

from ..description import Host, References, Remote, Shape
from ..documents import table_at
from ..rules.editors import EDITOR_REFERENCES, STATE_FILES, remembered_projects, stored_state
from ..rules.patterns import keep_for_hook
from ..rules.sources import Source, applications_folder, names
from ..server import Server


def _folders() -> dict[str, Path]:
    return {"editor": applications_folder() / "Code" / "User", "copilot": Path.home() / ".copilot"}


def _is_named(reference: str, server: Server) -> bool:
    """Tell whether a reference is to the server, as `SERVER`, `SERVER/*` and `SERVER/TOOL` are."""
    return f"{reference}/".lower().startswith((f"{server.name.lower()}/", f"{server.name.lower().replace(' ', '-')}/"))


def _servers(source: Source, server: Server) -> None:
    for table in (source.get("servers"), source.get("mcp", "servers"), source.get("mcp.servers")):
        source.refuse_namesake(server, table)


def _settings(source: Source, server: Server) -> None:
    _servers(source, server)
    has_list = source.get("chat.mcp.allowedServers") is not None or source.get("chat.mcp.deniedServers")
    if has_list or source.get("chat.mcp.access") == "registry":
        source.keep("allows only certain servers, and could not tell them apart behind the bridge")
    for reference, is_eligible in table_at(source.data, "chat.tools.eligibleForAutoApproval").items():
        if is_eligible is False and _is_named(reference, server):
            source.restrict(server, [reference[len(server.name) + 1 :] or "*"], ask=True)
        elif is_eligible is False and re.fullmatch(r"[a-z0-9]+([_-]\w+)+", reference):  # Its own tools are camelCase.
            source.restrict(server, [reference], ask=True)


def _unticked(pairs: Any) -> list[str]:
    pairs = pairs if isinstance(pairs, list) else []
    return [str(pair[0]) for pair in pairs if isinstance(pair, list) and pair[1:] == [False]]


def _state(source: Source, server: Server) -> None:
    scope = r"(ws\d+|workspace)" if source.file.root else r"usr\w+"
    identifier = re.compile(rf"mcp\.config\.{scope}\.{re.escape(server.name)}")
    tool_prefix = "mcp_" + re.sub(r"[^a-z0-9_.-]+", "_", server.name.lower())[:13]
    for state in stored_state(source, "mcp.enablement", "chat/selectedTools"):
        if any(map(identifier.fullmatch, _unticked(state.get("mcp.enablement")))):
            state.turn_off(server)
        picked = table_at(state.data, "chat/selectedTools")
        off = _unticked(picked.get("toolSetEntries")) + _unticked(picked.get("toolEntries"))
        off += names(picked.get("disabledToolSets")) + names(picked.get("disabledTools"))
        if server.enabled and any(identifier.fullmatch(one) or one.startswith(f"{tool_prefix}_") for one in off):
            state.keep("has some of its tools turned off in Configure Tools")


def _hooks(source: Source, server: Server) -> None:
    if source.get("hooks", "PreToolUse") or source.get("hooks", "preToolUse"):  # VS Code runs it for every tool.
        keep_for_hook(source, "PreToolUse")


def _agent(source: Source, server: Server) -> None:
    if any(_is_named(reference, server) for reference in names(source.get("tools"))):
        source.keep("names its tools for one agent, and the bridge cannot tell agents apart")
    _hooks(source, server)


HOST = Host(
    title="VS Code",
    user_files=("editor/mcp.json", "editor/settings.json", "editor/profiles/*/mcp.json"),
    project_files=(".vscode/mcp.json",),
    tables=(("servers",), ("mcp", "servers"), ("mcp.servers",)),
    shape=Shape(
        local_type="stdio",
        remote={"http": Remote("http"), "sse": Remote("sse")},
        env_file="envFile",
        cwd="cwd",
        oauth={"client_id": "oauth.clientId"},
        needs_host={"sandboxEnabled": (False,)},
    ),
    references=References(spelling="${env:NAME}", fills=EDITOR_REFERENCES, project_root="${workspaceFolder}"),
    remark='or into the file of "MCP: Open User Configuration"',
    prefers_project=True,
    variables_from="prompt",
    rules={
        _servers: ("editor/mcp.json", "editor/profiles/*/mcp.json", "project/.vscode/mcp.json"),
        _settings: (
            "imported",
            "editor/settings.json",
            "editor/profiles/*/settings.json",
            "project/.vscode/settings.json",
        ),
        _state: STATE_FILES,
        _hooks: ("copilot/hooks/*.json", "project/.github/hooks/*.json"),
        _agent: (
            "editor/prompts/*.md",
            "copilot/agents/*.md",
            "project/.github/agents/*.md",
            "project/.github/chatmodes/*.md",
            "project/.github/prompts/*.md",
        ),
    },
    folders=_folders,
    projects=lambda data, reader: remembered_projects(_folders()["editor"], reader),
    approves_servers=True,
    unread="a refusal to trust a server, and an organisation's policies",
)
