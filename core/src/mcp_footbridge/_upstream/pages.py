"""Gathers the pages of an upstream's list."""

from collections.abc import Awaitable, Callable
from typing import Any

from .._api.catalogue import Catalogue, by_name, is_tool
from .._protocol.errors import UpstreamError
from .._protocol.messages import Json, dumps, too_large, without
from .._support import log

MAX_PAGES = 1000


async def gather_pages(fetch: Callable[[Json], Awaitable[Json]], params: Json, key: str, max_bytes: int) -> Json:
    """Follow a list's cursors to the last page, and return it as one page. `key` is the member with its items."""
    first = page = await fetch(params)
    items: list[Any] = []
    cursors: list[Any] = []
    size = 0
    while True:
        on_page = items_of(page, key)
        if on_page is None:
            raise UpstreamError(f"The upstream's answer has no list of {key}.", "invalid")
        items += on_page
        cursor = page.get("nextCursor")
        if cursor is None or (cursor == "" and cursor in cursors):
            break
        if cursor in cursors or len(cursors) + 1 == MAX_PAGES:
            why = "a cursor came twice" if cursor in cursors else f"there are more than {MAX_PAGES:,}"
            raise UpstreamError(f"The pages of the upstream's list of {key} never end: {why}.", "invalid")
        size += len(dumps(page))
        if size > max_bytes:
            raise UpstreamError(f"The upstream's list of {key} is refused: {too_large(max_bytes)}.", "invalid")
        cursors.append(cursor)
        page = await fetch({**params, "cursor": cursor})
    if key == "tasks":  # They alone have no names.
        return {key: items}
    if not all(map(is_tool, items)):
        log.warning("One of the upstream's %s has no name, and is left out.", key)
    return {**without(first, "nextCursor"), key: list(filter(is_tool, items))}


def items_of(page: Json, key: str) -> list[Any] | None:
    """Return the items of a page, or None if it is no list.

    Some servers write an empty list as null, or leave it out. Only the tools must not be left out.
    """
    items = page.get(key)
    if items is None and (key in page or key != "tools"):
        return []
    return items if isinstance(items, list) else None


def catalogue_of(result: Json) -> Catalogue:
    return Catalogue(by_name(result["tools"]), without(result, "tools"))
