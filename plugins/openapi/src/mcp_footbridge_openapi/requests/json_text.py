"""Reads an object or a list that has come as JSON text, as some hosts and models send it.

A policy has seen only the text. So it is read only where the schema takes no string, since a policy refuses it there.
"""

from typing import Any

from mcp_footbridge import Json, Refusal, read_json

from ..schemas.shapes import item_schema, member_schema, types_of
from ..values import as_dict


def _is_declared(value: Any, schema: Json) -> bool:
    """Tell whether the schema names every member of the value, at every level."""
    if isinstance(value, list):
        return all(_is_declared(item, as_dict(schema.get("items"))) for item in value)
    properties = as_dict(schema.get("properties"))
    return all(key in properties and _is_declared(item, properties[key]) for key, item in as_dict(value).items())


def _collection(text: str) -> Any:
    try:
        value = read_json(text, strict=False)
    except ValueError:
        return None
    return value if isinstance(value, dict | list) else None


def read_value(value: Any, schema: Json) -> Any:
    """Return the value with each JSON text read, at any depth, where the schema wants an object or a list."""
    if not schema:
        return value
    if isinstance(value, str) and value.lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        types = types_of(schema)
        parsed = None if types & {"string", "any"} else _collection(value)
        if parsed is not None and ("object" if isinstance(parsed, dict) else "array") in types:
            value = parsed
    if isinstance(value, dict):
        return {key: read_value(item, member_schema(schema, key) or {}) for key, item in value.items()}
    if isinstance(value, list):
        items = item_schema(schema)
        return [read_value(item, items) for item in value]
    return value


def read_body(text: str, schema: Json) -> Any:
    """Return the value of a JSON body or a form. Raise `Refusal` rather than send an object as a quoted string."""
    types = types_of(schema)
    if "string" in types:
        return text
    if "any" in types:
        value = _collection(text)
        if value is None and "properties" not in schema:
            return text
        # A policy lets a text pass a schema with no type. It knows the declared members, and could miss any other.
        if value is not None and _is_declared(value, schema):
            return value
    else:
        value = read_value(text, schema)
        if not (isinstance(value, str) and types & {"object", "array"}):
            return value
    raise Refusal(f"body must be {'a list' if 'array' in types else 'an object'}, and not a text.")
