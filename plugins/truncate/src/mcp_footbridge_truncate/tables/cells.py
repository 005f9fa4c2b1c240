"""Spells values and keys so that none can be taken for another, or for the end of a cell or a row."""

import re
from typing import Any

from mcp_footbridge import write_json

SEPARATOR = "|"
CUT = "…"
MISSING: Any = object()
"""This stands for a field that a record lacks. Its cell is empty."""

# JSON leaves these as they are, but they end a cell, end a line, or change the order in which a line is shown.
_UNSAFE = re.compile("[|\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_LOOKS_LIKE_JSON = re.compile(r'["\[{]|(null|true|false|[-+]?[0-9.]+([eE][-+]?[0-9]+)?)\Z')
_IDENTIFIER = re.compile("[A-Za-z_][A-Za-z0-9_]*")


def literal(value: Any, limit: int | None = None) -> str:
    """Return the value as JSON on one line. A text, a list or an object is cut at the limit, and marked."""
    if isinstance(value, str) and limit and len(value) > limit:
        return literal(value[:limit]) + CUT
    text = _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", write_json(value, compact=True))
    return text[:limit] + CUT if isinstance(value, dict | list) and limit and len(text) > limit else text


def cell(value: Any, limit: int | None = None) -> str:
    """Return a value's cell. It is the `literal`, except that a text needs no quotes where it is unmistakable."""
    if value is MISSING:
        return ""
    if type(value) is int:
        return str(value)
    if isinstance(value, str) and value and len(value) <= (limit or len(value)):
        is_plain = value.isprintable() and value == value.strip() and SEPARATOR not in value
        if is_plain and not value.endswith(CUT) and not _LOOKS_LIKE_JSON.match(value):
            return value
    return literal(value, limit)


def path_to(parent: str, key: str | int) -> str:
    """Return the JMESPath of a member or an item."""
    if isinstance(key, int):
        return f"{parent}[{key}]"
    name = key if _IDENTIFIER.fullmatch(key) else literal(key)
    return f"{parent}.{name}" if parent else name
