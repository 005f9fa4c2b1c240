"""One conversation with a server, whatever its era."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from .._call import Call, Origin
from .._catalogue import Catalogue
from .._eras import MODERN, UNSUPPORTED_VERSION, Hello, is_as_severe, without_tasks
from .._errors import UpstreamError
from .._hooks import Hook
from .._json import Json, build, table
from .._transports.link import Link


@dataclass(slots=True)
class Errand:
    """One request to an upstream, over all its attempts."""

    method: str
    params: Any = None
    origin: Origin | None = None
    call: Call | None = None
    tool: Json | None = None
    """The definition of the tool, for a session that mirrors arguments in headers."""
    session: Session | None = None
    """That of the latest attempt."""
    may_have_run: bool = False
    insists: bool = False
    """Whether it is the bridge's own handshake or ping, which only the server itself can answer."""
    handler: Hook | None = None
    """The hook that is dealing with its failure."""
    read_only_in: Catalogue | None = None
    """The catalogue by which the policies took the tool for read-only."""


class Session(ABC):
    greeting: Json
    """How the server introduced itself, as the result of `initialize`."""
    version: str
    mirrors = False
    """Whether requests mirror their arguments in headers."""

    def __init__(self, link: Link, hello: Hello) -> None:
        self.link, self.hello = link, hello

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def request(self, errand: Errand) -> Json: ...

    @abstractmethod
    async def ping(self) -> None: ...

    async def notify(self, message: Json) -> None:
        await self.link.send(message)

    def fits(self, hello: Hello) -> bool:
        return hello is self.hello

    async def drain(self) -> None:
        await self.link.drain()

    def offers(self, capability: str) -> bool:
        return capability in table(self.greeting, "capabilities")

    def describe(self) -> str:
        server = table(self.greeting, "serverInfo")
        name = f"{server.get('name', 'an unnamed server')} {server.get('version', '')}".strip()
        return f"{name}, protocol {self.version}"


class LegacySession(Session):
    _level: str | None = None

    async def open(self) -> None:
        params = self.hello.params
        if self.hello.modern:
            params = {**params, "capabilities": without_tasks(self.hello.capabilities)}
        self.greeting = await self.link.request("initialize", params, headers={"mcp-method": "initialize"})
        if not isinstance(version := self.greeting.get("protocolVersion"), str):
            raise UpstreamError("The upstream's answer to initialize names no protocol version.", "invalid")
        if version == MODERN:  # a lenient modern server, which expects modern requests all the same
            refusal = {"code": UNSUPPORTED_VERSION, "message": f"The upstream speaks only protocol {MODERN}."}
            raise UpstreamError(str(refusal["message"]), "answered", rpc=refusal)
        self.version = version
        self.link.begin(version)
        await self.link.send(build("notifications/initialized"))
        self.link.listen()

    async def request(self, errand: Errand) -> Json:
        if errand.origin and (level := errand.origin.log_level) and not is_as_severe(level, self._level):
            await self._lower_level(level)
        return await self.link.request(errand.method, errand.params, errand.origin)

    async def _lower_level(self, level: str) -> None:
        """A modern host names a level in each request. The session gets the lowest, and the host's side filters."""
        if self.offers("logging"):
            with contextlib.suppress(UpstreamError):  # if it matters, the request itself will fail in the same way
                await self.link.request("logging/setLevel", {"level": level})
                self._level = level

    async def ping(self) -> None:
        await self.link.request("ping", None)
