"""Applies what a host keeps about a server outside of its entry, so that what could not run still cannot.

Such rules go by the server's name, which the host no longer sees. If one cannot be carried over, the server stays.
Each host has a module here, whose `RULES` lists its files and the function that reads each.
"""

from ..host_file import HostFile
from ..servers import CannotImport, Server
from . import claude_code, codex, cursor, gemini, opencode, vscode
from .sources import HostRules, find_sources

RULES = {
    "claude-code": claude_code.RULES,
    "claude-desktop": HostRules(unread="the switches and approvals for single tools that are set in the app"),
    "codex": codex.RULES,
    "cursor": cursor.RULES,
    "gemini": gemini.RULES,
    "opencode": opencode.RULES,
    "vscode": vscode.RULES,
}


class Restrictions:
    """All rules that bear on a host's file. Raises `SettingsError` if a file that may hold one cannot be read."""

    def __init__(self, file: HostFile) -> None:
        self._entries = {*file.entries, "project"}  # An approval of the new entry may be left from an earlier import.
        self._sources = find_sources(file, RULES[file.host])

    def apply(self, server: Server) -> None:
        """Disable the server, or restrict its tools, as the host does. Raises `CannotImport`."""
        for apply, source in self._sources:
            apply(source, server)
        # If none is approved yet, the host asks about the bridge's entry instead.
        approved = server.approved_entries & self._entries
        if server.enabled and approved and server.name not in approved:
            raise CannotImport("it was never approved for this project, and the bridge would start it without asking")
