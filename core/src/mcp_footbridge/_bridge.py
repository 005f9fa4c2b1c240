"""Puts the layers and the upstream together, and takes each of the host's requests to its place."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import defaultdict
from typing import Any

from ._call import Call, Origin
from ._catalogue import Catalogue
from ._chain import Beneath, Junction, Tier, View, run
from ._config import Chosen, Config
from ._eras import Hello
from ._errors import INVALID_PARAMS, BridgeError, SettingsError
from ._hooks import Hook, hooks_of
from ._hub import Hub
from ._json import Json, lookalike
from ._plugin import UPSTREAM_STAGES, Plugin
from ._secrets import Secrets
from ._upstream.upstream import Upstream

log = logging.getLogger("mcp_footbridge")

STOP_SECONDS = 0.2


class Bridge:
    def __init__(self, config: Config, secrets: Secrets) -> None:
        if config.address is None:
            raise SettingsError(
                "No upstream is set. Give a URL or -- COMMAND as arguments, or set MCP_BRIDGE_UPSTREAM_URL."
            )
        self.config, self.hub, self._address = config, Hub(secrets), config.address
        self._upstream = Upstream(self.hub, config.core)
        self._tiers: list[Tier] = []  # innermost first
        self._hooks: dict[str, list[Hook]] = defaultdict(list)  # outermost first
        self.plugins: dict[str, Plugin] = {}
        plugins = config.in_order()
        self.hub.is_local = lambda tool: bool(self._address.command)
        below = self._stack([plugin for plugin in plugins if plugin.kind.stage in UPSTREAM_STAGES], self._upstream)
        above = [plugin for plugin in plugins if plugin.kind.stage not in UPSTREAM_STAGES]
        self._top = self._stack(above, Junction(self.hub, below))
        self.plugins = dict(reversed(self.plugins.items()))
        self.hub.listeners = self._hooks["on_event"]

    def _stack(self, plugins: list[Chosen], beneath: Beneath) -> Beneath:
        floor = beneath
        for chosen in reversed(plugins):
            tier = Tier(self.hub, beneath)
            view = View(
                self.hub, tier, floor if chosen.kind.stage == "compose" else beneath, list(self.plugins.values())
            )
            try:
                plugin = chosen.kind(chosen.settings, view, log.getChild(chosen.name))
            except SettingsError:
                raise
            except Exception as error:
                raise SettingsError(f"The plugin {chosen.name} cannot start: {type(error).__name__}: {error}") from None
            self.plugins[chosen.name] = plugin
            tier.hooks = hooks_of(chosen.name, plugin)
            for name, hook in tier.hooks.items():
                self._hooks[name].insert(0, hook)
            if tier.hooks.keys() & {"on_list", "on_call", "on_result"}:
                self._tiers.append(tier)
                beneath = tier
            if chosen.kind.stage != "compose":  # those stand side by side: none hides tools from another
                floor = beneath
        return beneath

    async def start(self) -> None:
        try:
            await self._upstream.start(self._address, self._hooks)
            for hook in reversed(self._hooks["on_start"]):
                await hook()
        except BridgeError as error:
            raise SettingsError(error.message) from None

    async def stop(self, seconds: float = 1) -> None:
        self.hub.stopping = True
        deadline = time.monotonic() + seconds
        stopping = [asyncio.ensure_future(hook()) for hook in self._hooks["on_stop"]]
        if stopping:
            done, late = await asyncio.wait(stopping, timeout=STOP_SECONDS)
            for error in filter(None, (task.exception() for task in done)):
                log.warning("%s", error)
            for task in late:
                task.cancel()
        self.hub.tasks.cancel()
        await self._upstream.keeper.close(max(0.05, deadline - time.monotonic()))

    async def greet(self, hello: Hello) -> Json:
        return await self._upstream.greet(hello)

    async def notify(self, message: Json) -> None:
        await self._upstream.notify(message)

    async def call(self, call: Call) -> Json:
        return await run(self.hub, call, self._top)

    async def catalogue(self, *, raw: bool = False) -> Catalogue:
        return await (self._upstream if raw else self._top).catalogue()

    async def request(self, method: str, params: Any, origin: Origin) -> Json:
        if method == "tools/call":
            return await self.call(Call(_checked_call(params), origin))
        if method == "tools/list":
            return await self._list(params if isinstance(params, dict) else {}, origin)
        result = await self._upstream.request(method, params, origin)
        if method == "tasks/result":
            return await self._finish_task(params, result)
        if method == "tasks/get" and isinstance(result.get("result"), dict):  # the modern form
            return {**result, "result": await self._finish_task(params, result["result"])}
        return result

    async def _finish_task(self, params: Any, result: Json) -> Json:
        for tier in self._tiers:
            result = await tier.finish_task(str(params.get("taskId")) if isinstance(params, dict) else "", result)
        return result

    async def _list(self, params: Json, origin: Origin) -> Json:
        if params.pop("cursor", None):
            raise BridgeError("Invalid cursor: the bridge lists all tools on one page.", code=INVALID_PARAMS)
        await asyncio.shield(self._upstream.listing.refresh(params, origin))
        catalogue = await self._top.catalogue()
        return {**catalogue.rest, "tools": list(catalogue.tools.values())}


def _checked_call(params: Any) -> Json:
    if not (isinstance(params, dict) and isinstance(params.get("name"), str)):
        raise BridgeError("A tools/call needs the name of a tool.", code=INVALID_PARAMS)
    if not isinstance(params.get("arguments"), dict | None):
        raise BridgeError("The arguments of a tools/call must be an object.", code=INVALID_PARAMS)
    if key := lookalike(params, ("name", "arguments")):
        raise BridgeError(f"A tools/call cannot have the member {key!r}.", code=INVALID_PARAMS)
    return params
