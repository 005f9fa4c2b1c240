"""Presents the upstreams as one. One that is slow or down holds up only the calls that need it."""

import asyncio
import time
from collections.abc import Collection
from typing import Any

from .._api.call import Call, HostRequest
from .._api.catalogue import Catalogue, is_read_only
from .._config.upstreams import SEPARATOR
from .._layers.handler import Handler
from .._layers.shared import SharedState
from .._protocol.eras import BRIDGE_INFO, LIST_KEYS, ClientHello, with_list_changes
from .._protocol.errors import METHOD_NOT_FOUND, BridgeError, Refusal
from .._protocol.messages import Json, object_at
from .._support import log
from .route import NOT_LISTED, WAIT_SECONDS, Route


class Router:
    """Owns the routes, their merged catalogue, and the choice of a route for each request."""

    configured_name: str | None = None

    def __init__(self, shared: SharedState, routes: list[Route]) -> None:
        self._shared = shared
        self._routes = {route.name: route for route in routes}
        self._main = self._routes.get("")
        self._parts: list[Catalogue] = []
        self._merged = NOT_LISTED
        self.has_plugins = self.has_layers = False

    def route_of(self, name_or_id: str) -> Route | None:
        """Return the route that a tool's name or a task's id begins with, or else the main one."""
        name, separator, _ = name_or_id.partition(SEPARATOR)
        return self._routes.get(name if separator else "", self._main)

    @property
    def complete(self) -> bool:
        return all(route.required or route.known is not NOT_LISTED for route in self._routes.values())

    def is_local(self, tool: str = "") -> bool:
        route = self.route_of(tool)
        return route is not None and route.upstream.is_local(tool)

    async def greet(self, hello: ClientHello) -> Json:
        """Answer the host's handshake once the main upstream has, and any one upstream works."""
        greetings = [route.greet(hello) for route in self._routes.values()]
        if self._main and self._main.required:
            greeting = await greetings[0]
            return with_list_changes(greeting, "tools") if self.has_plugins else greeting
        deadline = time.monotonic() + WAIT_SECONDS
        if self._main:
            await asyncio.wait(greetings[:1], timeout=WAIT_SECONDS)
        while not any(task.done() and not task.exception() for task in greetings) and time.monotonic() < deadline:
            waiting = [task for task in greetings if not task.done()]
            if not waiting:
                return greetings[0].result()  # No upstream can be used, so the host gets the first one's error.
            await asyncio.wait(waiting, timeout=deadline - time.monotonic(), return_when="FIRST_COMPLETED")
        own = {"protocolVersion": hello.legacy_version, "serverInfo": BRIDGE_INFO}
        greeting = self._main.upstream.description.greeting() if self._main else own
        capabilities = {"tools": {}, **object_at(greeting, "capabilities")}
        return with_list_changes({**greeting, "capabilities": capabilities}, "tools")

    def notify(self, message: Json) -> None:
        for route in self._routes.values():
            if route is self._main or message["method"] == "notifications/roots/list_changed":
                self._shared.tasks.start(route.upstream.sessions.notify(message))

    async def request(self, method: str, params: Any, host_request: HostRequest) -> Json:
        """Pass on a request that is about no tool."""
        route = self.route_of(str(params.get("taskId"))) if isinstance(params, dict) else self._main
        if method == "ping" and not (route and route.required):
            return {}
        if method == "logging/setLevel":
            for other in set(self._routes.values()) - {route}:
                self._shared.tasks.start(other.upstream.request(method, params, HostRequest(host_request.capabilities)))
        if route:
            return await route.upstream.request(method, params, host_request)
        if method in LIST_KEYS or method == "logging/setLevel":
            return {LIST_KEYS[method]: []} if method in LIST_KEYS else {}
        raise BridgeError("Method not found: without a main upstream, there are only tools.", code=METHOD_NOT_FOUND)

    async def refresh(self, params: Json, host_request: HostRequest | None) -> None:
        routes = self._routes.values()
        await asyncio.gather(*(route.refresh(params if route is self._main else {}, host_request) for route in routes))

    async def catalogue(self) -> Catalogue:
        parts = [await route.catalogue() for route in self._routes.values()]
        if parts != self._parts:
            tools: dict[str, Json] = {}
            for route, part in zip(self._routes.values(), parts, strict=True):
                for name, tool in route.with_prefix(part).items():
                    if self.route_of(name) is route:
                        tools[name] = tool
                    else:
                        log.warning("The tool %r is left out: its name begins like those of another upstream.", name)
            self._parts = parts
            self._merged = Catalogue(tools, parts[0].other_members if self._main else {}, partial=not self.complete)
        return self._merged

    async def before_call(self, call: Call, top: Handler) -> None:
        route = self.route_of(call.name)
        if route is None:
            return
        # A tool that only the layers above list is a plugin's own, and needs no upstream yet.
        if not (route.required and route.upstream.is_live) and (
            call.name in (await self.catalogue()).tools or call.name not in (await top.catalogue()).tools
        ):
            try:
                await route.wait()
            except BridgeError as error:
                error.may_have_run = False  # The error is a handshake's or a list's.
                error.message += " The call did not run."
                raise
        is_current = route.upstream.tools.known is not None or not route.required
        call._judgement.catalogue = await self.catalogue() if is_current else None

    async def wait_for(self, tools: Collection[str]) -> None:
        routes = {route for route in map(self.route_of, tools) if route}
        known = self._merged.tools
        # Across upstreams, one that has died unnoticed would come to light only after another's write.
        ping = len(routes) > 1 and not all(is_read_only(known.get(tool)) for tool in tools)
        await asyncio.gather(*(self._shared.tasks.start(route.wait(ping=ping)) for route in routes))

    async def call(self, call: Call) -> Json:
        route = self.route_of(call.name)
        if route is None:
            raise Refusal.unknown_tool(call.name)
        # If the catalogue was outdated when the call came, a layer that needed it has fetched it since.
        latest = self._merged if self.has_layers else NOT_LISTED
        return await route.call(call, call._judgement.catalogue or latest)
