"""One upstream with its own plugins. Above this line lie the policies, and below it the credentials."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Collection
from typing import Any

from ._call import Call, Event, Origin
from ._catalogue import Catalogue
from ._chain import Beneath
from ._config import CoreSettings
from ._eras import Hello
from ._hub import Hub
from ._json import Json
from ._places import SEPARATOR, Place
from ._stack import Stack
from ._upstream.upstream import Upstream


class Junction:
    complete = True

    def __init__(self, hub: Hub, core: CoreSettings, place: Place) -> None:
        self._hub, self.place = hub, place
        self.prefix = place.name and place.name + SEPARATOR
        self.upstream = Upstream(hub, core, main=not place.name)
        log = logging.getLogger("mcp_footbridge" + (place.name and f".{place.name}"))
        self.stack = Stack(hub, place.plugins, self.upstream, self, log)

    def is_local(self, tool: str) -> bool:
        return bool(self.place.address.command)

    def keeper_of(self, task: str) -> Junction:
        return self

    async def greet(self, hello: Hello) -> Json:
        return await self.upstream.greet(hello)

    async def notify(self, message: Json) -> None:
        await self.upstream.notify(message)

    async def request(self, method: str, params: Any, origin: Origin) -> Json:
        return await self.upstream.request(method, params, origin)

    async def refresh(self, params: Json, origin: Origin | None) -> None:
        await asyncio.shield(self.upstream.listing.refresh(params, origin))

    async def catalogue(self) -> Catalogue:
        """With the upstream's plain names."""
        return await self.stack.top.catalogue()

    async def prepare(self, tool: str, top: Beneath) -> None:
        if self.upstream.absent and tool not in (await top.catalogue()).tools:  # else it is a layer's own
            await self.upstream.reach()

    async def wait_for(self, tools: Collection[str]) -> None:
        if tools and self.upstream.absent:
            await self.upstream.reach()

    async def call(self, call: Call) -> Json:
        below = call.replace(name=call.name.removeprefix(self.prefix))
        below._above = call
        if self._hub.listeners:
            await self._hub.emit(Event("send", call, tool=(await self.catalogue()).tools.get(below.name)))
        return await self.stack.top.call(below)
