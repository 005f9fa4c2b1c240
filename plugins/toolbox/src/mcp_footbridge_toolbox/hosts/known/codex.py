"""Codex, with its layers of settings, profiles, agents, requirements and hooks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..description import START_SECONDS, Host, Limit, Remote, Shape
from ..documents import table_at
from ..rules.patterns import refuse_hooks, safe_name
from ..rules.reading import Reader
from ..rules.sources import Source, folder_from, names, system_folder
from ..server import Server


def _folders() -> dict[str, Path]:
    return {
        "user": folder_from("CODEX_HOME", "~/.codex"),
        "system": system_folder(linux="/etc/codex", macos="/etc/codex", windows=r"%ProgramData%\OpenAI\Codex"),
    }


def _projects(data: Any, reader: Reader) -> Iterable[str]:
    return table_at(data, "projects") | table_at(reader.read(_folders()["user"] / "config.toml"), "projects")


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
    projects = table_at(source.data, "projects")
    source.refuse_distrusted(one for one in projects if source.get("projects", one, "trust_level") == "untrusted")
    for agent in table_at(source.data, "agents").values():
        for written in names(table_at(agent).get("config_file")):
            for layer in source.referred(written):
                layer.refuse_namesake(server, layer.get("mcp_servers"))
    _hooks(source, server)


def _requirements(source: Source, server: Server) -> None:
    if source.get("mcp_servers") is not None:
        source.keep("allows only certain servers, and could not tell them apart behind the bridge")
    _hooks(source, server)


# Codex also waits for a server with `required = true`, but then does not start at all if that server fails.
_PREAMBLE = f"""\
# This makes Codex wait for its servers' tools. It must stand once, above the file's first [table].
mcp_optional_startup_grace_ms = {START_SECONDS * 1000}

"""

HOST = Host(
    title="Codex",
    user_files=("user/config.toml",),
    project_files=(".codex/config.toml",),
    syntax="TOML",
    tables=(("mcp_servers",),),
    shape=Shape(
        remote={"http": Remote()},
        untyped="http",
        passed="env_vars",
        cwd="cwd",
        headers="http_headers",
        header_variables="named",
        oauth={
            "client_id": "oauth.client_id",
            "port": "oauth.callback_port",
            "scopes": "scopes",
            "resource": "oauth_resource",
        },
        switch="enabled",
        allow="enabled_tools",
        deny="disabled_tools",
        has_approval_modes=True,
        timeout=Limit("tool_timeout_sec", default=60),
        start_timeout=Limit("startup_timeout_sec"),
        # Without omit_tools_from, the model's first request lacks the bridge's tools.
        for_bridge={"startup_timeout_sec": START_SECONDS, "omit_tools_from": ["deferred"]},
        needs_host={"http_headers_helper": (), "environment_id": ("local",), "experimental_environment": ("local",)},
    ),
    inherits="listed",
    remark="after its top-level keys",
    preamble=_PREAMBLE,
    rules={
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
