"""Turns the document's schemas into JSON Schema 2020-12 without references, within a size.

Whatever is cut or dropped makes a schema accept more, never less, since the API checks each request itself. That is
why `oneOf` becomes `anyOf`, and why `not` and `if` are dropped.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mcp_footbridge import Json

from ..document.parser import Document
from ..encoding.forms import is_textual
from ..values import as_dict, as_list, as_string
from .discriminators import Discriminator
from .keywords import MAX_OPTIONS, is_pattern, keywords

BUDGET = 30_000
"""One operation's schemas may take roughly this many characters, plus `BUDGET_PER_ARGUMENT` for each argument."""
BUDGET_PER_ARGUMENT = 500
MAX_DEPTH = 10
MAX_ANCESTORS = 40
MAX_SUBTYPES = 100
"""Of more subtypes than this, only the values are shown."""

FILE = {
    "type": "object",
    "properties": {"filename": {"type": "string"}, "text": {"type": "string"}, "base64": {"type": "string"}},
    "required": ["filename"],
}
_NESTING = {"$ref", "discriminator", "allOf", "anyOf", "oneOf", "items", "prefixItems"}
_NESTING |= {"properties", "patternProperties", "additionalProperties"}
_FILE_HINT = "A file: its filename, and either text or base64."


class _TooLarge(Exception):
    """The schemas have exceeded their budget at the depth that was tried."""


@dataclass(frozen=True)
class Converted:
    """A converted target of a `$ref`. Operations share it, so its schema must not be changed."""

    schema: Json
    cost: int
    nodes: frozenset[int]
    """The ids of the nodes in it that have subschemas. Within one of those it would be a cycle, and be cut."""
    height: int


Components = dict[tuple[int, int, bool], Converted]
"""What has been converted of one document, by the node's id, the depth and `uploads`."""


def convert(
    document: Document, schemas: Mapping[str, Any], *, uploads: bool, components: Components | None = None
) -> dict[str, Json]:
    """Convert the schemas of an operation's arguments, to the greatest depth that fits the budget.

    With `uploads`, a binary string in `body` is a file.
    """
    shared = {} if components is None else components
    best: dict[str, Json] = {name: {} for name in schemas}
    fits, too_deep = -1, MAX_DEPTH + 1
    depth = MAX_DEPTH  # Most operations fit whole. For the others the depth is found by bisection.
    while fits < depth:
        converter = _Converter(document, BUDGET + BUDGET_PER_ARGUMENT * len(schemas), shared)
        try:
            best = {name: converter.schema(one, depth, uploads and name == "body") for name, one in schemas.items()}
            fits = depth
        except _TooLarge:
            too_deep = depth
        depth = (fits + too_deep) // 2
    return best


