"""Fetches an upstream's lists, and gives the host its prompts and resources: the live ones, or stand-ins."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from .._api.call import HostRequest
from .._api.catalogue import is_tool
from .._layers.shared import SharedState
from .._protocol import eras
from .._protocol.errors import METHOD_NOT_FOUND, BridgeError, UpstreamError
from .._protocol.messages import Json, object_at
from . import events as on
from . import mcp_headers, waiting
from .driver import Driver
from .pages import gather_pages, items_of
from .session import UpstreamRequest
from .snapshots import Snapshots


class Lists:
    """Owns the lists of prompts, resources and templates. The tools are only fetched here."""

    def __init__(
        self,
        shared: SharedState,
        driver: Driver,
        snapshots: Snapshots,
        send: Callable[[UpstreamRequest], Awaitable[Json]],
        warn: Callable[[BridgeError], None],
        *,
        is_sole: bool,
        max_bytes: int,
    ) -> None:
        self._shared, self._driver, self._snapshots, self._send, self._warn = shared, driver, snapshots, send, warn
        self._is_sole, self._max_bytes = is_sole, max_bytes
        self.has_stood_in = False
        """Whether the host has ever had a stand-in for the greeting, which may announce lists that the server lacks."""
        self._served: dict[str, Json] = {}
        self._items: dict[str, list[Json]] = {}

    def offers(self, capability: str) -> bool:
        """Tell whether the upstream has a capability. One that has never greeted may have any."""
        session = self._driver.state.ready_session
        greeting = session.greeting if session else self._snapshots.latest.get("initialize")
        return greeting is None or capability in object_at(greeting, "capabilities")

    async def items(self, method: str) -> list[Json]:
        """Return the prompts, the resources or their templates. If they come too late, they are announced."""
        timeout, is_late = None if self._shared.attended else waiting.WAIT_SECONDS, asyncio.Event()
        try:
            await asyncio.wait([self._shared.tasks.start(self._load_items(method, is_late))], timeout=timeout)
        finally:
            is_late.set()
        return self._items.setdefault(method, self._snapshots.stored.get(method, {}).get(eras.LIST_KEYS[method], []))

    async def _load_items(self, method: str, is_late: asyncio.Event) -> None:
        key, kind = eras.LIST_KEYS[method], method.partition("/")[0]
        try:
            if not self.offers(kind):
                items = []
            else:
                items = (await self._stand_in_for(method) or await self._whole_list(method, {}))[key]
        except BridgeError as error:
            return self._warn(error)
        if is_late.is_set() and items != self._items.get(method):
            self._shared.announce(kind)
        self._items[method] = items

    async def list_page(self, request: UpstreamRequest) -> Json:
        """Answer the host's request for a page of the prompts, the resources or their templates."""
        method, key = request.method, eras.LIST_KEYS[request.method]
        if stand_in := await self._stand_in_for(method):
            return stand_in
        if self._only_stand_in_offered(method):
            return {key: []}
        try:
            page = await self._send(request)
        except UpstreamError as error:
            if error.code == METHOD_NOT_FOUND:  # Otherwise a lazy server would be started for this list each time.
                await self._snapshots.remember(method, {key: []})
            raise
        is_first = not (isinstance(request.params, dict) and request.params.get("cursor"))
        items = items_of(page, key)
        if is_first and page.get("nextCursor") is None and request.answered and items is not None:
            await self._snapshots.remember(method, {**page, key: list(filter(is_tool, items))})
        elif is_first and self._snapshots.wanted:
            self._shared.tasks.start(self._whole_list(method, {}))
        return page

    async def _stand_in_for(self, method: str) -> Json | None:
        """Return the stand-in for a list if the upstream is absent. One that was never stored wakes the upstream."""
        stored = self._snapshots.latest
        is_offered = method.partition("/")[0] in object_at(stored.get("initialize"), "capabilities")
        if self._driver.state.is_absent and is_offered and method not in stored:
            try:
                await self._driver.wait(on.ContactNeeded(), time.monotonic() + waiting.WAKE_SECONDS)
            except BridgeError as error:
                self._warn(error)
        else:
            self._driver.handle(on.StandInServed())
        if not self._driver.state.is_absent:
            return None
        self._served[method] = stored.get(method, {eras.LIST_KEYS[method]: []})
        return self._served[method]

    async def _whole_list(self, method: str, params: Json) -> Json:
        return (await self.fetch_pages(method, params, None))[0]

    async def fetch_pages(
        self, method: str, params: Json, host_request: HostRequest | None
    ) -> tuple[Json, list[UpstreamRequest]]:
        """Fetch every page of a list, and pass it to `on_remember`. Return it with the requests that it took."""
        key = eras.LIST_KEYS[method]
        if self._only_stand_in_offered(method):
            return {key: []}, []
        requests: list[UpstreamRequest] = []

        async def fetch(params: Json) -> Json:
            requests.append(UpstreamRequest(method, params, host_request))
            return await self._send(requests[-1])

        try:
            result = await gather_pages(fetch, params, key, self._max_bytes)
        except UpstreamError as error:
            if error.code != METHOD_NOT_FOUND or (key == "tools" and self._is_sole):
                raise
            result, requests[-1].answered = {key: []}, True
        if key == "tools" and requests[-1].session and requests[-1].session.sends_headers:
            result[key] = mcp_headers.without_invalid_tools(result[key])
        if all(request.answered for request in requests):  # An error hook may have answered in the server's place.
            await self._snapshots.remember(method, result)
        return result, requests

    def _only_stand_in_offered(self, method: str) -> bool:
        """Tell whether a stand-in announced a list that the server turns out to lack."""
        session = self._driver.state.ready_session
        return self.has_stood_in and session is not None and not session.offers(method.partition("/")[0])

    def compare_stand_ins(self) -> None:
        """Tell the host of each list that differs in a new session from the stand-in that it has had."""
        for method, served in self._served.items():
            self._shared.tasks.start(self._announce_if_other(method, served))
        self._served = {}

    async def _announce_if_other(self, method: str, served: Json) -> None:
        key = eras.LIST_KEYS[method]
        if (await self._whole_list(method, {}))[key] != served[key]:
            self._shared.announce(method.partition("/")[0])
