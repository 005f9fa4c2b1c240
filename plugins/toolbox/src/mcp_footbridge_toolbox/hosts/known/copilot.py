"""GitHub Copilot CLI, with its switches, managed settings, agents and hooks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..description import BRACED_OR_BARE, Host, Limit, References, Remote, Shape
from ..documents import table_at
from ..rules.patterns import refuse_hooks, safe_name
from ..rules.reading import Reader
from ..rules.sources import Source, folder_from, names, system_folder
from ..server import Server

_BUILT_IN = r"[A-Z].*|bash|powershell|view|create|edit|glob|grep|rg|task|web_fetch|ask_user|apply_patch"


def _folders() -> dict[str, Path]:
    return {
        "user": folder_from("COPILOT_HOME", "~/.copilot"),
        "system": system_folder(
            linux="/etc/github-copilot",
            macos="/Library/Application Support/GitHubCopilot",
            windows=r"%ProgramFiles%\GitHubCopilot",
        ),
        "system-preferences": Path("/Library/Managed Preferences"),
    }


def _projects(data: Any, reader: Reader) -> Iterable[str]:
    user = _folders()["user"]
    state = table_at(reader.read(user / "config.json"))
    trusted = names(state.get("trustedFolders")) + names(state.get("trusted_folders"))
    return [*trusted, *table_at(reader.read(user / "permissions-config.json"), "locations")]


def _servers(source: Source, server: Server) -> None:
    source.refuse_namesake(server, source.get("mcpServers"))


def _hooks(source: Source, server: Server) -> None:
    refuse_hooks(
        source,
        f"{safe_name(server)}-",
        before=("preToolUse", "PreToolUse", "permissionRequest", "PermissionRequest"),
        after=("postToolUse", "PostToolUse"),
        built_in=_BUILT_IN,
    )


def _settings(source: Source, server: Server) -> None:
    if server.name in names(source.get("disabledMcpServers")) + names(source.get("disabled_mcp_servers")):
        source.turn_off(server)
    if source.get("allowedMcpServers") is not None or source.get("deniedMcpServers"):
        source.keep("allows only certain servers, and could not tell them apart behind the bridge")
    if server.command and source.get("sandbox", "enabled") and source.get("sandbox", "sandboxMcpServers") is not False:
        source.keep("runs local servers in a sandbox, whose rules were not made for the bridge")
    _hooks(source, server)


def _agent(source: Source, server: Server) -> None:
    tools = [tool.strip() for text in names(source.get("tools")) for tool in text.split(",")]
    if any(f"{tool}/".startswith((f"{server.name}/", f"{server.name}-")) for tool in tools):
        source.keep("names its tools for one agent, and the bridge cannot tell agents apart")


HOST = Host(
    title="Copilot CLI",
    folders=_folders,
    projects=_projects,
    user_files=("user/mcp-config.json",),
    project_files=(".github/mcp.json",),
    borrowed_files=(".mcp.json",),
    path_signs=("mcp-config.json", ".copilot/*", ".github/mcp.json"),
    shape=Shape(
        local_type="local",
        remote={"http": Remote("http"), "sse": Remote("sse")},
        cwd="cwd",
        oauth={"client_id": "oauthClientId", "scopes": "oauthScopes"},
        allow="tools",
        all_tools=["*"],
        timeout=Limit("timeout", per_second=1000, default=30),
        required={"tools": ["*"]},
        needs_host={"oidc": (False,), "oauthPublicClient": (True,), "oauthGrantType": ("authorization_code",)},
    ),
    references=References(spelling="${NAME}", pattern=BRACED_OR_BARE, fills=r"\w+(:-.*)?"),
    rules={
        _servers: ("user/mcp-config.json", "project/.mcp.json", "project/.github/mcp.json"),
        _settings: (
            "user/settings.json",
            "user/config.json",
            "system/managed-settings.json",
            "system-preferences/com.github.copilot.plist",
            "project/.github/copilot/settings.json",
            "project/.github/copilot/settings.local.json",
        ),
        _hooks: (
            "user/hooks/*.json",
            "user/installed-plugins/*/*/hooks.json",
            "user/installed-plugins/*/*/hooks/hooks.json",
            "project/.github/hooks/*.json",
        ),
        _agent: ("user/agents/**/*.md", "project/.github/agents/**/*.md"),
    },
    unread="the rules on its command line, in the Windows registry or from an organisation's account",
    remark="or into .github/mcp.json for one project",
)
