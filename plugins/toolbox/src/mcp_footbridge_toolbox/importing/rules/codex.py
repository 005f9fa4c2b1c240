"""Codex's layers of settings, profiles, agents, requirements and hooks. A server's own approvals are in its entry."""

from collections.abc import Iterable
from pathlib import Path

from ..host_file import HostFile, table_at
from ..servers import Server
from .patterns import refuse_hooks, safe_name
from .reading import Reader
from .sources import HostRules, Source, folder_from, names, system_folder


def _folders() -> dict[str, Path]:
    return {
        "user": folder_from("CODEX_HOME", "~/.codex"),
        "system": system_folder(linux="/etc/codex", macos="/etc/codex", windows=r"%ProgramData%\OpenAI\Codex"),
    }


def _projects(file: HostFile, reader: Reader) -> Iterable[str]:
    return table_at(file.data, "projects") | table_at(reader.read(_folders()["user"] / "config.toml"), "projects")


def _hooks(source: Source, server: Server) -> None:
    refuse_hooks(
        source,
        f"mcp__{safe_name(server)}__",
        before=("PreToolUse", "PermissionRequest"),
        after=("PostToolUse",),
        built_in=r"[A-Z].*|apply_patch|shell|shell_command|local_shell|exec_command|spawn_agent|update_plan",
    )


def _settings(source: Source, server: Server) -> None:
    """Codex merges the tables of one name, so another file can turn a server off or filter its tools."""
    for table in (source.data, *table_at(source.data, "profiles").values()):
        source.refuse_namesake(server, table_at(table, "mcp_servers"))
    for agent in table_at(source.data, "agents").values():
        for written in names(table_at(agent).get("config_file")):
            for layer in source.referred(written):
                layer.refuse_namesake(server, layer.get("mcp_servers"))
    _hooks(source, server)


def _requirements(source: Source, server: Server) -> None:
    if source.get("mcp_servers") is not None:
        source.keep("allows only certain servers, and could not tell them apart behind the bridge")
    _hooks(source, server)


RULES = HostRules(
    files={
        _requirements: ("system/requirements.toml",),
        _settings: (
            "imported",
            "user/config.toml",
            "user/*.config.toml",
            "user/managed_config.toml",
            "user/agents/**/*.toml",
            "system/config.toml",
            "system/managed_config.toml",
            "project/.codex/config.toml",
            "project/.codex/agents/**/*.toml",
        ),
        _hooks: (
            "user/hooks.json",
            "user/plugins/cache/*/*/*/hooks/hooks.json",
            "system/hooks.json",
            "project/.codex/hooks.json",
        ),
    },
    folders=_folders,
    projects=_projects,
    unread="the rules on its command line, or from an organisation's account or device management",
)
