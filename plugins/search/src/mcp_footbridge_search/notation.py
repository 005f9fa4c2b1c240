"""Writes a tool's arguments as a signature, such as `edit(path,edits:[{old,new}],dry?:bool)`.

Whatever a server has written goes in as a plain word, or quoted and with its brackets escaped. So it forges nothing.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mcp_footbridge import Json, subschemas, write_json

from .definitions import member

LEFT_OUT = "..."
WHOLE_CHARS = 6000
_TYPES = {"string": "str", "integer": "int", "boolean": "bool", "number": "number", "object": "object"}
_PLAIN_NAME = re.compile(r"[\w$@][\w$@./-]*")
_PLAIN_CHOICE = re.compile(r"(?!(str|int|bool|number|object|any|true|false|null|\d[\d.eE-]*)\Z)\w[\w./-]*")

Path = tuple[bool, ...]
"""For each member on the way to a schema, whether it is required."""


class Detail(NamedTuple):
    """How much a signature shows."""

    depth: int
    optional: int
    """The number of optional members that each object shows."""
    enum_chars: int
    """The room for an enum. That of a required argument has three times as much, since no call can do without."""


_DETAILS = (
    Detail(8, 1000, 1000),
    *(Detail(4, optional, 60) for optional in (1000, 16, 12, 9, 7, 5, 4, 3, 2, 1)),
    Detail(2, 1, 40),
    Detail(2, 0, 40),
    Detail(0, 0, 40),
)


def members(schema: Any, root: Json) -> tuple[Json, set[str]]:
    """Return the schemas of an object's members by name, and the names of those that must always be given."""
    fields = {name: field for part in subschemas(schema, root) for name, field in member(part, "properties").items()}
    lists = [part.get("required") for part in subschemas(schema, root, ["allOf"])]
    named = {name for names in lists if isinstance(names, list) for name in names if isinstance(name, str)}
    fields |= {name: {} for name in sorted(named - fields.keys())}
    return fields, {name for name in named if not has_default(fields[name], root)}


def parameters(tool: Json) -> tuple[Json, set[str]]:
    schema = member(tool, "inputSchema")
    return members(schema, schema)


def needs_more_than_names(tool: Json) -> bool:
    """Tell whether a required argument is an enum or has members, which a model cannot guess."""
    root = member(tool, "inputSchema")
    fields, required = members(root, root)
    forms = [form for name in required for form in subschemas(fields[name], root)]
    forms += [item for form in forms for item in subschemas(form.get("items"), root)]
    return any("enum" in form or "properties" in form for form in forms)


def has_default(schema: Any, root: Json) -> bool:
    return any("default" in part for part in subschemas(schema, root, ["allOf"]))


def types_in(schema: Json) -> list[Any]:
    declared = schema.get("type", [])
    return declared if isinstance(declared, list) else [declared]


def word(name: str) -> str:
    """Return the name of a tool or an argument as a signature has it."""
    return name if _PLAIN_NAME.fullmatch(name) else _quoted(name)


def _quoted(value: Any) -> str:
    text = write_json(value, compact=True)
    return "".join(char if char.isprintable() and char not in "()" else _escaped(char) for char in text)


def _escaped(char: str) -> str:
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)


def signature(
    tool: Json,
    room: int = WHOLE_CHARS,
    *,
    name: str | None = None,
    compact: bool = False,
    shared: Mapping[str, str] | None = None,
) -> str:
    """Return the most detailed signature that fits in `room`. If none does, it has only the required arguments.

    A `compact` one has no spaces, and gives a string no type. `shared` has the symbols that stand for some arguments.
    """
    root = member(tool, "inputSchema")
    for detail in _DETAILS:
        writer = _Writer(root, detail, compact, WHOLE_CHARS if detail is _DETAILS[-1] else room)
        text = f"{word(name or tool['name'])}({writer.members(root, (), shared or {})})"
        if len(text) <= room and writer.room >= 0:
            break
    return text


