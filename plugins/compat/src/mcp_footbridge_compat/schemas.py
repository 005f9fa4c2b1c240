"""Mends the keywords of a JSON Schema in place.

No validator is used, because importing one would slow down every start.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from mcp_footbridge import Json, Number, resolve_ref, write_json

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_TYPE_ALIASES = {
    "dict": "object",
    "list": "array",
    "str": "string",
    "float": "number",
    "int": "integer",
    "bool": "boolean",
}
_HOLD_ONE = (
    "additionalProperties",
    "additionalItems",
    "unevaluatedProperties",
    "unevaluatedItems",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
)
_HOLD_A_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
_HOLD_A_MAP = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_HOLD_SCHEMAS = {*_HOLD_ONE, *_HOLD_A_LIST, *_HOLD_A_MAP, "items"}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
# The tokens of a pattern: a class, an escape that JavaScript's Unicode mode knows, a group's start, or a character.
_ESCAPE = r"\\[bBdDsSwWfnrtvcxupPk0-9^$\\.*+?()\[\]{}|/]"
_JAVASCRIPT_PATTERN = rf"(?:\[(?:{_ESCAPE}|\\-|[^\\\]])*+\]|{_ESCAPE}|\((?!\?[^:=!<])|[^\\(\[])*+"


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict | bool)


def _is_schemas(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_schema, value))


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value) and len(set(value)) == len(value)


_VALID: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(_HOLD_ONE, _is_schema),
    **dict.fromkeys(_HOLD_A_LIST, _is_schemas),
    **dict.fromkeys(_HOLD_A_MAP, lambda value: isinstance(value, dict)),
    **dict.fromkeys(_COUNTS, lambda value: type(value) in (int, float, Number) and value >= 0 and value % 1 == 0),
    **dict.fromkeys(_BOUNDS, lambda value: type(value) in (int, float, Number)),
    **dict.fromkeys(("description", "title", "format", "pattern", "$ref"), lambda value: isinstance(value, str)),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), lambda value: isinstance(value, bool)),
    "items": lambda value: _is_schema(value) or _is_schemas(value),
    "type": lambda value: value in _TYPES or (_is_names(value) and bool(value) and set(value) <= set(_TYPES)),
    "required": _is_names,
    "enum": lambda value: isinstance(value, list) and bool(value),
    "examples": lambda value: isinstance(value, list),
}


def add_sentence(holder: Json, sentence: str) -> None:
    """Append to the description of a tool or a schema."""
    before = holder.get("description")
    holder["description"] = f"{before}\n\n{sentence}" if before else sentence


def _walk(root: Json) -> Iterator[Json]:
    """Yield each schema within `root`, also those that only a `$ref` leads to. The caller may change what it gets."""
    waiting: list[Any] = [root]
    seen: dict[int, Json] = {}
    while waiting:
        node = waiting.pop()
        if not isinstance(node, dict) or id(node) in seen:
            continue
        seen[id(node)] = node
        yield node
        for key, value in node.items():
            if key == "$ref":
                waiting.append(resolve_ref(root, value))
            elif key in _HOLD_A_MAP and isinstance(value, dict):
                waiting += value.values()
            elif key in _HOLD_SCHEMAS:
                waiting += value if isinstance(value, list) else [value]


def references(root: Json) -> list[tuple[Json, Any]]:
    """Return each schema that has a `$ref`, with its target."""
    return [(node, resolve_ref(root, node["$ref"])) for node in _walk(root) if "$ref" in node]


def restore_references(root: Json, targets: list[tuple[Json, Any]]) -> None:
    """Put a target that has been moved into `$defs`, and point at it there."""
    for node, target in targets:
        if "$ref" in node and target is not None and resolve_ref(root, node["$ref"]) is not target:
            definitions = root.setdefault("$defs", {})
            name = f"moved{len(definitions)}"
            while name in definitions:
                name += "_"
            definitions[name], node["$ref"] = target, f"#/$defs/{name}"


def mend_keywords(root: Json, *, is_input: bool) -> list[str]:
    """Return what was wrong. An input schema goes to a model's API, and an output schema to the host's validator."""
    nodes = list(_walk(root))
    # An anchor, or a reference within a part that has its own `$id`, cannot be followed as a pointer from the root.
    has_ids = any("$anchor" in node or ("$id" in node and node is not root) for node in nodes)
    dangling = {id(node) for node, target in references(root) if target is None and not has_ids}
    faults: list[str] = []
    for node in nodes:
        faults += _mend_fields(node, is_root=node is root)
    for node in nodes:
        faults += _translate(node)
        invalid = [key for key, value in node.items() if key in _VALID and not _VALID[key](value)]
        if id(node) in dangling:
            invalid.append("$ref")
        if not is_input:
            invalid += _uncompilable(node)
        faults += _move_to_description(node, invalid)
        if is_input:
            faults += _mend_array(node, root)
    return [f"its {'input' if is_input else 'output'}Schema has {fault}" for fault in faults]


def _mend_fields(node: Json, *, is_root: bool) -> Iterator[str]:
    fields = node.get("properties")
    if not isinstance(fields, dict):
        return
    for name, field in fields.items():
        if not isinstance(field, dict) and (is_root or not isinstance(field, bool)):
            yield "a property that is no JSON object"
            fields[name] = {"not": {}} if field is False else {}
            if isinstance(field, str | list):
                add_sentence(fields[name], write_json(field))
        elif isinstance(field, dict) and field.get("required") is True:  # as in draft 3
            yield "required inside a property"
            del field["required"]
            others = node.get("required")
            node["required"] = [*(others if isinstance(others, list) else []), name]


def _translate(node: Json) -> Iterator[str]:
    """Rewrite the invalid keywords whose meaning is plain."""
    kind = node.get("type")
    if isinstance(kind, str) and kind not in _TYPES:
        meant = _TYPE_ALIASES.get(kind.lower(), kind.lower())
        if meant in _TYPES:
            yield f"the type {kind}"
            node["type"] = meant
    required = node.get("required")
    if isinstance(required, list) and not _is_names(required):
        yield "an invalid required"
        node["required"] = list(dict.fromkeys(name for name in required if isinstance(name, str)))
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool):  # as in draft 4
            yield f"a boolean {exclusive}"
            if node.pop(exclusive) and bound in node:
                node[exclusive] = node.pop(bound)


def _uncompilable(node: Json) -> Iterator[str]:
    """Yield the keywords over which Ajv, the validator of the TypeScript SDK, raises while the tools are listed."""
    pattern = node.get("pattern")
    if isinstance(pattern, str) and not re.fullmatch(_JAVASCRIPT_PATTERN, pattern):
        yield "pattern"
    if "nullable" in node and "type" not in node:
        yield "nullable"
    if "id" in node:
        yield "id"


def _move_to_description(node: Json, keys: list[str]) -> Iterator[str]:
    """No validator could apply these keywords, but a model may still understand them."""
    removed = {key: node.pop(key) for key in dict.fromkeys(keys)}
    for key, value in removed.items():
        yield f"an invalid {key}"
        if value:
            add_sentence(node, f"{key}: {write_json(value)}")


def _mend_array(node: Json, root: Json) -> Iterator[str]:
    if isinstance(node.get("items"), list):
        yield "a tuple in the form of draft 7"
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", {})
        root.pop("$schema", None)  # The default is draft 2020-12.
    kinds = node.get("type", [])
    if (kinds == "array" or (isinstance(kinds, list) and "array" in kinds)) and "items" not in node:
        yield "an array without items"
        node["items"] = {}
