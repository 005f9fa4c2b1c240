"""Judges whether a first page that announces no next one is the whole result.

An API that pages by its Link header sends none with a short result. One that pages in another way never sends any, and
its first page must not be taken for all. Only the page and the tool's arguments can tell the two apart.

A page may not be the last if it has a field that could be a cursor or a larger total, or is as long as an argument such
as `limit`, or if the tool has an argument that could select a page.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mcp_footbridge import Json, subschemas

_SIZE = re.compile(r"limit|perpage|pagesize|pagelen|size|max(results|items|count)?|count|top|first")
_POSITION = re.compile(r"offset|skip|start(at|index|ingafter)?|after|marker|.*cursor|(page|next|continuation).*token")
_PAGE_NUMBER = re.compile(r"(current)?page(number|num|no|nr|index)?|pg?")
_VERDICTS = ("ok", "success")
_MAX_DEPTH = 3


def item_count(page: Any) -> int:
    """Return the number of items in a list, or in a table's longest list. Without a list, its tables are searched."""
    if not isinstance(page, dict):
        return len(page) if isinstance(page, list) else 0
    lists = [value for value in page.values() if isinstance(value, list)]
    return max(map(item_count, lists or page.values()), default=0)


def may_point_further(page: Any) -> bool:
    """Tell whether a page has anything beside its items that could be a cursor, or a total that is not yet reached."""
    if not isinstance(page, dict):
        return False
    count = item_count(page)
    for key, value in page.items():
        if isinstance(value, list):
            is_harmless = len(value) in (0, count) and "link" not in key.lower()
        else:
            is_harmless = not value or key in _VERDICTS or (value == count and _counts_items(key))
        if not is_harmless:
            return True
    return False


def _counts_items(key: str) -> bool:
    return bool(re.search("(?i)total|count", key)) and "page" not in key.lower()


def seems_whole(page: Any, arguments: Json, tool: Json) -> bool:
    """Tell whether a REST answer without a Link header or a total shows no sign of further pages."""
    if may_point_further(page):
        return False
    schema, count = tool.get("inputSchema"), item_count(page)
    known = list(_arguments(arguments, schema, schema))
    sizes = [argument for argument in known if _SIZE.fullmatch(argument.name)]
    if any(count >= size for size in _numbers(argument.value for argument in sizes)):
        return False
    # A short page proves nothing where there is an offset or a cursor, as a server may cap the size that is asked for.
    if any(_POSITION.fullmatch(argument.name) for argument in known):
        return False
    if not any(argument.may_be_page_number for argument in known if argument not in sizes):
        return True
    has_total = isinstance(page, dict) and any("total" in key.lower() and page[key] == count for key in page)
    # No server caps a page below its own default size.
    return has_total or any(count < size for size in _numbers(argument.field.get("default") for argument in sizes))


class _Argument(NamedTuple):
    name: str
    """The lower-case letters of its name."""
    value: Any
    """What the step gives it, or else its default."""
    field: Json
    """Its schema."""

    @property
    def may_be_page_number(self) -> bool:
        """Under any name, an integer may be one unless it is set to something other than a first page's."""
        is_integer = "integer" in str(self.field.get("type"))
        return bool(_PAGE_NUMBER.fullmatch(self.name)) or (is_integer and self.value in (None, 0, 1))


def _numbers(values: Iterable[Any]) -> list[int]:
    return [int(str(value)) for value in values if str(value).isdecimal()]


def _arguments(given: Any, schema: Any, root: Any, depth: int = 1) -> Iterator[_Argument]:
    """Yield each argument that is given or declared, also within the body."""
    given = given if isinstance(given, dict) else {}
    fields: Json = dict.fromkeys(given)
    for part in subschemas(schema, root):
        if isinstance(part.get("properties"), dict):
            fields.update(part["properties"])
    for name, field in fields.items():
        if depth < _MAX_DEPTH:
            yield from _arguments(given.get(name), field, root, depth + 1)
        field = field if isinstance(field, dict) else {}
        yield _Argument(re.sub("[^a-z]", "", name.lower()), given.get(name, field.get("default")), field)
