"""A parameter, the same whichever version of OpenAPI describes it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from mcp_footbridge import Json

from .document import table, text
from .styles import Style

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_BRIDGES_OWN = {
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "host",
    "transfer-encoding",
}


def media_type(value: str) -> str:
    return value.partition(";")[0].strip().lower()


def is_json(media: str) -> bool:
    return media_type(media).endswith(("/json", "+json"))


def style_of(node: Json, default: str) -> Style:
    """Of a parameter or a form's field in OpenAPI 3."""
    name = text(node.get("style")) or default
    return Style(name, node["explode"] if isinstance(node.get("explode"), bool) else name == "form")


@dataclass(frozen=True, eq=False)
class Parameter:
    place: str
    name: str
    required: bool
    description: str
    style: Style
    schema: Json
    """As the document has it."""
    is_file: bool

    @classmethod
    def read(cls, node: Json, *, swagger: bool) -> Parameter:
        place, description = text(node.get("in")), text(node.get("description"))
        media, content = next(iter(table(node.get("content")).items()), ("", None))
        if is_json(media):
            style = Style("json")
        elif swagger or "collectionFormat" in node:
            style = Style(text(node.get("collectionFormat")), node.get("collectionFormat") == "multi")
        else:
            style = style_of(node, "form" if place == "query" else "simple")
        inner: Any = table(content).get("schema") or node.get("schema") or {**node, "required": None}
        schema = {"allOf": [inner], "description": description, "deprecated": node.get("deprecated")}
        required = place == "path" or node.get("required") in (True, "true")
        is_file = "file" in (node.get("type"), table(node.get("items")).get("type"))
        return cls(place, text(node.get("name")), required, description, style, schema, is_file)

    @property
    def is_the_bridges_own(self) -> bool:
        """Whether it is a header that the bridge sets itself, or that HTTP cannot carry."""
        return self.place == "header" and (self.name.lower() in _BRIDGES_OWN or not _HEADER_NAME.fullmatch(self.name))
