"""Puts the layers and the upstreams together, and takes each of the host's requests to its place."""

from __future__ import annotations

import asyncio
import logging
import time
from typing import Any

from ._call import Call, Origin
from ._catalogue import Catalogue
from ._chain import run
from ._config import Config
from ._eras import Hello
from ._errors import INVALID_PARAMS, BridgeError, SettingsError
from ._hooks import Hook
from ._hub import Hub
from ._json import Json, lookalike
from ._junction import Junction
from ._router import Router
from ._secrets import Secrets
from ._stack import Stack

log = logging.getLogger("mcp_footbridge")

STOP_SECONDS = 0.2


class Bridge:
    def __init__(self, config: Config, secrets: Secrets) -> None:
        if not config.places:
            raise SettingsError(
                "No upstream is set. Give a URL or -- COMMAND as arguments, or set MCP_BRIDGE_UPSTREAM_URL."
            )
        self.config, self.hub = config, Hub(secrets, [plugin.name for plugin in config.plugins])
        self.junctions = [Junction(self.hub, config.core, place) for place in config.places]
        self._ground = Router(self.hub, self.junctions) if config.places[-1].name else self.junctions[0]
        lower = [plugin for one in self.junctions if not one.prefix for plugin in one.stack.plugins.values()]
        self._stack = Stack(self.hub, config.plugins, self._ground, self._ground, log, lower)
        self._stacks = [self._stack, *(one.stack for one in self.junctions)]
        started = {chosen: plugin for stack in self._stacks for chosen, plugin in stack.plugins.items()}
        self.plugins = {table: started[chosen] for table, chosen in config.tables().items()}
        self.hub.listeners = self._hooks("on_event")

    def _hooks(self, name: str) -> list[Hook]:
        return [hook for stack in self._stacks for hook in stack.hooks[name]]

    async def start(self) -> None:
        try:
            for one in self.junctions:
                await one.upstream.start(one.place.address, one.stack.hooks)
            for hook in reversed(self._hooks("on_start")):
                await hook()
        except BridgeError as error:
            raise SettingsError(error.message) from None

    async def stop(self, seconds: float = 1) -> None:
        self.hub.stopping = True
        deadline = time.monotonic() + seconds
        stopping = [asyncio.ensure_future(hook()) for hook in self._hooks("on_stop")]
        if stopping:
            done, late = await asyncio.wait(stopping, timeout=STOP_SECONDS)
            for error in filter(None, (task.exception() for task in done)):
                log.warning("%s", error)
            for task in late:
                task.cancel()
        self.hub.tasks.cancel()
        left = max(0.05, deadline - time.monotonic())
        await asyncio.gather(*(one.upstream.keeper.close(left) for one in self.junctions))

    async def greet(self, hello: Hello) -> Json:
        return await self._ground.greet(hello)

    async def notify(self, message: Json) -> None:
        await self._ground.notify(message)

    async def call(self, call: Call) -> Json:
        return await run(self.hub, call, self._stack.top, self._ground)

    async def catalogue(self, params: Json, origin: Origin) -> Catalogue:
        """Fetched anew."""
        await self._ground.refresh(params, origin)
        return await self._stack.top.catalogue()

    async def request(self, method: str, params: Any, origin: Origin) -> Json:
        if method == "tools/call":
            return await self.call(Call(_checked_call(params), origin))
        if method == "tools/list":
            return await self._list(params if isinstance(params, dict) else {}, origin)
        result = await self._ground.request(method, params, origin)
        if method == "tasks/result":
            return await self._finish_task(params, result)
        if method == "tasks/get" and isinstance(result.get("result"), dict):  # the modern form
            return {**result, "result": await self._finish_task(params, result["result"])}
        return result

    async def _finish_task(self, params: Any, result: Json) -> Json:
        task = str(params.get("taskId")) if isinstance(params, dict) else ""
        keeper = self._ground.keeper_of(task)
        for tier in (*(keeper.stack.tiers if keeper else ()), *self._stack.tiers):
            result = await tier.finish_task(task, result)
        return result

    async def _list(self, params: Json, origin: Origin) -> Json:
        if params.pop("cursor", None):
            raise BridgeError("Invalid cursor: the bridge lists all tools on one page.", code=INVALID_PARAMS)
        catalogue = await self.catalogue(params, origin)
        return {**catalogue.rest, "tools": list(catalogue.tools.values())}


def _checked_call(params: Any) -> Json:
    if not (isinstance(params, dict) and isinstance(params.get("name"), str)):
        raise BridgeError("A tools/call needs the name of a tool.", code=INVALID_PARAMS)
    if not isinstance(params.get("arguments"), dict | None):
        raise BridgeError("The arguments of a tools/call must be an object.", code=INVALID_PARAMS)
    if key := lookalike(params, ("name", "arguments")):
        raise BridgeError(f"A tools/call cannot have the member {key!r}.", code=INVALID_PARAMS)
    return params
