"""Several upstreams as one. One that is slow or down holds up only the calls that need it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Collection
from typing import Any

from ._call import Call, Origin
from ._catalogue import Catalogue, is_read_only
from ._chain import MAX_TASKS, Beneath, task_id
from ._eras import BRIDGE_INFO, EMPTY_LISTS, Hello
from ._errors import METHOD_NOT_FOUND, BridgeError, Refusal
from ._hub import Hub
from ._json import Json, table
from ._junction import Junction
from ._places import SEPARATOR

log = logging.getLogger("mcp_footbridge")

PATIENCE = 3
"""The seconds for which the host's handshake, or a list, waits for any one upstream."""
_UNKNOWN = Catalogue({})


class _Route:
    """One upstream, and the tools that it was last known to have."""

    def __init__(self, hub: Hub, junction: Junction) -> None:
        self._hub, self.junction, self.upstream = hub, junction, junction.upstream
        self.known = _UNKNOWN
        self._greeting: asyncio.Task[Json] | None = None
        self._loading: asyncio.Task[None] | None = None
        self._deadline = 0.0
        self._missed = False
        self._complaint = ""

    def greet(self, hello: Hello) -> asyncio.Task[Json]:
        self.upstream.keeper.hello = hello
        self._greeting = self._hub.tasks.start(self._greet(hello))
        return self._greeting

    async def _greet(self, hello: Hello) -> Json:
        try:
            return await self.junction.greet(hello)
        except BridgeError as error:
            self._complain(error)
            self.upstream.stand_in()
            raise

    async def refresh(self, params: Json, origin: Origin | None) -> None:
        """A list waits once for one attempt. What comes later is announced."""
        if self._loading is None or self._loading.done():
            self._loading = self._hub.tasks.start(self._load(params, origin))
            self._deadline = time.monotonic() + PATIENCE
        await asyncio.wait([self._loading], timeout=None if self._hub.attended else self._deadline - time.monotonic())
        self._missed = not self._loading.done()

    async def _load(self, params: Json, origin: Origin | None) -> None:
        before = self.known
        if self._greeting:
            await asyncio.wait([self._greeting])
        try:
            await self.junction.refresh(params, origin)
            if not self.upstream.absent:
                self.known = await self.junction.catalogue()
        except BridgeError as error:
            self._complain(error)
        missed, self._missed = self._missed, False
        if missed and self.known.tools != before.tools:
            self._hub.announce("tools")

    async def wait(self, *, probe: bool = False) -> None:
        if self.upstream.absent or self.known is _UNKNOWN:
            await self.upstream.reach()
        elif probe:
            await self.upstream.probe()
        self.known = await self.junction.catalogue()

    def _complain(self, error: BridgeError) -> None:
        if error.message != self._complaint:
            self._complaint = error.message
            log.warning("The upstream %s cannot be used. %s", self.junction.place.name or "with plain names", error)


class Router:
    def __init__(self, hub: Hub, junctions: list[Junction]) -> None:
        self._hub = hub
        self._routes = {junction.place.name: _Route(hub, junction) for junction in junctions}
        self._main = self._routes.get("")
        self._merged: tuple[list[Catalogue], Catalogue] = [], _UNKNOWN
        self._tasks: dict[str, Junction] = {}

    def _owner(self, tool: str) -> _Route | None:
        name, separator, _ = tool.partition(SEPARATOR)
        return self._routes.get(name if separator else "", self._main)

    @property
    def complete(self) -> bool:
        return all(route.known is not _UNKNOWN for route in self._routes.values())

    def is_local(self, tool: str) -> bool:
        return (route := self._owner(tool)) is not None and route.junction.is_local(tool)

    def keeper_of(self, task: str) -> Junction | None:
        return self._tasks.get(task) or (self._main.junction if self._main else None)

    async def greet(self, hello: Hello) -> Json:
        greetings = [route.greet(hello) for route in self._routes.values()]
        deadline = time.monotonic() + PATIENCE
        if self._main:
            await asyncio.wait(greetings[:1], timeout=PATIENCE)
        while not any(task.done() and not task.exception() for task in greetings) and time.monotonic() < deadline:
            if not (waiting := [task for task in greetings if not task.done()]):
                return greetings[0].result()  # none can be used, so the host may as well show why
            await asyncio.wait(waiting, timeout=deadline - time.monotonic(), return_when="FIRST_COMPLETED")
        own = {"protocolVersion": hello.legacy_version, "serverInfo": BRIDGE_INFO}
        greeting = self._main.upstream.stand_in() if self._main else own
        capabilities = table(greeting, "capabilities")
        tools = {**table(capabilities, "tools"), "listChanged": True}
        return {**greeting, "capabilities": {**capabilities, "tools": tools}}

    async def notify(self, message: Json) -> None:
        for route in self._routes.values():
            if route is self._main or message["method"] == "notifications/roots/list_changed":
                self._hub.tasks.start(route.junction.notify(message))

    async def request(self, method: str, params: Any, origin: Origin) -> Json:
        if method == "ping":
            return {}
        for route in self._routes.values() if method == "logging/setLevel" else ():
            if route is not self._main:
                self._hub.tasks.start(route.junction.request(method, params, Origin(origin.capabilities)))
        if junction := self.keeper_of(str(params.get("taskId")) if isinstance(params, dict) else ""):
            return await junction.request(method, params, origin)
        if method in EMPTY_LISTS or method == "logging/setLevel":
            return {EMPTY_LISTS[method]: []} if method in EMPTY_LISTS else {}
        raise BridgeError("Method not found: without a main upstream, there are only tools.", code=METHOD_NOT_FOUND)

    async def refresh(self, params: Json, origin: Origin | None) -> None:
        routes = self._routes.values()
        await asyncio.gather(*(route.refresh(params if route is self._main else {}, origin) for route in routes))

    async def catalogue(self) -> Catalogue:
        """What is known now. It never waits, since every call's policies ask for it."""
        parts = [route.known for route in self._routes.values()]
        if parts != self._merged[0]:
            tools: dict[str, Json] = {}
            for route in self._routes.values():
                for plain, tool in route.known.tools.items():
                    if self._owner(name := route.junction.prefix + plain) is route:
                        tools[name] = {**tool, "name": name}
                    else:
                        log.warning("The tool %r is left out: its name begins like those of another upstream.", name)
            self._merged = parts, Catalogue(tools, self._main.known.rest if self._main else {}, not self.complete)
        return self._merged[1]

    async def prepare(self, tool: str, top: Beneath) -> None:
        if route := self._owner(tool):
            known = tool.removeprefix(route.junction.prefix) in route.known.tools
            if known or tool not in (await top.catalogue()).tools:  # else it is a layer's own
                await route.wait()

    async def wait_for(self, tools: Collection[str]) -> None:
        routes = {route for route in map(self._owner, tools) if route}
        known = (await self.catalogue()).tools
        # Across upstreams, one that has died unnoticed would come to light only after another's write.
        probe = len(routes) > 1 and not all(is_read_only(known.get(tool)) for tool in tools)
        await asyncio.gather(*(self._hub.tasks.start(route.wait(probe=probe)) for route in routes))

    async def call(self, call: Call) -> Json:
        if (route := self._owner(call.name)) is None:
            raise Refusal.unknown_tool(call.name)
        result = await route.junction.call(call)
        if task := task_id(result):
            self._tasks[task] = route.junction
            if len(self._tasks) > MAX_TASKS:
                del self._tasks[next(iter(self._tasks))]
        return result
