"""The innermost layer: requests to one server, under the plugins that may send them again."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._call import Call, Event, Origin
from .._catalogue import Catalogue, gather_pages, is_read_only
from .._config import CoreSettings
from .._errors import BridgeError, UpstreamError
from .._hooks import Hook
from .._hub import Hub
from .._json import Json
from .._plugin import Address
from .._transports.http import Http
from .._transports.link import Terms
from .dialer import Dialer
from .keeper import Keeper
from .session import Hello, Session

log = logging.getLogger("mcp_footbridge")

IN_DOUBT = "The call may have run. Check whether it took effect before you try it again."
PING_SECONDS = 5


@dataclass(slots=True)
class _Errand:
    method: str
    params: Any
    origin: Origin | None
    call: Call | None
    session: Session | None = None
    """That of the latest attempt."""
    may_have_run: bool = False


class _Attempt:
    """What an `on_upstream_error` hook may do about a failed request."""

    def __init__(self, upstream: Upstream, errand: _Errand, depth: int, error: UpstreamError) -> None:
        self.errand, self.method, self.params = errand, errand.method, errand.params
        self._upstream, self._depth, self._session = upstream, depth, errand.session
        self._summary = error.message

    async def retry(self) -> Json:
        if call := self.errand.call:
            await self._upstream.hub.emit(Event("retry", call._above or call, error=BridgeError(self._summary)))
        return await self._upstream.send(self.errand, self._depth)

    async def ping(self) -> UpstreamError | None:
        if self._session is None:
            return UpstreamError("There is no session to ping.", "closed", may_have_run=False)
        try:
            await asyncio.wait_for(self._session.ping(), PING_SECONDS)
        except TimeoutError:
            return UpstreamError("The upstream did not answer a ping.", "timeout")
        except UpstreamError as error:
            return self._upstream.masked(error)
        return None

    def drop_session(self) -> None:
        if self._session:
            self._upstream.keeper.drop(self._session)


class Upstream:
    keeper: Keeper

    def __init__(self, hub: Hub, settings: CoreSettings) -> None:
        self.hub, self._settings = hub, settings
        self._header_hooks: list[Hook] = []
        self._error_hooks: list[Hook] = []
        self._listing: asyncio.Task[Catalogue] | None = None
        self._catalogue: Catalogue | None = None
        self._in_order = asyncio.Lock()

    async def start(self, address: Address, hooks: Mapping[str, list[Hook]]) -> None:
        for hook in hooks["on_address"]:
            address = await hook(address=address) or address
        self._header_hooks, self._error_hooks = hooks["on_headers"], hooks["on_upstream_error"]
        settings, secrets = self._settings, self.hub.secrets
        terms = Terms(self, secrets, settings.max_message_bytes, settings.request_timeout)
        self.keeper = Keeper(
            Dialer(Http(address, settings.ca_file, secrets, self._headers), terms), secrets, self._opened
        )

    async def _headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        for hook in self._header_hooks:
            for name, value in (await hook() or {}).items():
                if not (isinstance(name, str) and isinstance(value, str) and (name + value).isascii()):
                    raise hook.failure("a header's name and value must be ASCII text")
                headers[name.lower()] = value
        return headers

    async def greet(self, hello: Hello) -> Json:
        self.keeper.hello = hello
        return await self.request("initialize", hello.params)

    async def request(self, method: str, params: Any, origin: Origin | None = None, call: Call | None = None) -> Json:
        result = await self.send(_Errand(method, params, origin, call), 0)
        self.keeper.remember(method, params)
        return result

    async def send(self, errand: _Errand, depth: int) -> Json:
        """Send through the error hooks from `depth` inward. An error that comes out can be retried the same way."""
        try:
            if depth == len(self._error_hooks):
                return await self._attempt(errand)
            try:
                return await self.send(errand, depth + 1)
            except UpstreamError as error:
                return await self._recover(self._error_hooks[depth], errand, error)
        except UpstreamError as error:
            error._attempt = _Attempt(self, errand, depth, error)
            raise

    async def _recover(self, hook: Hook, errand: _Errand, error: UpstreamError) -> Json:
        try:
            result: Json | None = await hook(error=error)
        except BridgeError as other:
            if getattr(getattr(other, "_attempt", None), "errand", None) is errand:
                raise
            # Another request's error must not pass for this one's: it could deny that a write has run.
            raise UpstreamError(f"{error} {other}", "invalid", may_have_run=errand.may_have_run) from None
        if result is None:
            raise error
        return result

    async def _attempt(self, errand: _Errand) -> Json:
        errand.session = None
        ran_before, errand.may_have_run = errand.may_have_run, True
        try:
            errand.session = session = await self.keeper.session()
            return self.hub.secrets.answers.value(await session.request(errand.method, errand.params, errand.origin))
        except UpstreamError as error:
            errand.may_have_run = ran_before or error.may_have_run
            if errand.session:
                error.in_session = errand.session.link.in_session
            log.debug("%s failed: %s", errand.method, self.hub.secrets.excerpt(error.message))
            raise self.masked(error) from None

    def masked(self, error: UpstreamError) -> UpstreamError:
        said = [error.message, error.body, error.rpc, error.data, error.headers]
        error.message, error.body, error.rpc, error.data, error.headers = self.hub.secrets.reports.value(said)  # type: ignore[assignment]
        error.args = (error.message,)
        return error

    async def call(self, call: Call) -> Json:
        read_only = self._catalogue is not None and is_read_only(self._catalogue.tools.get(call.name))
        try:
            return await self.request("tools/call", call.replace().params, call._origin, call)
        except UpstreamError as error:
            if error.may_have_run and error.kind != "answered" and not read_only:
                error.message += " " + IN_DOUBT
            raise

    async def notify(self, message: Json) -> None:
        async with self._in_order:
            if self.keeper.current or self.keeper.opening:  # a new session needs no news of the old one
                await (await self.keeper.session()).notify(message)

    async def catalogue(self) -> Catalogue:
        if self._catalogue:
            return self._catalogue
        return await asyncio.shield(self._listing or self.relist({}))

    def relist(self, params: Json, origin: Origin | None = None) -> asyncio.Task[Catalogue]:
        """Fetch the tools anew. Calls go by the last list in the meantime."""
        self._listing = self.hub.tasks.start(self._list(params, origin))
        return self._listing

    async def _list(self, params: Json, origin: Origin | None) -> Catalogue:
        async def fetch(params: Json) -> Json:
            return await self.request("tools/list", params, origin)

        task = asyncio.current_task()
        try:
            catalogue = await gather_pages(fetch, params, self._settings.max_message_bytes)
            if self._listing is task:  # else it was outdated while on its way
                self._catalogue = catalogue
            return catalogue
        except UpstreamError as error:
            error.may_have_run = False  # for the calls that waited for the list
            raise
        finally:
            if self._listing is task:
                self._listing = None

    def _opened(self) -> None:
        before, self._catalogue = self._catalogue, None
        if before:
            self.hub.tasks.start(self._compare(before))

    async def _compare(self, before: Catalogue) -> None:
        """A server that was restarted may have other tools, and cannot know that the host must be told."""
        if (await self.catalogue()).tools != before.tools:
            self.hub.announce("tools")

    def notified(self, message: Json, origin: Origin | None) -> None:
        if message["method"] == "notifications/tools/list_changed":
            self._catalogue = self._listing = None
        self.hub.host.notify(message, origin)

    async def asked(self, message: Json, origin: Origin | None) -> Json:
        return await self.hub.host.ask(message["method"], message.get("params"), origin)

    def stream_refused(self) -> None:
        """A dead session can wait for the next request, unless the host is counting on news from it."""
        if self.keeper.subscriptions:
            self.hub.tasks.start(self._probe())

    async def _probe(self) -> None:
        await asyncio.sleep(1)
        await self.request("ping", None)
