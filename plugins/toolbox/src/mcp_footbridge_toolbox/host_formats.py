"""What is particular to each host: its settings file, that file's format, and its spelling of references."""

import json
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import yaml

from mcp_footbridge import REFERENCE, Json, SettingsError, write_toml

from .entry import Entry, expands_again

START_SECONDS = 30
"""How long a host should wait for the start. It exceeds the 20 s that the bridge waits for a server that is down."""
CODEX_KEYS = {"startup_timeout_sec": START_SECONDS, "omit_tools_from": ["deferred"]}
"""Each entry for Codex has these. Without the second, the model's first request lacks the bridge's tools."""
_SYSTEM_VARIABLE = re.compile(r"(?i:(https?|all|no)_proxy)|SSL_CERT_FILE|XDG_(CACHE|CONFIG|DATA|STATE)_HOME")


@dataclass(frozen=True, kw_only=True)
class HostFormat:
    """How one host's entry is written, and the file in which it belongs."""

    title: str
    writer: Callable[["HostFormat", Entry], str]
    file: str
    remark: str
    """The end of the sentence that tells the user where the entry goes."""
    project_file: str | None = None
    """The file that a team commits, relative to the project's root. Not every host reads one."""
    servers_key: str | None = "mcpServers"
    """The top-level key whose table holds the servers by name, if the file has one."""
    reference: str | None = None
    """A reference that the host fills in before the bridge sees it. NAME is the variable, and SERVER the entry."""
    variables_from: Literal["environment", "prompt", "file"] = "environment"
    """Where the host gets the values of the variables that the bridge needs."""
    project_root: str = "."
    """How a path in the project's file names the project's root."""
    preamble: str = ""
    """Settings of the host itself that the entry needs. They belong at the top level of the file."""

    def write(self, entry: Entry) -> str:
        """Return the entry as the text of this host's file, without the preamble."""
        return self.writer(self, entry)

    def spell(self, entry: Entry, text: str) -> str:
        """Rewrite the references in an argument or a value, and a path within the project, as this host spells them."""
        if self.reference:
            before, _, after = self.reference.partition("NAME")
            text = REFERENCE.sub(lambda found: before.replace("SERVER", entry.name) + found[1] + after, text)
        if entry.portable and text.startswith("./"):
            return self.project_root + text.removeprefix(".")
        return text


def _command_and_variables(host: HostFormat, entry: Entry) -> tuple[list[str], dict[str, str]]:
    """Return both as a JSON file holds them. A variable that the host cannot refer to is left empty for the user."""
    passed = {name: f"${{{name}}}" if host.reference else "" for name in entry.passed}
    variables = {name: host.spell(entry, text) for name, text in (entry.env | passed).items()}
    return [entry.command[0], *(host.spell(entry, word) for word in entry.command[1:])], variables


def _server(host: HostFormat, entry: Entry) -> Json:
    command, variables = _command_and_variables(host, entry)
    server: Json = {"command": command[0], "args": command[1:]}
    if variables:
        server["env"] = variables
    return server


def _json_file(host: HostFormat, entry: Entry, server: Json, **more: object) -> str:
    return json.dumps({host.servers_key: {entry.name: server}, **more}, indent=2, ensure_ascii=False) + "\n"


def _refuse_secret_arguments(host: HostFormat, entry: Entry) -> None:
    if entry.generated.keys() & set(REFERENCE.findall(" ".join(entry.command))):
        raise SettingsError(
            f"The server's arguments hold a secret, and {host.title} cannot refer to one there. "
            "Hand it to the server in [secrets_env.env], or put upstream_command in a settings file."
        )


def _typed_json(host: HostFormat, entry: Entry, **more: object) -> str:
    return _json_file(host, entry, {"type": "stdio", **_server(host, entry)}, **more)


def _gemini(host: HostFormat, entry: Entry) -> str:
    """Gemini CLI expands each `$WORD` in an entry's variables, even one that a reference has brought in."""
    for name in [*entry.passed, *REFERENCE.findall(" ".join(entry.env.values()))]:
        if name in entry.with_dollar or expands_again(os.environ.get(name, "")):
            raise SettingsError(
                f"The value of {entry.generated.get(name, name)} has a $, which {host.title} would expand. "
                "Refer to it as ${NAME}, and write each $ in that variable's value as \\$."
            )
    escaped = {name: re.sub(r"\$(?!\{\w+\})", r"\\$", text) for name, text in entry.env.items()}
    return _json_file(host, entry, _server(host, replace(entry, env=escaped)))


def _claude_desktop(host: HostFormat, entry: Entry) -> str:
    _refuse_secret_arguments(host, entry)
    return _json_file(host, entry, _server(host, entry))


def _opencode(host: HostFormat, entry: Entry) -> str:
    command, variables = _command_and_variables(host, entry)
    server: Json = {"type": "local", "command": command}
    if variables:
        server["environment"] = variables
    return _json_file(host, entry, server)


