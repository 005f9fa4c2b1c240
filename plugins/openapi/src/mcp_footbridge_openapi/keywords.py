"""The keywords of a schema that hold no other schema, as JSON Schema 2020-12 has them. The malformed are dropped."""

import re
from functools import lru_cache
from typing import Any

from mcp_footbridge import Json, Schema

from .document import listed, shortened, text
from .styles import as_text

LONGEST_DESCRIPTION = 500
LONGEST_EXAMPLE = 80
MOST_OPTIONS = 500

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int, float),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_FLAGS = ("uniqueItems", "deprecated", "readOnly")
# What other dialects have and ECMAScript's Unicode mode lacks: /slashes/, (?i), [:alpha:], a++, \A and \_.
_FOREIGN = re.compile(r"^/.*/[a-z]*$|\(\?[^:=!<]|\[:\^?[a-z]+:\]|[+*?}]\+|\\[^bBdDfnrsStuvwWxpP^$.*+?()[\]{}|/]")


@lru_cache(maxsize=1024)
def is_pattern(pattern: str) -> bool:
    try:
        Schema({"pattern": pattern})
    except ValueError:
        return False
    plain = re.sub(r"\\[\\+*?(}[\]]", "x", pattern)
    return not _FOREIGN.search(re.sub(r"\[.*?\]", lambda found: found[0].replace("\\-", "x"), plain))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e308


def _is_scalar(value: Any, longest: int = LONGEST_DESCRIPTION) -> bool:
    """No other value is copied, since one that is made of YAML aliases can be endless."""
    if isinstance(value, str):
        return len(value) <= longest and text(value) == value
    return value is None or isinstance(value, bool) or _is_number(value)


def _are_scalars(value: Any) -> bool:
    return isinstance(value, list) and 0 < len(value) <= MOST_OPTIONS and all(map(_is_scalar, value))


def keywords(node: Json) -> Json:
    return {**_values(node), **_prose(node), **_limits(node)}


def _values(node: Json) -> Json:
    named = [text(one).lower().replace("file", "string") for one in listed(node.get("type")) or [node.get("type")]]
    if None in listed(node.get("type")):  # YAML's null, without quotes
        named.append("null")
    types = [one for one in dict.fromkeys(named) if one in _TYPES] if set(named) <= {*_TYPES, ""} else []
    found: Json = {}
    if _are_scalars(options := node.get("enum")) and "array" not in types:
        if types == ["string"]:  # the quotes were forgotten
            options = [option if option is None else as_text(option) for option in listed(options)]
        found["enum"] = list({repr(option): option for option in listed(options)}.values())
        if not any(type(option) in _TYPES[kind] for option in found["enum"] for kind in types):
            types = []  # or no value would do
    if "const" in node and _is_scalar(node["const"]):
        found["const"] = node["const"]
    return {"type": types if types[1:] else types[0], **found} if types else found


def _prose(node: Json) -> Json:
    found: Json = {}
    if description := shortened(text(node.get("description")), LONGEST_DESCRIPTION):
        found["description"] = description
    elif title := shortened(text(node.get("title")), LONGEST_EXAMPLE):
        found["title"] = title
    if form := text(node.get("format")):
        found["format"] = form[:LONGEST_EXAMPLE]
    if (default := node.get("default")) is not None and (_is_scalar(default) or _are_scalars(default)):
        found["default"] = default
    example = next(iter(listed(node.get("examples"))), node.get("example"))
    if example and isinstance(example, str) and _is_scalar(example, LONGEST_EXAMPLE) and "enum" not in node:
        found["examples"] = [example]
    return found | {flag: True for flag in _FLAGS if node.get(flag) is True}


def _limits(node: Json) -> Json:
    found = {key: node[key] for key in _COUNTS if type(node.get(key)) is int and 0 <= node[key] < 2**53}
    for bound, exclusive in _BOUNDS.items():
        if _is_number(node.get(bound)):
            found[exclusive if node.get(exclusive) is True else bound] = node[bound]
        if _is_number(node.get(exclusive)):
            found[exclusive] = node[exclusive]
    if _is_number(node.get("multipleOf")) and node["multipleOf"] > 0:
        found["multipleOf"] = node["multipleOf"]
    if (pattern := text(node.get("pattern"))) and is_pattern(pattern):
        found["pattern"] = pattern
    return found
