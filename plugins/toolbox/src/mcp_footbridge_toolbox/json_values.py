"""Reads JSON that came from a server, in which any member may have the wrong type."""

from typing import Any

from mcp_footbridge import Json


def object_at(value: Any, key: str) -> Json:
    """Return `value[key]` if it is an object, and otherwise an empty object."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def list_at(value: Any, key: str) -> list[Any]:
    """Return `value[key]` if it is a list, and otherwise an empty list."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, list) else []
