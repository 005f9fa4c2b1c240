"""An action's input: the schema that is listed is the one that is checked."""

import copy
from collections.abc import Iterator
from functools import reduce
from typing import Any, cast
from urllib.parse import unquote

from mcp_footbridge import Json, Refusal, Schema

from .templates import Given

_BRANCHES = ("allOf", "anyOf", "oneOf")
_OPEN = {"additionalProperties", "unevaluatedProperties"}


def _parts(schema: Any, root: Json, *, certain: bool = False, depth: int = 0) -> Iterator[Json]:
    """A schema and the others that describe the same value. With `certain`, only those that must apply to it."""
    if not isinstance(schema, dict) or depth > 8:
        return
    yield schema
    inner: list[Any] = []
    if str(schema.get("$ref")).startswith("#"):
        keys = [unquote(key).replace("~1", "/").replace("~0", "~") for key in schema["$ref"].split("/")[1:]]
        inner.append(reduce(lambda node, key: node.get(key) if isinstance(node, dict) else None, keys, cast(Any, root)))
    for keyword in _BRANCHES:
        branches = [one for one in schema.get(keyword, ()) if one != {"type": "null"}]
        inner += branches if keyword == "allOf" or not certain or len(branches) == 1 else []
    for part in inner:
        yield from _parts(part, root, certain=certain, depth=depth + 1)


def _closed(schema: Any, root: Json, *, whole: bool = True) -> Any:
    """Unknown properties are refused, wherever a value's properties are named and nothing says otherwise."""
    if not isinstance(schema, dict):
        return schema
    closed = dict(schema)
    for keyword, value in schema.items():
        if keyword in ("items", *_OPEN):
            closed[keyword] = _closed(value, root)
        elif keyword in ("prefixItems", *_BRANCHES):
            closed[keyword] = [_closed(one, root, whole=keyword == "prefixItems") for one in value]
        elif keyword in ("properties", "$defs", "definitions"):
            closed[keyword] = {name: _closed(one, root, whole=keyword == "properties") for name, one in value.items()}
    parts = list(_parts(schema, root))
    if whole and any("properties" in part for part in parts) and not any(part.keys() & _OPEN for part in parts):
        closed["unevaluatedProperties" if len(parts) > 1 or "if" in schema else "additionalProperties"] = False
    return closed


def _filled(value: Any, schemas: list[Any], root: Json) -> Any:
    """With the defaults, and with the objects knowing their optional keys."""
    parts = [part for schema in schemas for part in _parts(schema, root, certain=True)]
    if isinstance(value, list):
        return [_filled(item, [part.get("items") for part in parts], root) for item in value]
    if isinstance(value, float) and value.is_integer() and any(part.get("type") == "integer" for part in parts):
        return int(value)
    if not isinstance(value, dict):
        return value
    fields = [field for part in parts for field in part.get("properties", {}).items()]
    defaults = {
        name: copy.deepcopy(part["default"])
        for name, field in fields
        for part in reversed(list(_parts(field, root, certain=True)))
        if "default" in part
    }
    given = Given()
    for name, item in {**defaults, **value}.items():
        given[name] = _filled(item, [field for key, field in fields if key == name], root)
    given.declared = frozenset(
        name for schema in schemas for part in _parts(schema, root) for name in part.get("properties", {})
    )
    return given


class Input:
    """Raises `ValueError` for a bad schema."""

    def __init__(self, written: Json) -> None:
        Schema(written := {"type": "object", "properties": {}, **written})  # so that what follows can trust its shape
        self.schema: Json = _closed(written, written)
        self._validator = Schema(self.schema, formats=True)
        if self.schema["type"] != "object":
            raise ValueError('its type must be "object"')
        self.is_closed = self.schema.get("additionalProperties") is False
        for name in self.schema.get("required", ()) if self.is_closed else ():
            if name not in self.schema["properties"]:
                raise ValueError(f"{name} is required, but is not among the properties")
        optional = Schema({**self.schema, "required": []})
        defaults = _filled({}, [self.schema], self.schema)
        if problems := [problem for problem in optional.problems(defaults) if problem.partition(":")[0] in defaults]:
            raise ValueError(f"the default of {problems[0]}")

    def check(self, arguments: Json) -> Json:
        filled: Given = _filled(arguments, [self.schema], self.schema)
        if problems := self._validator.problems(filled):
            known = (
                f" The fields are: {', '.join(self.schema['properties'])}." if filled.keys() - filled.declared else ""
            )
            raise Refusal(
                f"Invalid arguments: {'. '.join(problems)}.{known} Nothing was done: correct them and call again."
            )
        return filled
