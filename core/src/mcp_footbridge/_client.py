"""A command's side of a bridge in the same process, where a person at a terminal stands in for the host."""

from __future__ import annotations

import asyncio
import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

from ._bridge import Bridge
from ._call import Call, Origin
from ._eras import BRIDGE_INFO, LEGACY, Hello
from ._errors import METHOD_NOT_FOUND, BridgeError, SettingsError, UpstreamError
from ._hookspecs import hook
from ._json import Json, table
from ._plugin import Plugin
from ._settings import nearest
from ._transports.link import Link
from ._transports.local import LocalLink
from ._transports.old_sse import OldSseLink
from ._transports.streamable import StreamableLink

Transport = Literal["Streamable HTTP", "HTTP+SSE", "stdio", "plugin"]
_TRANSPORTS: dict[type[Link], Transport] = {
    StreamableLink: "Streamable HTTP",
    OldSseLink: "HTTP+SSE",
    LocalLink: "stdio",
}
HANDSHAKE_SECONDS = 30


def printable(text: str) -> str:
    """A server's text without the control characters that could take over a terminal."""
    return "".join(
        one if one.isprintable() or one in "\n\t" else ascii(one)[1:-1] for one in text.replace("\r\n", "\n")
    )


def arguments_from(pairs: Iterable[str], schema: Json) -> Json:
    """`key=value` words as arguments. A value is text where the schema takes text, and otherwise JSON."""
    fields, arguments = table(schema, "properties"), {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise SettingsError("Write each argument as key=value.")
        if fields and key not in fields and not schema.get("additionalProperties"):
            raise SettingsError(f"The tool has no parameter {key}.{nearest(key, fields)}")
        arguments[key] = _typed(key, text, table(fields, key), schema)
    return arguments


def _forms(field: Any, root: Json, depth: int = 4) -> list[Json]:
    """A field's schema, with those that it refers to or lets one choose from."""
    if not isinstance(field, dict) or not depth:
        return []
    inner = [one for key in ("anyOf", "oneOf", "allOf") if isinstance(field.get(key), list) for one in field[key]]
    if str(field.get("$ref")).startswith("#/"):
        inner.append(reduce(table, field["$ref"].split("/")[1:], root))
    return [field, *(form for one in inner for form in _forms(one, root, depth - 1))]


def _typed(key: str, text: str, field: Json, root: Json) -> Any:
    forms = _forms(field, root)

    def all_of(keyword: str) -> list[Any]:
        found = [form[keyword] for form in forms if keyword in form]
        return [item for one in found for item in (one if isinstance(one, list) else [one])]

    kinds = set(map(str, all_of("type"))) - {"null"}
    if "string" in kinds or text in all_of("enum") + all_of("const"):
        return text
    if "array" in kinds and not text.lstrip().startswith("["):
        items = {"anyOf": all_of("items")}
        return [_typed(key, item.strip(), items, root) for item in text.split(",") if item.strip()]
    try:  # int refuses NaN and Infinity, which JSON lacks
        return json.loads(text.lower() if kinds == {"boolean"} else text, parse_constant=int)
    except (ValueError, RecursionError):
        if kinds:
            raise SettingsError(f"{key} must be {' or '.join(sorted(kinds))}, written as JSON.") from None
        return text


class Lookout(Plugin):
    """Beneath the plugins that ride out an outage in silence, since a person would rather hear of it."""

    stage = "describe"
    _failures = 0
    _slow_since = 0.0

    @hook
    def on_upstream_error(self, error: UpstreamError) -> None:
        if error.kind == "slow":
            if not self._slow_since:
                self._slow_since = error.began
                self._tell("Waiting for the upstream to answer the handshake.")
            elif error.began - self._slow_since > HANDSHAKE_SECONDS and not self.layer.is_local(""):
                raise BridgeError(f"That makes {HANDSHAKE_SECONDS} s. Check the URL, and the server's log.")
        elif error.kind in ("unreachable", "broken", "timeout") or error.status in (429, 502, 503, 504):
            if error.method == "initialize":  # another error in its place is one that nobody tries again
                running = "Check the address, and that the server is running."
                raise BridgeError("Try again later." if error.status == 429 else running)
            self._failures += 1
            if self._failures == (1 if "retry-after" in error.headers else 2):
                self._tell(f"Waiting for the upstream to come back. {error}")

    def _tell(self, text: str) -> None:
        (self.log.parent or self.log).warning("%s", printable(text))  # under the upstream's name


class _Terminal(Origin):
    def __init__(self, mask: Callable[[Any], Any]) -> None:
        super().__init__({"elicitation": {}} if sys.stdin.isatty() else {})
        self.progress: Callable[[Json], None] | None = None
        self._mask = mask

    def notify(self, message: Json, origin: Origin | None = None) -> None:
        if message["method"] == "notifications/progress" and self.progress:
            self.progress(self._mask(table(message, "params")))

    async def ask(self, method: str, params: Any, origin: Origin | None = None) -> Json:
        if method == "ping":
            return {}
        if method != "elicitation/create" or not self.capabilities:
            raise BridgeError(f"A command cannot answer {method}.", code=METHOD_NOT_FOUND)
        print(printable(str(self._mask(params.get("message")))), file=sys.stderr)
        if (await _prompt("Go on? [y/N]")).lower() not in ("y", "yes"):
            return {"action": "decline"}
        schema = table(params, "requestedSchema")
        pairs = [f"{key}={text}" for key in table(schema, "properties") if (text := await _prompt(f"{key}:"))]
        return {"action": "accept", "content": arguments_from(pairs, schema)}


async def _prompt(text: str) -> str:
    print(printable(text), end=" ", file=sys.stderr, flush=True)
    line: Future[str] = Future()
    line.set_running_or_notify_cancel()
    # Not the loop's own threads, for which the exit would wait after Ctrl-C.
    threading.Thread(target=lambda: line.set_result(os.read(0, 65536).decode(errors="replace")), daemon=True).start()
    return (await asyncio.wrap_future(line)).strip()


@dataclass(frozen=True, kw_only=True)
class Connection:
    """How an upstream is reached."""

    transport: Transport
    """With `plugin`, the upstream speaks no MCP, and a plugin answers for it."""
    protocol: str
    """The version that the upstream speaks, whatever the bridge translates it to."""
    session: int | None
    """A number that changes when the session is renewed. None if the upstream keeps no sessions."""


class Client:
    """What it returns is masked. A request that fails raises `BridgeError`."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._mask = bridge, bridge.hub.secrets.answers.value
        bridge.hub.host = self._terminal = _Terminal(self._mask)
        bridge.hub.attended = True
        self._greeting: Json | None = None
        self._sessions: dict[Link, int] = {}
        self.plugins: Mapping[str, Plugin] = {
            name: plugin for name, plugin in bridge.plugins.items() if not isinstance(plugin, Lookout)
        }
        """The running plugins by table, outermost first."""

    def connections(self) -> dict[str, Connection]:
        """Of the upstreams that are connected now, by name."""
        found = {}
        for one in self._bridge.junctions:
            if session := one.upstream.keeper.current:
                link = session.link
                number = self._sessions.setdefault(link, len(self._sessions) + 1) if link.in_session else None
                transport = _TRANSPORTS.get(type(link), "plugin")
                found[one.place.name] = Connection(transport=transport, protocol=session.version, session=number)
        return found

    async def connect(self) -> Json:
        """Shake hands, once. Returns the result of `initialize`."""
        if self._greeting is None:
            hello = {
                "protocolVersion": LEGACY[0],
                "capabilities": self._terminal.capabilities,
                "clientInfo": BRIDGE_INFO,
            }
            self._greeting = await self._bridge.greet(Hello(hello))
        return self._mask(self._greeting)

    async def request(self, method: str, params: Json | None = None) -> Json:
        await self.connect()
        return self._mask(await self._bridge.request(method, params, self._terminal))

    async def tools(self, *, raw: bool = False) -> dict[str, Json]:
        """What the model would see or, with `raw`, what the upstreams offer."""
        await self.connect()
        tools = (await self._bridge.catalogue({}, self._terminal)).tools
        if raw:
            tools = {}
            for one in self._bridge.junctions:
                for name, tool in (await one.upstream.catalogue()).tools.items():
                    tools[one.prefix + name] = {**tool, "name": one.prefix + name}
        return self._mask(tools)

    async def call(
        self, name: str, arguments: Json, *, notes: Json | None = None, progress: Callable[[Json], None] | None = None
    ) -> Json:
        """One call through all plugins. `notes` become the call's, and `progress` gets each report's parameters."""
        await self.connect()
        self._terminal.progress = progress
        call = Call(
            {"name": name, "arguments": arguments, **({"_meta": {"progressToken": 1}} if progress else {})},
            self._terminal,
        )
        call.notes.update(notes or {})
        return self._mask(await self._bridge.call(call))
