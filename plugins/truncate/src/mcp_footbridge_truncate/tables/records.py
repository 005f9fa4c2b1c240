"""Finds the lists of records in a JSON value."""

from collections.abc import Callable
from typing import Any

from mcp_footbridge import raise_if_cancelled

from .cells import path_to

DEEPEST = 8
MOST_FIELDS = 200
SPARSEST = 10
"""Objects are not alike if each has, on average, less than this part of the keys that they have between them."""
FEW = 8
"""Up to this many objects, which each hold this many records on average, are only the wrappers of those records."""


def keys_of(objects: list[dict[Any, Any]]) -> list[Any]:
    """Return the keys that the objects have between them, in the order in which they first occur."""
    return list(dict.fromkeys(key for each in objects for key in each))


def are_alike(objects: list[dict[Any, Any]]) -> bool:
    """Tell whether the objects share enough keys to be the rows of one table."""
    count = len(keys_of(objects))
    return 0 < count <= MOST_FIELDS and count * len(objects) <= SPARSEST * sum(map(len, objects))


def as_records(value: Any) -> list[dict[Any, Any]] | None:
    """Return the rows of a list of like objects, or of flat lists, whose keys are then their positions."""
    if not isinstance(value, list) or len(value) < 2:
        return None
    if all(isinstance(row, list) and not any(isinstance(item, dict | list) for item in row) for row in value):
        value = [dict(enumerate(row)) for row in value]
    return value if all(isinstance(row, dict) for row in value) and are_alike(value) else None


def replace_records(value: Any, replace: Callable[[str, Any], Any], path: str = "", depth: int = 0) -> Any:
    """Return a copy of the value in which each list of records is what `replace` makes of its path and the list."""
    raise_if_cancelled()
    if depth > DEEPEST or not isinstance(value, dict | list):
        return value
    if isinstance(value, dict):
        return {key: replace_records(item, replace, path_to(path, key), depth + 1) for key, item in value.items()}
    records = as_records(value)
    if records and not _are_wrappers(records):
        return replace(path, value)
    if len(value) > FEW:
        return value
    return [replace_records(item, replace, path_to(path, index), depth + 1) for index, item in enumerate(value)]


def _are_wrappers(records: list[dict[Any, Any]]) -> bool:
    """Tell whether the objects only hold the records that matter, as the results of several SQL statements do."""
    if len(records) > FEW:
        return False
    return sum(len(as_records(item) or ()) for record in records for item in record.values()) >= FEW * len(records)
