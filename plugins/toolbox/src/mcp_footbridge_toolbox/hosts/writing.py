"""Writes entries in a host's shape: the bridge's own, and any server's, which is the reverse of `reading`."""

import contextlib
import copy
import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from mcp_footbridge import REFERENCE, Json

from .description import Host, Limit, Shape
from .documents import HostFile
from .known import HOSTS
from .restrictions import Restrictions
from .server import CannotImport, Server, put

_SYSTEM_VARIABLE = re.compile(r"(?i:(https?|all|no)_proxy)|SSL_CERT_FILE|XDG_(CACHE|CONFIG|DATA|STATE)_HOME")


def _launch(shape: Shape, command: list[str], env: Mapping[str, str]) -> Json:
    entry: Json = {"type": shape.local_type} if shape.local_type else {}
    entry |= {shape.command: command[0], shape.args: command[1:]} if shape.args else {shape.command: command}
    return entry | ({shape.env: dict(env)} if env else {})


def _completed(shape: Shape, name: str, entry: Json) -> Json:
    """Add the keys without which the host would refuse the entry."""
    required = ({shape.name: name} if shape.name else {}) | copy.deepcopy(shape.required)
    return entry | {key: value for key, value in required.items() if key not in entry}


def _time(limit: Limit, seconds: float) -> Json:
    return {limit.key: math.ceil(round(min(seconds, limit.most) * limit.per_second, 6))}


def bridge_entry(
    host: Host,
    name: str,
    command: list[str],
    *,
    env: Mapping[str, str] | None = None,
    passed: Sequence[str] = (),
    env_file: str = "",
    servers: Collection[Server] = (),
) -> Json:
    """Return the entry that starts the bridge with this command line.

    `env` is written as it is, and the host hands on its own variables `passed`. The entry allows as much time as
    `servers` need, and asks before writes if one of them did.
    """
    shape, spelling = host.shape, host.references.spelling
    variables = {variable: spelling.replace("NAME", variable) for variable in passed if spelling}
    entry = _launch(shape, command, variables | dict(env or {})) | copy.deepcopy(shape.for_bridge)
    if host.inherits == "listed":  # Such a host would not even pass on the variables for the proxy.
        passed = list(dict.fromkeys([*passed, *sorted(filter(_SYSTEM_VARIABLE.fullmatch, os.environ))]))
    if shape.passed and passed:
        entry[shape.passed] = list(passed)
    if env_file:
        entry[shape.env_file or "envFile"] = env_file
    if limit := shape.timeout:
        call = max([limit.default, *(server.timeout or 0 for server in servers)])
        start = max([0, *(server.start_timeout or 0 for server in servers)])  # A lazy server starts within a call.
        needed = max(call, start) if limit == shape.start_timeout else call + start
        if needed > max(limit.default, limit.above):
            entry |= _time(limit, needed)
    if shape.has_approval_modes and any(server.asks_before_writes for server in servers):
        entry["default_tools_approval_mode"] = "writes"
    return _completed(shape, name, entry)


@dataclass
class Written:
    """A server in its host's shape. The sentences quote no value."""

    entry: Json = field(default_factory=dict)
    obstacles: list[str] = field(default_factory=list)
    """What the server needs to work or to stay restricted, and the host cannot express. With any, do not use it."""
    notes: list[str] = field(default_factory=list)
    """What the user should know, such as a time limit that is left out."""


def _tool_names(globs: list[str]) -> list[str] | None:
    """Return the names that the globs spell out, or None if one of them has a wildcard."""
    if any(re.search(r"[*?[]", re.sub(r"\[[*?[]\]", "", glob)) for glob in globs):
        return None
    return list(dict.fromkeys(re.sub(r"\[([*?[])\]", r"\1", glob) for glob in globs))


