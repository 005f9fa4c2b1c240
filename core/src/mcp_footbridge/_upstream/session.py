"""A session with a server, whatever its era, and the legacy kind of session."""

import asyncio
import contextlib
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from .._api.call import Call, HostRequest
from .._layers.hooks import Hook
from .._protocol.eras import MODERN, UNSUPPORTED_VERSION, ClientHello, is_as_severe, without_tasks
from .._protocol.errors import UpstreamError
from .._protocol.messages import Json, build_message, object_at
from .._transports.base import BeforeSend, Transport
from .account import Account


@dataclass(slots=True, eq=False, repr=False)
class UpstreamRequest:
    """One request to an upstream, over all its attempts."""

    method: str
    params: Any = None
    host_request: HostRequest | None = None
    call: Call | None = None
    account: Account | None = None
    """Only a call that writes has one."""
    tool: Json | None = None
    """The definition of the tool, for a session that mirrors arguments in headers."""
    before_send: BeforeSend | None = None
    session: "Session | None" = None
    """The session of the latest attempt."""
    may_have_run: bool = False
    answered: bool = False
    """Whether the result is the server's own, and not an error hook's."""
    internal: bool = False
    """Whether it is the bridge's own handshake or ping, which only the server itself can answer."""
    last_error: UpstreamError | None = None
    error_hook: Hook | None = None
    """The hook that is dealing with its failure."""
    start_deadline: float = math.inf
    """Until when it waits for a local server that is starting."""
    lifetime: float = math.inf
    """The seconds for which the server says that its result holds."""
    given_up: bool = False
    """Whether an error hook has raised an error for it. A hook that returns None does not give it up."""


class Session(ABC):
    """Owns a transport, and what the server said in the handshake over it."""

    greeting: Json
    """How the server introduced itself, as the result of `initialize`."""
    version: str
    sends_headers = False
    """Whether requests mirror their arguments in headers."""
    may_ask_unprompted = False
    """Whether the server can put a question to the host between requests."""
    last_ping: asyncio.Task[UpstreamError | None] | None = None
    """Requests that fail at the same time share it."""

    def __init__(self, transport: Transport, hello: ClientHello) -> None:
        self.transport, self.hello = transport, hello

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def request(self, request: UpstreamRequest) -> Json: ...

    async def ping(self) -> None:
        await self.transport.request("ping", None)

    async def notify(self, message: Json) -> None:
        await self.transport.send(message)

    @abstractmethod
    def fits(self, hello: ClientHello) -> bool:
        """Tell whether the session can serve a host that has introduced itself in this way."""

    async def drain(self) -> None:
        await self.transport.drain()

    def offers(self, capability: str) -> bool:
        return capability in object_at(self.greeting, "capabilities")

    def describe(self) -> str:
        server = object_at(self.greeting, "serverInfo")
        name = f"{server.get('name', 'an unnamed server')} {server.get('version', '')}".strip()
        return f"{name}, protocol {self.version}"


class LegacySession(Session):
    """A session that begins with `initialize`."""

    _level: str | None = None

    async def open(self) -> None:
        params = self.hello.params
        if self.hello.modern:
            params = {**params, "capabilities": without_tasks(self.hello.capabilities)}
        self.greeting = await self.transport.request("initialize", params, headers={"mcp-method": "initialize"})
        version = self.greeting.get("protocolVersion")
        if not isinstance(version, str):
            raise UpstreamError("The upstream's answer to initialize names no protocol version.", "invalid")
        if version == MODERN:  # A lenient modern server answers so, and expects modern requests all the same.
            refusal = {"code": UNSUPPORTED_VERSION, "message": f"The upstream speaks only protocol {MODERN}."}
            raise UpstreamError(str(refusal["message"]), "answered", rpc=refusal)
        self.version = version
        self.transport.begin(version)
        await self.transport.send(build_message("notifications/initialized"))
        self.transport.listen()
        self.may_ask_unprompted = self.transport.name != "plugin"

    def fits(self, hello: ClientHello) -> bool:
        """A host that falls back from `server/discover` to `initialize` can keep the session, if it asks no more."""
        falls_back = self.hello.modern and not hello.modern and hello.legacy_version == self.hello.legacy_version
        return hello is self.hello or (falls_back and hello.capabilities.keys() <= self.hello.capabilities.keys())

    async def request(self, request: UpstreamRequest) -> Json:
        # A modern host names a log level in each request. The session gets the lowest, and the host's side filters.
        level = request.host_request and request.host_request.log_level
        if level and not is_as_severe(level, self._level) and self.offers("logging"):
            with contextlib.suppress(UpstreamError):  # If it matters, the request itself will fail in the same way.
                await self.transport.request("logging/setLevel", {"level": level})
                self._level = level
        return await self.transport.request(
            request.method, request.params, request.host_request, before_send=request.before_send
        )
