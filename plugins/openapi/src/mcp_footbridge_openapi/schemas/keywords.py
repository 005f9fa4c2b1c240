"""Converts the keywords that hold no subschema to JSON Schema 2020-12. Malformed keywords are dropped."""

import re
from functools import lru_cache
from typing import Any

from mcp_footbridge import Json, Number, Schema

from ..encoding.styles import as_text
from ..values import as_list, as_string, shorten

MAX_DESCRIPTION_LENGTH = 500
MAX_EXAMPLE_LENGTH = 80
MAX_OPTIONS = 500

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int, float, Number),
    "number": (int, float, Number),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_FLAGS = ("uniqueItems", "deprecated", "readOnly")
# This matches syntax that ECMAScript's Unicode mode lacks: /slashes/, (?i), [:alpha:], a++, \A and \_.
_NOT_ECMASCRIPT = re.compile(r"^/.*/[a-z]*$|\(\?[^:=!<]|\[:\^?[a-z]+:\]|[+*?}]\+|\\[^bBdDfnrsStuvwWxpP^$.*+?()[\]{}|/]")


@lru_cache(maxsize=1024)
def is_pattern(pattern: str) -> bool:
    """Return whether both the bridge and a host written in JavaScript can compile the pattern."""
    try:
        Schema({"pattern": pattern})
    except ValueError:
        return False
    # Escapes that are valid everywhere are replaced first, so that they are not mistaken for foreign syntax.
    plain = re.sub(r"\\[\\+*?(}[\]]", "x", pattern)
    plain = re.sub(r"\[.*?\]", lambda character_class: character_class[0].replace("\\-", "x"), plain)
    return not _NOT_ECMASCRIPT.search(plain)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float, Number) and abs(value) < 1e308


def _is_scalar(value: Any, max_length: int = MAX_DESCRIPTION_LENGTH) -> bool:
    """Return whether a value is small and safe to copy. A collection that is made of YAML aliases can be endless."""
    if isinstance(value, str):
        return len(value) <= max_length and as_string(value) == value
    return value is None or isinstance(value, bool) or _is_number(value)


def _are_scalars(value: Any) -> bool:
    return isinstance(value, list) and 0 < len(value) <= MAX_OPTIONS and all(map(_is_scalar, value))


def keywords(node: Json) -> Json:
    """Return the schema's valid keywords, except for those that hold subschemas."""
    return {**_values(node), **_annotations(node), **_limits(node)}


def _types(node: Json) -> list[str]:
    """Return the schema's types. If one is unknown, return none, so that every value is allowed."""
    declared = as_list(node.get("type"))
    names = [as_string(name).lower().replace("file", "string") for name in declared or [node.get("type")]]
    if None in declared:  # YAML reads a null without quotes as no value.
        names.append("null")
    types = [name for name in dict.fromkeys(names) if name]
    return types if all(name in _TYPES for name in types) else []


def _values(node: Json) -> Json:
    """Return the keywords `type`, `enum` and `const`."""
    types = _types(node)
    options = as_list(node.get("enum"))
    found: Json = {}
    if _are_scalars(options) and "array" not in types:
        if types == ["string"]:  # Authors often forget the quotes around an option.
            options = [option if option is None else as_text(option) for option in options]
        found["enum"] = list({repr(option): option for option in options}.values())
        if not any(type(option) in _TYPES[kind] for option in found["enum"] for kind in types):
            types = []  # The type contradicts every option, so no value would be valid with both.
    if "const" in node and _is_scalar(node["const"]):
        found["const"] = node["const"]
    if not types:
        return found
    return {"type": types[0] if len(types) == 1 else types, **found}


def _annotations(node: Json) -> Json:
    """Return the keywords that describe a value without restricting it."""
    found: Json = {}
    description = shorten(as_string(node.get("description")), MAX_DESCRIPTION_LENGTH)
    title = shorten(as_string(node.get("title")), MAX_EXAMPLE_LENGTH)
    if description:
        found["description"] = description
    elif title:
        found["title"] = title
    format_name = as_string(node.get("format"))
    if format_name:
        found["format"] = format_name[:MAX_EXAMPLE_LENGTH]
    default = node.get("default")
    if default is not None and (_is_scalar(default) or _are_scalars(default)):
        found["default"] = default
    example = next(iter(as_list(node.get("examples"))), node.get("example"))
    if example and isinstance(example, str) and _is_scalar(example, MAX_EXAMPLE_LENGTH) and "enum" not in node:
        found["examples"] = [example]
    return found | {flag: True for flag in _FLAGS if node.get(flag) is True}


def _limits(node: Json) -> Json:
    """Return the keywords that restrict a value's size, range or pattern."""
    found = {key: node[key] for key in _COUNTS if type(node.get(key)) is int and 0 <= node[key] < 2**53}
    for bound, exclusive in _BOUNDS.items():
        if _is_number(node.get(bound)):
            found[exclusive if node.get(exclusive) is True else bound] = node[bound]
        if _is_number(node.get(exclusive)):
            found[exclusive] = node[exclusive]
    if _is_number(node.get("multipleOf")) and node["multipleOf"] > 0:
        found["multipleOf"] = node["multipleOf"]
    pattern = as_string(node.get("pattern"))
    if pattern and is_pattern(pattern):
        found["pattern"] = pattern
    return found
