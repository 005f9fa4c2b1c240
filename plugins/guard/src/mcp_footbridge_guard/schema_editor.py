"""Finds an argument in a JSON Schema, through lists, branches and references, and narrows it."""

import copy
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from mcp_footbridge import Json, resolve_ref

MAX_REFERENCES = 1000
_ANNOTATION_KEYWORDS = {"title", "description", "default", "examples"}

KeyPath = tuple[str, ...]
"""The keys that lead to an argument, such as ("options", "count")."""


class SchemaEditor:
    """Edits one tool's input schema in place.

    A `$ref` on the way to an argument is replaced by a copy of its target, since other fields may share that target.
    """

    def __init__(self, root: Json) -> None:
        self._root, self._original = root, copy.deepcopy(root)
        self._inlined: list[str] = []
        self._inline_field_references(root, ())

    def has(self, path: KeyPath) -> bool:
        """Tell whether the schema declares the argument."""
        return bool(self._declaring_parents(path))

    def fields(self, path: KeyPath) -> list[Json]:
        """Return the argument's schemas, one for each branch that has it."""
        if not path:
            return [self._root]
        tables = [parent["properties"] for parent in self._declaring_parents(path)]
        for table in tables:
            if table[path[-1]] is True:
                table[path[-1]] = {}
        return [table[path[-1]] for table in tables if isinstance(table[path[-1]], dict)]

    def is_list(self, path: KeyPath) -> bool:
        """Tell whether the argument may be a list."""
        return any(_is_list(variant) for field in self.fields(path) for variant in self._variants(field))

    def remove(self, path: KeyPath) -> None:
        """Remove the argument from every branch."""
        for variant in self._parents(path):
            _properties(variant).pop(path[-1], None)
            if path[-1] in _required(variant):
                variant["required"].remove(path[-1])

    def require(self, path: KeyPath) -> None:
        """Require the argument and the objects that hold it. A list stays optional, as it may also be empty."""
        for parent in self._declaring_parents(path):
            parent["required"] = list(dict.fromkeys([*_required(parent), path[-1]]))
        if len(path) > 1 and not self.is_list(path[:-1]):
            self.require(path[:-1])

    def narrow(self, field: Json, keywords: list[tuple[str, Any]]) -> None:
        """Put the keywords on each variant of the field that describes single values."""
        variants = list(self._variants(field))
        for variant in variants:
            if _is_list(variant) and not variant.keys() & {"items", "prefixItems"}:
                variants.append(variant.setdefault("items", {}))
        for variant in filter(_takes_single_values, variants):
            for keyword, value in keywords:
                _tighten(variant, keyword, value)

    def prune(self) -> None:
        """Drop the inlined definitions that nothing refers to any more, as they would still show what was removed."""
        for reference in dict.fromkeys(self._inlined):
            section, _, name = unquote(reference).removeprefix("#/").partition("/")
            if section not in ("$defs", "definitions") or "/" in name:
                continue
            # A name can be escaped in several ways, so references are compared once they are decoded.
            target = _unescape(unquote(reference))
            in_use = (_unescape(unquote(other)) + "/" for other in _references(self._root))
            if not any(other.startswith(target + "/") for other in in_use):
                self._root[section].pop(_unescape(name), None)

    def _parents(self, path: KeyPath) -> list[Json]:
        """Return every variant of the object in which the argument belongs."""
        return [variant for parent in self.fields(path[:-1]) for variant in self._variants(parent)]

    def _declaring_parents(self, path: KeyPath) -> list[Json]:
        """Return the variants of that object which declare the argument."""
        return [variant for variant in self._parents(path) if path[-1] in _properties(variant)]

    def _variants(self, node: Any, followed: tuple[str, ...] = ()) -> Iterator[Json]:
        """Yield the node, its branches and, for a list, its items. References are inlined on the way."""
        if not isinstance(node, dict):
            return
        followed = self._inline(node, followed)
        yield node
        for keyword in ("allOf", "anyOf", "oneOf", "prefixItems", "items"):
            inner = node.get(keyword)
            branches = list(inner) if isinstance(inner, list) else [inner]
            for branch in branches:
                yield from self._variants(branch, followed)

    def _inline_field_references(self, node: Any, followed: tuple[str, ...]) -> None:
        """Inline every reference to another field.

        Zod writes the second use of a type as a reference to the first field, so it would share that field's rules.
        """
        if isinstance(node, dict):
            followed = self._inline(node, followed, prefix="#/properties/")
            for child in node.values():
                self._inline_field_references(child, followed)
        elif isinstance(node, list):
            for child in node:
                self._inline_field_references(child, followed)

    def _inline(self, node: Json, followed: tuple[str, ...], prefix: str = "#/") -> tuple[str, ...]:
        """Replace the node's reference by a copy of its target, for as long as it has one that starts with `prefix`.

        `followed` holds the references that led to the node, and ends a cycle. It is returned with the new ones added.
        """
        while len(self._inlined) < MAX_REFERENCES:
            reference = str(node.get("$ref"))
            if reference in followed or not reference.startswith(prefix):
                break
            target = copy.deepcopy(resolve_ref(self._original, reference))
            if not isinstance(target, dict):
                break
            self._inlined.append(reference)
            followed += (reference,)
            del node["$ref"]
            shared_keywords = node.keys() & target.keys()
            if shared_keywords - _ANNOTATION_KEYWORDS:  # In a merge, one keyword would replace the other.
                node.setdefault("allOf", []).append(target)
            else:
                node.update({**target, **node})
        return followed


def _unescape(pointer: str) -> str:
    return pointer.replace("~1", "/").replace("~0", "~")


def _references(node: Any) -> Iterator[str]:
    """Yield each text that may be a reference. Not only `$ref` holds one: a discriminator's mapping does too."""
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _references(child)
    elif isinstance(node, str) and "#" in node:
        yield node[node.index("#") :]


def _properties(node: Json) -> Json:
    return node["properties"] if isinstance(node.get("properties"), dict) else {}


def _required(node: Json) -> list[str]:
    return node["required"] if isinstance(node.get("required"), list) else []


def _types(node: Json) -> set[str]:
    kind = node.get("type", [])
    return set(map(str, kind if isinstance(kind, list) else [kind]))


def _is_list(node: Json) -> bool:
    return "array" in _types(node) or bool(node.keys() & {"items", "prefixItems"})


def _takes_single_values(node: Json) -> bool:
    if node.keys() & {"anyOf", "oneOf"}:  # The keywords go on its branches instead.
        return False
    types = _types(node)
    if not types:
        return not _is_list(node)
    return bool(types - {"array", "null"})


def _tighten(variant: Json, keyword: str, value: Any) -> None:
    """Add a keyword without loosening what is there."""
    if keyword == "enum" and _is_list(variant):
        # The field takes a value or a list of values, and a plain enum would reject every list.
        variant.setdefault("allOf", []).append({"anyOf": [{"type": "array"}, {"enum": value}]})
        return
    present = variant.setdefault(keyword, value)
    if keyword == "enum" and isinstance(present, list):
        variant[keyword] = [option for option in value if option in present]
    elif keyword == "minimum" and isinstance(present, int | float):
        variant[keyword] = max(present, value)
    elif keyword == "maximum" and isinstance(present, int | float):
        variant[keyword] = min(present, value)
    elif present != value:
        variant.setdefault("allOf", []).append({keyword: value})
