"""Claude Desktop, whose file has only local servers, and no references."""

from ..description import Host
from ..rules.sources import applications_folder

HOST = Host(
    title="Claude Desktop",
    folders=lambda: {"user": applications_folder() / "Claude"},
    user_files=("user/claude_desktop_config.json",),
    path_signs=("claude_desktop_config.json",),
    unread="the switches and approvals for single tools that are set in the app",
    remark="and restart Claude Desktop",
    variables_from="file",
)
