"""Cursor, with its switches, approvals and hooks, and the permissions of its command line."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from ..description import Host, References, Remote, Shape
from ..rules.editors import EDITOR_REFERENCES, STATE_FILES, remembered_projects, stored_state
from ..rules.patterns import refuse_hooks
from ..rules.sources import Source, applications_folder, folder_from, names, system_folder
from ..server import Server

_OFF = ("cursor/disabledMcpServers", "cursor/disabledGlobalMcpServers")
_APPROVED = "cursor/approvedProjectMcpServers"


def _folders() -> dict[str, Path]:
    return {
        "user": Path.home() / ".cursor",
        "cli": folder_from("CURSOR_CONFIG_DIR", str(folder_from("XDG_CONFIG_HOME", "~/.config") / "cursor")),
        "editor": applications_folder() / "Cursor" / "User",
        "system": system_folder(
            linux="/etc/cursor", macos="/Library/Application Support/Cursor", windows=r"%ProgramData%\Cursor"
        ),
    }


def _servers(source: Source, server: Server) -> None:
    source.refuse_namesake(server, source.get("mcpServers"))


def _permissions(source: Source, server: Server) -> None:
    for rule in names(source.get("permissions", "deny")):
        found = re.fullmatch(r"(?i)\s*mcp\(([^:]*):?(.*)\)\s*", rule)
        if found and fnmatchcase(server.name.lower(), found[1].strip().lower()):
            source.restrict(server, [found[2].strip() or "*"])


def _hooks(source: Source, server: Server) -> None:
    refuse_hooks(
        source,
        "MCP:",
        before=("beforeMCPExecution", "preToolUse"),
        after=("afterMCPExecution", "postToolUse"),
        built_in=r"(?!MCP)[A-Z].*",
    )


def _state(source: Source, server: Server) -> None:
    root = source.file.root
    identifier = rf"project-\d+-{re.escape(root.name)}-(.+?)(?::-?\w+)?" if root else r"user-(.+)"

    def servers(identifiers: object) -> set[str]:
        return {found[1] for one in names(identifiers) if (found := re.fullmatch(identifier, one))}

    for state in stored_state(source, *_OFF, _APPROVED):
        if any(server.name in servers(state.get(key)) for key in _OFF):
            state.turn_off(server)
        if root:
            server.approved_entries |= servers(state.get(_APPROVED))


def _cli_switches(source: Source, server: Server) -> None:
    """The file's folder is named after its project's path, with dashes."""
    root = source.file.root
    slug = re.sub(r"[^A-Za-z0-9]+", "-", str(root)).strip("-") if root else ""
    if server.name in names(source.data) and source.path.parent.name.startswith(slug):
        source.keep("turns it off for Cursor's command line in one project")


HOST = Host(
    title="Cursor",
    user_files=("user/mcp.json",),
    project_files=(".cursor/mcp.json",),
    path_signs=(".cursor/*",),
    content_signs=("${env:", "${workspaceFolder", "${userHome}", '"envFile"'),
    shape=Shape(
        local_type="stdio",
        remote={"": Remote(), "http": Remote("http"), "sse": Remote("sse")},
        env_file="envFile",
        cwd="cwd",
        oauth={"client_id": "auth.CLIENT_ID", "client_secret": "auth.CLIENT_SECRET", "scopes": "auth.scopes"},
    ),
    references=References(spelling="${env:NAME}", fills=EDITOR_REFERENCES, project_root="${workspaceFolder}"),
    remark="or into .cursor/mcp.json for one project",
    rules={
        _servers: ("user/mcp.json", "project/.cursor/mcp.json"),
        _permissions: ("user/cli-config.json", "cli/cli-config.json", "project/.cursor/cli.json"),
        _hooks: ("user/hooks.json", "system/hooks.json", "project/.cursor/hooks.json"),
        _state: STATE_FILES,
        _cli_switches: ("user/projects/*/mcp-disabled.json",),
    },
    folders=_folders,
    projects=lambda data, reader: remembered_projects(_folders()["editor"], reader),
    approves_servers=True,
    unread="the switches for single tools that are set in the app, and a team's rules",
)
