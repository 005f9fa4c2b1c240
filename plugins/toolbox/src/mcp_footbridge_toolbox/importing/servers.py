"""Reads one server's entry, in any host's format, into one form. References are still spelt as the host spells them."""

import contextlib
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any

from mcp_footbridge import REFERENCE, Json

_TRANSPORTS = ("stdio", "local", "remote", "http", "sse", "streamablehttp")
_NEEDS_THE_HOST = (
    "headersHelper",
    "http_headers_helper",
    "sandboxEnabled",
    "targetAudience",
    "authProviderType",
    "toolPolicy",
    "environment_id",
    "experimental_environment",
)
_BRIDGE_NAMES = ("mcp-footbridge", "mcp_footbridge")
_MAX_SECONDS = 10**9
_DEFAULT_START_SECONDS = 60  # the bridge's
_GEMINI_DEFAULT_MS = 600_000
_OAUTH_KEYS = {"clientid": "client_id", "clientsecret": "client_secret", "scope": "scopes", "scopes": "scopes"}


class CannotImport(Exception):
    """A server must stay in the host's file. The message gives the reason, and quotes no value."""


@dataclass
class Server:
    """One server of a host's file."""

    name: str
    command: list[str] = field(default_factory=list)
    url: str = ""
    cwd: str = ""
    env: dict[str, str] = field(default_factory=dict)
    env_file: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    oauth: Json = field(default_factory=dict)
    enabled: bool = True
    timeout: float | None = None
    """The seconds that a call may take."""
    start_timeout: float | None = None
    """The seconds that its start may take, if it is local and the host allows more than the bridge would."""
    allow: list[str] | None = None
    """Globs of the only tools that the host shows."""
    deny: list[str] = field(default_factory=list)
    confirm: list[str] = field(default_factory=list)
    """Globs of the tools about which the host always asks."""
    asks_before_writes: bool = False
    """Whether Codex asks about every tool that is not annotated read-only."""
    approved_entries: set[str] = field(default_factory=set)
    """Those servers of its file that the user has approved, if the host asks about a project's servers."""
    needs_approval: bool = False
    """Whether the host denies every tool that no other rule allows."""
    is_approved: bool = False
    """Whether a rule of the host allows any of its tools by name."""
    lends_name: bool = False
    """Whether the host starts only servers of certain names, so that the bridge's entry must take one of them."""
    notes: list[str] = field(default_factory=list)
    """What the user should know, such as the keys that are not carried over."""

    def allow_start(self, limit: object, *, per_second: int) -> None:
        """Take note of a host's limit for the start, which may be a number or a variable's text."""
        with contextlib.suppress(ValueError):
            seconds = float(str(limit)) / per_second
            if self.command and (self.start_timeout or _DEFAULT_START_SECONDS) < seconds < _MAX_SECONDS:
                self.start_timeout = int(seconds) if seconds.is_integer() else seconds


class _Keys:
    """Hands out an entry's values by type, and keeps those that nobody has asked for."""

    def __init__(self, entry: Json) -> None:
        self.left = {key.strip(): value for key, value in entry.items() if value is not None}

    def take(self, kind: Any, *keys: str) -> Any:
        """Return the value of the first of the keys that the entry has, or None."""
        for key in keys:
            if key in self.left:
                if not isinstance(self.left[key], kind):
                    raise CannotImport(f"its {key} has the wrong type")
                return self.left.pop(key)
        return None

    def text(self, *keys: str) -> str:
        return str(self.take(str, *keys) or "").strip()

    def words(self, *keys: str) -> list[str] | None:
        words = self.take(list, *keys)
        return None if words is None else [_as_text(word, keys[0]) for word in words]

    def table(self, *keys: str) -> dict[str, str]:
        table = self.take(dict, *keys) or {}
        return {name.strip(): _as_text(value, keys[0]) for name, value in table.items() if value is not None}


def _as_text(value: Any, key: str) -> str:
    if isinstance(value, dict | list) or value is None:
        raise CannotImport(f"its {key} holds something other than text")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _literal_globs(names: list[str]) -> list[str]:
    return [re.sub(r"[*?[]", r"[\g<0>]", name.strip()) for name in names]


def program_name(word: str) -> str:
    """Return a program's name without its folder and its suffix, whichever system the path is from."""
    return PureWindowsPath(word).stem.lower()


def _command(keys: _Keys) -> list[str]:
    if isinstance(keys.left.get("command"), list):
        return keys.words("command") or []
    program, arguments = keys.text("command"), keys.words("args") or []
    if " " in program and not re.search(r"[/\\]", program.split()[0]):  # Cursor takes a whole command line here.
        try:
            return [*shlex.split(program, posix=os.name != "nt"), *arguments]
        except ValueError:
            raise CannotImport("its command has an unclosed quotation mark") from None
    return [program, *arguments] if program else []