def simple_arguments(tool: Json, are_required: bool) -> dict[str, str]:
    """Return by name how a compact signature writes each required, or else optional, argument that is not nested."""
    root = member(tool, "inputSchema")
    fields, required = members(root, root)
    writer = _Writer(root, _DETAILS[-1], True, WHOLE_CHARS)
    names = [name for name in fields if (name in required) == are_required]
    parts = {name: writer.member(name, fields[name], are_required, ()) for name in names}
    return {name: part for name, part in parts.items() if LEFT_OUT not in part}


@dataclass
class _Writer:
    """Writes one signature. It stops once `room` is used up, since references can make a schema of any size."""

    root: Json
    detail: Detail
    compact: bool
    room: int
    _open: set[int] = field(default_factory=set)
    """The schemas that are being written, by their ids, so that one which contains itself ends."""

    def members(self, schema: Any, path: Path, shared: Mapping[str, str]) -> str:
        fields, required = members(schema, self.root)
        optional = [name for name in fields if name not in required and name not in shared]
        if optional == sorted(optional):  # This order says nothing, and the basic arguments tend to have short names.
            optional.sort(key=len)
        wanted = required | shared.keys() | set(optional[: self.detail.optional])
        parts = []
        for name in sorted(fields, key=lambda name: (name not in required, name not in shared)):
            if name in wanted and self.room >= 0:
                parts.append(shared.get(name) or self.member(name, fields[name], name in required, path))
        if len(parts) < len(fields):
            parts.append(LEFT_OUT)
        return ("," if self.compact else ", ").join(dict.fromkeys(parts))

    def member(self, name: str, schema: Any, is_required: bool, path: Path) -> str:
        self.room -= len(name) + 1
        if self.room < 0:
            return LEFT_OUT
        head, kind = word(name) + ("" if is_required else "?"), self._type(schema, (*path, is_required))
        if self.compact:
            return head if kind == "str" else f"{head}:{kind}"
        return f"{head}: {kind}"

    def _type(self, schema: Any, path: Path) -> str:
        return "|".join(dict.fromkeys(self._alternatives(schema, path))) or "any"

    def _alternatives(self, schema: Any, path: Path) -> list[str]:
        self.room -= 1
        if id(schema) in self._open or self.room < 0 or len(self._open) > 30:
            return [LEFT_OUT]
        self._open.add(id(schema))
        found = self._alternatives_of(list(subschemas(schema, self.root, ["allOf"])), path)
        self._open.remove(id(schema))
        return found

    def _alternatives_of(self, parts: list[Json], path: Path) -> list[str]:
        merged = {key: value for part in reversed(parts) for key, value in part.items()}
        choices = [merged["const"]] if "const" in merged else merged.get("enum")
        if isinstance(choices, list) and choices:
            return self._choices(choices, self.detail.enum_chars * (3 if path == (True,) else 1))
        if any(member(part, "properties") for part in parts):
            is_shown = len(path) <= self.detail.depth
            return ["{" + (self.members(parts[0], path, {}) if is_shown else LEFT_OUT) + "}"]
        branches = merged.get("anyOf") or merged.get("oneOf")
        if isinstance(branches, list):
            found = [kind for branch in branches for kind in self._alternatives(branch, path)]
            if found:
                return found
        kinds = [kind for kind in types_in(merged) if isinstance(kind, str)]
        found = [_TYPES[kind] for kind in kinds if kind in _TYPES]
        if "array" in kinds or "items" in merged:
            items = merged.get("prefixItems") or merged.get("items")
            places = items[:10] if isinstance(items, list) else [items]
            found.append("[" + ",".join(self._type(place, path) for place in places) + "]")
        return found

    def _choices(self, values: list[Any], chars: int) -> list[str]:
        shown: list[str] = []
        for value in values:
            is_plain = self.compact and len(values) > 1 and isinstance(value, str) and _PLAIN_CHOICE.fullmatch(value)
            shown.append(value if is_plain else _quoted(value))
            if len("|".join(shown)) > chars:
                return [*shown[:-1][:3], LEFT_OUT]
        return shown
