"""Reads the values of a document leniently, since none of them can be trusted to have the right type."""

from typing import Any

from mcp_footbridge import Json


def as_dict(value: Any) -> Json:
    """Return the value if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Return the value if it is a list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def as_string(value: Any) -> str:
    """Return a string or an integer as text that can be encoded, and anything else as an empty string.

    YAML reads a name such as 404 as a number, and JSON can hold half of a surrogate pair.
    """
    return str(value).encode(errors="replace").decode() if type(value) in (str, int) else ""


def shorten(text: str, length: int) -> str:
    """Cut the text to at most `length` characters, with an ellipsis where it was cut."""
    text = text.strip()
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"
