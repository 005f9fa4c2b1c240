"""Holds the arguments of a step, as the settings have them, against its tool's schema.

A template's value is not known before a run, so only names and literal values are judged. Servers are often more
lenient than their schemas, so each finding says whether the call is certain to fail.

These findings are certain, and make the bridge refuse the action:

- An unknown name, if the schema has `additionalProperties: false`. In an undo, also if the name resembles one that is
  not set, or if no known name is set.
- A missing argument, unless it has a `default` or is `readOnly`.
- A literal of the wrong type, unless it is text that spells the right type. For a named upstream, which may be a REST
  API, a single value also passes for text or a list.

With the guard on, every missing argument and wrong type is certain. None is if a plugin beneath the facade has
`on_call` but no `on_list`, as that plugin may change the arguments. A plugin with both hooks must remove the arguments
that it supplies from the schema.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

from mcp_footbridge import Json, did_you_mean, resolve_ref, split_name, subschemas

from .compiler import Step, Target, overlay
from .resolver import Resolver

Receiver = Literal["action", "guard", "server", "any"]
"""Who judges the arguments first: an inner action, the guard, an MCP server, or a named upstream, which may also be a
REST API. The first two hold them to the letter of the schema."""

_MAX_DEPTH = 8
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_OPEN_KEYWORDS = ("patternProperties", "if", "dependentSchemas", "dependencies")
_EXTRA_KEYWORDS = ("additionalProperties", "unevaluatedProperties")


class Finding(NamedTuple):
    """One way in which arguments do not fit."""

    text: str
    is_certain: bool
    unless_absent: str | None = None
    """The argument's template. If that gives nothing, the argument is not sent, and the call may work."""
    unknown_name: str | None = None
    """The argument's dotted name, if the finding is that the schema lacks it."""


def step_findings(step: Step, resolver: Resolver) -> Iterator[Finding]:
    """Yield what does not fit in the arguments of a step, of its next page and of its undo."""
    for part, target in (("it", step.target), ("its next page", step.next), ("its undo", step.undo)):
        if target is None:
            continue
        written = target.arguments.source
        if step.target and target is step.next and target.name == step.target.name:
            first = step.target.arguments.source
            written = overlay(first, written) if isinstance(first, dict) else first
        for finding in _target_findings(target, written, resolver, is_undo=target is step.undo):
            yield finding._replace(text=f"{part} calls {target.name}, but {finding.text}")


def _target_findings(target: Target, written: Any, resolver: Resolver, *, is_undo: bool) -> list[Finding]:
    def held_against(schema: Any, receiver: Receiver) -> list[Finding]:
        if not (isinstance(written, dict) and isinstance(schema, dict)):
            return []
        return list(_Checker(schema, receiver, is_undo=is_undo).table(written, schema, ()))

    inner, name = resolver.action_for(target), target.name
    if inner:
        return held_against(inner.input.schema, "action")
    if name not in resolver.tools:
        return held_against(resolver.siblings.get(name, {}).get("inputSchema"), "server")
    name = resolver.tools[name]["name"]
    row = resolver.table.find(name)
    if row and isinstance(written, dict):
        written = row.own_arguments(written)
    receiver: Receiver = "guard" if resolver.has_guard else "any" if split_name(name)[0] else "server"
    findings = held_against(resolver.tools[name].get("inputSchema"), receiver)
    if findings and name in resolver.upstream_tools:
        # The guard takes an argument with a fixed value out of the schema, and still accepts it with that value.
        original = held_against(resolver.upstream_tools[name].get("inputSchema"), receiver)
        unknown = {None, *(finding.unknown_name for finding in original)}
        findings = [finding for finding in findings if finding.unknown_name in unknown]
    if resolver.may_change_arguments:
        return [finding._replace(is_certain=False) for finding in findings]
    return findings


