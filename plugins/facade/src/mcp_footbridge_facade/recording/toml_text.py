"""Spells a key with any JSON value as TOML that reads back the same."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import tomlkit

from mcp_footbridge import Json, read_toml, write_json

from .model import JSON_SUFFIX

LONGEST_INLINE = 160
_ON_ONE_LINE = {"input_schema"}  # Nobody edits these, and laid out they would bury the tests.


def table_text(header: str, values: Json) -> str:
    """Return a table under its header, such as `[[tests]]`."""
    return "\n".join([header, *(_pair(key, value) for key, value in values.items()), ""])


def key_text(key: str) -> str:
    """Return a key, in quotes if it needs them."""
    return tomlkit.key(key).as_string()


def _pair(key: str, value: Any) -> str:
    if isinstance(value, datetime):
        return f"{key} = {value.isoformat().replace('+00:00', 'Z')}"
    if _fits_toml(value):
        for spelling in _spellings(value):
            with suppress(ValueError):
                if write_json(read_toml(f"value = {spelling}")["value"]) == write_json(value):
                    return f"{key} = {spelling}"
    return f"{key}{JSON_SUFFIX} = {_json_string(value, may_wrap=key not in _ON_ONE_LINE)}"


def _fits_toml(value: Any, depth: int = 0) -> bool:
    """Tell whether every reader of TOML can take the value. It has no null, large integer or lone surrogate."""
    if isinstance(value, dict | list):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return depth < 10 and len(items) < LONGEST_INLINE and all(_fits_toml(item, depth + 1) for item in items)
    if isinstance(value, str):
        return value.encode(errors="replace").decode() == value
    return -(2**63) <= value < 2**63 if isinstance(value, int) else value is not None


def _spellings(value: Any) -> Iterator[str]:
    """Yield the ways to write a value, the most readable first."""
    if not isinstance(value, str):
        inline = _inline(value)
        if len(inline) <= LONGEST_INLINE:
            yield inline
        return
    if value.replace("\n", "").replace("\t", "").isprintable():
        if "\n" in value:
            yield f"'''\n{value}'''"
        elif '"' in value or "\\" in value:
            yield f"'{value}'"
            yield f"'''{value}'''"
    yield json.dumps(value, ensure_ascii=not value.replace("\n", "").replace("\r", "").isprintable())


def _inline(value: Any) -> str:
    """Return a value on one line. tomlkit would leave out the space after a table's commas."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key_text(key)} = {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return str(tomlkit.item(value).as_string())


def _json_string(value: Any, *, may_wrap: bool) -> str:
    """Return the value's JSON in a literal string, where it needs no second level of escapes."""
    text = _printable(write_json(value))
    if may_wrap and len(text) > LONGEST_INLINE:
        text = "\n" + _printable(write_json(value, indent=1))
    elif "'" not in text:
        return f"'{text}'"
    return "'''" + text.replace("'''", r"''\u0027") + "'''"


def _printable(text: str) -> str:
    """Escape the characters of a JSON text that a person could not see."""
    return "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in text)
