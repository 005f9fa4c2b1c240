"""Windsurf, with its hooks."""

from pathlib import Path

from ..description import Host, References, Remote, Shape
from ..rules.editors import remembered_projects
from ..rules.patterns import keep_for_hook
from ..rules.sources import Source, applications_folder, system_folder
from ..server import Server


def _folders() -> dict[str, Path]:
    return {
        "user": Path.home() / ".codeium",
        "system": system_folder(
            linux="/etc/windsurf", macos="/Library/Application Support/Windsurf", windows=r"%ProgramData%\Windsurf"
        ),
    }


def _hooks(source: Source, server: Server) -> None:
    if source.get("hooks", "pre_mcp_tool_use"):
        keep_for_hook(source, "pre_mcp_tool_use")


HOST = Host(
    title="Windsurf",
    folders=_folders,
    projects=lambda data, reader: remembered_projects(applications_folder() / "Windsurf" / "User", reader),
    user_files=("user/windsurf/mcp_config.json", "user/windsurf-next/mcp_config.json", "user/mcp_config.json"),
    path_signs=(".codeium/*", ".codeium/*/*"),
    content_signs=('"serverUrl"',),
    shape=Shape(remote={"": Remote(url="serverUrl")}, switch="disabled", deny="disabledTools"),
    references=References(spelling="${env:NAME}", fills="(env|file):.+"),
    rules={
        _hooks: ("user/hooks.json", "user/windsurf*/hooks.json", "system/hooks.json", "project/.windsurf/hooks.json")
    },
    unread="a team's rules",
    remark="and refresh Windsurf's list of servers",
)
