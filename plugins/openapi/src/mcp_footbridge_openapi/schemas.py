"""Turns the document's schemas into JSON Schema 2020-12 without references, within a size.

Whatever is cut or dropped makes a schema accept more, never less: the API has the last word. That is why `oneOf`
becomes `anyOf`, and `not` and `if` go.
"""

from collections.abc import Mapping
from typing import Any

from mcp_footbridge import Json

from .document import Document, listed, table, text
from .keywords import is_pattern, keywords

BUDGET, ALLOWANCE = 30_000, 500
"""Roughly the characters that one operation's schemas may take, and those that each argument adds."""
DEEPEST = 10
LONGEST_TRAIL = 40

FILE = {
    "type": "object",
    "properties": {"filename": {"type": "string"}, "text": {"type": "string"}, "base64": {"type": "string"}},
    "required": ["filename"],
}
_FILE_HINT = "A file: its filename, and either text or base64."


class _TooLarge(Exception):
    pass


def convert(document: Document, schemas: Mapping[str, Any], *, uploads: bool) -> dict[str, Json]:
    """The schemas of an operation's arguments: whole if they fit the budget, or else to the greatest depth that does.

    With `uploads`, a binary string in `body` is a file.
    """

    def to_depth(depth: int) -> dict[str, Json] | None:
        walk = _Walk(document, BUDGET + ALLOWANCE * len(schemas))
        try:
            return {name: walk.schema(one, depth, uploads and name == "body") for name, one in schemas.items()}
        except _TooLarge:
            return None

    if (whole := to_depth(DEEPEST)) is not None:
        return whole
    best: dict[str, Json] = {name: {} for name in schemas}
    for depth in range(DEEPEST):
        if (deeper := to_depth(depth)) is None:
            break
        best = deeper
    return best


class _Walk:
    def __init__(self, document: Document, budget: int) -> None:
        self._document, self._left = document, budget
        self._trail: list[int] = []

    def schema(self, given: Any, depth: int, uploads: bool) -> Json:
        node = table(given)
        found = keywords(node)
        if uploads and _is_binary(node):
            found = {**FILE, "description": f"{found.get('description', '')} {_FILE_HINT}".strip()}
        self._spend(len(repr(found)))
        if id(node) not in self._trail and len(self._trail) < LONGEST_TRAIL:  # a cycle ends with its type
            self._trail.append(id(node))
            found = self._composed(node, found, depth, uploads)
            self._trail.pop()
        if found.get("type") == "array" or "array" in listed(found.get("type")):
            found.setdefault("items", {})  # some hosts insist
        return _or_null(found) if node.get("nullable") is True or node.get("x-nullable") is True else found

    def _spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise _TooLarge

    def _composed(self, node: Json, own: Json, depth: int, uploads: bool) -> Json:
        bases = [self._document.target(node["$ref"])] if isinstance(node.get("$ref"), str) else []
        parts = [self.schema(base, depth, uploads) for base in bases + listed(node.get("allOf"))]
        if depth > 0:
            own |= self._members(node, depth - 1, uploads) | self._items(node, depth - 1, uploads)
            for branches in filter(None, map(listed, (node.get("anyOf"), node.get("oneOf")))):
                parts.append({"anyOf": [self.schema(branch, depth, uploads) for branch in branches]})
        found: Json = {}
        for part in [*parts, own]:
            found = _merged(found, part)
        properties = found.get("properties", {})
        if required := [name for name in found.pop("required", ()) if "readOnly" not in properties.get(name, ())]:
            found["required"] = required
        return found

    def _members(self, node: Json, depth: int, uploads: bool) -> Json:
        found: Json = {}
        properties, patterns = table(node.get("properties")), table(node.get("patternProperties"))
        if properties:
            found["properties"] = {text(name): self.schema(one, depth, uploads) for name, one in properties.items()}
        marked = [name for name, one in properties.items() if table(one).get("required") is True]
        if required := [text(name) for name in listed(node.get("required")) + marked if text(name)]:
            found["required"] = list(dict.fromkeys(required))
        self._spend(sum(len(name) + 8 for name in [*properties, *patterns, *required]))
        if all(map(is_pattern, patterns)):
            if patterns:
                found["patternProperties"] = {key: self.schema(one, depth, uploads) for key, one in patterns.items()}
            if (others := node.get("additionalProperties")) is False or table(others):
                found["additionalProperties"] = others and self.schema(others, depth, uploads)
        return found

    def _items(self, node: Json, depth: int, uploads: bool) -> Json:
        items = node.get("items")
        if leading := listed(node.get("prefixItems")) or listed(items):
            return {"prefixItems": [self.schema(one, depth, uploads) for one in leading]}
        return {"items": self.schema(items, depth, uploads)} if table(items) else {}


def _is_binary(node: Json) -> bool:
    marks = (node.get("format"), node.get("contentEncoding"), node.get("contentMediaType"))
    return node.get("type") == "file" or (
        node.get("type") != "array" and ("binary" in marks or "application/octet-stream" in marks)
    )


def _merged(first: Json, second: Json) -> Json:
    """Flatten `allOf`. Models read that better, and a closed base no longer shuts its heirs' properties out."""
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
    if schema.keys() & {"anyOf", "const"}:
        prose: Json = {key: schema.pop(key) for key in ("description", "readOnly") if key in schema}
        branches = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
        return {**prose, "anyOf": [*branches, {"type": "null"}]}
    if "type" in schema:
        schema["type"] = list(dict.fromkeys([*(listed(schema["type"]) or [schema["type"]]), "null"]))
    if None not in schema.get("enum", [None]):
        schema["enum"] = [*schema["enum"], None]
    return schema