class _Writer:
    """Writes one server, and collects what its host cannot express."""

    def __init__(self, file: HostFile, server: Server, values: Mapping[str, str], spelt: Mapping[str, str]) -> None:
        self._file, self._server, self._values, self._spelt = file, server, values, spelt
        self._host = HOSTS[file.host]
        self._shape = self._host.shape
        self._passed: list[str] = []
        self.written = Written(copy.deepcopy(server.own_keys))

    def _cannot(self, what: str) -> None:
        self.written.obstacles.append(f"{self._host.title} cannot {what}")

    def _put(self, key: str, value: object, what: str) -> None:
        if key:
            put(self.written.entry, key.split("."), value)
        else:
            self._cannot(what)

    def _variable_in(self, text: str) -> str | None:
        """Return the variable of the host's own for which the whole text stands."""
        found = REFERENCE.fullmatch(text)
        return found[1] if found and found[1] not in {*self._values, *self._spelt} else None

    def _text(self, text: str, *, only: Collection[str] | None = None, escapes: bool = False) -> str:
        """Return a text in the host's spelling. If `only` is given, any other `${NAME}` is plain text."""
        references, pieces = self._host.references, []
        for index, part in enumerate(REFERENCE.split(text)):
            if index % 2 == 0 or part in self._values:
                literal = self._values[part] if index % 2 else part
                if escapes and references.escapes_dollar:
                    literal = literal.replace("$", "\\$")
                elif index % 2 and self._would_expand(literal):
                    self._cannot(f"hold the value of {part}, which it would take for a reference")
                pieces.append(literal)
            elif part in self._spelt:
                pieces.append(self._spelt[part])
            elif only is not None and part not in only:
                pieces.append(f"${{{part}}}")
            elif references.spelling:
                pieces.append(references.spelling.replace("NAME", part))
            elif self._server.url and self._shape.header_variables == "passed":
                self._passed.append(part)
                pieces.append(f"${{{part}}}")
            else:
                self._cannot(f"fill in the variable {part} where the server needs it")
        return "".join(pieces)

    def _would_expand(self, literal: str) -> bool:
        """A bare `$WORD` stays as it is unless that variable is set."""
        references = self._host.references
        return any(
            re.fullmatch(references.fills, found["inner"]) if found["inner"] else found["bare"] in os.environ
            for found in re.finditer(references.pattern, literal)
        )

    def local(self, public: Collection[str] | None) -> None:
        server, shape, env = self._server, self._shape, {}
        for name, text in server.env.items():
            if shape.passed and self._variable_in(text) == name:
                self._passed.append(name)
            else:
                env[name] = self._text(text, escapes=True)
        self.written.entry |= _launch(shape, [self._text(word, only=public) for word in server.command], env)
        if server.cwd and (shape.cwd or Path(server.cwd) != self._file.root):
            self._put(shape.cwd, self._text(server.cwd), "start a server in another folder")
        if server.env_file:
            self._put(shape.env_file, server.env_file, "read a file of variables")

    def remote(self) -> None:
        server, shape = self._server, self._shape
        if not shape.remote:
            self._through_mcp_remote()
            return
        guessed = "sse" if re.search(r"/sse/?(\?|$)", server.url) else "http"
        remote = shape.remote.get(server.transport) or shape.remote.get("")
        remote = remote or shape.remote.get(server.transport or (guessed if guessed in shape.remote else "http"))
        if remote is None:
            self._cannot("reach a server over SSE")
            return
        entry = self.written.entry
        entry |= ({"type": remote.type} if remote.type else {}) | {remote.url: self._text(server.url)}
        for name, text in server.headers.items():
            is_bearer = name.lower() == "authorization" and text.startswith("Bearer ")
            variable = self._variable_in(text.removeprefix("Bearer ") if is_bearer else text)
            if variable and shape.header_variables == "named":
                put(entry, ["bearer_token_env_var"] if is_bearer else ["env_http_headers", name], variable)
            else:
                put(entry, [shape.headers, name], self._text(text, escapes=True))
        for setting, value in server.oauth.items():
            self._oauth(setting, value)

    def _oauth(self, setting: str, value: str | list[str]) -> None:
        keys = self._shape.oauth
        written: object = value
        if isinstance(value, list):
            if setting == "scopes" and "scope" in keys:
                setting, written = "scope", " ".join(value)
        elif setting == "client_secret":
            variable = self._variable_in(value) if "secret_variable" in keys else None
            setting, written = ("secret_variable", variable) if variable else (setting, self._text(value))
        elif "port" in keys and (port := re.fullmatch(r"http://localhost:(\d+)/callback", str(value))):
            setting, written = "port", int(port[1])
        self._put(keys.get(setting, ""), written, f"hold the OAuth setting {setting}")

    def _through_mcp_remote(self) -> None:
        """The wrapper takes each header's value from a variable, so that no secret is among its arguments."""
        server = self._server
        command, env = ["npx", "-y", "mcp-remote", self._text(server.url)], {}
        for number, (name, text) in enumerate(server.headers.items(), 1):
            command += ["--header", f"{name}:${{HEADER_{number}}}"]
            env[f"HEADER_{number}"] = self._text(text)
        self.written.entry |= _launch(self._shape, command, env)
        self.written.notes.append(f"{self._host.title} reaches it through mcp-remote, which needs Node.js.")
        if server.oauth:
            self._cannot("hold an OAuth client")

    def time_limits(self) -> None:
        server, shape = self._server, self._shape
        call, start = server.timeout, server.start_timeout
        if shape.start_timeout and start and start != shape.start_timeout.default:
            self.written.entry |= _time(shape.start_timeout, start)
        if shape.timeout and call and call > shape.timeout.above:
            self.written.entry |= _time(shape.timeout, call)
        elif call:
            self.written.notes.append(f"{self._host.title} applies its own time limit to a call.")

    def _restricted_by_the_host(self) -> Server:
        """Return the server with only those restrictions that the host's other files still have for its name."""
        server = Server(self._server.name, self._server.command, self._server.url)
        file = replace(self._file, entries={**self._file.entries, server.name: self.written.entry})
        with contextlib.suppress(CannotImport):  # The host will apply that rule by itself.
            Restrictions(file).apply(server)
        return server

    def restrictions(self) -> None:
        server, shape, ruled = self._server, self._shape, self._restricted_by_the_host()
        if server.enabled and not ruled.enabled:
            self._cannot("start it, because its own settings turn off a server of this name")
        elif not server.enabled and (ruled.enabled or shape.switch):
            self._put(shape.switch, shape.switch == "disabled", "keep it disabled in its entry")
        deny = [glob for glob in server.deny if glob not in ruled.deny]
        if server.allow is not None and "*" not in server.allow:
            allow = _tool_names(server.allow)
            if allow is not None and not (shape.deny and _tool_names(deny) is not None):
                allow, deny = [name for name in allow if not any(fnmatchcase(name, glob) for glob in deny)], []
            can_say_it = allow is not None and allow != shape.all_tools and not set(shape.all_tools or ()) & set(allow)
            self._put(
                shape.allow if can_say_it else "", allow, f"allow only these tools: {', '.join(server.allow) or 'none'}"
            )
        if deny:
            names = _tool_names(deny)
            self._put(shape.deny if names else "", names, f"hide the tools {', '.join(deny)}")
        self._questions([glob for glob in server.confirm if glob not in ruled.confirm])

    def _questions(self, confirm: list[str]) -> None:
        entry, names = self.written.entry, _tool_names([glob for glob in confirm if glob != "*"])
        if not confirm and not self._server.asks_before_writes:
            return
        if not self._shape.has_approval_modes or names is None:
            self._cannot(f"always ask before calling {', '.join(confirm) or 'a tool that writes'}")
            return
        if "*" in confirm or self._server.asks_before_writes:
            entry["default_tools_approval_mode"] = "prompt" if "*" in confirm else "writes"
        for table in entry.get("tools", {}).values() if "*" in confirm else ():
            table.pop("approval_mode", None)  # An approval in advance would be an exception.
        for name in names:
            put(entry, ["tools", name, "approval_mode"], "prompt")

    def finish(self) -> Written:
        entry = self.written.entry
        if self._passed:
            entry[self._shape.passed] = list(dict.fromkeys(self._passed))
        own_last = sorted(entry.items(), key=lambda member: member[0] in self._server.own_keys)
        self.written.entry = _completed(self._shape, self._server.name, dict(own_last))
        return self.written


def write_server(
    file: HostFile,
    server: Server,
    *,
    values: Mapping[str, str] | None = None,
    spelt: Mapping[str, str] | None = None,
    public: Collection[str] | None = None,
) -> Written:
    """Write a server for this file. A restriction that the host's other files have for its name is not repeated.

    The server's texts have the bridge's `${NAME}` references. One that is in `values` is written out, and one that
    is in `spelt` becomes that text of the host's, such as `${input:token}`. The host fills in any other from its own
    variables. In the command, that holds only for those that are `public`, if that is given, and the rest is text.
    Raises `SettingsError` if a file with the host's rules cannot be read.
    """
    writer = _Writer(file, server, values or {}, spelt or {})
    if server.command:
        writer.local(public)
    else:
        writer.remote()
    writer.time_limits()
    writer.restrictions()
    return writer.finish()
