"""Keeps an upstream's own list of tools, and gathers the pages of any list."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from .._api.call import HostRequest
from .._api.catalogue import Catalogue, by_name, is_tool
from .._layers.shared import SharedState
from .._protocol.errors import BridgeError, UpstreamError
from .._protocol.messages import Json, dumps, encode, too_large, without
from .._support import log

MAX_PAGES = 1000
MAX_FETCHES = 3


class ToolList:
    """Owns the latest list. It is fetched when it is first needed, and again once it may have changed."""

    def __init__(self, shared: SharedState, fetch: Callable[[Json, HostRequest | None], Awaitable[Catalogue]]) -> None:
        self._shared, self._fetch = shared, fetch
        self.known: Catalogue | None = None
        """The latest list, unless it may have changed since."""
        self.stand_in: Catalogue | None = None
        """What the layers are shown until the next list has come. No call is sent on the strength of it."""
        self._latest: Catalogue | None = None
        self._fetching: asyncio.Task[Catalogue] | None = None
        self._started = self._outdated = 0  # Fetches are numbered, and those up to `_outdated` no longer count.

    async def get(self) -> Catalogue:
        try:
            for _ in range(MAX_FETCHES):  # A list may be outdated on its way, though not for ever.
                fetched = self.known or await asyncio.shield(self._fetching or self.refresh())
                if self.known:
                    return self.known
        except UpstreamError as error:  # It is about the list, and must not pass for the error of a waiting call.
            raise BridgeError(f"The upstream's tools cannot be listed. {error}") from None
        return fetched

    def refresh(self, params: Json | None = None, host_request: HostRequest | None = None) -> asyncio.Task[Catalogue]:
        """Fetch the list again. Calls are judged by the last one in the meantime."""
        self._started += 1
        self._fetching = self._shared.tasks.start(self._refresh(self._started, params or {}, host_request))
        return self._fetching

    async def _refresh(self, number: int, params: Json, host_request: HostRequest | None) -> Catalogue:
        try:
            catalogue = await self._fetch(params, host_request)
        finally:
            if number == self._started:
                self._fetching = None
        # An unchanged list keeps its identity, so no layer is built again. A host that asks gets every `on_list` run.
        if host_request is None and self._latest and encode(self._latest.tools) == encode(catalogue.tools):
            catalogue = self._latest
        if number > self._outdated:
            if self.stand_in and self.stand_in.tools != catalogue.tools:
                self._shared.announce("tools")
            self.known, self._latest, self.stand_in = catalogue, catalogue, None
            self._outdated = number
        return catalogue

    def use_stand_in(self, stored: Catalogue) -> None:
        if self.stand_in is None:
            self._latest = self.stand_in = self._latest or stored
            self.known = None

    def forget(self) -> None:
        self.known = self._fetching = None
        self._outdated = self._started

    def recheck(self) -> None:
        """Fetch the list after a new session, and tell the host if it differs, which a restarted server cannot know."""
        if self._latest:
            self.forget()
            self._shared.tasks.start(self._compare(self._latest))

    def suspect(self) -> None:
        """Fetch the list after an outage, unless that is already under way."""
        if self.known:
            self.recheck()

    async def _compare(self, before: Catalogue) -> None:
        is_announced = self.stand_in is not None  # The fetch itself then tells the host.
        if (await self.get()).tools != before.tools and not is_announced:
            self._shared.announce("tools")


async def gather_pages(fetch: Callable[[Json], Awaitable[Json]], params: Json, key: str, max_bytes: int) -> Json:
    """Follow a list's cursors to the last page, and return it as one page. `key` is the member with its items."""
    first = page = await fetch(params)
    items: list[Any] = []
    cursors: list[Any] = []
    size = 0
    while True:
        on_page = items_of(page, key)
        if on_page is None:
            raise UpstreamError(f"The upstream's answer has no list of {key}.", "invalid")
        items += on_page
        cursor = page.get("nextCursor")
        if cursor is None or (cursor == "" and cursor in cursors):
            break
        if cursor in cursors or len(cursors) + 1 == MAX_PAGES:
            why = "a cursor came twice" if cursor in cursors else f"there are more than {MAX_PAGES:,}"
            raise UpstreamError(f"The pages of the upstream's list of {key} never end: {why}.", "invalid")
        size += len(dumps(page))
        if size > max_bytes:
            raise UpstreamError(f"The upstream's list of {key} is refused: {too_large(max_bytes)}.", "invalid")
        cursors.append(cursor)
        page = await fetch({**params, "cursor": cursor})
    if key == "tasks":  # They alone have no names.
        return {key: items}
    if not all(map(is_tool, items)):
        log.warning("One of the upstream's %s has no name, and is left out.", key)
    return {**without(first, "nextCursor"), key: list(filter(is_tool, items))}


def items_of(page: Json, key: str) -> list[Any] | None:
    """Return the items of a page, or None if it is no list.

    Some servers write an empty list as null, or leave it out. Only the tools must not be left out.
    """
    items = page.get(key)
    if items is None and (key in page or key != "tools"):
        return []
    return items if isinstance(items, list) else None


def catalogue_of(result: Json) -> Catalogue:
    return Catalogue(by_name(result["tools"]), without(result, "tools"))