def _vscode(host: HostFormat, entry: Entry) -> str:
    inputs = [
        {
            "type": "promptString",
            "id": f"{entry.name}-{name}",  # An input is asked for once by its id, so two servers must not share one.
            "description": f"{name} for {entry.name}",
            "password": True,
        }
        for name in entry.required_variables()
    ]
    return _typed_json(host, entry, inputs=inputs) if inputs else _typed_json(host, entry)


def _codex(host: HostFormat, entry: Entry) -> str:
    _refuse_secret_arguments(host, entry)
    # Codex passes on almost no variables unless they are listed, not even those for the proxy.
    passed = [*entry.passed, *sorted(name for name in os.environ if _SYSTEM_VARIABLE.fullmatch(name))]
    server: Json = {"command": entry.command[0], "args": entry.command[1:], **CODEX_KEYS}
    if passed:
        server["env_vars"] = passed
    if entry.env:
        server["env"] = entry.env
    return write_toml(server, str(host.servers_key), entry.name)


# Codex also waits for a server with `required = true`, but then does not start at all if that server fails.
_CODEX_PREAMBLE = f"""\
# This makes Codex wait for its servers' tools. It must stand once, above the file's first [table].
mcp_optional_startup_grace_ms = {START_SECONDS * 1000}

"""


class _Script(str):
    """A JavaScript expression, which DSH evaluates when it loads the file."""


class _Dumper(yaml.SafeDumper):
    """Writes YAML for DSH, with lists indented beneath their keys."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """Quote every string but a plain word, because DSH's YAML 1.2 reads more strings as numbers than PyYAML does."""
    style = None if re.fullmatch(r"[A-Za-z][\w-]*", text) else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(_Script, lambda dumper, code: dumper.represent_scalar("tag:yaml.org,2002:js", str(code)))


def _script(text: str) -> str:
    """Turn text with references into JavaScript that reads those variables. Other text stays as it is."""
    parts = REFERENCE.split(text)
    terms = [f"process.env.{part}" if index % 2 else json.dumps(part) for index, part in enumerate(parts) if part]
    return _Script(" + ".join(terms)) if len(parts) > 1 else text


def _dsh(host: HostFormat, entry: Entry) -> str:
    env = entry.env | {name: _script(f"${{{name}}}") for name in entry.passed}
    config: Json = {
        "serverName": entry.name,
        "transport": "stdio",
        "command": entry.command[0],
        "args": list(map(_script, entry.command[1:])),
    }
    if env:
        config["env"] = env
    plugin = {"id": f"mcp-{entry.name}", "name": "@deepseek-ai/dsh-mcp-client", "config": config}
    return yaml.dump([{"insert": [plugin]}], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)


_CLAUDE_DESKTOP_FILES = {
    "darwin": "~/Library/Application Support/Claude/claude_desktop_config.json",
    "win32": r"%APPDATA%\Claude\claude_desktop_config.json",
}

HOSTS = {
    "claude-code": HostFormat(
        title="Claude Code",
        writer=_typed_json,
        file=".mcp.json",
        remark="in the project's root folder",
        project_file=".mcp.json",
        reference="${NAME}",
    ),
    "claude-desktop": HostFormat(
        title="Claude Desktop",
        writer=_claude_desktop,
        file=_CLAUDE_DESKTOP_FILES.get(sys.platform, "~/.config/Claude/claude_desktop_config.json"),
        remark="and restart Claude Desktop",
        variables_from="file",
    ),
    "codex": HostFormat(
        title="Codex",
        writer=_codex,
        file="~/.codex/config.toml",
        remark="after its top-level keys",
        project_file=".codex/config.toml",
        servers_key="mcp_servers",
        preamble=_CODEX_PREAMBLE,
    ),
    "cursor": HostFormat(
        title="Cursor",
        writer=_typed_json,
        file="~/.cursor/mcp.json",
        remark="or into .cursor/mcp.json for one project",
        project_file=".cursor/mcp.json",
        reference="${env:NAME}",
        project_root="${workspaceFolder}",
    ),
    "dsh": HostFormat(
        title="DSH",
        writer=_dsh,
        file="~/.dsh/cordis.patch.yml",
        remark="and give that file mode 0600",
        servers_key=None,
    ),
    "gemini": HostFormat(
        title="Gemini CLI",
        writer=_gemini,
        file="~/.gemini/settings.json",
        remark="or into .gemini/settings.json for one project",
        project_file=".gemini/settings.json",
        reference="${NAME}",
    ),
    "opencode": HostFormat(
        title="opencode",
        writer=_opencode,
        file="~/.config/opencode/opencode.json",
        remark="or into opencode.json for one project",
        project_file="opencode.json",
        servers_key="mcp",
        reference="{env:NAME}",
    ),
    "vscode": HostFormat(
        title="VS Code",
        writer=_vscode,
        file=".vscode/mcp.json",
        remark='or into the file of "MCP: Open User Configuration"',
        project_file=".vscode/mcp.json",
        servers_key="servers",
        reference="${input:SERVER-NAME}",
        variables_from="prompt",
        project_root="${workspaceFolder}",
    ),
}
