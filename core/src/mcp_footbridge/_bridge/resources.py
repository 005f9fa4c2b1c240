"""Finds the one upstream that a URI of the host's is meant for, or refuses the request."""

import asyncio

from .._api.plugin import Offer
from .._protocol.errors import INVALID_PARAMS, RESOURCE_NOT_FOUND, BridgeError
from .._protocol.messages import Json
from .exposure import Exposure
from .route import Route
from .router import Router

URI_MEMBERS = {"resources/list": "uri", "resources/templates/list": "uriTemplate"}


class ResourceFinder:
    """Decides whose resource a URI is. It goes by what the upstreams list, link to and mention, and never guesses."""

    def __init__(self, router: Router, exposure: Exposure) -> None:
        self._router, self._exposure, self._owners = router, exposure, router.uris
        self._host_has_listed = False

    async def lists(self, method: str) -> list[list[Json]]:
        """Return each upstream's resources or templates for the host's list."""
        self._host_has_listed = True
        return [lists[method] for lists in await asyncio.gather(*map(self._survey, self._router.routes))]

    async def _survey(self, route: Route) -> dict[str, list[Json]]:
        """Fetch an upstream's resources and templates, and record them as its own."""
        was_absent, changes = route.upstream.driver.state.is_absent, self._owners.answer_counts[route.name]
        lists = dict(
            zip(URI_MEMBERS, await asyncio.gather(*map(route.upstream.description.items, URI_MEMBERS)), strict=True)
        )
        for method, member in URI_MEMBERS.items():
            claim = self._owners.claim if member == "uri" else self._owners.claim_template
            for item in lists[method]:
                if isinstance(item, dict) and isinstance(item.get(member), str):
                    claim(route.name, item[member])
        if not was_absent:
            self._owners.surveyed_at[route.name] = changes
        return lists

    async def for_host(self, route: Route, uri: str) -> str:
        """Return the URI under which the host gets a resource. Another upstream's hidden one leaves no trace in it."""
        holders = self._owners.holders(uri) - {route.name}
        others = [other for other in self._router.with_resources() if other.name in holders]
        is_shared = bool(await self.showing(others, uri))
        return self._owners.alias(route.name, uri) if is_shared or self._owners.resolve(uri) else uri

    async def showing(self, routes: list[Route], uri: str) -> list[Route]:
        """Return those of the upstreams from which the host may have the URI."""
        return [
            route
            for route in routes
            if await (await self._exposure.judge_for(route))(Offer(kind="resource", name=uri, upstream=route.name))
        ]

    async def find(self, uri: str, among: list[Route] | None = None) -> tuple[Route, str]:
        """Return the upstream that has the resource, and its own form of the URI. Raises `BridgeError`."""
        name, own = self._owners.resolve(uri) or (None, uri)
        routes = self._router.routes if among is None else among
        if name is not None:
            candidates = [route for route in routes if route.name == name]
        else:
            candidates = (
                routes if len(routes) < 2 else [route for route in await self._candidates(uri) if route in routes]
            )
        showing = await self.showing(candidates, own)
        if not showing:
            raise BridgeError("Resource not found", code=RESOURCE_NOT_FOUND, data={"uri": uri})
        # A hidden resource is never named. It counts only if the model may have its URI from that upstream's text.
        hidden = {route.name for route in candidates if route not in showing}
        if len(showing) > 1 or hidden & self._owners.mentioners(own):
            raise _ambiguous(uri, showing, [self._owners.alias(route.name, uri) for route in showing])
        return showing[0], own

    async def _candidates(self, uri: str) -> list[Route]:
        """Return the upstreams that may be meant by a URI that is no alias."""
        routes, owners = self._router.routes, self._owners
        if not owners.holders(uri):  # It may be a view, and the host may never have listed the tools.
            await asyncio.gather(*(route.try_refresh() for route in routes if not route.has_tools))
            await self._router.catalogue()
        if uri in owners.views:
            return [route for route in routes if route.name == owners.views[uri]]
        offering, holders = self._router.with_resources(), owners.holders(uri)
        if len(offering) == 1 and not holders:
            return offering
        # An upstream may have made the resource in any answer since its list was fetched.
        outdated = [route for route in offering if not holders or owners.is_outdated(route.name)]
        await asyncio.gather(*(self._survey(route) for route in outdated if {route.name} != holders))
        offering, holders, mentioners = self._router.with_resources(), owners.holders(uri), owners.mentioners(uri)
        # An upstream need not list all that it serves, so a URI in its text may be its own.
        found = [route for route in offering if route.name in holders | mentioners]
        if found and not (self._host_has_listed or mentioners):  # The host has the URI from before this process.
            found += [route for route in offering if route not in found and _is_unheard(route)]
        main = [route for route in routes if not route.name]
        return found or [route for route in routes if route.name in holders] or offering or main


def _is_unheard(route: Route) -> bool:
    description = route.upstream.description
    return description.driver.state.is_absent and "resources/list" not in description.snapshots.stored


def _ambiguous(uri: str, routes: list[Route], uris: list[str]) -> BridgeError:
    choices = " or ".join(
        f"{one} for {route.name or 'the main upstream'}" for route, one in zip(routes, uris, strict=True)
    )
    message = f"The bridge cannot tell which upstream's resource {uri} is, so nothing was sent. Use {choices}."
    return BridgeError(message, code=INVALID_PARAMS, data={"uri": uri, "uris": uris})
