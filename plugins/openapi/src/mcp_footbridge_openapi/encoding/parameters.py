"""Reads an operation's parameters into one form, whichever version of OpenAPI describes them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from mcp_footbridge import Json

from ..values import as_dict, as_string
from .styles import Style

HTTP_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_RESERVED_HEADERS = {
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
    """Return the style of a parameter or of a form's field in OpenAPI 3."""
    name = as_string(node.get("style")) or default
    explode = node.get("explode")
    return Style(name, explode if isinstance(explode, bool) else name == "form")


@dataclass(frozen=True, eq=False)
class Parameter:
    """One parameter of an operation: where it goes in the request, and how its value is written there."""

    location: str
    """The document's `in`, such as `path`, `query` or `header`."""
    name: str
    required: bool
    description: str
    style: Style
    schema: Json
    """The schema as the document has it, before conversion."""
    is_file: bool

    @classmethod
    def read(cls, node: Json, *, swagger: bool) -> Parameter:
        location = as_string(node.get("in")).strip().lower().replace("formdata", "formData")
        description = as_string(node.get("description"))
        media, content = next(iter(as_dict(node.get("content")).items()), ("", None))
        if location == "querystring" and media_type(media) == "application/x-www-form-urlencoded":
            location, style = "query", Style("querystring", explode=True)
        elif is_json(media):
            style = Style("json")
        elif swagger or "collectionFormat" in node:
            style = Style(as_string(node.get("collectionFormat")), node.get("collectionFormat") == "multi")
        else:
            style = style_of(node, "form" if location == "query" else "simple")
        # Swagger puts the schema's keywords on the parameter itself, where `required` means something else.
        inner: Any = as_dict(content).get("schema") or node.get("schema") or {**node, "required": None}
        schema = {"allOf": [inner], "description": description, "deprecated": node.get("deprecated")}
        required = location == "path" or node.get("required") in (True, "true")
        is_file = "file" in (node.get("type"), as_dict(node.get("items")).get("type"))
        return cls(location, as_string(node.get("name")), required, description, style, schema, is_file)

    @property
    def is_reserved_header(self) -> bool:
        """Whether it is a header that the bridge sets itself, or that HTTP cannot carry."""
        return self.location == "header" and (
            self.name.lower() in _RESERVED_HEADERS or not HTTP_TOKEN.fullmatch(self.name)
        )
