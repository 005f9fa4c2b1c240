"""Chooses a server's transport, finds out which era it speaks, and opens a session with it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from .._api.plugin import Address
from .._layers.hooks import Hook
from .._protocol.eras import UNSUPPORTED_VERSION, ClientHello
from .._protocol.errors import UpstreamError
from .._support.background import BackgroundTasks
from .._transports.base import TransportOptions
from .._transports.http_client import HttpClient
from .._transports.http_sse import HttpSseTransport
from .._transports.plugin import PluginTransport
from .._transports.stdio import StdioTransport
from .._transports.streamable_http import StreamableHttpTransport
from .modern_session import ModernSession
from .session import LegacySession, Session

PROBE_SECONDS = 5  # A legacy server may take no notice of `server/discover`.
SECOND_TRY_SECONDS = 12


def connector_for(address: Address, options: TransportOptions, hooks: Mapping[str, list[Hook]]) -> "Connector":
    """Choose the transport for an address."""
    if address.command:
        return StdioConnector(options, address)
    http = HttpClient(address, options.secrets, partial(_plugin_headers, hooks["on_headers"]))
    return (
        PluginConnector(options, http, hooks["on_request"][0]) if hooks["on_request"] else HttpConnector(options, http)
    )


async def _plugin_headers(hooks: list[Hook]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for hook in reversed(hooks):
        for name, value in (await hook(headers=headers) or {}).items():
            if not (isinstance(name, str) and isinstance(value, str) and (name + value).isascii()):
                raise hook.failure("a header's name and value must be ASCII text")
            headers[name.lower()] = value
    return headers


class Connector(ABC):
    """Owns the opening of sessions with one server, and remembers the era that worked. The log calls it `label`."""

    def __init__(self, options: TransportOptions, label: str) -> None:
        self._options, self.label, self.tasks = options, label, BackgroundTasks()
        self._era: type[Session] | None = None

    @abstractmethod
    async def connect(self, hello: ClientHello) -> Session: ...

    @abstractmethod
    async def _open(self, era: type[Session], hello: ClientHello) -> Session: ...

    async def close(self) -> None:
        self.tasks.cancel()

    async def _negotiate(self, hello: ClientHello) -> Session:
        """Try the host's own era first, so that nothing is translated for a server that speaks both."""
        probe_error: UpstreamError | None = None
        if self._era is ModernSession or (hello.modern and self._era is None):
            try:
                return await self._probe(hello, PROBE_SECONDS)
            except UpstreamError as error:
                if _is_about_access(error):
                    raise
                probe_error = error
        try:
            session = await self._open(LegacySession, hello)
        except UpstreamError as refusal:
            is_modern = refusal.code == UNSUPPORTED_VERSION
            if not is_modern and (refusal.in_session or not _is_about_protocol(refusal)):
                raise
            if probe_error and probe_error.kind != "timeout":
                raise (probe_error if is_modern else refusal) from None
            try:
                return await self._probe(hello, None if is_modern else PROBE_SECONDS)
            except UpstreamError as error:
                raise (error if is_modern or _is_about_access(error) else refusal) from None
        self._era = LegacySession
        return session

    async def _probe(self, hello: ClientHello, seconds: float | None) -> Session:
        try:
            session = await asyncio.wait_for(self._open(ModernSession, hello), seconds)
        except TimeoutError:
            raise UpstreamError("The upstream did not answer server/discover.", "timeout") from None
        self._era = ModernSession
        return session


def _is_about_access(error: UpstreamError) -> bool:
    return error.kind == "unreachable" or error.status in (401, 407, 429)


def _is_about_protocol(error: UpstreamError) -> bool:
    refused = error.status is not None and 400 <= error.status < 500 and error.status not in (403, 408)
    return not _is_about_access(error) and (refused or (error.rpc is not None and (error.status or 200) < 300))


class HttpConnector(Connector):
    """Opens sessions over Streamable HTTP, and falls back on HTTP+SSE."""

    def __init__(self, options: TransportOptions, http: HttpClient) -> None:
        super().__init__(options, http.origin)
        self._http = http

    async def connect(self, hello: ClientHello) -> Session:
        """A handshake that hangs may be slow, or lost. So it is kept, and a fresh one runs beside it."""
        tries: list[asyncio.Task[Session]] = []
        try:
            while not any(task.done() for task in tries):
                if len(tries) > 1:
                    tries.pop().cancel()
                tries.append(self.tasks.start(self._connect(hello)))
                await asyncio.wait(tries, timeout=SECOND_TRY_SECONDS, return_when="FIRST_COMPLETED")
            winner = next(task for task in tries if task.done())
            tries.remove(winner)
            return winner.result()
        finally:
            for other in tries:
                if not other.cancel() and not other.cancelled() and not other.exception():
                    self.tasks.start(other.result().transport.close())

    async def _connect(self, hello: ClientHello) -> Session:
        try:
            return await self._negotiate(hello)
        except UpstreamError as error:
            if error.status not in (400, 404, 405) or error.kind == "answered" or error.in_session:
                raise
            refusal = error
        transport = HttpSseTransport(self._options, self._http)
        try:
            await transport.connect()
        except BaseException as error:
            self.tasks.start(transport.close())
            if isinstance(error, UpstreamError) and (error.status or error.kind == "timeout") and error.status != 401:
                raise refusal.advise("Check the URL: it serves neither Streamable HTTP nor HTTP+SSE.") from None
            raise
        self._era = LegacySession
        return await self._begin(LegacySession(transport, hello))

    async def _open(self, era: type[Session], hello: ClientHello) -> Session:
        return await self._begin(era(StreamableHttpTransport(self._options, self._http), hello))

    async def _begin(self, session: Session) -> Session:
        try:
            await session.open()
        except BaseException as error:
            if isinstance(error, UpstreamError):
                error.in_session = session.transport.in_session
            self.tasks.start(session.transport.close())
            raise
        return session

    async def close(self) -> None:
        await super().close()
        await self._http.close()


class PluginConnector(HttpConnector):
    """Opens sessions with an upstream that a plugin answers for."""

    def __init__(self, options: TransportOptions, http: HttpClient, on_request: Hook) -> None:
        super().__init__(options, http)
        self._on_request = on_request

    async def connect(self, hello: ClientHello) -> Session:
        transport = PluginTransport(self._options, self._http, self._on_request, self._on_request.plugin)
        return await self._begin(LegacySession(transport, hello))


class StdioConnector(Connector):
    """Starts a local server. Both eras are tried on the same process, unless it dies of the first."""

    def __init__(self, options: TransportOptions, address: Address) -> None:
        super().__init__(options, Path(address.command[0]).name)
        self._address = address
        self._transport: StdioTransport | None = None

    async def connect(self, hello: ClientHello) -> Session:
        try:
            session = await self._negotiate(hello)
            self._transport = None
            return session
        except UpstreamError as error:
            # A server that has never worked is taken for a wrong command, and not for one that is down.
            if error.kind in ("broken", "closed") and self._transport and not self._era:
                raise UpstreamError(f"{await self._transport.exit_reason()}.", "invalid").advise(
                    "Check the command."
                ) from None
            raise
        finally:
            self._discard()

    async def _open(self, era: type[Session], hello: ClientHello) -> Session:
        if self._transport is None or self._transport.ended:
            self._discard()
            self._transport = StdioTransport(self._options)
            await self._transport.start(self._address)
        session = era(self._transport, hello)
        await session.open()
        return session

    def _discard(self) -> None:
        if self._transport:
            self.tasks.start(self._transport.close())
        self._transport = None
