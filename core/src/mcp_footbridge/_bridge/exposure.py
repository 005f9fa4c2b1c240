"""Decides which resources, prompts and instructions the host may have.

What is hidden must not come back by another way. So where the layers hide any tool of a named upstream, the host gets
only the resources that its visible tools and their results point to. An `on_expose` hook can allow more, or less.
"""

from collections.abc import Awaitable, Callable

from .._api.plugin import Offer
from .._layers.chain import Chain
from .._protocol.errors import BridgeError
from .route import Route
from .router import Router
from .uris import MAX_URIS, links_in

Judge = Callable[[Offer], Awaitable[bool]]
"""It tells whether the host may have an offer."""


class Exposure:
    """Owns the links that visible tools have given, and asks the shared chain about everything else."""

    def __init__(self, router: Router, chain: Chain) -> None:
        self._router, self._hooks, self._policies = router, chain.hooks["on_expose"], chain.beneath_present
        self._links: dict[tuple[str, str], None] = {}

    async def note_links(self, route: Route, tool: str | None, uris: list[str]) -> None:
        """Take note of the URIs in a result. Without a tool, the host has asked for that result itself."""
        if tool is None or tool in (await self._policies.catalogue()).tools:
            self._links.update({(route.name, self._own(uri)): None for uri in uris})
            while len(self._links) > MAX_URIS:
                del self._links[next(iter(self._links))]

    def _own(self, uri: str) -> str:
        """Return a URI of the host's as its upstream has it."""
        resolved = self._router.uris.resolve(uri)
        return resolved[1] if resolved else uri

    async def judge_for(self, route: Route) -> Judge:
        """Return the judge of what one upstream offers, as the layers are now."""
        is_narrowed, views = await self._look_at_tools(route)

        async def allows(offer: Offer) -> bool:
            verdicts = {await hook(offer=offer) for hook in self._hooks}
            if "hide" in verdicts:
                return False
            if "linked" in verdicts or (is_narrowed and "show" not in verdicts):
                is_linked = offer.name in views or (route.name, offer.name) in self._links
                return is_linked and offer.kind == "resource"
            return True

        return allows

    async def is_narrowed(self, route: Route) -> bool:
        return (await self._look_at_tools(route))[0]

    async def _look_at_tools(self, route: Route) -> tuple[bool, set[str]]:
        """Tell whether the layers hide any of a named upstream's tools, and which URIs the visible ones point to."""
        if not (self._hooks or (route.name and self._policies is not self._router)):
            return False, set()
        if not (route.has_tools or self._router.sole):
            await route.try_refresh()
        try:
            offered = {name for name in (await self._router.catalogue()).tools if self._router.route_of(name) is route}
            visible = (await self._policies.catalogue()).tools
        except BridgeError:  # A server need not have tools.
            return bool(route.name), set()
        hides_some = not route.has_tools or bool(offered - visible.keys())
        return bool(route.name) and hides_some, {
            self._own(uri) for name in offered & visible.keys() for uri in links_in(visible[name])
        }
