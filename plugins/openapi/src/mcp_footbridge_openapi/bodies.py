"""Chooses the media type of an operation's request body, and encodes the argument `body` in it."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mcp_footbridge import Json, Refusal

from .parameters import Parameter, is_json, media_type, style_of
from .styles import Style, as_json, as_text, percent_encode
from .values import as_dict, as_list, as_string

JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
_WILDCARDS = ("*/*", "application/*", "application/*+json")


def _preferred(offered: Iterable[str]) -> str:
    """Return the offered media type that a model can fill in most easily."""

    def rank(media: str) -> list[bool]:
        kind = media_type(media)
        # Merge patch beats JSON Patch: where both are offered, their shared schema describes an object, not a list.
        return [kind == JSON, "merge-patch" in kind, is_json(kind), kind == FORM, kind == MULTIPART, "*/" in kind]

    usable = [media for media in offered if media.isascii() and media.isprintable()]
    return max(usable, key=rank, default=JSON)


@dataclass(frozen=True)
class Body:
    """The request body of one operation, in the same form for every version of OpenAPI."""

    media: str
    required: bool
    schema: Json
    """The schema as the document has it, before conversion."""
    styles: dict[str, Style] = field(default_factory=dict)
    """The styles of those form fields for which the document gives one."""

    @classmethod
    def _create(cls, media: str, required: bool, schema: Any, description: str, styles: dict[str, Style]) -> Body:
        kind = media_type(media)
        if kind in _WILDCARDS or "/" not in kind:
            media = JSON
        elif kind in (FORM, MULTIPART):
            media, schema = kind, {"allOf": [schema], "type": "object"}
        elif not is_json(kind):
            media = "application/octet-stream" if "*" in kind else media
            schema, description = {"type": "string"}, f"Sent as it is, as {media}. {description}"
        return cls(media, required, {"allOf": [schema], "description": description}, styles)

    @classmethod
    def from_request(cls, node: Json) -> Body:
        """Read OpenAPI 3's `requestBody`."""
        content = as_dict(node.get("content"))
        media = _preferred(content)
        chosen = as_dict(content.get(media))
        styles = {
            name: style_of(one, "form")
            for name, one in as_dict(chosen.get("encoding")).items()
            if as_dict(one).keys() & {"style", "explode"}
        }
        return cls._create(
            media, node.get("required") is True, chosen.get("schema"), as_string(node.get("description")), styles
        )

    @classmethod
    def from_parameter(cls, one: Parameter, consumes: list[str]) -> Body:
        """Read Swagger's parameter in `body`."""
        return cls._create(_preferred(consumes), one.required, one.schema, "", {})

    @classmethod
    def from_fields(cls, fields: list[Parameter], consumes: list[str]) -> Body:
        """Read Swagger's parameters in `formData`."""
        kinds = set(map(media_type, consumes))
        multipart = any(one.is_file for one in fields) or (MULTIPART in kinds and FORM not in kinds)
        required = [one.name for one in fields if one.required]
        schema = {"type": "object", "properties": {one.name: one.schema for one in fields}, "required": required}
        return cls(MULTIPART if multipart else FORM, bool(required), schema, {one.name: one.style for one in fields})

    def encode(self, value: Any) -> Json:
        """Encode the value, and return it as keyword arguments for `httpx.Request`."""
        if is_json(self.media):
            return {"content": as_json(value).encode()}
        if self.media not in (FORM, MULTIPART):
            if not isinstance(value, str):
                raise Refusal(f"body must be a text, which is sent as {self.media}.")
            return {"content": value.encode()}
        if not isinstance(value, dict):
            raise Refusal("body must be an object, with the fields of the form.")
        given = {name: item for name, item in value.items() if item is not None}
        if self.media == MULTIPART:
            return {"files": [part for name, item in given.items() for part in self._parts(name, item)]}
        pairs = []
        for name, item in given.items():
            pairs += self._style(name, item).pairs(name, item, percent_encode)
        return {"content": "&".join(f"{percent_encode(key)}={item}" for key, item in pairs).encode()}

    def _style(self, name: str, value: Any) -> Style:
        return self.styles.get(name) or (Style("json") if isinstance(value, dict) else Style("form", explode=True))

    def _parts(self, name: str, value: Any) -> Iterator[tuple[str, tuple[str | None, bytes, str | None]]]:
        """Yield the multipart parts of one field, each as httpx takes it: `(name, (filename, content, media))`."""
        items = as_list(value) or [value]
        if all(map(_is_file, items)):
            for file in items:
                yield name, (as_text(file["filename"]), _content(name, file), None)
        else:
            style = self._style(name, value)
            media = JSON if style.name == "json" else None
            for key, item in style.pairs(name, value, str):
                yield key, (None, item.encode(), media)


def _is_file(value: Any) -> bool:
    return "filename" in as_dict(value) and value.keys() <= {"filename", "text", "base64"}


def _content(name: str, file: Json) -> bytes:
    if isinstance(file.get("text"), str) and not file.get("base64"):
        return str(file["text"]).encode()
    try:
        return base64.b64decode("".join(file["base64"].split()), validate=True)
    except (KeyError, AttributeError, ValueError):
        raise Refusal(f"The file body.{name} needs either text, or valid base64.") from None