def _read_oauth(server: Server, keys: _Keys) -> None:
    written = keys.take(dict | bool, "oauth", "auth") if not isinstance(keys.left.get("auth"), str) else None
    for key, value in written.items() if isinstance(written, dict) else ():
        plain = key.lower().replace("_", "")
        if plain in _OAUTH_KEYS and isinstance(value, str):
            server.oauth[_OAUTH_KEYS[plain]] = value.split() if plain.startswith("scope") else value
        elif plain == "scopes" and isinstance(value, list):
            server.oauth["scopes"] = [_as_text(scope, key) for scope in value]
        elif plain == "callbackport":
            server.oauth["redirect_uri"] = f"http://localhost:{value}/callback"
        elif plain == "redirecturi" and re.match(r"http://(localhost|127\.0\.0\.1):\d", str(value)):
            server.oauth["redirect_uri"] = value
        elif plain != "enabled":
            keys.left[f"oauth.{key}"] = value
    for key, value in (("scopes", keys.words("scopes")), ("resource", keys.text("oauth_resource"))):
        if value:
            server.oauth[key] = value
    if "client_secret" in server.oauth and "client_id" not in server.oauth:
        raise CannotImport("it has an OAuth client's secret without that client's id")


def _read_codex_variables(server: Server, keys: _Keys) -> None:
    """Read the keys in which Codex names a variable, since it has no references."""
    server.env = {name: f"${{{name}}}" for name in keys.words("env_vars") or []} | server.env
    server.headers |= {header: f"${{{name}}}" for header, name in keys.table("env_http_headers").items()}
    variable, token = keys.text("bearer_token_env_var"), keys.text("bearer_token")
    if variable or token:
        server.headers["Authorization"] = f"Bearer ${{{variable}}}" if variable else f"Bearer {token}"


def _approval_mode(keys: _Keys, key: str) -> str:
    mode = keys.text(key) or "auto"
    if mode not in ("auto", "prompt", "writes", "approve"):
        raise CannotImport(f"its {key} is none that the bridge can translate")
    return mode


def _read_codex_approvals(server: Server, keys: _Keys) -> None:
    """Keep each question that Codex asks before a call. An approval in advance goes by the old name, and is lost."""
    default = _approval_mode(keys, "default_tools_approval_mode")
    server.asks_before_writes = default == "writes"
    if server.asks_before_writes:
        server.notes.append('Its approval mode "writes" goes to the bridge\'s entry, and so binds every server there.')
    if default == "prompt":
        server.confirm.append("*")
    approved = ["all of its tools"] if default == "approve" else []
    for tool, table in (keys.take(dict, "tools") or {}).items():
        if not isinstance(table, dict):
            raise CannotImport("its tools has the wrong type")
        own = _Keys(table)
        mode = _approval_mode(own, "approval_mode")
        if own.take(bool, "enabled") is False:
            server.deny += _literal_globs([tool])
        elif mode in ("prompt", "writes"):  # Only the server knows whether the tool writes.
            server.confirm += _literal_globs([tool])
        elif mode == "approve":
            approved.append(tool)
        keys.left |= {f"tools.{tool}.{key}": value for key, value in own.left.items()}
    if approved:
        server.notes.append(f"Codex's approval in advance is not carried over for {', '.join(approved)}.")


def _read_start_timeout(server: Server, keys: _Keys, host: str) -> None:
    if host == "codex":
        seconds, milliseconds = (keys.take(int | float, f"startup_timeout_{unit}") for unit in ("sec", "ms"))
        server.allow_start(seconds or milliseconds, per_second=1 if seconds else 1000)
    elif host == "claude-code":
        server.allow_start(os.environ.get("MCP_TIMEOUT"), per_second=1000)
    elif host == "gemini":  # This key limits the calls too.
        server.allow_start(keys.left.get("timeout", _GEMINI_DEFAULT_MS), per_second=1000)
    elif host == "opencode":  # The same holds here.
        server.allow_start(keys.left.get("timeout"), per_second=1000)
        if server.start_timeout:
            server.timeout = server.start_timeout
            del keys.left["timeout"]