class _Converter:
    """Owns one attempt at a conversion: the budget that is left, and the schemas that enclose the current one."""

    def __init__(self, document: Document, budget: int, components: Components) -> None:
        self._document, self._left, self._components = document, budget, components
        self._ancestors: dict[int, int] = {}  # The ids, each with its depth. Parts of one value have the same.
        # These two describe the component that is being converted. See `Converted`.
        self._nodes: set[int] = set()
        self._deepest = 0

    def _component(self, node: Any, depth: int, uploads: bool) -> Json:
        """Convert the target of a `$ref`, or reuse an earlier conversion that would come out the same."""
        key, level = (id(node), depth, uploads), len(self._ancestors)
        converted = self._components.get(key)
        if converted and self._is_uncut(converted):
            self._spend(converted.cost)
        else:
            left, nodes, deepest = self._left, self._nodes, self._deepest
            self._nodes, self._deepest = set(), level
            schema = self.schema(node, depth, uploads)
            converted = Converted(schema, left - self._left, frozenset(self._nodes), self._deepest - level)
            self._nodes, self._deepest = nodes, deepest
            if self._is_uncut(converted):
                self._components[key] = converted
        self._nodes |= converted.nodes
        self._deepest = max(self._deepest, level + converted.height)
        return converted.schema

    def _is_uncut(self, converted: Converted) -> bool:
        """Tell whether the schemas that enclose a component here have no effect on its conversion."""
        return converted.nodes.isdisjoint(self._ancestors) and len(self._ancestors) + converted.height < MAX_ANCESTORS

    def schema(self, given: Any, depth: int, uploads: bool) -> Json:
        node = as_dict(given)
        found = keywords(node)
        if uploads and is_binary(node):
            found = {**FILE, "description": f"{found.get('description', '')} {_FILE_HINT}".strip()}
        self._spend(len(repr(found)))
        self._deepest = max(self._deepest, len(self._ancestors))
        if not _NESTING.isdisjoint(node):
            self._nodes.add(id(node))
        # A schema that contains itself keeps only its own keywords the second time.
        if id(node) not in self._ancestors and len(self._ancestors) < MAX_ANCESTORS:
            self._ancestors[id(node)] = depth
            found = self._composed(node, found, depth, uploads)
            self._ancestors.popitem()
        if found.get("type") == "array" or "array" in as_list(found.get("type")):
            found.setdefault("items", {})  # Some hosts reject an array without `items`.
        nullable = node.get("nullable") is True or node.get("x-nullable") is True
        return _or_null(found) if nullable else found

    def _spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise _TooLarge

    def _composed(self, node: Json, own: Json, depth: int, uploads: bool) -> Json:
        """Merge a schema's own keywords with its subschemas, and with those of its `$ref` and `allOf`."""
        bases = [self._document.target(node["$ref"])] if isinstance(node.get("$ref"), str) else []
        parts = [self._component(base, depth, uploads) for base in bases]
        parts += [self.schema(base, depth, uploads) for base in as_list(node.get("allOf"))]
        discriminator = Discriminator(self._document, node) if depth > 0 and _has_discriminator(node) else None
        if depth > 0:
            own |= self._members(node, depth - 1, uploads) | self._items(node, depth - 1, uploads)
            for keyword in ("anyOf", "oneOf"):
                branches = as_list(node.get(keyword))
                if branches and not (discriminator and branches is discriminator.branches):
                    parts.append({"anyOf": [self.schema(branch, depth, uploads) for branch in branches]})
        found: Json = {}
        for part in [*parts, own]:
            found = _merged(found, part)
        if discriminator:
            found = self._with_subtypes(found, discriminator, depth, uploads)
        properties = found.get("properties", {})
        required = [name for name in found.pop("required", ()) if "readOnly" not in properties.get(name, ())]
        if required:
            found["required"] = required
        return found

    def _with_subtypes(self, base: Json, discriminator: Discriminator, depth: int, uploads: bool) -> Json:
        """Add the subtypes to a schema with a discriminator, each with the values that choose it."""
        subtypes = discriminator.subtypes
        self._nodes.update(id(one.node) for one in subtypes)
        for one in subtypes:
            if one.node is not discriminator.holder and self._ancestors.get(id(one.node)) == depth:
                # The schema is here as the base of that subtype, so the others are no alternatives.
                hint = {discriminator.property: {"examples": one.values[:1]}}
                return _merged(base, {"properties": hint}) if one.values else base
        if discriminator.branches:
            branches = [self.schema(one, depth, uploads) for one in discriminator.branches]
        elif not subtypes:
            return base
        else:
            base = _opened(base)
            if depth == 1 or len(subtypes) > MAX_SUBTYPES:
                values = [value for one in subtypes for value in one.values]
                self._spend(len(repr(values)) if len(values) <= MAX_OPTIONS else 0)
                return discriminator.narrowed(base, values if all(one.values for one in subtypes) else [], {})
            # They are one level less deep, so that a large family cannot crowd out the base's own fields.
            branches = [self._component(one.node, depth - 1, uploads) for one in subtypes]
        if "properties" in base:
            branches = [_opened(branch) for branch in branches]
        narrowed = []
        for branch, one in zip(branches, subtypes, strict=True):
            narrowed.append(discriminator.narrowed(branch, one.values, base))
            if narrowed[-1] is not branch:
                self._spend(len(repr({discriminator.property: {"enum": one.values}})))
        return _merged(base, {"anyOf": narrowed})

    def _members(self, node: Json, depth: int, uploads: bool) -> Json:
        found: Json = {}
        properties, patterns = as_dict(node.get("properties")), as_dict(node.get("patternProperties"))
        if properties:
            found["properties"] = {
                as_string(name): self.schema(one, depth, uploads) for name, one in properties.items()
            }
        marked = [name for name, one in properties.items() if as_dict(one).get("required") is True]
        required = [as_string(name) for name in as_list(node.get("required")) + marked if as_string(name)]
        if required:
            found["required"] = list(dict.fromkeys(required))
        self._spend(sum(len(name) + 8 for name in [*properties, *patterns, *required]))
        if all(map(is_pattern, patterns)):
            if patterns:
                found["patternProperties"] = {key: self.schema(one, depth, uploads) for key, one in patterns.items()}
            others = node.get("additionalProperties")
            if others is False:
                found["additionalProperties"] = False
            elif as_dict(others):
                found["additionalProperties"] = self.schema(others, depth, uploads)
        return found

    def _items(self, node: Json, depth: int, uploads: bool) -> Json:
        items = node.get("items")
        leading = as_list(node.get("prefixItems")) or as_list(items)
        if leading:
            return {"prefixItems": [self.schema(one, depth, uploads) for one in leading]}
        return {"items": self.schema(items, depth, uploads)} if as_dict(items) else {}


