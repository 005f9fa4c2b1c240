"""Puts the plugins and the upstreams together, and takes each of the host's requests to them."""

import asyncio
import time
from typing import Any

from .._api.call import Call, HostRequest
from .._api.catalogue import Catalogue
from .._config.loader import Config
from .._layers.chain import Chain
from .._layers.hooks import Hook
from .._layers.shared import SharedState
from .._protocol.errors import INVALID_PARAMS, BridgeError, SettingsError
from .._protocol.messages import Json, find_lookalike
from .._support import log
from .._support.masking import Secrets
from .route import Route
from .router import Router

STOP_SECONDS = 0.2
_NO_UPSTREAM = "No upstream is set. Give a URL or -- COMMAND as arguments, or set MCP_BRIDGE_UPSTREAM_URL."


class Bridge:
    """Owns the shared chain, the router beneath it, and their start and end."""

    def __init__(self, config: Config, secrets: Secrets) -> None:
        if not config.upstreams:
            raise SettingsError(_NO_UPSTREAM)
        self.config = config
        self.shared = SharedState(secrets, config.running)
        only_main = not any(upstream.name for upstream in config.upstreams)
        self.routes = [Route(self.shared, config.core, upstream, required=only_main) for upstream in config.upstreams]
        self.router = Router(self.shared, self.routes)
        main_plugins = [plugin for route in self.routes if not route.name for plugin in route.chain.plugins.values()]
        self._chain = Chain(self.shared, self.router, main_plugins)
        self._chain.start(config.plugins, log)
        self._chains = [self._chain, *(route.chain for route in self.routes)]
        self.router.has_layers = any(layer.controls_access for chain in self._chains for layer in chain.handlers)
        self.router.has_plugins = any(chain.plugins for chain in self._chains)
        started = {key: plugin for chain in self._chains for key, plugin in chain.plugins.items()}
        self.plugins = {table: started[key] for table, key in config.tables().items()}
        self.shared.schema_use = self._chain.schema_use
        self.shared.event_hooks = self._hooks("on_event")

    def _hooks(self, name: str) -> list[Hook]:
        return [hook for chain in self._chains for hook in chain.hooks[name]]

    async def start(self) -> None:
        try:
            for route in self.routes:
                await route.upstream.start(route.chain.hooks)
            for hook in reversed(self._hooks("on_start")):
                await hook()
        except BridgeError as error:
            raise SettingsError(error.message) from None

    async def stop(self, seconds: float = 1) -> None:
        self.shared.stopping = True
        deadline = time.monotonic() + seconds
        stopping = [asyncio.ensure_future(hook()) for hook in self._hooks("on_stop")]
        if stopping:
            await asyncio.wait(stopping, timeout=STOP_SECONDS)
        for task in stopping:
            if not task.done():
                task.cancel()
            elif task.exception():
                log.warning("%s", task.exception())
        self.shared.tasks.cancel()
        left = max(0.05, deadline - time.monotonic())
        await asyncio.gather(*(route.upstream.sessions.close(left) for route in self.routes))

    async def call(self, call: Call) -> Json:
        return await self._chain.run(call, self._chain.top)

    async def list_tools(self, params: Json, host_request: HostRequest) -> Catalogue:
        """Fetch the upstreams' tools again, and pass them through the layers."""
        if params.pop("cursor", None):
            raise BridgeError("Invalid cursor: the bridge lists all tools on one page.", code=INVALID_PARAMS)
        await self.router.refresh(params, host_request)
        return await self._chain.top.catalogue()

    async def request(self, method: str, params: Any, host_request: HostRequest) -> Json:
        if method == "tools/call":
            return await self.call(Call(_checked_call(params), host_request))
        if method == "tools/list":
            catalogue = await self.list_tools(params if isinstance(params, dict) else {}, host_request)
            return {**catalogue.other_members, "tools": list(catalogue.tools.values())}
        result = await self.router.request(method, params, host_request)
        if method == "tasks/result":
            return await self._finish_task(params, result)
        if method == "tasks/get" and isinstance(result.get("result"), dict):  # the modern form
            return {**result, "result": await self._finish_task(params, result["result"])}
        return result

    async def _finish_task(self, params: Any, result: Json) -> Json:
        task = str(params.get("taskId")) if isinstance(params, dict) else ""
        route = self.router.route_of(task)
        for handler in [*(route.chain.handlers if route else ()), *self._chain.handlers]:
            result = await handler.finish_task(task, result)
        return result


def _checked_call(params: Any) -> Json:
    if not (isinstance(params, dict) and isinstance(params.get("name"), str)):
        raise BridgeError("A tools/call needs the name of a tool.", code=INVALID_PARAMS)
    if not isinstance(params.get("arguments"), dict | None):
        raise BridgeError("The arguments of a tools/call must be an object.", code=INVALID_PARAMS)
    lookalike = find_lookalike(params, ("name", "arguments"))
    if lookalike:
        raise BridgeError(f"A tools/call cannot have the member {lookalike!r}.", code=INVALID_PARAMS)
    return params
