"""Chooses the columns of a table. Each has a JMESPath as its name, so the model can select by what it reads."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mcp_footbridge import raise_if_cancelled, write_json

from .cells import MISSING, cell, path_to
from .records import are_alike, keys_of

NAME_KEYS = ("login", "username", "name", "fullname", "displayname", "title", "label", "slug", "key", "email")
ID_KEYS = ("id", "number", "uuid", "sha", "key")
DEEPEST = 3
FEW_FIELDS = 4
SHORT_CELL = 60
CATEGORY = 10
"""A field sorts objects into kinds, as a status does, if there are this many of them for each of its values."""
_LINK = re.compile(r"https?://([^/\s]+)\S*")


@dataclass
class Column:
    """The values at one path, one for each row."""

    path: str
    values: list[Any]

    @cached_property
    def cells(self) -> list[str]:
        raise_if_cancelled()
        return [cell(value) for value in self.values]


@dataclass
class Columns:
    """What a table shows of its records, and what it leaves out."""

    varying: list[Column] = field(default_factory=list)
    constant: list[Column] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    """The paths of the links that are left out."""
    abridged: list[str] = field(default_factory=list)
    """The paths of the objects of which only some fields are shown."""


def choose_columns(records: list[dict[Any, Any]], asked_for: str = "") -> Columns:
    """Return the columns of the records. A link stays if its name is in the expression `asked_for`."""
    chosen = Columns()
    # Where the rows have no id, their first link may be all that identifies them.
    needs_link = not has_id(keys_of(records))
    asked_words = set(re.findall(r"\w+", asked_for))
    by_cells: dict[tuple[str, ...], Column] = {}
    for column in _members("", records, chosen.abridged, depth=0):
        is_constant = len(set(column.cells)) == 1
        if _holds_own_links(column) and column.path not in asked_words:
            if is_constant or not needs_link:
                chosen.links.append(column.path)
                continue
            needs_link = False
        if is_constant:
            chosen.constant.append(column)
        elif (twin := by_cells.setdefault(tuple(column.cells), column)) is not column:
            twin.path += "=" + column.path
    chosen.varying = list(by_cells.values())
    return chosen


def has_id(keys: Iterable[str | int]) -> bool:
    return any(_plain(key) in ID_KEYS for key in keys)


def is_link(value: Any) -> bool:
    return isinstance(value, str) and bool(_LINK.fullmatch(value))


def _members(path: str, holders: list[Any], abridged: list[str], depth: int) -> list[Column]:
    """Return the columns for all fields of some objects."""
    objects = [holder for holder in holders if isinstance(holder, dict)]
    keys, size = keys_of(objects), _size(objects)
    columns = []
    for key in keys:
        raise_if_cancelled()
        column = _member(path, holders, key)
        present = [value for value in column.values if value is not None and value is not MISSING]
        if depth < DEEPEST and _are_objects(present):
            # An object is the record itself if little else stands beside it, as with the edges and nodes of GraphQL.
            is_record = len(keys) <= FEW_FIELDS and _size(present) > size / 2 and _all_differ(present)
            shown = [] if is_record else _identifying_keys(present)
            if shown:
                shown += _telling_keys(present, shown, all_short=not has_id(keys_of(present)))
                columns += [_member(column.path, column.values, each) for each in shown]
                abridged += [column.path] if len(shown) < len(keys_of(present)) else []
            else:
                columns += _members(column.path, column.values, abridged, depth + 1)
        elif all(isinstance(value, list) for value in present) and _are_objects(_items(present)):
            columns.append(_list_column(column, _items(present), abridged, is_main=_size(present) > size / 2))
        else:
            columns.append(column)
    return columns


def _member(path: str, holders: list[Any], key: str | int) -> Column:
    """Return the column of one field. Where the object itself is null or missing, so is its field."""
    values = [holder.get(key, MISSING) if isinstance(holder, dict) else holder for holder in holders]
    return Column(path_to(path, key), values)


def _list_column(column: Column, items: list[dict[str, Any]], abridged: list[str], *, is_main: bool) -> Column:
    """Show lists of objects by their names. If they are most of the record, show each plain field that varies too."""
    keys = keys_of(items)
    shown = _identifying_keys(items)
    if not shown:
        return column
    shown += _varying_fields(items, shown) if is_main else _telling_keys(items, shown, all_short=False)
    abridged += [column.path + "[]"] if len(shown) < len(keys) else []
    names = ",".join(path_to("", key) for key in shown)

    def abridge(item: dict[str, Any]) -> Any:
        return item[shown[0]] if len(shown) == 1 else [item.get(key) for key in shown]

    values = [list(map(abridge, value)) if isinstance(value, list) else value for value in column.values]
    return Column(f"{column.path}[].{names}" if len(shown) == 1 else f"{column.path}[].[{names}]", values)


def _varying_fields(objects: list[dict[str, Any]], shown: list[str]) -> dict[str, Column]:
    """Return by key the plain fields that differ among the objects, except links and those that are `shown`."""
    fields = {key: _member("", objects, key) for key in keys_of(objects) if key not in shown}
    return {
        key: each
        for key, each in fields.items()
        if _is_flat(each) and len(set(each.cells)) > 1 and not _holds_own_links(each)
    }


def _telling_keys(objects: list[dict[str, Any]], shown: list[str], *, all_short: bool) -> list[str]:
    """Return the short fields that a name cannot stand for, such as a tag's value, an amount or a check's status."""
    names = [tuple(each[key] for key in shown) for each in objects]
    count = len(set(names))

    def is_telling(cells: list[str]) -> bool:
        differs_under_one_name = len(set(zip(names, cells, strict=True))) > count
        return all_short or differs_under_one_name or len(set(cells)) * CATEGORY <= count

    fields = _varying_fields(objects, shown)
    return [key for key, each in fields.items() if max(map(len, each.cells)) <= SHORT_CELL and is_telling(each.cells)]


def _identifying_keys(objects: list[dict[str, Any]]) -> list[str]:
    """Return the key of the objects' name, with that of their id if two share a name. Without a name, the id serves."""
    name, number = _first_key(objects, NAME_KEYS), _first_key(objects, ID_KEYS)
    if name is None:
        return [number] if number and len(keys_of(objects)) > FEW_FIELDS else []
    if number and len({each[name] for each in objects}) < len({(each[name], each[number]) for each in objects}):
        return [name, number]
    return [name]


