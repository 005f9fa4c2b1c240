"""An upstream's own catalogue: fetched when first needed, and again once it may have changed."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from .._call import Origin
from .._catalogue import Catalogue
from .._errors import BridgeError, UpstreamError
from .._hub import Hub
from .._json import Json

Fetch = Callable[[Json, Origin | None], Awaitable[Catalogue]]


class Listing:
    def __init__(self, hub: Hub, fetch: Fetch) -> None:
        self._hub, self._fetch = hub, fetch
        self.known: Catalogue | None = None
        self._fetching: asyncio.Task[Catalogue] | None = None

    async def get(self) -> Catalogue:
        try:
            return self.known or await asyncio.shield(self._fetching or self.refresh({}))
        except UpstreamError as error:  # which is about the list, and says nothing of the call that waited for it
            raise BridgeError(f"The upstream's tools cannot be listed. {error}") from None

    def refresh(self, params: Json, origin: Origin | None = None) -> asyncio.Task[Catalogue]:
        """Calls go by the last list in the meantime."""
        self._fetching = self._hub.tasks.start(self._refresh(params, origin))
        return self._fetching

    async def _refresh(self, params: Json, origin: Origin | None) -> Catalogue:
        task = asyncio.current_task()
        try:
            catalogue = await self._fetch(params, origin)
            if self._fetching is task:  # else it was outdated while on its way
                self.known = catalogue
            return catalogue
        finally:
            if self._fetching is task:
                self._fetching = None

    def forget(self) -> None:
        self.known = self._fetching = None

    def doubt(self) -> None:
        """A server that was restarted may have other tools, and cannot know that the host must be told."""
        before, self.known = self.known, None
        if before:
            self._hub.tasks.start(self._compare(before))

    async def _compare(self, before: Catalogue) -> None:
        if (await self.get()).tools != before.tools:
            self._hub.announce("tools")
