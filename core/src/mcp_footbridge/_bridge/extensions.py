"""Knows which extensions the upstreams declare, and which upstream gets the methods that the bridge does not know."""

import asyncio
from collections.abc import Mapping

from .._protocol.eras import KNOWN_EXTENSIONS
from .._protocol.messages import Json, object_at
from .exposure import Exposure
from .route import Route
from .router import Router

_PROTOCOL_AREAS = ("logging", "ping", "progress", "roots", "server", "subscriptions", "tasks")


def extensions_in(greeting: Json) -> Json:
    return object_at(object_at(greeting, "capabilities"), "extensions")


class Extensions:
    """Owns each upstream's latest greeting, since one that is absent for a while keeps its extensions."""

    def __init__(self, router: Router, exposure: Exposure) -> None:
        self._router, self._exposure = router, exposure
        self._greetings: dict[str, Json] = {}

    def declared_by(self, route: Route) -> Json:
        if route.upstream.session:
            self._greetings[route.name] = route.upstream.session.greeting
        return extensions_in(self._greetings.get(route.name, {}))

    async def owner_at_handshake(self, greetings: Mapping[str, Json]) -> str:
        """Record the greetings, and name the upstream whose unknown extensions the host is to hear of."""
        self._greetings.update(greetings)
        route = self._candidate()
        if route is None:
            return ""
        try:
            async with asyncio.timeout(route.upstream.description.handshake_seconds_left()):
                return "" if await self._exposure.is_narrowed(route) else route.name
        except TimeoutError:
            return ""

    async def owner_of(self, method: str) -> Route | None:
        """Return the named upstream that gets an unknown method, if there is one."""
        area = method.strip().casefold().removeprefix("notifications/").partition("/")[0]
        route = None if area in _PROTOCOL_AREAS else self._candidate()
        return None if route is None or await self._exposure.is_narrowed(route) else route

    def _candidate(self) -> Route | None:
        """Return the only upstream that declares unknown extensions, unless there is a main upstream."""
        routes = self._router.routes
        declaring = [route for route in routes if self.declared_by(route).keys() - KNOWN_EXTENSIONS]
        return declaring[0] if len(declaring) == 1 and all(route.name for route in routes) else None
