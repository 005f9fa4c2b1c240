"""Builds an action's input schema, and checks arguments against it. The listed schema is the one that is checked."""

import contextlib
import copy
import json
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from mcp_footbridge import Json, Refusal, Schema, resolve_ref, subschemas

from ..templates.template import InputObject

_BRANCH_KEYWORDS = ("allOf", "anyOf", "oneOf")
_EXTRA_PROPERTY_KEYWORDS = {"additionalProperties", "unevaluatedProperties"}
_NULL = {"type": "null"}
_MAX_DEPTH = 8


class Input:
    """Owns an action's input schema and its validator. The constructor raises `ValueError` for a bad schema."""

    def __init__(self, written: Json) -> None:
        written = {"type": "object", "properties": {}, **written}
        Schema(written)  # This rejects a malformed schema, so the code below can trust its shape.
        self.schema: Json = _forbid_unknown_properties(written, written)
        self._validator = Schema(self.schema, formats=True)
        if self.schema["type"] != "object":
            raise ValueError('its type must be "object"')
        self.is_closed = self.schema.get("additionalProperties") is False
        if self.is_closed:
            for name in self.schema.get("required", ()):
                if name not in self.schema["properties"]:
                    raise ValueError(f"{name} is required, but is not among the properties")
        self._check_defaults()

    def _check_defaults(self) -> None:
        all_optional = Schema({**self.schema, "required": []})
        defaults = _with_defaults({}, [self.schema], self.schema)
        for problem in all_optional.problems(defaults):
            field = problem.partition(":")[0]
            if field in defaults:
                raise ValueError(f"the default of {problem}")

    def with_defaults(self, arguments: Json) -> InputObject:
        """Return the arguments as templates see them, without checking them."""
        filled: InputObject = _with_defaults(arguments, [self.schema], self.schema)
        return filled

    def check(
        self,
        arguments: Json,
        advice: str = " Nothing was done: correct them and call again.",
        *,
        unchecked: str | None = None,
    ) -> Json:
        """Return the arguments with their defaults filled in. Raises `Refusal` if they do not fit the schema.

        A field whose value holds the text `unchecked` is taken to fit.
        """
        filled = self.with_defaults(arguments)
        problems = self._validator.problems(filled)
        if problems and unchecked:
            remaining = self._validator.problems(_without_fields_holding(unchecked, filled))
            problems = [problem for problem in problems if problem in remaining]
        if not problems:
            return filled
        message = f"Invalid arguments: {'. '.join(problems)}."
        if filled.keys() - filled.declared:
            message += f" The fields are: {', '.join(self.schema['properties'])}."
        raise Refusal(message + advice)


def _without_fields_holding(text: str, value: Any) -> Any:
    """Return a copy of an input without the declared fields, at any depth, that hold this text."""
    if not isinstance(value, InputObject):
        return value
    fields = {name: _without_fields_holding(text, item) for name, item in value.items()}
    return {name: item for name, item in fields.items() if name not in value.declared or text not in json.dumps(item)}


def _forbid_unknown_properties(schema: Any, root: Json, *, is_complete: bool = True) -> Any:
    """Return a copy that refuses unknown properties, wherever it names properties and says nothing of others.

    A branch or a definition is not complete: it describes only a part of a value, so it is itself left open.
    """
    if not isinstance(schema, dict):
        return schema
    closed = dict(schema)
    for keyword, value in schema.items():
        if keyword in ("items", *_EXTRA_PROPERTY_KEYWORDS):
            closed[keyword] = _forbid_unknown_properties(value, root)
        elif keyword == "prefixItems":
            closed[keyword] = [_forbid_unknown_properties(item, root) for item in value]
        elif keyword in _BRANCH_KEYWORDS:
            closed[keyword] = [_forbid_unknown_properties(branch, root, is_complete=False) for branch in value]
        elif keyword == "properties":
            closed[keyword] = {name: _forbid_unknown_properties(field, root) for name, field in value.items()}
        elif keyword in ("$defs", "definitions"):
            closed[keyword] = {
                name: _forbid_unknown_properties(part, root, is_complete=False) for name, part in value.items()
            }
    parts = [part for part in subschemas(schema, root) if part != _NULL]
    names_properties = any("properties" in part for part in parts)
    mentions_others = any(part.keys() & _EXTRA_PROPERTY_KEYWORDS for part in parts)
    if is_complete and names_properties and not mentions_others:
        is_composed = len(parts) > 1 or "if" in schema
        closed["unevaluatedProperties" if is_composed else "additionalProperties"] = False
    return closed


def _is_whole(value: Any) -> bool:
    """Tell whether a value is a whole number that is written as a fraction, such as 5.0."""
    if not (isinstance(value, float) and value.is_integer()):
        return False
    with contextlib.suppress(InvalidOperation):  # Its exponent has more than 18 digits.
        return Decimal(repr(value)) == int(Decimal(repr(value)))
    return False


def _with_defaults(value: Any, schemas: list[Any], root: Json) -> Any:
    """Return a copy of the value with the defaults filled in, and with each object as an `InputObject`."""
    parts = [part for schema in schemas for part in _mandatory_subschemas(schema, root)]
    if isinstance(value, list):
        return [_with_defaults(item, [part.get("items") for part in parts], root) for item in value]
    if _is_whole(value) and any(part.get("type") == "integer" for part in parts):
        return int(Decimal(repr(value)))  # The nearest float of 1e30 has other digits.
    if not isinstance(value, dict):
        return value
    fields = [field for part in parts for field in part.get("properties", {}).items()]
    defaults = {}
    for name, field in fields:
        candidates = [part["default"] for part in _mandatory_subschemas(field, root) if "default" in part]
        if candidates:
            defaults[name] = copy.deepcopy(candidates[0])
    filled = InputObject()
    for name, item in {**defaults, **value}.items():
        filled[name] = _with_defaults(item, [field for key, field in fields if key == name], root)
    possible_parts = [part for schema in schemas for part in subschemas(schema, root)]
    filled.declared = frozenset(name for part in possible_parts for name in part.get("properties", {}))
    return filled


def _mandatory_subschemas(schema: Any, root: Json, depth: int = 0) -> Iterator[Json]:
    """Yield the schema and every other that a value must also fit, unless the value is null.

    Unlike `subschemas`, this follows a branch of `anyOf` or `oneOf` only if null is its sole alternative.
    """
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return
    yield schema
    parts = [resolve_ref(root, schema["$ref"])] if "$ref" in schema else []
    for keyword in _BRANCH_KEYWORDS:
        branches = [branch for branch in schema.get(keyword, ()) if branch != _NULL]
        if keyword == "allOf" or len(branches) == 1:
            parts += branches
    for part in parts:
        yield from _mandatory_subschemas(part, root, depth + 1)