class _Checker:
    """Walks arguments and a schema together."""

    def __init__(self, root: Json, receiver: Receiver, *, is_undo: bool) -> None:
        self._root, self._receiver, self._is_undo = root, receiver, is_undo

    def table(self, written: Json, schema: Any, path: tuple[str, ...]) -> Iterator[Finding]:
        possible, mandatory = list(subschemas(schema, self._root)), self._mandatory(schema)
        declared = {name: None for part in possible for name in _properties(part)}
        for name in dict.fromkeys(name for part in mandatory for name in _names(part.get("required"))):
            if name not in written:
                fields = [each for field in _fields(mandatory, name) for each in subschemas(field, self._root)]
                is_filled_in = any("default" in field or field.get("readOnly") is True for field in fields)
                if not (is_filled_in and self._receiver == "action"):
                    is_certain = self._receiver == "guard" or not is_filled_in
                    yield Finding(f"the required argument {_dotted(*path, name)} is missing.", is_certain)
        is_closed = any(part.get(keyword) is False for part in mandatory for keyword in _EXTRA_KEYWORDS)
        takes_others = any(map(self._takes_others, possible)) or not (declared or is_closed)
        required = {name for part in possible for name in _names(part.get("required"))}
        for name, value in written.items():
            if name in declared:
                for field in _fields(mandatory, name):
                    yield from self._value(value, field, (*path, name))
            elif not takes_others and name not in required:
                dotted = _dotted(*path, name)
                text = f"there is no argument {dotted}.{did_you_mean(name, declared, or_list=True)}"
                # A server may ignore the name. An undo would then seem to succeed, and take back nothing or too much.
                is_certain = is_closed or (self._is_undo and _seems_misspelt(name, written, declared))
                yield Finding(text, is_certain, value if _is_template(value) else None, dotted)

    def _value(self, value: Any, schema: Any, path: tuple[str, ...]) -> Iterator[Finding]:
        if _is_template(value) or value is None or len(path) > _MAX_DEPTH:
            return
        allowed = self._types(schema)
        if allowed is not None and not _fits(value, allowed):
            text = f"{_dotted(*path)} must be {' or '.join(sorted(allowed))}, and is {json.dumps(value)[:60]}."
            yield Finding(text, not _may_be_converted(value, allowed, self._receiver))
        elif isinstance(value, dict):
            yield from self.table(value, schema, path)
        elif isinstance(value, list):
            for part in self._mandatory(schema):
                for index, item in enumerate([] if "prefixItems" in part else value):
                    yield from self._value(item, part.get("items"), (*path, str(index)))

    def _mandatory(self, schema: Any, depth: int = 0) -> list[Json]:
        """Return the schemas that a value which is not null must all fit."""
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return []
        parts = [resolve_ref(self._root, schema.get("$ref")), *_branches(schema, "allOf")]
        for keyword in ("anyOf", "oneOf"):
            branches = [branch for branch in _branches(schema, keyword) if self._types(branch) != {"null"}]
            parts += branches if len(branches) == 1 else []
        return [schema, *(each for part in parts for each in self._mandatory(part, depth + 1))]

    def _types(self, schema: Any, depth: int = 0) -> set[str] | None:
        """Return the types that a schema allows, or None if it does not limit them."""
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return None
        named = set(_names([schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type")))
        if named:
            return named if named <= {"null", *_TYPE_NAMES.values()} else None
        alternatives = [self._types(each, depth + 1) for key in ("anyOf", "oneOf") for each in _branches(schema, key)]
        if alternatives and all(alternatives):
            return {name for types in alternatives for name in types or ()}
        parts = [resolve_ref(self._root, schema.get("$ref")), *_branches(schema, "allOf")]
        return next(filter(None, (self._types(part, depth + 1) for part in parts)), None)

    def _takes_others(self, part: Json) -> bool:
        """Tell whether a part of a schema may allow names that are not among the properties."""
        if "$ref" in part and resolve_ref(self._root, part["$ref"]) is None:
            return True
        return any(key in part for key in _OPEN_KEYWORDS) or any(
            part.get(key, False) is not False for key in _EXTRA_KEYWORDS
        )


def _seems_misspelt(name: str, written: Json, declared: Collection[str]) -> bool:
    """Tell whether an unknown name stands in for a declared one, as it resembles one that is unset, or none is set."""
    unset = [each for each in declared if each not in written]
    is_part = any(each.lower() in name.lower() or name.lower() in each.lower() for each in unset)
    return len(unset) == len(declared) or is_part or bool(did_you_mean(name, unset))


def _fits(value: Any, allowed: set[str]) -> bool:
    own = "number" if isinstance(value, float) else _TYPE_NAMES[type(value)]
    if own == "number" and value.is_integer():
        own = "integer"
    return own in allowed or (own == "integer" and "number" in allowed)


def _may_be_converted(value: Any, allowed: set[str], receiver: Receiver) -> bool:
    """Tell whether the receiver may take the value all the same.

    Python servers read text that spells the wanted type. In a URL every value is text, and one value is a list of one.
    """
    if receiver in ("action", "guard") or isinstance(value, dict | list):
        return False
    if receiver == "any" and allowed & {"string", "array"}:
        return True
    if "boolean" in allowed and str(value).lower() in ("0", "1", "yes", "no"):
        return True
    try:
        spelt = json.loads(str(value).lower())
    except ValueError:
        return False
    return spelt is not None and _fits(spelt, allowed)


def _is_template(value: Any) -> bool:
    return isinstance(value, str) and any(opening in value for opening in ("{{", "{%", "{#"))


def _properties(part: Json) -> Json:
    properties = part.get("properties")
    return properties if isinstance(properties, dict) else {}


def _fields(parts: list[Json], name: str) -> list[Any]:
    return [_properties(part)[name] for part in parts if name in _properties(part)]


def _branches(schema: Json, keyword: str) -> list[Any]:
    branches = schema.get(keyword)
    return branches if isinstance(branches, list) else []


def _names(value: Any) -> list[str]:
    return [name for name in value if isinstance(name, str)] if isinstance(value, list) else []


def _dotted(*path: str) -> str:
    return ".".join(path)
