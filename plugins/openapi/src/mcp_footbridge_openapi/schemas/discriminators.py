"""Reads a schema's `discriminator`: the property that tells its subtypes apart, and the values for each."""

import contextlib
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from mcp_footbridge import Json, read_json

from ..document.files import is_reference
from ..document.parser import MAX_REF_CHAIN, Document
from ..values import as_dict, as_list, as_string
from .keywords import MAX_OPTIONS, keywords


@dataclass
class Subtype:
    """One of the schemas that a discriminator chooses from."""

    node: Json
    values: list[str] = field(default_factory=list)
    """The values that choose it. It has none if any value may."""


class Discriminator:
    """Owns the subtypes of one schema. They are its branches, or else the schemas that extend it with `allOf`."""

    def __init__(self, document: Document, base: Json) -> None:
        self._document = document
        given = base["discriminator"]
        self.property = as_string(as_dict(given).get("propertyName") or given)  # In Swagger it is only the name.
        self._mapped: dict[int, Subtype] = {}
        for value, target in as_dict(as_dict(given).get("mapping")).items():
            node = self._schema(as_string(target))
            self._mapped.setdefault(id(node), Subtype(node)).values.append(value)
        fallback = as_string(as_dict(given).get("defaultMapping"))
        self._fallback = self._schema(fallback) if fallback else None
        self.holder = base
        """The schema that the subtypes extend. The discriminator may stand in one of its `allOf` parts."""
        self.branches = as_list(base.get("oneOf")) or as_list(base.get("anyOf"))
        self.subtypes = [self._branch(as_dict(one)) for one in self.branches] or self._heirs_of(base)

    def _schema(self, target: str) -> Json:
        named = _named_schemas(self._document)
        if target in named or not is_reference(target):
            return _definition(self._document, named.get(target))
        return _definition(self._document, {"$ref": target})

    def _subtype(self, name: str, node: Json) -> Subtype:
        if node is self._fallback:
            return Subtype(node)
        implied = as_string(node.get("x-ms-discriminator-value") or node.get("x-discriminator-value")) or name
        return self._mapped.get(id(node)) or Subtype(node, [implied] if implied else [])

    def _branch(self, branch: Json) -> Subtype:
        node, pointer = _definition(self._document, branch), as_string(branch.get("$ref")).partition("#")[2]
        is_whole_file = "$ref" in branch and not pointer
        return self._subtype(self._name_of(node) if is_whole_file else unquote(pointer.rpartition("/")[2]), node)

    def _name_of(self, node: Json) -> str:
        named = _named_schemas(self._document).items()
        return next((name for name, given in named if _definition(self._document, given) is node), "")

    def _heirs_of(self, base: Json) -> list[Subtype]:
        if self._document.heirs is None:
            self._document.heirs = _find_heirs(self._document)
        heirs = self._document.heirs.get(id(base), [])
        holders = [node for _, node in heirs if any(base is one for one in node["allOf"])]
        if len(holders) == 1 and id(holders[0]) in self._document.heirs:
            base = self.holder = holders[0]
        found, parents = dict(self._mapped), {id(base): None}
        waiting = [base]
        while waiting:
            for name, node in self._document.heirs.get(id(waiting.pop(0)), []):
                is_alias = len(node["allOf"]) == 1 and "properties" not in node
                if id(node) not in parents and not (self._mapped and is_alias):
                    found.setdefault(id(node), self._subtype(name, node))
                    parents[id(node)] = None
                    waiting.append(node)
        if found and not self._mapped:  # The base's own name is a value too.
            found[id(base)] = self._subtype(self._name_of(base), base)
        if self._fallback is not None:
            found[id(self._fallback)] = Subtype(self._fallback)
        return list(found.values())

    def narrowed(self, schema: Json, values: list[str], inherited: Json) -> Json:
        """Return a converted schema whose discriminating property lists these values.

        What the schema or its base says of that property stands, since a document's mapping is often incomplete.
        """
        properties = as_dict(schema.get("properties"))
        own = as_dict(properties.get(self.property))
        declared = as_dict(as_dict(inherited.get("properties")).get(self.property)) | own
        options = [_typed(value, declared.get("type")) for value in values]
        allowed = declared.get("enum", options)
        if (
            not options
            or "const" in declared
            or options == own.get("enum")
            or any(one not in allowed for one in options)
        ):
            return schema
        if len(options) > MAX_OPTIONS:
            return schema
        return {**schema, "properties": {**properties, self.property: own | keywords({"enum": options})}}


def _typed(value: str, kind: Any) -> Any:
    """A mapping's keys are strings, also for a property that is not."""
    if kind in ("integer", "number", "boolean"):
        with contextlib.suppress(ValueError):
            return read_json(value)
    return value


def _named_schemas(document: Document) -> Json:
    root = document.root
    return document.resolve(root.get("definitions") or document.resolve(root.get("components")).get("schemas"))


def _definition(document: Document, node: Any) -> Json:
    """Return the very object that a chain of `$ref`s ends at, so that it can be recognised."""
    for _ in range(MAX_REF_CHAIN):
        if isinstance(as_dict(node).get("$ref"), str):
            node = document.target(node["$ref"])
    return as_dict(node)


def _find_heirs(document: Document) -> dict[int, list[tuple[str, Json]]]:
    heirs: dict[int, list[tuple[str, Json]]] = {}
    for name, given in _named_schemas(document).items():
        node = _definition(document, given)
        for part in as_list(node.get("allOf")):
            parent = _definition(document, part)
            if parent:
                heirs.setdefault(id(parent), []).append((name, node))
    return heirs
