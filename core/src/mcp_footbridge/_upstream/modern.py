"""A server of 2026-07-28, made to look like a session."""

from __future__ import annotations

import asyncio
import time

from .. import _eras as eras
from .._call import Origin
from .._eras import Hello
from .._errors import INVALID_PARAMS, BridgeError, UpstreamError
from .._json import Json, table, without
from .._transports.events import LONGEST_DELAY, Position
from .._transports.link import Link
from .._transports.streamable import StreamableLink, may_pass
from .mirrors import headers_for
from .session import Errand, Session

ACKNOWLEDGE_SECONDS = 5


class ModernSession(Session):
    version = eras.MODERN
    _listener: asyncio.Task[None]

    def __init__(self, link: Link, hello: Hello) -> None:
        super().__init__(link, hello)
        self.mirrors = isinstance(link, StreamableLink)
        self._level: str | None = None
        self._uris: frozenset[str] = frozenset()
        self._missed_news = False
        self._acknowledged: asyncio.Future[None] | None = None
        self._changing = asyncio.Lock()

    async def open(self) -> None:
        self.link.begin(self.version)
        discovery = await self._send(Errand("server/discover"))
        if not (isinstance(versions := discovery.get("supportedVersions"), list) and self.version in versions):
            raise UpstreamError(f"The upstream does not offer protocol {self.version}.", "invalid")
        self.greeting = eras.greeting_of(discovery, self.hello)
        self.link.notified = self._notified
        self._listener = self.link.tasks.start(self._listen(self._uris))

    def fits(self, hello: Hello) -> bool:
        return hello is self.hello or (hello.modern and self.hello.modern)  # each request names its own capabilities

    async def drain(self) -> None:
        self._listener.cancel()
        await super().drain()

    async def ping(self) -> None:
        await self._send(Errand("server/discover"))

    async def notify(self, message: Json) -> None:
        if message["method"] != "notifications/roots/list_changed":  # the server asks anew each time
            await super().notify(message)

    async def request(self, errand: Errand) -> Json:
        method, params = errand.method, errand.params if isinstance(errand.params, dict) else {}
        if method == "logging/setLevel":
            if params.get("level") not in eras.LEVELS:
                raise BridgeError(f"The log level must be one of {', '.join(eras.LEVELS)}.", code=INVALID_PARAMS)
            self._level = params["level"]
        elif method in ("resources/subscribe", "resources/unsubscribe"):
            await self._subscribe(str(params.get("uri")), method == "resources/subscribe")
        elif method != "ping" or self.link.ended:
            result = eras.without_meta(await self._send(errand), eras.SERVER_INFO)
            if result.get("resultType", "complete") != "complete":
                return result
            result = without(result, "resultType")
            return result if self.hello.modern else eras.result_for_legacy_host(method, result)
        return {}

    async def _send(self, errand: Errand, *, endless: bool = False) -> Json:
        origin = errand.origin
        capabilities = origin.capabilities if origin else self.hello.capabilities
        if not self.hello.modern or (errand.call and errand.call.parent):  # a step's caller cannot poll a task
            capabilities = eras.without_tasks(capabilities)
        envelope = {
            eras.PROTOCOL_VERSION: self.version,
            eras.CAPABILITIES: capabilities,
            eras.CLIENT_INFO: self.hello.params.get("clientInfo") or eras.BRIDGE_INFO,
        }
        if level := (origin and origin.log_level) or self._level:
            envelope[eras.LOG_LEVEL] = level
        params = eras.with_meta(errand.params, envelope)
        headers = headers_for(errand.method, params, errand.tool) if self.mirrors else None
        try:
            return await self.link.request(errand.method, params, origin, headers, endless=endless)
        except UpstreamError as error:
            supported = error.data.get("supported") if isinstance(error.data, dict) else None
            if (
                error.code != eras.UNSUPPORTED_VERSION
                or not isinstance(supported, list)
                or self.version not in supported
            ):
                raise
        # Refused before it ran, by a server that says it does speak this version: one of several, in mid-upgrade.
        return await self.link.request(errand.method, params, origin, headers, endless=endless)

    async def _subscribe(self, uri: str, wanted: bool) -> None:
        """A stream's filter is fixed, so a new stream takes over, and only then is the old one closed."""
        async with self._changing:
            uris = self._uris | {uri} if wanted else self._uris - {uri}
            if uris == self._uris:
                return
            self._acknowledged = asyncio.get_running_loop().create_future()
            fresh = spare = self.link.tasks.start(self._listen(uris))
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
        capabilities = table(self.greeting, "capabilities")
        wanted: Json = {
            f"{name}ListChanged": True for name in eras.LISTS if table(capabilities, name).get("listChanged")
        }
        if uris:
            wanted["resourceSubscriptions"] = sorted(uris)
        position = Position()
        while wanted:
            began = time.monotonic()
            try:
                await self._send(Errand("subscriptions/listen", {"notifications": wanted}), endless=True)
            except UpstreamError as error:
                if self.link.ended:
                    self.link.terms.inbox.stream_refused()
                if self.link.ended or not (may_pass(error) or error.status == 401):
                    raise
            await asyncio.sleep(position.next_delay(healthy=time.monotonic() - began > LONGEST_DELAY))
            self._missed_news = True

    def _notified(self, message: Json, origin: Origin | None) -> None:
        if message["method"] != "notifications/subscriptions/acknowledged":
            params = eras.without_meta(table(message, "params"), eras.SUBSCRIPTION)
            return self.link.terms.inbox.notified({**message, "params": params}, origin)
        if self._acknowledged and not self._acknowledged.done():
            self._acknowledged.set_result(None)
        if self._missed_news:
            self._missed_news = False
            self.link.terms.inbox.reconnected()
