"""A server of 2026-07-28, made to look like a session."""

import asyncio
import time
from functools import partial
from typing import Any

from .._api.call import HostRequest
from .._protocol import eras
from .._protocol.eras import ClientHello
from .._protocol.errors import INVALID_PARAMS, BridgeError, UpstreamError
from .._protocol.messages import Json, object_at, without
from .._transports.base import Transport
from .._transports.sse import LONGEST_DELAY, is_transient
from .mcp_headers import headers_for
from .session import Session, UpstreamRequest

ACKNOWLEDGE_SECONDS = 5
LONGEST_LIFETIME_MS = 10**12  # A larger integer may not fit into a float.


class ModernSession(Session):
    """Owns what the modern era puts into each request instead of a session, and the stream for notifications."""

    version = eras.MODERN
    _listener: asyncio.Task[None]

    def __init__(self, transport: Transport, hello: ClientHello) -> None:
        super().__init__(transport, hello)
        self.sends_headers = transport.name == "Streamable HTTP"
        self._level: str | None = None
        self._uris: frozenset[str] = frozenset()
        self._missed_notifications = False
        self._acknowledged: asyncio.Future[None] | None = None
        self._changing = asyncio.Lock()

    async def open(self) -> None:
        self.transport.begin(self.version)
        discovery = await self._send(UpstreamRequest("server/discover"))
        if not _has_modern_version(discovery, "supportedVersions"):
            raise UpstreamError(f"The upstream does not offer protocol {self.version}.", "invalid")
        self.greeting = eras.greeting_of(discovery, self.hello)
        self.transport.notified = self._notified
        self._listener = self.transport.tasks.start(self._listen(self._uris))

    def fits(self, hello: ClientHello) -> bool:
        return hello is self.hello or (hello.modern and self.hello.modern)  # each request names its own capabilities

    async def drain(self) -> None:
        self._listener.cancel()
        await super().drain()

    async def ping(self) -> None:
        await self._send(UpstreamRequest("server/discover"))

    async def notify(self, message: Json) -> None:
        if message["method"] != "notifications/roots/list_changed":  # the server asks anew each time
            await super().notify(message)

    async def request(self, request: UpstreamRequest) -> Json:
        method, params = request.method, request.params if isinstance(request.params, dict) else {}
        if method == "logging/setLevel":
            if params.get("level") not in eras.LEVELS:
                raise BridgeError(f"The log level must be one of {', '.join(eras.LEVELS)}.", code=INVALID_PARAMS)
            self._level = params["level"]
        elif method in ("resources/subscribe", "resources/unsubscribe"):
            await self._subscribe(str(params.get("uri")), method == "resources/subscribe")
        elif method != "ping" or self.transport.ended:
            result = eras.without_meta(await self._send(request), eras.SERVER_INFO)
            if result.get("resultType", "complete") != "complete":
                return result
            result = without(result, "resultType")
            if isinstance(result.get("ttlMs"), int | float):
                request.lifetime = max(0, min(result["ttlMs"], LONGEST_LIFETIME_MS)) / 1000
            return result if self.hello.modern else eras.result_for_legacy_host(method, result)
        return {}

    async def _send(self, request: UpstreamRequest, *, endless: bool = False) -> Json:
        host_request = request.host_request
        capabilities = host_request.capabilities if host_request else self.hello.capabilities
        if not self.hello.modern or (request.call and request.call.parent):  # a step's caller cannot poll a task
            capabilities = eras.without_tasks(capabilities)
        envelope = {
            eras.PROTOCOL_VERSION: self.version,
            eras.CAPABILITIES: capabilities,
            eras.CLIENT_INFO: self.hello.params.get("clientInfo") or eras.BRIDGE_INFO,
        }
        level = (host_request and host_request.log_level) or self._level
        if level:
            envelope[eras.LOG_LEVEL] = level
        params = eras.with_meta(request.params, envelope)
        headers = headers_for(request.method, params, request.tool) if self.sends_headers else None
        send = partial(self.transport.request, endless=endless, before_send=request.before_send)
        try:
            return await send(request.method, params, host_request, headers)
        except UpstreamError as error:
            if error.code != eras.UNSUPPORTED_VERSION or not _has_modern_version(error.data, "supported"):
                raise
        # The server refused a version that it says it speaks, as one of several does in mid-upgrade. Nothing has run.
        return await send(request.method, params, host_request, headers)

    async def _subscribe(self, uri: str, wanted: bool) -> None:
        """A stream's filter is fixed, so a new stream takes over, and only then is the old one closed."""
        async with self._changing:
            uris = self._uris | {uri} if wanted else self._uris - {uri}
            if uris == self._uris:
                return
            self._acknowledged = asyncio.get_running_loop().create_future()
            fresh = spare = self.transport.tasks.start(self._listen(uris))
            try:
                await asyncio.wait(
                    [fresh, self._acknowledged], timeout=ACKNOWLEDGE_SECONDS, return_when="FIRST_COMPLETED"
                )
                if fresh.done():
                    fresh.result()
                self._uris, self._listener, spare = uris, fresh, self._listener
            finally:
                spare.cancel()

    async def _listen(self, uris: frozenset[str]) -> None:
        capabilities = object_at(self.greeting, "capabilities")
        wanted: Json = {
            f"{name}ListChanged": True for name in eras.LISTS if object_at(capabilities, name).get("listChanged")
        }
        if uris:
            wanted["resourceSubscriptions"] = sorted(uris)
        position = self.transport.listen_position
        while wanted:
            began = time.monotonic()
            try:
                await self._send(UpstreamRequest("subscriptions/listen", {"notifications": wanted}), endless=True)
            except UpstreamError as error:
                if self.transport.ended:
                    self.transport.options.listener.stream_lost()
                if self.transport.ended or not (is_transient(error) or error.status == 401):
                    raise
            await asyncio.sleep(position.next_delay(healthy=time.monotonic() - began > LONGEST_DELAY))
            self._missed_notifications = True

    def _notified(self, message: Json, host_request: HostRequest | None) -> None:
        if message["method"] != "notifications/subscriptions/acknowledged":
            params = eras.without_meta(object_at(message, "params"), eras.SUBSCRIPTION)
            return self.transport.options.listener.notified({**message, "params": params}, host_request)
        if self._acknowledged and not self._acknowledged.done():
            self._acknowledged.set_result(None)
        if self._missed_notifications:
            self._missed_notifications = False
            self.transport.options.listener.reconnected()


def _has_modern_version(value: Any, key: str) -> bool:
    return isinstance(value, dict) and isinstance(value.get(key), list) and eras.MODERN in value[key]
