"""Presents the upstreams as one. One that is slow or down holds up only the calls that need it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import Any

from .._api.call import Call, HostRequest
from .._api.catalogue import Catalogue, is_read_only
from .._api.names import Origin, split_name
from .._layers.handler import Handler
from .._layers.shared import SharedState
from .._protocol.errors import METHOD_NOT_FOUND, BridgeError, Refusal
from .._protocol.messages import Json, object_at
from .._support import log
from .._upstream.pages import gather_pages
from .route import NOT_LISTED, Route
from .uris import UriOwners, links_in, with_links

MAX_TASK_BYTES = 8 * 1024 * 1024
_ABOUT_A_TASK = ("tasks/get", "tasks/result", "tasks/cancel", "tasks/update")


class Router:
    """Owns the routes, their merged catalogue, and the choice of a route for each request."""

    configured_name: str | None = None

    def __init__(
        self, shared: SharedState, routes: list[Route], names: Collection[str], uris: UriOwners, *, is_sole: bool
    ) -> None:
        """`names` are all those of [upstreams], also of the ones that have no route."""
        self._shared, self._names, self.uris = shared, names, uris
        self.use(routes)
        self.sole = self._main if is_sole else None
        """The main upstream, if there is no other. It gets the host's requests as they are, and the host its errors."""
        self._merged_from: tuple[list[Catalogue], bool] | None = None
        self._merged = NOT_LISTED
        self.has_layers = self.tracks_links = False
        self._offers_tasks = True
        self.left_out: Mapping[str, str] = {}
        """Why an upstream has no route, by its name."""
        self._has_refreshed = False
        self.note_links: Callable[[Route, str | None, list[str]], Awaitable[None]]
        self.extension_owner: Callable[[str], Awaitable[Route | None]]

    def use(self, routes: list[Route]) -> None:
        self.routes = routes
        self._routes = {route.name: route for route in routes}
        self._main = self._routes.get("")
        self._shared.forget_lists()

    def offer_tasks(self, offers_tasks: bool) -> None:
        """Say whether the host can call a tool that runs only as a task."""
        self._offers_tasks = offers_tasks
        self._shared.forget_lists()

    def route_of(self, name_or_id: str) -> Route | None:
        """Return the route that a name or a task's id begins with, or else the main one."""
        return self._routes.get(split_name(name_or_id, self._names)[0]) if self._names else self._main

    def is_prefixed(self, name_or_id: str) -> bool:
        return bool(split_name(name_or_id, self._names)[0])

    def origin_of(self, name: str) -> Origin | None:
        """Tell which upstream's tool has this name. One that a plugin of the shared chain has added has none."""
        route = self.route_of(name)
        if route is None or name not in self._merged.tools:
            return None
        plain = route.plain_name(name)
        return route.origin_of(plain) or (route.name, plain)

    def with_resources(self) -> list[Route]:
        return [route for route in self.routes if route.upstream.description.offers("resources")]

    @property
    def complete(self) -> bool:
        return self.sole is not None or all(route.has_tools for route in self.routes)

    def absences(self) -> dict[str, str]:
        causes = {route.name: route.upstream.description.absence for route in self.routes}
        return {**self.left_out, **{name: cause for name, cause in causes.items() if cause}}

    async def look_again(self, upstream: str, call: Call) -> None:
        route = self._routes.get(upstream)
        if route:
            await route.upstream.look_again(upstream, call)
            if route.upstream.tools.current:
                await route.update()

    def is_local(self, tool: str = "") -> bool:
        route = self.route_of(tool)
        return route is not None and route.upstream.is_local(tool)

    def notify(self, message: Json) -> None:
        for route in self._routes.values():
            if route is self._main or message["method"] == "notifications/roots/list_changed":
                self._shared.tasks.start(route.upstream.notify(message))
        if not self._main:
            self._shared.tasks.start(self._notify_extension(message))

    async def _notify_extension(self, message: Json) -> None:
        if route := await self.extension_owner(message["method"]):
            await route.upstream.notify(message)

    async def request(self, method: str, params: Any, host_request: HostRequest) -> Json:
        """Pass on a request that is about no tool."""
        if method in _ABOUT_A_TASK and isinstance(params, dict):
            route = self.route_of(str(params.get("taskId")))
        else:
            route = self._main or await self.extension_owner(method)
        if method == "ping" and not self.sole:
            return {}
        if method == "logging/setLevel":
            for other in set(self._routes.values()) - {route}:
                self._shared.tasks.start(other.upstream.request(method, params, HostRequest(host_request.capabilities)))
        if method == "tasks/list" and not self.sole:
            return await self._list_tasks(host_request)
        if route and (self.sole or method != "logging/setLevel" or route.upstream.description.offers("logging")):
            return await route.upstream.request(method, params, host_request)
        if method == "logging/setLevel":
            return {}
        raise BridgeError("Method not found: the bridge has no upstream to pass it to.", code=METHOD_NOT_FOUND)

    async def _list_tasks(self, host_request: HostRequest) -> Json:
        """Gather the tasks of the upstreams that are connected. One that cannot list its tasks has none to show."""

        async def tasks_of(route: Route) -> list[Json]:
            fetch = partial(route.upstream.request, "tasks/list", host_request=host_request)
            with contextlib.suppress(BridgeError):
                return list((await gather_pages(fetch, {}, "tasks", MAX_TASK_BYTES))["tasks"])
            return []

        sessions = {route: route.upstream.session for route in self.routes}
        asked = [tasks_of(route) for route, session in sessions.items() if session and session.offers("tasks")]
        return {"tasks": [task for tasks in await asyncio.gather(*asked) for task in tasks]}

    async def refresh(self, params: Json, host_request: HostRequest | None) -> None:
        if self.sole:
            await self.sole.refresh(params, host_request)
        else:
            lists = (route.try_refresh(params if route is self._main else {}, host_request) for route in self.routes)
            await asyncio.gather(*lists)
        self._has_refreshed = True

    async def catalogue(self) -> Catalogue:
        """Merge the upstreams' tools. Among several, none is waited for, so that it cannot hold up the others."""
        current = self._shared.current_lists
        if self in current:
            return current[self]
        parts = [await self.sole.update()] if self.sole else [route.known for route in self.routes]
        if (parts, self._offers_tasks) != self._merged_from:
            self._claim_views(parts)
            tools: dict[str, Json] = {}
            for route, part in zip(self._routes.values(), parts, strict=True):
                for name, tool in route.with_prefix(part).items():
                    if self.route_of(name) is not route:
                        log.warning("The tool %r is left out: its name begins like those of another upstream.", name)
                    elif object_at(tool, "execution").get("taskSupport") == "required" and not self._offers_tasks:
                        log.info("The tool %r is left out: it runs only as a task, and this host has none.", name)
                    else:
                        tools[name] = tool
            self._merged_from = parts, self._offers_tasks
            self._merged = Catalogue(tools, parts[0].other_members if self._main else {}, partial=not self.complete)
        if not self.sole or self.sole.chain.top in current:  # The sole upstream's stand-in is asked for each time.
            current[self] = self._merged
        return self._merged

    def _claim_views(self, parts: list[Catalogue]) -> None:
        """Record all views before any is shown, so that one which two upstreams have gets an alias for each."""
        for route, part in zip(self.routes, parts, strict=True):
            for tool in () if self.sole else part.tools.values():
                for uri in links_in(tool):
                    self.uris.claim(route.name, uri)

    async def before_call(self, call: Call, top: Handler) -> None:
        route = self.route_of(call.name)
        if route is None and not self._has_refreshed:
            # The host has kept its list from an earlier run, and a plugin's own tool may need every upstream's tools.
            await self.refresh({}, None)
        if route is None:
            cause = self.left_out.get(split_name(call.name, self._names)[0])
            if cause and call.name not in (await top.catalogue()).tools:
                raise Refusal(f"The upstream of {call.name[:200]} is left out, so the call did not run. {cause}")
            return
        # A tool that only the layers above list is a plugin's own, and needs no upstream yet.
        if not (self.sole and route.upstream.description.is_live) and (
            call.name in (await self.catalogue()).tools or call.name not in (await top.catalogue()).tools
        ):
            try:
                await route.wait(call)
            except BridgeError as error:
                error.may_have_run = False  # The error is a handshake's or a list's.
                error.message += " The call did not run."
                raise
        is_unlisted = route is self._main and not (self._has_refreshed or self.complete)
        if is_unlisted and call.name not in (await self.catalogue()).tools:
            await self.refresh({}, None)  # The main upstream lacks the tool, so it may be a plugin's own, as above.
        call._judgement.catalogue = self._shared.current_lists.get(self)
        if call._judgement.catalogue is None and (route.upstream.tools.current or not self.sole):
            call._judgement.catalogue = await self.catalogue()

    async def wait_for(self, tools: Collection[str], parent: Call) -> None:
        routes = {route for route in map(self.route_of, tools) if route}
        known = self._merged.tools
        # Across upstreams, one that has died unnoticed would come to light only after another's write.
        ping = len(routes) > 1 and not all(is_read_only(known.get(tool)) for tool in tools)
        await asyncio.gather(*(self._shared.tasks.start(route.wait(parent, ping=ping)) for route in routes))

    async def call(self, call: Call) -> Json:
        route = self.route_of(call.name)
        if route is None:
            raise Refusal.unknown_tool(call.name)
        # If the catalogue was outdated when the call came, a layer that needed it has fetched it since.
        latest = self._merged if self.has_layers else NOT_LISTED
        result = await route.call(call, call._judgement.catalogue or latest)
        return await self.with_own_links(route, call.name, result) if self.tracks_links else result

    def note_answer(self, route: Route, result: Json) -> None:
        """Take note of the URIs that an upstream mentions, if another upstream could have the same ones."""
        offering = self.with_resources()
        if route in offering and len(offering) > 1:
            self.uris.note_answer(route.name, result)

    async def with_own_links(self, route: Route, tool: str | None, result: Json) -> Json:
        """Give the links in a result the URIs under which the host can read them."""
        self.note_answer(route, result)
        if links_in(result):
            result = with_links(result, partial(self.uris.claim_result_link, route.name))
            await self.note_links(route, tool, links_in(result))
        return result
