"""Roo Code, with its custom modes."""

from ..description import Host, Limit, References, Remote, Shape
from ..rules.editors import EDITORS, editor_folders, projects_of_any_editor
from ..rules.sources import Source, items
from ..server import Server


def _in_each_editor(name: str) -> tuple[str, ...]:
    return tuple(f"{editor}/globalStorage/rooveterinaryinc.roo-cline/settings/{name}" for editor in EDITORS)


def _servers(source: Source, server: Server) -> None:
    source.refuse_namesake(server, source.get("mcpServers"))


def _modes(source: Source, server: Server) -> None:
    """A mode without the group `mcp` has no server at all, which also holds for the bridge."""
    if any(mode.get("allowedMcpServers") for mode in items(source.get("customModes"))):
        source.keep("allows one mode only certain servers, and could not tell them apart behind the bridge")


HOST = Host(
    title="Roo Code",
    folders=editor_folders,
    projects=projects_of_any_editor,
    user_files=_in_each_editor("mcp_settings.json"),
    project_files=(".roo/mcp.json",),
    path_signs=(".roo/*", "mcp_settings.json"),
    shape=Shape(
        remote={"http": Remote("streamable-http"), "sse": Remote("sse")},
        cwd="cwd",
        switch="disabled",
        deny="disabledTools",
        timeout=Limit("timeout", default=60, most=3600),
    ),
    references=References(spelling="${env:NAME}", fills=r"env:\w+|workspaceFolder", project_root="${workspaceFolder}"),
    rules={
        _servers: (*_in_each_editor("mcp_settings.json"), "project/.roo/mcp.json"),
        _modes: (*_in_each_editor("custom_modes.yaml"), "project/.roomodes"),
    },
    unread="the files in a custom storage path, and an organisation's rules",
    remark="or into .roo/mcp.json for one project",
)
