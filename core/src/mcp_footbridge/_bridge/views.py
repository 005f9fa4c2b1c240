"""Lets the views of MCP Apps call their tools behind an upstream's name.

A view is an HTML page that has its server's plain tool names built in, and a host passes its call on only if the list
has that name. So each visible tool that a view may call gets its plain name as an alias, which no model is shown.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from .._api.apps import is_for_model, shows_views, visibility
from .._api.catalogue import short_name
from .._protocol.messages import Json
from .._support import log
from .route import Route
from .router import Router
from .uris import links_in


class ViewTools:
    """Owns the aliases, as they were at the host's latest list. A call to one is judged under the full name."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._full_names: dict[str, str] = {}
        self._warnings: set[str] = set()
        self.has_listed = False

    def full_name(self, name: str) -> str:
        return self._full_names.get(name, name)

    def update(self, offered: Mapping[str, Json], visible: Mapping[str, Json], capabilities: Json) -> None:
        """Work the aliases out from the upstreams' tools, and from those that the layers leave visible."""
        owners: dict[str, list[str]] = defaultdict(list)
        problems = []
        for route, name in self._callable_by_views(offered, visible):
            if route.name:  # A hidden tool counts too, or its view would reach another upstream's.
                owners[name.removeprefix(route.prefix)].append(name)
            if name not in visible and not is_for_model(offered[name]):
                problems.append(f"The settings hide {name}, which a view may need. If it does, allow that tool too.")
        self._full_names, self.has_listed = {}, True
        for plain, names in owners.items():
            is_taken = plain in offered or plain in visible or self._router.is_prefixed(plain)
            if len(names) > 1 or is_taken:
                problems.append(
                    f"A view cannot call {names[0]}, because another tool is named {plain} too. "
                    "If the view needs it, give that server an entry of its own in the host."
                )
            elif names[0] in visible:
                self._full_names[plain] = names[0]
        for problem in problems:
            if shows_views(capabilities) and problem not in self._warnings:
                self._warnings.add(problem)
                log.warning("%s", problem)

    def aliases(self, listed: Mapping[str, Json], capabilities: Json) -> list[Json]:
        """Return the aliases' definitions. A host without MCP Apps gets none, as it would show them to the model."""
        if not shows_views(capabilities):
            return []
        unlisted = {"inputSchema": {"type": "object"}}  # A plugin such as the search may stand in front of the tool.
        tools = {plain: listed.get(short_name(name), unlisted) for plain, name in self._full_names.items()}
        return [
            {**tool, "name": plain, "_meta": {"ui": {"visibility": ["app"]}}}
            for plain, tool in tools.items()
            if plain not in listed and short_name(plain) == plain
        ]

    def _callable_by_views(
        self, offered: Mapping[str, Json], visible: Mapping[str, Json]
    ) -> Iterator[tuple[Route, str]]:
        """Yield the tools that a view may call, of each upstream that has a visible tool with a view."""
        with_views = {self._router.route_of(name) for name in offered if name in visible and links_in(visible[name])}
        for name, tool in offered.items() if with_views else ():
            route = self._router.route_of(name)
            if route and route in with_views and "app" in visibility(tool):
                yield route, name
