"""Lets the views of MCP Apps call their tools behind an upstream's name.

A view is an HTML page that has its server's plain tool names built in, and a host passes its call on only if the list
has that name. So each visible tool that a view may call gets its plain name as an alias, which no model is shown.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from .._api.apps import is_for_model, shows_views, visibility
from .._api.names import NameTable, short_name
from .._protocol.messages import Json
from .._support import log
from .route import Route
from .router import Router
from .uris import links_in


class ViewTools:
    """Chooses the aliases, and lists them. The host's table of names resolves a call to one."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._problems: list[str] = []
        self._warnings: set[str] = set()

    def find_aliases(self, offered: Mapping[str, Json], visible: Mapping[str, Json]) -> dict[str, str]:
        """Return the alias of each tool that gets one, from the upstreams' tools and those that are left visible."""
        # A view goes by the names that its server has, also those that the upstream's own layers hide.
        own = {name: tool for route in self._router.routes for name, tool in route.own_tools().items()}
        offered = {**own, **offered}
        owners: dict[str, list[str]] = defaultdict(list)
        problems = []
        for route, name in self._callable_by_views(offered, visible):
            if route.name:  # A hidden tool counts too, or its view would reach another upstream's.
                owners[route.plain_name(name)].append(name)
            if name not in visible and not is_for_model(offered[name]):
                problems.append(f"The settings hide {name}, which a view may need. If it does, allow that tool too.")
        aliases = {}
        for plain, names in owners.items():
            is_taken = plain in offered or plain in visible or self._router.is_prefixed(plain)
            if len(names) > 1 or is_taken:
                problems.append(
                    f"A view cannot call {names[0]}, because another tool is named {plain} too. "
                    "If the view needs it, give that server an entry of its own in the host."
                )
            elif names[0] in visible:
                aliases[names[0]] = plain
        self._problems = problems
        return aliases

    def definitions(self, names: NameTable, listed: Mapping[str, Json], capabilities: Json) -> list[Json]:
        """Return the aliases' definitions. A host without MCP Apps gets none, as it would show them to the model."""
        if not shows_views(capabilities):
            return []
        for problem in self._problems:
            if problem not in self._warnings:
                self._warnings.add(problem)
                log.warning("%s", problem)
        unlisted = {"inputSchema": {"type": "object"}}  # A plugin such as the search may stand in front of the tool.
        for_views = {"_meta": {"ui": {"visibility": ["app"]}}}
        return [
            {**(listed.get(row.name) or listed.get(row.shown, unlisted)), "name": alias, **for_views}
            for row in names
            for alias in row.aliases
            if names.find(alias) is row and short_name(alias) == alias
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
