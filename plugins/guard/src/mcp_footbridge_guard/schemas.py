"""Finds an argument in a JSON Schema, through lists, branches and references, and narrows it."""

import copy
from collections.abc import Iterator
from typing import Any

from mcp_footbridge import Json

MAX_REFERENCES = 200


class Editor:
    """Changes `root` in place. A reference on the way becomes a copy, since other fields may share its target."""

    def __init__(self, root: Json) -> None:
        self._root, self._original = root, copy.deepcopy(root)
        self._references = 0

    def holders(self, path: tuple[str, ...]) -> list[Json]:
        """The object schemas that have the last key of the path as a property."""
        nodes = [self._root]
        for key in path[:-1]:
            nodes = [inner for holder in self._with(key, nodes) if isinstance(inner := holder["properties"][key], dict)]
        return self._with(path[-1], nodes)

    def _with(self, key: str, nodes: list[Json]) -> list[Json]:
        return [one for node in nodes for one in self.forms(node) if key in _properties(one)]

    def forms(self, node: Any, followed: tuple[str, ...] = ()) -> Iterator[Json]:
        """The node, its branches and, for a list, its items."""
        if not isinstance(node, dict):
            return
        reference = str(node.get("$ref"))
        if reference not in followed and self._references < MAX_REFERENCES and (target := self._target(reference)):
            self._references += 1
            del node["$ref"]
            node.update({**copy.deepcopy(target), **node})
            yield from self.forms(node, (*followed, reference))
            return
        yield node
        for keyword in ("allOf", "anyOf", "oneOf", "prefixItems", "items"):
            inner = node.get(keyword)
            for branch in list(inner) if isinstance(inner, list) else [inner]:
                yield from self.forms(branch, followed)

    def _target(self, reference: str) -> Json | None:
        target: Any = self._original if reference.startswith("#/") else None
        for key in reference.split("/")[1:]:
            target = target.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        return target if isinstance(target, dict) else None

    def leaves(self, field: Json) -> list[Json]:
        """The forms of a field that describe single values."""
        forms = list(self.forms(field))
        for form in forms:
            if _is_list(form) and not form.keys() & {"items", "prefixItems"}:
                forms.append(form.setdefault("items", {}))
        return [
            form
            for form in forms
            if not _is_list(form) and form.get("type") != "null" and not form.keys() & {"anyOf", "oneOf"}
        ]


def _properties(node: Json) -> Json:
    return node["properties"] if isinstance(node.get("properties"), dict) else {}


def _is_list(node: Json) -> bool:
    kind = node.get("type")
    return "array" in (kind if isinstance(kind, list) else [kind]) or "items" in node


def narrow(leaf: Json, keyword: str, value: Any) -> None:
    """Add a keyword without loosening what is there."""
    present = leaf.setdefault(keyword, value)
    if keyword == "enum" and isinstance(present, list):
        leaf[keyword] = [option for option in value if option in present]
    elif keyword in ("minimum", "maximum") and isinstance(present, int | float):
        leaf[keyword] = (max if keyword == "minimum" else min)(present, value)
    elif present != value:
        leaf.setdefault("allOf", []).append({keyword: value})


def set_required(holder: Json, key: str, required: bool) -> None:
    others = [name for name in holder["required"] if name != key] if isinstance(holder.get("required"), list) else []
    if required or "required" in holder:
        holder["required"] = [*others, key] if required else others
