"""Reads one server's entry, in any host's format, into one form. References are still spelt as the host spells them."""

import os
import re
import shlex
from typing import Any

from mcp_footbridge import Json

from ..redact import redact_setting
from .description import BRACED_OR_BARE, Shape
from .known import HOSTS
from .programs import bridge_arguments, unwrap_mcp_remote
from .server import MAX_SECONDS, CannotImport, Server, put

_SHAPES = [host.shape for host in HOSTS.values()]
"""Users copy entries between hosts, so a key that says what to start or to hide is read in every host's spelling."""
_TRANSPORTS = {"": "", "stdio": "", "local": "", "remote": "", "http": "http", "streamablehttp": "http", "sse": "sse"}
_OAUTH_KEYS = {"clientid": "client_id", "clientsecret": "client_secret", "scope": "scopes", "scopes": "scopes"}


def _spellings(setting: str) -> list[str]:
    return [key for key in dict.fromkeys(getattr(shape, setting) for shape in _SHAPES) if key]


class _Keys:
    """Hands out an entry's values by type, and keeps those that nobody has asked for."""

    def __init__(self, entry: Json) -> None:
        self.left = {key.strip(): value for key, value in entry.items() if value is not None}
        self.inner: dict[tuple[str, ...], Any] = {}
        """What nobody has asked for within the tables that were handed out."""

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


def _split_command(line: str) -> list[str]:
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if os.name == "nt":  # There, a backslash separates folders, and only double quotes group words.
        words.escape, words.quotes = "", '"'
    return list(words)


def _command(keys: _Keys) -> list[str]:
    if isinstance(keys.left.get("command"), list):
        return keys.words("command") or []
    program, arguments = keys.text(*_spellings("command")), keys.words("args") or []
    if " " in program and not re.search(r"[/\\]", program.split()[0]):  # Cursor takes a whole command line here.
        try:
            return [*_split_command(program), *arguments]
        except ValueError:
            raise CannotImport("its command has an unclosed quotation mark") from None
    return [program, *arguments] if program else []


def _read_oauth(server: Server, keys: _Keys) -> None:
    table = next((key for key in ("oauth", "auth") if isinstance(keys.left.get(key), dict)), "")
    for key, value in keys.left.pop(table, {}).items():
        plain = key.lower().replace("_", "").removeprefix("oauth")
        if plain in _OAUTH_KEYS and isinstance(value, str):
            server.oauth[_OAUTH_KEYS[plain]] = value.split() if plain.startswith("scope") else value
        elif plain == "scopes" and isinstance(value, list):
            server.oauth["scopes"] = [_as_text(scope, key) for scope in value]
        elif plain == "callbackport":
            server.oauth["redirect_uri"] = f"http://localhost:{value}/callback"
        elif plain == "redirecturi" and re.match(r"http://(localhost|127\.0\.0\.1):\d", str(value)):
            server.oauth["redirect_uri"] = value
        elif plain == "enabled":
            put(server.own_keys, [table, key], bool(value))
        else:
            keys.inner[table, key] = value
    for setting, key in (pair for shape in _SHAPES for pair in shape.oauth.items() if "." not in pair[1]):
        value = keys.words(key) if setting == "scopes" else keys.text(key)
        if value and setting == "secret_variable":
            server.passed.append(str(value))
            server.oauth["client_secret"] = f"${{{value}}}"
        elif value:
            server.oauth[setting] = value
    if "client_secret" in server.oauth and "client_id" not in server.oauth:
        raise CannotImport("it has an OAuth client's secret without that client's id")


def _read_named_variables(server: Server, keys: _Keys) -> None:
    """Read the keys in which a host without references names a variable."""
    passed, by_header = keys.words(*_spellings("passed")) or [], keys.table("env_http_headers")
    variable, token = keys.text("bearer_token_env_var"), keys.text("bearer_token")
    server.passed += [name for name in (*passed, *by_header.values(), variable) if name]
    server.env = {name: f"${{{name}}}" for name in passed} | server.env
    server.headers |= {header: f"${{{name}}}" for header, name in by_header.items()}
    if variable or token:
        server.headers["Authorization"] = f"Bearer ${{{variable}}}" if variable else f"Bearer {token}"


def _fill_in_own_variables(server: Server) -> None:
    """Put a remote entry's own variables into its URL, its headers and its OAuth client, as Goose does."""

    def filled(text: str) -> str:
        return re.sub(BRACED_OR_BARE, lambda one: server.env.get((one["inner"] or one["bare"]).strip(), one[0]), text)

    server.url, server.headers = filled(server.url), {name: filled(text) for name, text in server.headers.items()}
    if "client_secret" in server.oauth:
        server.oauth["client_secret"] = filled(server.oauth["client_secret"])


def _approval_mode(keys: _Keys, key: str) -> str:
    mode = keys.text(key) or "auto"
    if mode not in ("auto", "prompt", "writes", "approve"):
        raise CannotImport(f"its {key} is none that the bridge can translate")
    return mode


