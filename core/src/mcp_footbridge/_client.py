"""A command's side of a bridge in the same process, where a person at a terminal stands in for the host."""

from __future__ import annotations

import asyncio
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._bridge import Bridge
from ._call import Call, Origin
from ._eras import BRIDGE_INFO, LEGACY, Hello
from ._errors import METHOD_NOT_FOUND, BridgeError, SettingsError
from ._json import Json, table
from ._plugin import Plugin
from ._settings import nearest


def arguments_from(pairs: Iterable[str], schema: Json) -> Json:
    """`key=value` words as arguments. A value is text where the schema takes text, and otherwise JSON."""
    fields, arguments = table(schema, "properties"), {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise SettingsError("Write each argument as key=value.")
        if fields and key not in fields and not schema.get("additionalProperties"):
            raise SettingsError(f"The tool has no parameter {key}.{nearest(key, fields)}")
        arguments[key] = _typed(key, text, table(fields, key))
    return arguments


def _typed(key: str, text: str, field: Json) -> Any:
    branches = [field, *(one for one in (*field.get("anyOf", ()), *field.get("oneOf", ())) if isinstance(one, dict))]
    kinds = {
        kind
        for one in branches
        for kind in ([one["type"]] if isinstance(one.get("type"), str) else one.get("type", ()))
    }
    if "string" in kinds or text in field.get("enum", ()):
        return text
    if "array" in kinds and not text.lstrip().startswith("["):
        return [_typed(key, item.strip(), table(field, "items")) for item in text.split(",") if item.strip()]
    try:
        return json.loads(text.lower() if kinds == {"boolean"} else text)
    except ValueError:
        if kinds:
            raise SettingsError(f"{key} must be {' or '.join(sorted(kinds))}, written as JSON.") from None
        return text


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
        print(self._mask(params.get("message")), file=sys.stderr)
        if (await _prompt("Go on? [y/N]")).lower() not in ("y", "yes"):
            return {"action": "decline"}
        schema = table(params, "requestedSchema")
        pairs = [f"{key}={text}" for key in table(schema, "properties") if (text := await _prompt(f"{key}:"))]
        return {"action": "accept", "content": arguments_from(pairs, schema)}


async def _prompt(text: str) -> str:
    print(text, end=" ", file=sys.stderr, flush=True)
    return (await asyncio.to_thread(sys.stdin.readline)).strip()


class Client:
    """What it returns is masked. A request that fails raises `BridgeError`."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._mask = bridge, bridge.hub.secrets.answers.value
        bridge.hub.host = self._terminal = _Terminal(self._mask)
        bridge.hub.attended = True
        self._greeting: Json | None = None
        self.plugins: Mapping[str, Plugin] = bridge.plugins
        """The running plugins by table, outermost first."""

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
