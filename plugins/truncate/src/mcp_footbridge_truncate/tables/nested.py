"""Shortens the objects that a single record refers to, such as an issue's author. Its own fields all stay."""

from typing import Any

from mcp_footbridge import raise_if_cancelled

from .cells import path_to
from .columns import FEW_FIELDS, has_id, is_link
from .records import DEEPEST


def trim_nested(value: Any, trimmed: dict[str, None], path: str = "", depth: int = 0, owner: str | None = None) -> Any:
    """Return a copy in which the records within a record lack their links and empty fields.

    A record is an object with an id. The outermost paths at which something was left out become keys of `trimmed`.
    `owner` is that path, once the value lies within a record.
    """
    raise_if_cancelled()
    if depth > DEEPEST or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [trim_nested(item, trimmed, f"{path}[]", depth + 1, owner) for item in value]
    is_record = has_id(value)
    if owner and is_record and len(value) > FEW_FIELDS:
        has_many_links = sum(map(is_link, value.values())) > 1  # A single link may be the point, as for a download.
        kept = {
            key: item
            for key, item in value.items()
            if item not in (None, "", [], {}) and not (has_many_links and is_link(item))
        }
        if len(kept) < len(value):
            trimmed[owner] = None
        value = kept
    members = {}
    for key, item in value.items():
        inner = path_to(path, key)
        members[key] = trim_nested(item, trimmed, inner, depth + 1, owner or (inner if is_record else None))
    return members
