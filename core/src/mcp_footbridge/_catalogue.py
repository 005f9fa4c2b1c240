"""A list of tools, whole."""

from __future__ import annotations

import difflib
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from ._errors import UpstreamError
from ._json import Json, dumps, table, too_large, without
from ._settings import Source

log = logging.getLogger("mcp_footbridge")

MAX_PAGES = 1000


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Never changed, so a layer knows by identity alone whether what lies beneath it is still the same."""

    tools: dict[str, Json]
    rest: Json = field(default_factory=dict)
    """The other members of the `tools/list` result."""
    partial: bool = False
    """Whether an upstream is late, so that no layer has judged its tools."""
    composed: frozenset[str] = frozenset()
    """The tools that plugins of the stage compose have added."""


def is_tool(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("name"), str)


def matches(name: str, globs: Iterable[str]) -> bool:
    """Whether a tool's name fits any of the globs. Case counts, on every system."""
    return any(name == glob or fnmatchcase(name, glob) for glob in globs)


def unmatched(globs: Mapping[str, Source], names: Collection[str]) -> list[str]:
    """A sentence for each glob that fits none of the names, with the nearest. An empty catalogue proves nothing."""
    return [
        f"{source}: {glob!r} matches no tool. The nearest is {difflib.get_close_matches(glob, names, 1, 0)[0]!r}."
        for glob, source in globs.items()
        if names and glob not in names and not any(fnmatchcase(name, glob) for name in names)
    ]


def is_read_only(tool: Json | None) -> bool:
    """Whether a tool is annotated read-only. Any other counts as a write."""
    return table(tool, "annotations").get("readOnlyHint") is True


def by_name(tools: Iterable[Json]) -> dict[str, Json]:
    """Hosts reject a whole list over one duplicate."""
    named: dict[str, Json] = {}
    for tool in tools:
        if named.setdefault(tool["name"], tool) != tool:
            log.warning("Two tools are named %r. The first is kept.", tool["name"])
    return named


async def gather_pages(fetch: Callable[[Json], Awaitable[Json]], params: Json, max_bytes: int) -> Catalogue:
    page = await fetch(params)
    rest = without(page, "tools", "nextCursor")
    tools: list[Any] = []
    cursors: set[str] = set()
    size = 0
    while True:
        if not isinstance(page.get("tools"), list):
            raise UpstreamError("The upstream's answer to tools/list has no list of tools.", "invalid")
        tools += page["tools"]
        if (cursor := page.get("nextCursor")) is None or (cursor == "" and repr(cursor) in cursors):
            break
        if repr(cursor) in cursors or len(cursors) + 1 == MAX_PAGES:
            why = "a cursor came twice" if repr(cursor) in cursors else f"there are more than {MAX_PAGES:,}"
            raise UpstreamError(f"The pages of the upstream's tool list never end: {why}.", "invalid")
        if (size := size + len(dumps(page))) > max_bytes:
            raise UpstreamError(f"The upstream's tool list is refused: {too_large(max_bytes)}.", "invalid")
        cursors.add(repr(cursor))
        page = await fetch({**params, "cursor": cursor})
    if not all(map(is_tool, tools)):
        log.warning("The upstream lists a tool without a name, which is left out.")
    return Catalogue(by_name(filter(is_tool, tools)), rest)