def _read_timeout(server: Server, keys: _Keys, host: str) -> None:
    key, per_second = ("timeout", 1000) if host == "gemini" else ("tool_timeout_sec", 1)
    limit = keys.take(int | float, key)
    if limit is None:
        return
    if 0 < limit < _MAX_SECONDS * per_second and not isinstance(limit, bool):  # NaN fails this too.
        server.timeout = limit if per_second == 1 else limit / per_second
    else:
        server.notes.append(f"Not carried over: {key}, which is no usable time. The bridge's request_timeout applies.")


def _unwrap_mcp_remote(server: Server) -> None:
    """Reach the URL behind mcp-remote directly. With a flag or a variable that is not known here, the wrapper stays."""
    wrapper = r"(?:cmd /c )?(?:\S*(?:npx|bunx)(?:\.cmd)? (?:-y |--yes )?)?mcp-remote(?:@\S+)?"
    at = next((index for index, word in enumerate(server.command) if re.match("https?://", word)), 0)
    if not re.fullmatch(wrapper, " ".join(server.command[:at])) or server.env_file:
        return
    headers, words = {}, iter(server.command[at + 1 :])
    for word in words:
        if word == "--header":
            name, _, value = next(words, "").partition(":")
            headers[name.strip()] = value.strip()
        elif word == "--transport":
            next(words, "")
        elif word not in ("--debug", "--silent"):
            return
    if server.env.keys() - set(REFERENCE.findall(" ".join(headers.values()))):
        return
    for name, value in headers.items():  # mcp-remote fills these in from its own variables.
        server.headers[name] = REFERENCE.sub(lambda found: server.env.get(found[1], found[0]), value)
    server.url, server.command, server.env, server.cwd = server.command[at], [], {}, ""
    server.notes.append("It is now reached directly, without mcp-remote.")


def bridge_arguments(command: list[str]) -> list[str] | None:
    """Return the arguments with which a command starts the bridge, or None if it starts something else."""
    for index, word in enumerate(command):
        is_bridge = (word if index else program_name(word)) in _BRIDGE_NAMES
        if is_bridge and command[index - 1 : index] != ["--from"]:  # After uvx's --from, it is the package's name.
            return command[index + 1 :]
    return None


def read_launch(name: str, entry: Any) -> Server:
    """Read only an entry's command and variables. Raises `CannotImport`."""
    keys = _Keys(entry if isinstance(entry, dict) else {})
    return Server(name, _command(keys), env=keys.table("env", "environment"), env_file=keys.text("envFile"))


def bridge_entries(entries: Json) -> dict[str, Server]:
    """Return those entries of a host's table of servers that start the bridge."""
    bridges = {}
    for name, entry in entries.items():
        try:
            server = read_launch(name, entry)
        except CannotImport:
            continue
        if bridge_arguments(server.command) is not None:
            bridges[name] = server
    return bridges


def read_server(name: str, entry: Any, host: str) -> Server:
    """Read an entry of the host's table of servers. Raises `CannotImport`."""
    if not isinstance(entry, dict):
        raise CannotImport("it is not a server's entry")
    keys = _Keys(entry)
    server = Server(name, _command(keys), keys.text("httpUrl", "url", "serverUrl"), keys.text("cwd"))
    if bridge_arguments(server.command) is not None:
        raise CannotImport("it is the bridge already")
    if re.sub("[-_]", "", keys.text("type", "transport").lower()) not in ("", *_TRANSPORTS):
        raise CannotImport("the bridge does not speak its type of transport")
    if bool(server.command) == bool(server.url):
        raise CannotImport("it needs either a command or a URL")
    for key in _NEEDS_THE_HOST:
        if keys.left.get(key) not in (None, False, "dynamic_discovery", "local"):
            raise CannotImport(f"only the host can honour its {key}")
    server.enabled = keys.take(bool, "enabled") is not False
    if keys.take(bool, "disabled"):
        server.enabled = False
    if server.command:
        server.env, server.env_file = keys.table("env", "environment"), keys.text("envFile")
    else:
        server.headers = keys.table("headers", "http_headers")
        _read_oauth(server, keys)
    _read_codex_variables(server, keys)
    _read_start_timeout(server, keys, host)
    _read_timeout(server, keys, host)
    if host == "codex":
        _read_codex_approvals(server, keys)
    allow = keys.words("includeTools", "enabled_tools", "allowedTools", "tools")
    server.allow = None if allow is None or (allow == ["*"] and "tools" in entry) else _literal_globs(allow)
    for key in ("excludeTools", "disabled_tools", "disabledTools"):
        server.deny += _literal_globs(keys.words(key) or [])
    dropped = [key for key, value in keys.left.items() if value not in ([], {}, "", False)]
    if dropped:
        server.notes.append(f"Not carried over: {', '.join(dropped)}.")
    _unwrap_mcp_remote(server)
    return server
