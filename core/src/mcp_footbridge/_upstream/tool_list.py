"""An upstream's own list of tools."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from .._api.call import HostRequest
from .._api.catalogue import Catalogue, by_name, is_tool
from .._layers.shared import SharedState
from .._protocol.errors import BridgeError, UpstreamError
from .._protocol.messages import Json, dumps, too_large, without
from .._support import log

MAX_PAGES = 1000


class ToolList:
    """Owns the latest list. It is fetched when it is first needed, and again once it may have changed."""

    def __init__(self, shared: SharedState, fetch: Callable[[Json, HostRequest | None], Awaitable[Catalogue]]) -> None:
        self._shared, self._fetch = shared, fetch
        self.known: Catalogue | None = None
        self._fetching: asyncio.Task[Catalogue] | None = None

    async def get(self) -> Catalogue:
        try:
            return self.known or await asyncio.shield(self._fetching or self.refresh({}))
        except UpstreamError as error:  # It is about the list, and must not pass for the error of a waiting call.
            raise BridgeError(f"The upstream's tools cannot be listed. {error}") from None

    def refresh(self, params: Json, host_request: HostRequest | None = None) -> asyncio.Task[Catalogue]:
        """Fetch the list again. Calls are judged by the last one in the meantime."""
        self._fetching = self._shared.tasks.start(self._refresh(params, host_request))
        return self._fetching

    async def _refresh(self, params: Json, host_request: HostRequest | None) -> Catalogue:
        task = asyncio.current_task()
        try:
            catalogue = await self._fetch(params, host_request)
            if self._fetching is task:  # Otherwise this list was outdated while it was on its way.
                self.known = catalogue
            return catalogue
        finally:
            if self._fetching is task:
                self._fetching = None

    def forget(self) -> None:
        self.known = self._fetching = None

    def recheck(self) -> None:
        """Fetch the list after a new session, and tell the host if it differs, which a restarted server cannot know."""
        before, self.known = self.known, None
        if before:
            self._shared.tasks.start(self._compare(before))

    async def _compare(self, before: Catalogue) -> None:
        if (await self.get()).tools != before.tools:
            self._shared.announce("tools")


async def gather_pages(fetch: Callable[[Json], Awaitable[Json]], params: Json, max_bytes: int) -> Catalogue:
    """Follow the cursors of `tools/list` to the last page."""
    first = page = await fetch(params)
    tools: list[Any] = []
    cursors: list[Any] = []
    size = 0
    while True:
        if not isinstance(page.get("tools"), list):
            raise UpstreamError("The upstream's answer to tools/list has no list of tools.", "invalid")
        tools += page["tools"]
        cursor = page.get("nextCursor")
        if cursor is None or (cursor == "" and cursor in cursors):
            break
        if cursor in cursors or len(cursors) + 1 == MAX_PAGES:
            why = "a cursor came twice" if cursor in cursors else f"there are more than {MAX_PAGES:,}"
            raise UpstreamError(f"The pages of the upstream's tool list never end: {why}.", "invalid")
        size += len(dumps(page))
        if size > max_bytes:
            raise UpstreamError(f"The upstream's tool list is refused: {too_large(max_bytes)}.", "invalid")
        cursors.append(cursor)
        page = await fetch({**params, "cursor": cursor})
    if not all(map(is_tool, tools)):
        log.warning("The upstream lists a tool without a name, which is left out.")
    return Catalogue(by_name(filter(is_tool, tools)), without(first, "tools", "nextCursor"))
