"""Cline, as an extension and on the command line, with its hooks."""

from pathlib import Path

from ..description import Host, Limit, References, Remote, Shape
from ..rules.editors import EDITORS, editor_folders, projects_of_any_editor
from ..rules.patterns import keep_for_hook
from ..rules.sources import Source, folder_from
from ..server import Server

_FILE = "settings/cline_mcp_settings.json"


def _folders() -> dict[str, Path]:
    user = folder_from("CLINE_DIR", "~/.cline")
    data = folder_from("CLINE_DATA_DIR", str(user / "data"))
    return {"user": user, "data": data, "documents": Path.home() / "Documents" / "Cline", **editor_folders()}


def _hook(source: Source, server: Server) -> None:
    """A hook is a program that is named after its event, and runs for every tool."""
    keep_for_hook(source, "PreToolUse")


HOST = Host(
    title="Cline",
    folders=_folders,
    projects=projects_of_any_editor,
    user_files=(f"data/{_FILE}", *(f"{editor}/globalStorage/saoudrizwan.claude-dev/{_FILE}" for editor in EDITORS)),
    path_signs=("cline_mcp_settings.json",),
    shape=Shape(
        local_type="stdio",
        remote={"http": Remote("streamableHttp"), "sse": Remote("sse")},
        untyped="sse",
        cwd="cwd",
        switch="disabled",
        timeout=Limit("timeout", default=60),
        needs_host={"remoteConfigured": (False,)},
    ),
    references=References(spelling="${env:NAME}", fills="env:.+"),
    rules={
        _hook: tuple(
            f"{folder}/PreToolUse*"
            for folder in (
                "user/hooks",
                "documents/Hooks",
                "documents/Rules/Hooks",
                "project/.clinerules/hooks",
                "project/.cline/hooks",
            )
        )
    },
    unread="an organisation's rules, and those of its plugins",
    remark='or into the file that "Configure MCP Servers" opens',
)
