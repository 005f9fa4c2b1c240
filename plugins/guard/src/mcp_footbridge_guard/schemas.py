"""Finds an argument in a JSON Schema, through lists, branches and references, and narrows it."""

import copy
import json
from collections.abc import Iterator
from typing import Any

from mcp_footbridge import Json

MAX_REFERENCES = 1000
_PROSE = {"title", "description", "default", "examples"}

Keys = tuple[str, ...]


class Editor:
    """Changes `root` in place. A reference on the way becomes a copy, since other fields may share its target."""

    def __init__(self, root: Json) -> None:
        self._root, self._original = root, copy.deepcopy(root)
        self._inlined: list[str] = []
        self._part_twins(root, ())

    def has(self, path: Keys) -> bool:
        return bool(self._holders(path))

    def fields(self, path: Keys) -> list[Json]:
        """The argument's schemas: one for each branch that has it."""
        if not path:
            return [self._root]
        tables = [holder["properties"] for holder in self._holders(path)]
        for table in tables:
            if table[path[-1]] is True:
                table[path[-1]] = {}
        return [table[path[-1]] for table in tables if isinstance(table[path[-1]], dict)]

    def is_list(self, path: Keys) -> bool:
        return any(_is_list(form) for field in self.fields(path) for form in self._forms(field))

    def remove(self, path: Keys) -> None:
        for form in self._around(path):
            _properties(form).pop(path[-1], None)
            if path[-1] in _required(form):
                form["required"].remove(path[-1])

    def require(self, path: Keys) -> None:
        """The argument and the objects that hold it. A list may still be left out, like an empty one."""
        for holder in self._holders(path):
            holder["required"] = list(dict.fromkeys([*_required(holder), path[-1]]))
        if len(path) > 1 and not self.is_list(path[:-1]):
            self.require(path[:-1])

    def narrow(self, field: Json, keywords: list[tuple[str, Any]]) -> None:
        """Put the keywords on each form of the field that describes single values."""
        forms = list(self._forms(field))
        for form in forms:
            if _is_list(form) and not form.keys() & {"items", "prefixItems"}:
                forms.append(form.setdefault("items", {}))
        for form in filter(_takes_single_values, forms):
            for keyword, value in keywords:
                _tighten(form, keyword, value)

    def prune(self) -> None:
        """Drop the definitions that only copies are left of, as they would still show what was removed."""
        for reference in dict.fromkeys(self._inlined):
            section, _, name = reference.removeprefix("#/").partition("/")
            if section in ("$defs", "definitions") and reference not in json.dumps(self._root, ensure_ascii=False):
                self._root[section].pop(name, None)

    def _around(self, path: Keys) -> list[Json]:
        return [form for parent in self.fields(path[:-1]) for form in self._forms(parent)]

    def _holders(self, path: Keys) -> list[Json]:
        return [form for form in self._around(path) if path[-1] in _properties(form)]

    def _forms(self, node: Any, followed: Keys = ()) -> Iterator[Json]:
        """The node, its branches and, for a list, its items."""
        if not isinstance(node, dict):
            return
        while reference := self._inline(node, followed):
            followed += (reference,)
        yield node
        for keyword in ("allOf", "anyOf", "oneOf", "prefixItems", "items"):
            inner = node.get(keyword)
            for branch in list(inner) if isinstance(inner, list) else [inner]:
                yield from self._forms(branch, followed)

    def _part_twins(self, node: Any, followed: Keys) -> None:
        """Zod writes a type's second use as a reference to the first field, which would share that field's rules."""
        if isinstance(node, dict):
            while str(node.get("$ref")).startswith("#/properties/") and (reference := self._inline(node, followed)):
                followed += (reference,)
        for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
            self._part_twins(inner, followed)

    def _inline(self, node: Json, followed: Keys) -> str | None:
        """Replace the node's reference by a copy of its target. Returns the reference, if it did."""
        reference = str(node.get("$ref"))
        if reference in followed or len(self._inlined) >= MAX_REFERENCES or (target := self._target(reference)) is None:
            return None
        self._inlined.append(reference)
        del node["$ref"]
        if (node.keys() & target.keys()) - _PROSE:  # merged, one would replace the other
            node.setdefault("allOf", []).append(target)
        else:
            node.update({**target, **node})
        return reference

    def _target(self, reference: str) -> Json | None:
        target: Any = self._original if reference.startswith("#/") else None
        for key in reference.split("/")[1:]:
            members = {str(index): one for index, one in enumerate(target)} if isinstance(target, list) else target
            target = members.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(members, dict) else None
        return copy.deepcopy(target) if isinstance(target, dict) else None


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
    if node.keys() & {"anyOf", "oneOf"}:  # its branches do
        return False
    return bool(_types(node) - {"array", "null"}) if _types(node) else not _is_list(node)


def _tighten(form: Json, keyword: str, value: Any) -> None:
    """Add a keyword without loosening what is there."""
    if keyword == "enum" and _is_list(form):  # "one or a list of them": an enum would shut the lists out
        form.setdefault("allOf", []).append({"anyOf": [{"type": "array"}, {"enum": value}]})
        return
    present = form.setdefault(keyword, value)
    if keyword == "enum" and isinstance(present, list):
        form[keyword] = [option for option in value if option in present]
    elif keyword in ("minimum", "maximum") and isinstance(present, int | float):
        form[keyword] = (max if keyword == "minimum" else min)(present, value)
    elif present != value:
        form.setdefault("allOf", []).append({keyword: value})
