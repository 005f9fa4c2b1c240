"""Brings definitions into one form, so that two which mean the same are equal.

The order of keys, and of the items in a schema's `required`, `enum` and `type`, does not count. `1.0` equals `1`, and
CRLF equals LF. A null or empty field of the tool or its annotations equals a missing one, as does an empty `required`.
"""

import json
from collections.abc import Iterable
from typing import Any

from mcp_footbridge import Json

_SCHEMAS = ("inputSchema", "outputSchema")
_UNORDERED = ("required", "enum", "type")
"""The keywords of JSON Schema whose lists are sets. A server may give them in another order at each start."""
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("const", "default", "example", "examples")


def fingerprint(value: Any) -> str:
    """Return a text by which values are compared. With `==`, Python would take true for 1."""
    return json.dumps(value, sort_keys=True)


def distinct(variants: Iterable[Any]) -> list[Any]:
    """Return each variant once, in an order that does not depend on which came first."""
    by_fingerprint = {fingerprint(variant): variant for variant in variants}
    return [by_fingerprint[key] for key in sorted(by_fingerprint)]


def without_name(tool: Json) -> Json:
    return {key: value for key, value in tool.items() if key != "name"}


def normal_text(text: str) -> str:
    """A server's texts may have the line ends of the system that it runs on."""
    return text.replace("\r\n", "\n")


def normal_definition(definition: Json) -> Json:
    """Return a tool's definition without the differences that mean nothing. Unknown members count like any other."""
    normal = {key: _normal_schema(value) if key in _SCHEMAS else _normal(value) for key, value in definition.items()}
    if isinstance(normal.get("annotations"), dict):
        normal["annotations"] = _without_empty(normal["annotations"])
    return _without_empty(normal)


def _without_empty(members: Json) -> Json:
    return {key: value for key, value in members.items() if value not in (None, "", [], {})}


def _normal(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _normal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_normal(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return normal_text(value) if isinstance(value, str) else value


def _normal_schema(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_normal_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return _normal(schema)
    normal: Json = {}
    for keyword, value in schema.items():
        if keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
            normal[keyword] = {name: _normal_schema(inner) for name, inner in value.items()}
        elif keyword in _UNORDERED and isinstance(value, list):
            normal[keyword] = distinct(_normal(value))
        else:
            normal[keyword] = _normal(value) if keyword in _DATA else _normal_schema(value)
    if normal.get("required") == []:
        del normal["required"]
    return normal
