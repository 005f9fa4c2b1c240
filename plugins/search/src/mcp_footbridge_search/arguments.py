"""Checks a call's arguments, and is as lenient as servers are, so that a guess is refused only if it is wrong."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcp_footbridge import Json, Schema, is_read_only, read_json, subschemas

from .definitions import letters, member
from .notation import has_default, members, parameters, types_in, word

MAX_DEPTH = 30
_JSON_TYPES = {str: {"string"}, bool: {"boolean"}, int: {"integer", "number"}, list: {"array"}, dict: {"object"}}
_NUMBER_START = re.compile(r"\A(?:\+|(-))?(?=\.?[0-9])0*([0-9]*)")
"""Servers read +5, -05 and .5 as numbers, although JSON does not."""


class Checker:
    """Checks the arguments of one tool."""

    def __init__(self, tool: Json) -> None:
        self.tool, self._root = tool, member(tool, "inputSchema")
        self._schema: Schema | None
        try:
            self._schema = Schema(_with_defaults_optional(self._root, self._root), lenient=True)
        except ValueError:  # The upstream has to judge arguments whose schema cannot be used.
            self._schema = None

    def check(self, arguments: Json) -> tuple[Json, list[str]]:
        """Return the arguments to send, and their faults. Those that fit the schema are returned as they are."""
        if self._schema is None or not self._schema.problems(arguments):
            return arguments, []
        judged = _Mender(self._root, drops_nulls=True).mend(arguments, [self._root])
        # In a write, null may mean that a value is to be cleared, so there it is left for the server to judge.
        sent = _Mender(self._root, drops_nulls=is_read_only(self.tool)).mend(arguments, [self._root])
        return sent, self._schema.problems(judged)

    def undeclared(self, arguments: Json) -> list[str]:
        """Return the arguments on which the schema is silent, and which most servers ignore without a word."""
        return [name for name in arguments if name not in self._declared] if self._declared else []

    @cached_property
    def _declared(self) -> set[str]:
        """The names of all the arguments that the tool takes. It is empty if the schema leaves that open."""
        is_open = any(
            form.get("additionalProperties", False) is not False or "patternProperties" in form
            for form in subschemas(self._root, self._root)
        )
        return set() if is_open else set(parameters(self.tool)[0])

    def misplaced(self, arguments: Json) -> list[str]:
        """Return a sentence for each undeclared argument that is a declared one in another spelling or place."""
        undeclared = self.undeclared(arguments)
        if not undeclared:
            return []
        missing = {name: schema for name, schema in parameters(self.tool)[0].items() if name not in arguments}
        advice = {
            letters(inner): f"belongs inside {word(name)}"
            for name, schema in missing.items()
            for inner in members(schema, self._root)[0]
        }
        advice |= {letters(name): f"is spelled {word(name)}" for name in missing}
        return [f"{word(name)} {advice[letters(name)]}" for name in undeclared if letters(name) in advice]


def _with_defaults_optional(schema: Any, root: Json) -> Any:
    """Return a copy of a schema that requires no member with a default. Some libraries list those as required."""
    if isinstance(schema, list):
        return [_with_defaults_optional(item, root) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: _with_defaults_optional(value, root) for key, value in schema.items()}
    if isinstance(schema.get("required"), list):
        defaults = [name for name, field in member(schema, "properties").items() if has_default(field, root)]
        copy["required"] = [name for name in schema["required"] if name not in defaults]
    return copy


@dataclass(frozen=True)
class _Mender:
    """Reads a text as JSON where the schema takes no text, and can drop a null that it does not take."""

    root: Json
    drops_nulls: bool

    def mend(self, value: Any, schemas: list[Any], depth: int = 0) -> Any:
        forms = self._forms(schemas)
        if not forms or depth > MAX_DEPTH:
            return value
        if isinstance(value, str):
            value = _parsed(value, _types(forms))
        if isinstance(value, list):
            return [self.mend(item, [form.get("items") for form in forms], depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        mended = {}
        for key, item in value.items():
            fields = [member(form, "properties").get(key, form.get("additionalProperties")) for form in forms]
            if not (item is None and self.drops_nulls and self._rejects_null(self._forms(fields))):
                mended[key] = self.mend(item, fields, depth + 1)
        return mended

    def _forms(self, schemas: list[Any]) -> list[Json]:
        return [form for schema in schemas for form in subschemas(schema, self.root)]

    def _rejects_null(self, forms: list[Json]) -> bool:
        choices = [form["enum"] for form in forms if isinstance(form.get("enum"), list)]
        types = _types(forms)
        return "null" not in types and bool(types or choices) and not any(None in values for values in choices)


def _types(forms: list[Json]) -> set[str]:
    """Return the declared types. An enum that declares none has those of its values."""
    declared = {kind for form in forms for kind in types_in(form) if isinstance(kind, str)}
    choices = [value for form in forms if isinstance(form.get("enum"), list) for value in form["enum"]]
    return declared.union(*(_JSON_TYPES.get(type(value), ()) for value in choices))


def _parsed(text: str, types: set[str]) -> Any:
    """Return the value that a text spells, if it has one of the types and they do not include text."""
    if "string" in types:
        return text
    spelled = _NUMBER_START.sub(lambda found: (found[1] or "") + (found[2] or "0"), text.strip())
    try:
        value = read_json(spelled.lower() if spelled.lower() in ("true", "false") else spelled)
    except ValueError:
        return text
    fitting = {"integer", "number"} if isinstance(value, float) else _JSON_TYPES.get(type(value), set())
    return value if fitting & types else text