def _read_approval_modes(server: Server, keys: _Keys) -> None:
    """Keep each question that Codex asks before a call. An approval in advance goes by the old name, and is lost."""
    default = _approval_mode(keys, "default_tools_approval_mode")
    server.asks_before_writes = default == "writes"
    if server.asks_before_writes:
        server.notes.append('Its approval mode "writes" goes to the bridge\'s entry, and so binds every server there.')
    if default == "prompt":
        server.confirm.append("*")
    approved = []
    if default == "approve":
        approved.append("all of its tools")
        server.own_keys["default_tools_approval_mode"] = default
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
            put(server.own_keys, ["tools", tool, "approval_mode"], mode)
        keys.inner |= {("tools", tool, key): value for key, value in own.left.items()}
    if approved:
        server.notes.append(f"Codex's approval in advance is not carried over for {', '.join(approved)}.")


def _read_timeouts(server: Server, keys: _Keys, shape: Shape) -> None:
    start, call = shape.start_timeout, shape.timeout
    if start and start == call:
        server.allow_start(keys.left.get(start.key, start.default * start.per_second), per_second=start.per_second)
    elif start:
        for key, per_second in ((start.key, start.per_second), ("startup_timeout_ms", 1000)):
            limit = keys.take(int | float, key)
            server.allow_start(limit, per_second=per_second)
            if limit and not server.start_timeout:
                server.own_keys[key] = limit
    limit = keys.take(int | float, call.key) if call else None
    if call is None or limit is None:
        return
    if isinstance(limit, bool) or not 0 < limit < MAX_SECONDS * call.per_second:  # NaN fails this too.
        server.notes.append(
            f"Not carried over: {call.key}, which is no usable time. The bridge's request_timeout applies."
        )
    elif limit > call.above * call.per_second:
        server.timeout = limit if call.per_second == 1 else limit / call.per_second
    else:
        keys.left[call.key] = limit


def _read_tool_filters(server: Server, keys: _Keys) -> None:
    for key in (*_spellings("allow"), "allowedTools"):
        names = keys.words(key)
        for_all = [shape.all_tools for shape in _SHAPES if shape.allow == key and shape.all_tools is not None]
        if names is not None and not any(names == one or set(one) & set(names) for one in for_all):
            globs = _literal_globs(names)
            server.allow = globs if server.allow is None else [glob for glob in globs if glob in server.allow]
    for key in _spellings("deny"):
        server.deny += _literal_globs(keys.words(key) or [])


def _keep_own_keys(server: Server, keys: _Keys, shape: Shape) -> None:
    """Remember the keys that nobody has asked for, and tell the user of those that had an effect."""
    dropped = []
    for path, value in ({(key,): value for key, value in keys.left.items()} | keys.inner).items():
        if shape.required.get(path[0]) == value or (path[0] == shape.name and value == server.name):
            continue
        if value not in ([], {}, "", False) and path[0] != shape.name:
            dropped.append(".".join(path))
        if redact_setting(list(path), value, lambda *_: "", private=False) == value:
            put(server.own_keys, list(path), value)
    if dropped:
        server.notes.append(f"Not carried over: {', '.join(dropped)}.")


def _flattened(entry: Json) -> Json:
    """Cline may keep an entry's command or URL in a table of its own."""
    inner = entry.get("transport")
    return {**entry, "transport": None, **inner} if isinstance(inner, dict) else entry


def read_launch(name: str, entry: Any) -> Server:
    """Read only an entry's command and variables. Raises `CannotImport`."""
    keys = _Keys(_flattened(entry) if isinstance(entry, dict) else {})
    server = Server(name, _command(keys), env=keys.table(*_spellings("env")), env_file=keys.text("envFile"))
    server.passed = keys.words(*_spellings("passed")) or []
    return server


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


def read_server(name: str, entry: Any, shape: Shape) -> Server:
    """Read an entry of the host's table of servers. Raises `CannotImport`."""
    if not isinstance(entry, dict):
        raise CannotImport("it is not a server's entry")
    keys = _Keys(_flattened(entry))
    untyped = "http" if "httpUrl" in keys.left else shape.untyped
    url_keys = sorted(
        {remote.url for one in _SHAPES for remote in one.remote.values()},
        key=lambda key: (key != "httpUrl", key != "url", key),
    )
    server = Server(name, _command(keys), keys.text(*url_keys), cwd=keys.text("cwd"))
    if bridge_arguments(server.command) is not None:
        raise CannotImport("it is the bridge already")
    transport = _TRANSPORTS.get(re.sub("[-_]", "", keys.text("type", "transport", "transportType").lower()))
    if transport is None:
        raise CannotImport("the bridge does not speak its type of transport")
    if bool(server.command) == bool(server.url):
        raise CannotImport("it needs either a command or a URL")
    for key, harmless in (pair for one in _SHAPES for pair in one.needs_host.items()):
        if key in keys.left and keys.left[key] not in harmless:
            raise CannotImport(f"only the host can honour its {key}")
    server.enabled = keys.take(bool, "enabled") is not False
    if keys.take(bool, "disabled"):
        server.enabled = False
    if server.command or shape.header_variables == "passed":
        server.env, server.env_file = keys.table(*_spellings("env")), keys.text("envFile")
    if server.url:
        server.transport, server.headers = transport or untyped, keys.table(*_spellings("headers"))
        _read_oauth(server, keys)
    _read_named_variables(server, keys)
    if server.url:
        _fill_in_own_variables(server)
        server.env = {}
    _read_timeouts(server, keys, shape)
    if shape.has_approval_modes:
        _read_approval_modes(server, keys)
    _read_tool_filters(server, keys)
    _keep_own_keys(server, keys, shape)
    unwrap_mcp_remote(server)
    return server
