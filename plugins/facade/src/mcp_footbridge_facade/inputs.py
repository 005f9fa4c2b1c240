"""An action's input: the schema that is listed is the one that is checked."""

import copy
from typing import Any

from mcp_footbridge import Json, Refusal, Schema

from .templates import Given


def _closed(schema: Any) -> Any:
    """Unknown properties are refused, at every level that names its properties and does not say otherwise."""
    if not isinstance(schema, dict):
        return schema
    closed = dict(schema)
    if "items" in schema:
        closed["items"] = _closed(schema["items"])
    if isinstance(schema.get("properties"), dict):
        closed["properties"] = {name: _closed(inner) for name, inner in schema["properties"].items()}
        if not schema.keys() & {"additionalProperties", "unevaluatedProperties"}:
            composed = schema.keys() & {"allOf", "anyOf", "oneOf", "$ref", "if"}
            closed["unevaluatedProperties" if composed else "additionalProperties"] = False
    return closed


def _filled(value: Any, schema: Any) -> Any:
    if not isinstance(schema, dict):
        return value
    if isinstance(value, list):
        return [_filled(item, schema.get("items")) for item in value]
    if not isinstance(value, dict):
        return (
            int(value) if schema.get("type") == "integer" and isinstance(value, float) and value.is_integer() else value
        )
    fields = schema.get("properties", {})
    defaults = {
        name: copy.deepcopy(one["default"])
        for name, one in fields.items()
        if isinstance(one, dict) and "default" in one
    }
    given = Given({name: _filled(item, fields.get(name)) for name, item in {**defaults, **value}.items()})
    given.declared = frozenset(fields)
    return given


class Input:
    """Raises `ValueError` for a bad schema."""

    def __init__(self, written: Json) -> None:
        self.schema: Json = _closed({"type": "object", "properties": {}, **written})
        self._validator = Schema(self.schema, formats=True)
        if self.schema["type"] != "object":
            raise ValueError('its type must be "object"')
        self.is_closed = self.schema.get("additionalProperties") is False
        for name in self.schema.get("required", ()) if self.is_closed else ():
            if name not in self.schema["properties"]:
                raise ValueError(f"{name} is required, but is not among the properties")
        optional = Schema({**self.schema, "required": []})
        defaults = _filled({}, self.schema)
        if problems := [problem for problem in optional.problems(defaults) if problem.partition(":")[0] in defaults]:
            raise ValueError(f"the default of {problems[0]}")

    def check(self, arguments: Json) -> Json:
        filled: Given = _filled(arguments, self.schema)
        if problems := self._validator.problems(filled):
            known = (
                f" The fields are: {', '.join(self.schema['properties'])}." if filled.keys() - filled.declared else ""
            )
            raise Refusal(
                f"Invalid arguments: {'. '.join(problems)}.{known} Nothing was done: correct them and call again."
            )
        return filled
