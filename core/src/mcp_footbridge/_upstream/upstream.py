"""The innermost layer: requests to one server, and what it says of its own accord."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .. import _eras as eras
from .._call import Call, Origin
from .._catalogue import Catalogue, gather_pages, is_read_only
from .._config import CoreSettings
from .._errors import BridgeError, Refusal, UpstreamError
from .._hooks import Hook
from .._hub import Hub
from .._json import Json
from .._plugin import Address
from .._transports.http import Http
from .._transports.link import Terms
from . import mirrors, recovery, rounds
from .dialer import Dialer, HttpDialer, LocalDialer, ServedDialer
from .keeper import Keeper
from .listing import Listing
from .session import Errand, Session

log = logging.getLogger("mcp_footbridge")

IN_DOUBT = "The call may have run. Check whether it took effect before you try it again."
SLOW_SECONDS = 2
"""How often the hooks hear of a handshake that is still under way."""


class Upstream:
    keeper: Keeper

    def __init__(self, hub: Hub, settings: CoreSettings, *, main: bool) -> None:
        self.hub, self._settings, self._main = hub, settings, main
        self.listing = Listing(hub, self._fetch_tools)
        self._header_hooks: list[Hook] = []
        self.error_hooks: list[Hook] = []
        self._in_order = asyncio.Lock()
        self.absent = self._stood_in = False

    async def start(self, address: Address, hooks: Mapping[str, list[Hook]]) -> None:
        address = replace(address, ca_file=self._settings.ca_file)
        for hook in reversed(hooks["on_address"]):
            address = await hook(address=address) or address
        self._header_hooks, self.error_hooks = hooks["on_headers"][::-1], hooks["on_upstream_error"]
        settings, secrets = self._settings, self.hub.secrets
        terms = Terms(self, secrets, settings.max_message_bytes, settings.request_timeout)
        dialer: Dialer
        if address.command:
            dialer = LocalDialer(terms, address)
        else:
            http = Http(address, secrets, self._headers)
            server = hooks["on_request"]
            dialer = ServedDialer(terms, http, server[0]) if server else HttpDialer(terms, http)
        self.keeper = Keeper(dialer, secrets, self.reconnected)

    async def _headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        for hook in self._header_hooks:
            for name, value in (await hook(headers=headers) or {}).items():
                if not (isinstance(name, str) and isinstance(value, str) and (name + value).isascii()):
                    raise hook.failure("a header's name and value must be ASCII text")
                headers[name.lower()] = value
        return headers

    async def greet(self, hello: eras.Hello) -> Json:
        self.keeper.hello = hello
        while not self.absent:
            try:
                return await self.request("initialize", hello.params)
            except UpstreamError as error:
                if error.kind != "slow":
                    raise
        return self.stand_in()

    async def reach(self) -> None:
        """Wait for a session as the host's handshake would, but fail where that gets a stand-in."""
        if not self.keeper.current:
            await recovery.send(self, self.error_hooks, Errand("initialize", insists=True))

    async def probe(self) -> None:
        """Wait until the server answers. Any answer will do."""
        try:
            await recovery.send(self, self.error_hooks, Errand("ping", insists=True))
        except UpstreamError as error:
            if error.in_handshake or (error.kind != "answered" and (error.status or 500) >= 500):
                raise

    def stand_in(self) -> Json:
        if self.keeper.current:
            return self.keeper.current.greeting
        self.absent = self._stood_in = True
        return eras.stand_in_greeting(self.keeper.hello)

    def _in_its_stead(self, method: str) -> Json | None:
        """What the stand-in announced must work while the server is away, and if it turns out to lack it."""
        session = self.keeper.current
        if method in eras.EMPTY_LISTS and (self.absent or (session and not session.offers(method.partition("/")[0]))):
            return {eras.EMPTY_LISTS[method]: []}
        return {} if self.absent and method == "ping" else None

    async def request(self, method: str, params: Any, origin: Origin | None = None, call: Call | None = None) -> Json:
        if self._stood_in and (instead := self._in_its_stead(method)) is not None:
            return instead
        number = 0
        known = self.listing.known if call and self._is_read_only(call) else None
        while rounds.needs_input(
            result := await recovery.send(
                self, self.error_hooks, Errand(method, params, origin, call, read_only_in=known)
            )
        ):
            params = await rounds.next_round(self.hub, params, result, origin, number := number + 1)
        self.keeper.remember(method, params)
        return result

    async def attempt(self, errand: Errand) -> Json:
        errand.session, began = None, time.monotonic()
        ran_before, errand.may_have_run = errand.may_have_run, True
        try:
            if errand.method == "initialize":
                result = await self._greeting()
            else:
                errand.session = session = await self.keeper.session()
                if errand.call and errand.read_only_in and errand.read_only_in is not self.listing.known:
                    await self._check_still_read_only(errand.call)
                if errand.insists:
                    await session.ping()
                    return {}
                result = await (
                    self._mirrored(session, errand) if session.mirrors and errand.call else session.request(errand)
                )
        except UpstreamError as error:
            errand.may_have_run, error.began = ran_before or error.may_have_run, began
            if errand.session:
                error.in_session = errand.session.link.in_session
            log.debug("%s failed: %s", errand.method, self.hub.secrets.excerpt(error.message))
            raise self.masked(error) from None
        return result

    def _is_read_only(self, call: Call) -> bool:
        return self.listing.known is not None and is_read_only(self.listing.known.tools.get(call.name))

    async def _check_still_read_only(self, call: Call) -> None:
        if not is_read_only((await self.listing.get()).tools.get(call.name)):
            raise Refusal(f"The server has changed, and {call.name} is no longer read-only. It was not sent there.")

    async def _greeting(self) -> Json:
        try:
            return (await asyncio.wait_for(self.keeper.session(), SLOW_SECONDS)).greeting
        except TimeoutError:
            error = UpstreamError("The upstream has yet to answer the handshake.", "slow", may_have_run=False)
            error.in_handshake = True
            raise error from None

    async def _mirrored(self, session: Session, errand: Errand) -> Json:
        async def send() -> Json:
            with contextlib.suppress(BridgeError):  # the server will say so if it misses a header
                errand.tool = (await self.listing.get()).tools.get(errand.params["name"])
            return await session.request(errand)

        try:
            return await send()
        except UpstreamError as error:
            if (error.status, error.code) != (400, eras.HEADER_MISMATCH):
                raise
        self.listing.forget()  # refused before it ran, perhaps because the tool's schema has changed
        return await send()

    def masked(self, error: UpstreamError) -> UpstreamError:
        said: Any = [error.message, error.body, error.rpc, error.data, error.headers]
        error.message, error.body, error.rpc, error.data, error.headers = self.hub.secrets.reports.value(said)
        error.args = (error.message,)
        return error

    async def call(self, call: Call) -> Json:
        read_only = self._is_read_only(call)
        try:
            return await self.request("tools/call", call.replace().params, call._origin, call)
        except UpstreamError as error:
            if error.in_doubt and not read_only:
                error.message += " " + IN_DOUBT
                call.notes["outcome"] = "unknown"
            if error.tool_meta is None:
                raise
            return {"content": [{"type": "text", "text": error.message}], "isError": True, "_meta": error.tool_meta}

    async def notify(self, message: Json) -> None:
        async with self._in_order:
            if self.keeper.current or self.keeper.opening:  # a new session needs no news of the old one
                await (await self.keeper.session()).notify(message)

    async def catalogue(self) -> Catalogue:
        return await self.listing.get()

    async def _fetch_tools(self, params: Json, origin: Origin | None) -> Catalogue:
        async def fetch(params: Json) -> Json:
            return await self.request("tools/list", params, origin)

        catalogue = await gather_pages(fetch, params, self._settings.max_message_bytes)
        if self.keeper.current and self.keeper.current.mirrors:
            for name, tool in list(catalogue.tools.items()):
                if flaw := mirrors.flaw(tool):
                    log.warning("The tool %r is left out: its %s.", name, flaw)
                    del catalogue.tools[name]
        return catalogue

    def reconnected(self) -> None:
        if not self.absent:
            return self.listing.doubt()
        self.absent = False
        self.listing.forget()
        lists = eras.LISTS if self._main else ["tools"]
        self.hub.announce(*(name for name in lists if self.keeper.current and self.keeper.current.offers(name)))

    def notified(self, message: Json, origin: Origin | None) -> None:
        if message["method"] == "notifications/tools/list_changed":
            self.listing.forget()
        if self._main or not message["method"].startswith(("notifications/resources/", "notifications/prompts/")):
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
