"""Writes a tool as one line: its name, its signature, whether it reads or writes, and a sentence."""

import re
from typing import Any

from mcp_footbridge import Json, is_read_only, subschemas, write_json

from .definitions import member, text_at

LINE_CHARS = 225
"""Five lines and the note on further results then stay under 1,200 characters."""
SENTENCE_CHARS = 70
"""Optional parameters give way until the sentence has this much room."""
MIN_SENTENCE_CHARS = 30
WHOLE_SIGNATURE_CHARS = 1500
MAX_ENUM_CHARS = 40
_SENTENCE_END = re.compile(r"(?<=[^.]{4}[.!?])\s|(?<=。)|\n[ \t\r]*\n")
_SHORT_TYPES = {"string": "str", "integer": "int", "boolean": "bool"}


def parameters(tool: Json) -> tuple[Json, set[str]]:
    """Return the schemas of a tool's parameters by name, and the names of those that are always required."""
    schema = member(tool, "inputSchema")
    fields = {name: field for part in subschemas(schema, schema) for name, field in member(part, "properties").items()}
    lists = [part.get("required") for part in subschemas(schema, schema, ["allOf"])]
    return fields, {name for names in lists if isinstance(names, list) for name in names if isinstance(name, str)}


def signature(tool: Json, room: int = WHOLE_SIGNATURE_CHARS) -> str:
    """Return `name(a: str, b?: int)`. Optional parameters that do not fit in `room` are counted instead."""
    fields, required = parameters(tool)
    root = member(tool, "inputSchema")
    shown: list[str] = []
    used = len(tool["name"])
    for name in sorted(fields, key=lambda name: name not in required):
        kind = _type_of(fields[name], root)
        part = name + ("" if name in required else "?") + (f": {kind}" if kind else "")
        used += len(part) + len(", ")
        if used > (WHOLE_SIGNATURE_CHARS if name in required else room):
            shown.append(f"+{len(fields) - len(shown)} more")
            break
        shown.append(part)
    return " ".join(f"{tool['name']}({', '.join(shown)})".split())


def first_sentence(tool: Json) -> str:
    description = text_at(tool, "description").strip() or text_at(tool, "title")
    return " ".join(_SENTENCE_END.split(description, maxsplit=1)[0].split())


def line(tool: Json) -> str:
    sentence = first_sentence(tool)
    mark = "[read]" if is_read_only(tool) else "[write]"
    head = f"{signature(tool, LINE_CHARS - min(len(sentence), SENTENCE_CHARS) - len(', +99 more [write] '))} {mark}"
    room = max(LINE_CHARS - len(head) - 1, MIN_SENTENCE_CHARS)
    return f"{head} {sentence if len(sentence) <= room else sentence[: room - 1] + '…'}".rstrip()


def _type_of(field: Any, root: Json, *, in_array: bool = False) -> str:
    forms = list(subschemas(field, root))
    values = [value for form in forms if isinstance(form.get("enum"), list) for value in form["enum"]]
    choices = "|".join(write_json(value) for value in values[:MAX_ENUM_CHARS])
    if 0 < len(choices) <= MAX_ENUM_CHARS:
        return choices
    kinds = []
    for form in forms:
        declared = form.get("type")
        for kind in declared if isinstance(declared, list) else [declared]:
            if kind == "array" and not in_array:
                kinds.append(f"[{_type_of(form.get('items'), root, in_array=True)}]")
            elif isinstance(kind, str) and kind != "null":
                kinds.append(_SHORT_TYPES.get(kind, kind))
    return "|".join(dict.fromkeys(kinds))