def _has_discriminator(node: Json) -> bool:
    given = node.get("discriminator")
    return bool(as_string(as_dict(given).get("propertyName") or given))


def _opened(schema: Json) -> Json:
    """Allow other properties, since a base and its subtype each list only their own."""
    return {key: value for key, value in schema.items() if key != "additionalProperties"}


def is_binary(node: Json) -> bool:
    """Tell whether a schema, as the document has it, stands for raw bytes."""
    media = as_string(node.get("contentMediaType"))
    if media and not is_textual(media) and "contentEncoding" not in node and node.get("type") != "array":
        return True
    marks = (node.get("format"), node.get("contentEncoding"), node.get("contentMediaType"))
    return node.get("type") == "file" or (
        node.get("type") != "array" and ("binary" in marks or "application/octet-stream" in marks)
    )


def _merged(first: Json, second: Json) -> Json:
    """Merge two parts of an `allOf` into one schema.

    Models read that better, and `additionalProperties: false` in one part no longer forbids the other's properties.
    """
    both = first | second
    for key in first.keys() & second.keys():
        one, other = first[key], second[key]
        if key in ("properties", "patternProperties"):
            both[key] = {name: _merged(one.get(name, {}), other.get(name, {})) for name in one | other}
        elif key == "items":
            both[key] = _merged(one, other)
        elif key == "required":
            both[key] = list(dict.fromkeys(one + other))
    if "anyOf" in first and "anyOf" in second:
        both["allOf"] = [*first.get("allOf", ()), *second.get("allOf", ()), {"anyOf": first["anyOf"]}]
    return both


def _or_null(schema: Json) -> Json:
    """Make the schema accept null too, as OpenAPI's `nullable` asks."""
    if schema.keys() & {"anyOf", "const"}:
        annotations: Json = {key: schema.pop(key) for key in ("description", "readOnly") if key in schema}
        branches = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
        return {**annotations, "anyOf": [*branches, {"type": "null"}]}
    if "type" in schema:
        types = as_list(schema["type"]) or [schema["type"]]
        schema["type"] = list(dict.fromkeys([*types, "null"]))
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema
