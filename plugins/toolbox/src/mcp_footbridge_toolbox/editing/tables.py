"""Compares and rewrites the tables of upstreams."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from mcp_footbridge import REFERENCE, Json

from ..hosts import table_at

TIME_LIMITS = {"request_timeout": 300, "start_timeout": 60}
"""The bridge's defaults."""
_VARIABLE_LISTS = ("public", "in_command")


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of nested tables and lists, with each text that is not a key changed."""
    if isinstance(value, dict):
        return {key: map_texts(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [map_texts(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def address_of(table: Json) -> list[str]:
    return list(table.get("command") or [table.get("url", "")])


def renamed_variables(table: Json, names: Mapping[str, str]) -> Json:
    """Return a copy of a table that refers to variables by their new names."""
    renamed: Json = map_texts(table, lambda text: REFERENCE.sub(lambda one: f"${{{names.get(one[1], one[1])}}}", text))
    for key in _VARIABLE_LISTS:
        if listed := table_at(renamed, "secrets_env").get(key):
            renamed["secrets_env"][key] = [names.get(name, name) for name in listed]
    return renamed


def identity(table: Json, values: Mapping[str, str]) -> str:
    """Return a text that is equal for two tables exactly if they reach the same server with the same credentials.

    `values` has what the made-up variables stand for, since their names mean nothing.
    """
    plain = {key: value for key, value in table.items() if key not in (*TIME_LIMITS, "enabled", "cache") and value}
    plain = map_texts(plain, lambda text: REFERENCE.sub(lambda found: values.get(found[1], found[0]), text))
    secrets = {key: one for key, one in table_at(plain, "secrets_env").items() if key not in _VARIABLE_LISTS and one}
    if "headers" in secrets:
        secrets["headers"] = {name.lower(): value for name, value in table_at(secrets, "headers").items()}
    return json.dumps(plain | {"secrets_env": secrets}, sort_keys=True, default=str)
