"""Writes a test's tables. A value that is long, or that TOML would change, is JSON under a key that ends in `_json`."""

import json
from datetime import datetime
from typing import Any

from mcp_footbridge import Json, read_toml, write_json, write_toml

from .model import JSON_SUFFIX

LONGEST_INLINE = 160
_ON_ONE_LINE = {"input_schema"}  # Nobody edits these, and laid out they would bury the tests.


def table_text(values: Json, *header: str, in_array: bool = False) -> str:
    """Return a table under its header, such as `[[tests]]`."""
    return write_toml(dict(_pair(key, value) for key, value in values.items()), *header, in_array=in_array)


def _pair(key: str, value: Any) -> tuple[str, Any]:
    if isinstance(value, datetime) or _stays_toml(value):
        return key, value
    is_laid_out = key not in _ON_ONE_LINE and len(write_json(value)) > LONGEST_INLINE
    return key + JSON_SUFFIX, _printable(write_json(value, indent=1 if is_laid_out else None))


def _stays_toml(value: Any) -> bool:
    if not _fits_toml(value) or (not isinstance(value, str) and len(write_json(value)) > LONGEST_INLINE):
        return False
    return write_json(read_toml(write_toml({"value": value}))["value"]) == write_json(value)  # TOML reads -0 as 0.


def _fits_toml(value: Any, depth: int = 0) -> bool:
    """Tell whether every reader of TOML can take the value. It has no null, large integer or lone surrogate."""
    if isinstance(value, dict | list):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return depth < 10 and len(items) < LONGEST_INLINE and all(_fits_toml(item, depth + 1) for item in items)
    if isinstance(value, str):
        return value.encode(errors="replace").decode() == value
    return -(2**63) <= value < 2**63 if isinstance(value, int) else value is not None


def _printable(text: str) -> str:
    """Escape what would keep a JSON text out of a literal string, where it needs no second level of escapes."""
    visible = "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in text)
    return visible.replace("'''", r"''\u0027")
