"""Goose, which calls a server an extension, with its permissions, its list of allowed extensions and its hooks."""

import os
import re
import sys
from pathlib import Path

from ..description import Host, Limit, Remote, Shape
from ..documents import table_at
from ..rules.patterns import refuse_hooks, remainders
from ..rules.sources import Source, applications_folder, folder_from, names
from ..server import CannotImport, Server


def _folders() -> dict[str, Path]:
    user = folder_from("XDG_CONFIG_HOME", "~/.config") / "goose"
    if os.environ.get("GOOSE_PATH_ROOT"):
        user = Path(os.environ["GOOSE_PATH_ROOT"], "config")
    elif sys.platform == "win32":
        user = applications_folder() / "Block" / "goose" / "config"
    return {"user": user, "agents": Path.home() / ".agents"}


def _prefixes(source: Source, server: Server) -> list[str]:
    """Return what may stand before the names of the server's tools. It comes from the entry's key or its name."""
    written = [server.name, *names(table_at(source.file.entries, server.name).get("name"))]
    return sorted({re.sub(r"[^a-z0-9_-]", "_", re.sub(r"\s", "", name.lower())) + "__" for name in written})


def _settings(source: Source, server: Server) -> None:
    if source.get("GOOSE_ALLOWLIST") or os.environ.get("GOOSE_ALLOWLIST"):
        source.keep("is subject to GOOSE_ALLOWLIST, which could not tell servers apart behind the bridge")
    if server.passed and not server.enabled:
        raise CannotImport("it is disabled, and Goose would not start the bridge if one of its env_keys is missing")


def _permissions(source: Source, server: Server) -> None:
    for key in ("never_allow", "ask_before"):
        for tool in names(source.get("user", key)):
            globs = [glob for prefix in _prefixes(source, server) for glob in remainders(tool, prefix)]
            source.restrict(server, globs, ask=key == "ask_before")


def _hooks(source: Source, server: Server) -> None:
    for prefix in _prefixes(source, server):
        built_in = r"(developer__)?(shell|write|edit|tree|text_editor)|developer__.*"
        refuse_hooks(source, prefix, before=("PreToolUse",), after=("PostToolUse",), built_in=built_in)


HOST = Host(
    title="Goose",
    folders=_folders,
    user_files=("user/config.yaml",),
    syntax="YAML",
    tables=(("extensions",),),
    shape=Shape(
        local_type="stdio",
        remote={"http": Remote("streamable_http", "uri")},
        built_in_types=("builtin", "platform", "frontend"),
        name="name",
        command="cmd",
        env="envs",
        passed="env_keys",
        header_variables="passed",
        oauth={"client_id": "client_id", "secret_variable": "client_secret_key", "scopes": "scopes"},
        switch="enabled",
        allow="available_tools",
        all_tools=[],
        timeout=Limit("timeout", default=300),
        required={"enabled": True, "description": ""},
        needs_host={"socket": ()},
    ),
    rules={
        _settings: ("imported",),
        _permissions: ("user/permission.yaml",),
        _hooks: ("agents/plugins/*/hooks/hooks.json", "project/.agents/plugins/*/hooks/hooks.json"),
    },
    unread="the rules in recipes, and the answers that it remembers for single calls",
    remark="and restart Goose",
)
