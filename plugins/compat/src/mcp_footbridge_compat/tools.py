"""Mends one tool's definition, so that the MCP SDKs parse it and models' APIs accept it."""

from collections.abc import Callable, Collection
from typing import Any

from mcp_footbridge import Json, legal_name, write_json

from .schemas import add_sentence, mend_keywords, references, restore_references
from .unions import flatten

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


class Unmendable(Exception):
    """The tool cannot be listed without changing what it means."""


class MendedTool:
    """Mends `definition` in place. `faults` says what was wrong, and is empty if nothing has changed."""

    def __init__(self, definition: Json, taken_names: Collection[str]) -> None:
        self.definition = definition
        self.old_name: str = definition["name"]
        self.faults: list[str] = []
        self._mend_members()
        self._mend_annotations()
        self._mend_input()
        self._mend_output()
        name = legal_name(self.old_name)
        if name != self.old_name:
            if name in taken_names:
                raise Unmendable(f"its name is not allowed, and another tool is named {name}")
            definition["name"] = name
            self.faults.append(
                f"its name is not 1 to 64 of A-Za-z0-9_.-, and is now {name} "
                "(the host's own rules for this tool, such as its permissions, need the new name)"
            )

    def _mend_members(self) -> None:
        tool = self.definition
        for key in ("description", "title"):
            if not isinstance(tool.get(key, ""), str):
                self.faults.append(f"its {key} is no text")
                value = tool.pop(key)
                if value is not None:
                    tool[key] = write_json(value)
        for key, is_valid in _MEMBERS.items():
            if key in tool and not is_valid(tool[key]):
                self.faults.append(f"its member {key} is malformed")
                del tool[key]

    def _mend_annotations(self) -> None:
        """Drop a malformed hint. To read "true" as true would tell the host more than the policies believe."""
        annotations = self.definition.get("annotations", {})
        for key, kind in {"title": str, **dict.fromkeys(_HINTS, bool)}.items():
            if key in annotations and not isinstance(annotations[key], kind):
                self.faults.append(f"its annotation {key} has the wrong type")
                del annotations[key]

    def _mend_input(self) -> None:
        schema = self.definition.get("inputSchema")
        if schema is None or schema is True or schema == []:
            self.faults.append("it has no inputSchema")
            schema = self.definition["inputSchema"] = {"type": "object"}
        if not isinstance(schema, dict):
            raise Unmendable("its inputSchema is no JSON object")
        targets = references(schema)
        self.faults += mend_keywords(schema, is_input=True)
        if not _allows_object(schema):
            raise Unmendable("its inputSchema allows no object, and arguments always are one")
        if schema.get("type") != "object":
            self.faults.append('its inputSchema does not have the type "object"')
            schema["type"] = "object"
        removed = flatten(schema)
        self._rename_arguments(schema)
        restore_references(schema, targets)
        if removed:
            self.faults.append(f"its inputSchema has {' and '.join(removed)} at the top")
            condition = write_json(removed, compact=True)
            add_sentence(self.definition, f"The arguments must also fit this JSON Schema: {condition}")

    def _rename_arguments(self, schema: Json) -> None:
        fields = schema.get("properties", {})
        new_keys = {key: legal_name(key) for key in fields}
        old_keys = {new: old for old, new in new_keys.items() if new != old}
        if not old_keys:
            return
        if len(set(new_keys.values())) < len(fields):
            raise Unmendable("an argument's name is not allowed, and another argument has its replacement")
        for new, old in old_keys.items():
            self.faults.append(f"the name of its argument {old!r} is not allowed, and is now {new}")
            add_sentence(fields[old], f"The server calls this argument {old}.")
        schema["properties"] = {new_keys[key]: field for key, field in fields.items()}
        if "required" in schema:
            schema["required"] = [new_keys.get(key, key) for key in schema["required"]]

    def _mend_output(self) -> None:
        if "outputSchema" not in self.definition:
            return
        schema = self.definition["outputSchema"]
        if isinstance(schema, dict) and "type" not in schema and "properties" in schema:
            self.faults.append("its outputSchema has no type")
            schema["type"] = "object"
        if isinstance(schema, dict) and schema.get("type") == "object":
            self.faults += mend_keywords(schema, is_input=False)
        else:
            self.faults.append("its outputSchema describes no object")
            del self.definition["outputSchema"]


def _allows_object(schema: Json) -> bool:
    kinds = schema.get("type", "object")
    return "object" in (kinds if isinstance(kinds, list) else [kinds])


def _is_icon(icon: Any) -> bool:
    if not (isinstance(icon, dict) and isinstance(icon.get("sizes", []), list)):
        return False
    texts = [icon.get("src"), icon.get("mimeType", ""), *icon.get("sizes", [])]
    return all(isinstance(text, str) for text in texts) and icon.get("theme", "dark") in ("light", "dark")


def _is_execution(value: Any) -> bool:
    return isinstance(value, dict) and value.get("taskSupport", "optional") in ("required", "optional", "forbidden")


_MEMBERS: dict[str, Callable[[Any], bool]] = {
    "annotations": lambda value: isinstance(value, dict),
    "_meta": lambda value: isinstance(value, dict),
    "icons": lambda value: isinstance(value, list) and all(map(_is_icon, value)),
    "execution": _is_execution,
}