def _first_key(objects: list[dict[str, Any]], wanted: tuple[str, ...]) -> str | None:
    """Return the first of the wanted keys under which every object has a text or a number."""
    spellings = {_plain(key): key for key in objects[0]}
    for key in (spellings[name] for name in wanted if name in spellings):
        if all(isinstance(each.get(key), str | int) and each[key] != "" for each in objects):
            return key
    return None


def _holds_own_links(column: Column) -> bool:
    """Tell whether a column has only links into one site. Links to several sites are the records' data."""
    hosts = set()
    for value in column.values:
        if value not in (None, "", MISSING):
            found = _LINK.fullmatch(value) if isinstance(value, str) else None
            if found is None:
                return False
            hosts.add(found[1])
    return len(hosts) == 1


def _are_objects(values: list[Any]) -> bool:
    return all(isinstance(value, dict) for value in values) and are_alike(values)


def _is_flat(column: Column) -> bool:
    return not any(isinstance(value, dict | list) for value in column.values)


def _all_differ(values: list[Any]) -> bool:
    return len(set(map(write_json, values))) == len(values)


def _items(lists: list[list[Any]]) -> list[Any]:
    return [item for each in lists for item in each]


def _plain(key: str | int) -> str:
    return str(key).lower().replace("_", "")


def _size(values: list[Any]) -> int:
    return len(write_json(values, compact=True))
