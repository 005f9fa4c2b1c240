"""One conversation with a server, from its handshake on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .._call import Origin
from .._errors import UpstreamError
from .._json import Json, build, table
from .._transports.link import Link
from .._version import VERSION

LATEST_LEGACY = "2025-11-25"
BRIDGE_INFO = {"name": "mcp-footbridge", "version": VERSION}


@dataclass(frozen=True)
class Hello:
    """How the host introduced itself: the parameters of its `initialize`."""

    params: Json = field(
        default_factory=lambda: {"protocolVersion": LATEST_LEGACY, "capabilities": {}, "clientInfo": BRIDGE_INFO}
    )


class Session:
    greeting: Json
    """How the server introduced itself: the result of `initialize`."""

    def __init__(self, link: Link, hello: Hello) -> None:
        self.link, self.hello = link, hello

    async def open(self) -> None:
        self.greeting = await self.link.request("initialize", self.hello.params)
        if not isinstance(version := self.greeting.get("protocolVersion"), str):
            raise UpstreamError("The upstream's answer to initialize names no protocol version.", "invalid")
        self.link.begin(version)
        await self.link.send(build("notifications/initialized"))
        self.link.listen()

    def describe(self) -> str:
        server = table(self.greeting, "serverInfo")
        name = f"{server.get('name', 'an unnamed server')} {server.get('version', '')}".strip()
        return f"{name}, protocol {self.greeting['protocolVersion']}"

    async def request(self, method: str, params: Any, origin: Origin | None = None) -> Json:
        return self.greeting if method == "initialize" else await self.link.request(method, params, origin)

    async def notify(self, message: Json) -> None:
        await self.link.send(message)

    async def ping(self) -> None:
        await self.link.request("ping", None)
