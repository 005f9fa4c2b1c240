"""`mcp-footbridge host` prints the entry that makes a host start the bridge, in that host's own format."""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import tomli_w
import yaml

from mcp_footbridge import Json, SettingsError, did_you_mean
from mcp_footbridge.commands import Parser

from .entry import Entry, entry_for
from .redact import REFERENCE
from .terminal import note, print_json

START_SECONDS = 30
"""How long a host should wait for the start. It exceeds the 20 s that the bridge waits for a server that is down."""
_SYSTEM_VARIABLE = re.compile(r"(?i:(https?|all|no)_proxy)|SSL_CERT_FILE|XDG_(CONFIG|DATA|STATE)_HOME")


def _servers_json(entry: Entry, prefix: str) -> Json:
    """Return the entry for a host that fills in references itself, with each written as `${<prefix>NAME}`."""

    def rewritten(text: str) -> str:
        return REFERENCE.sub(lambda found: f"${{{prefix}{found[1]}}}", text)

    env = entry.env | {name: f"${{{name}}}" for name in entry.passed}
    server: Json = {"type": "stdio", "command": entry.command[0], "args": list(map(rewritten, entry.command[1:]))}
    if env:
        server["env"] = {name: rewritten(text) for name, text in env.items()}
    return {entry.name: server}


def _as_json(value: Json) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _claude_code(entry: Entry) -> str:
    return _as_json({"mcpServers": _servers_json(entry, "")})


def _cursor(entry: Entry) -> str:
    return _as_json({"mcpServers": _servers_json(entry, "env:")})


def _vscode(entry: Entry) -> str:
    inputs = [
        {
            "type": "promptString",
            "id": f"{entry.name}-{name}",
            "description": f"{name} for {entry.name}",
            "password": True,
        }
        for name in entry.required_variables()
    ]
    # An input is asked for once by its id, so two servers' tokens must not share one.
    document: Json = {"servers": _servers_json(entry, f"input:{entry.name}-")}
    if inputs:
        document["inputs"] = inputs
    return _as_json(document)


def _codex(entry: Entry) -> str:
    if entry.generated.keys() & set(REFERENCE.findall(" ".join(entry.command))):
        raise SettingsError(
            "The server's arguments hold a secret, and Codex cannot reference_for to one there. "
            "Hand it to the server in [secrets_env.env], or put upstream_command in a settings file."
        )
    # Codex passes on almost no variables unless they are listed, not even those for the proxy.
    passed = [*entry.passed, *sorted(name for name in os.environ if _SYSTEM_VARIABLE.fullmatch(name))]
    server: Json = {"command": entry.command[0], "args": entry.command[1:], "startup_timeout_sec": START_SECONDS}
    if passed:
        server["env_vars"] = passed
    if entry.env:
        server["env"] = entry.env
    return tomli_w.dumps({"mcp_servers": {entry.name: server}})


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


def _dsh(entry: Entry) -> str:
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


@dataclass(frozen=True)
class HostFormat:
    """How one host's entry is written, and the file in which it belongs."""

    title: str
    write: Callable[[Entry], str]
    file: str
    remark: str
    fills_in: bool = True
    """Whether the host fills in the references in variables before the bridge sees them."""


HOSTS = {
    "claude-code": HostFormat("Claude Code", _claude_code, ".mcp.json", "in the project's root folder"),
    "cursor": HostFormat("Cursor", _cursor, "~/.cursor/mcp.json", "or into .cursor/mcp.json for one project"),
    "vscode": HostFormat("VS Code", _vscode, ".vscode/mcp.json", 'or into the file of "MCP: Open User Configuration"'),
    "codex": HostFormat("Codex", _codex, "~/.codex/config.toml", "at its end", fills_in=False),
    "dsh": HostFormat("DSH", _dsh, "~/.dsh/cordis.patch.yml", "and give that file mode 0600", fills_in=False),
}


def _advice(host: HostFormat, entry: Entry) -> Iterator[str]:
    yield f"Merge this into {host.file}, {host.remark}."
    names = ", ".join(entry.required_variables())
    if names and host.write is _vscode:
        yield f"VS Code asks once for {names}."
    elif names:
        yield f"Set {names} in the environment that starts {host.title}."
    for variable, secret_name in entry.generated.items():
        yield f"{variable} takes the place of the secret that you wrote out ({secret_name})."
    users_references = set(REFERENCE.findall(" ".join(entry.env.values()))) - entry.generated.keys()
    if host.fills_in and users_references:
        yield (
            f"{host.title} fills in the references itself, so the bridge masks only what looks like a credential. "
            "It masks every reference in a settings file."
        )
    for word in entry.command:
        if not os.path.isabs(word) and os.path.exists(word):
            yield f"If {word} is a path, write ./{word}, since the host starts the bridge in another folder."
    if "archive-v0" in entry.command[0]:
        yield "The command lies in uv's cache, which may be cleared. Use uv tool install, and run this again."


def main(arguments: list[str]) -> int:
    description = (
        "Print the entry that makes a host start the bridge with these settings, and say where it goes.\n"
        "Secrets are required_variables to, never printed. No file is changed, and no server is asked."
    )
    parser = Parser("host", description, example="host claude-code --config bridge.toml")
    parser.add_argument("host", metavar="HOST", help=", ".join(HOSTS))
    parser.add_argument("--name", help="what the host calls the server, by default after the file or the URL")
    parser.add_argument("--json", action="store_true", help="print the entry, its file and its variables as JSON")
    options = parser.parse(arguments)
    host = HOSTS.get(options.host)
    if host is None:
        raise SettingsError(f"The host must be one of {', '.join(HOSTS)}.{did_you_mean(options.host, HOSTS)}")
    if options.name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,32}", options.name):
        parser.error("--name may have up to 32 letters, digits, - and _")
    entry = entry_for(options)
    text = host.write(entry)
    if options.json:
        print_json({"file": host.file, "entry": text, "variables": entry.required_variables()})
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # The hosts read their files as UTF-8.
    print(text, end="")
    note("\n" + "\n".join(_advice(host, entry)))
    return 0
