"""Opens sessions with an upstream that is reached over HTTP."""

import asyncio
from collections.abc import Mapping
from functools import partial

from .._api.plugin import Address
from .._layers.hooks import Hook
from .._protocol.eras import ClientHello
from .._protocol.errors import UpstreamError
from .._transports.base import TransportOptions
from .._transports.http_client import HttpClient
from .._transports.http_sse import HttpSseTransport
from .._transports.streamable_http import StreamableHttpTransport
from .connector import Connector
from .session import LegacySession, Session

SECOND_TRY_SECONDS = 12


def http_connector_for(address: Address, options: TransportOptions, hooks: Mapping[str, list[Hook]]) -> Connector:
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

    def use_credentials(self, address: Address) -> None:
        self._http.use_url(address.url)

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
        from .._transports.plugin import PluginTransport  # httpx is slow to import.

        transport = PluginTransport(self._options, self._http, self._on_request, self._on_request.plugin)
        return await self._begin(LegacySession(transport, hello))
