"""The argument `body`: which media type it has, and how it is written."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mcp_footbridge import Json, Refusal

from .document import listed, table, text
from .parameters import Parameter, is_json, media_type, style_of
from .styles import Style, as_json, as_text, percent

JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
_WILDCARDS = ("*/*", "application/*", "application/*+json")


def _preferred(offered: Iterable[str]) -> str:
    def rank(media: str) -> list[bool]:
        kind = media_type(media)
        # Beside other kinds of patch, the one schema describes an object, which JSON Patch is not.
        return [kind == JSON, "merge-patch" in kind, is_json(kind), kind == FORM, kind == MULTIPART, "*/" in kind]

    return max((media for media in offered if media.isascii() and media.isprintable()), key=rank, default=JSON)


@dataclass(frozen=True)
class Body:
    media: str
    required: bool
    schema: Json
    """As the document has it."""
    styles: dict[str, Style] = field(default_factory=dict)
    """Of the fields of a form that have their own."""

    @classmethod
    def _of(cls, media: str, required: bool, schema: Any, description: str, styles: dict[str, Style]) -> Body:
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
    def of_request(cls, node: Json) -> Body:
        """From OpenAPI 3's `requestBody`."""
        content = table(node.get("content"))
        chosen = table(content.get(media := _preferred(content)))
        styles = {
            name: style_of(one, "form")
            for name, one in table(chosen.get("encoding")).items()
            if table(one).keys() & {"style", "explode"}
        }
        return cls._of(media, node.get("required") is True, chosen.get("schema"), text(node.get("description")), styles)

    @classmethod
    def of_parameter(cls, one: Parameter, consumes: list[str]) -> Body:
        """From Swagger's parameter in `body`."""
        return cls._of(_preferred(consumes), one.required, one.schema, "", {})

    @classmethod
    def of_fields(cls, fields: list[Parameter], consumes: list[str]) -> Body:
        """From Swagger's parameters in `formData`."""
        kinds = set(map(media_type, consumes))
        multipart = any(one.is_file for one in fields) or (MULTIPART in kinds and FORM not in kinds)
        required = [one.name for one in fields if one.required]
        schema = {"type": "object", "properties": {one.name: one.schema for one in fields}, "required": required}
        return cls(MULTIPART if multipart else FORM, bool(required), schema, {one.name: one.style for one in fields})

    def written(self, value: Any) -> Json:
        """As arguments for `httpx.Request`."""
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
        pairs = [pair for name, item in given.items() for pair in self._style(name, item).pairs(name, item, percent)]
        return {"content": "&".join(f"{percent(key)}={item}" for key, item in pairs).encode()}

    def _style(self, name: str, value: Any) -> Style:
        return self.styles.get(name) or (Style("json") if isinstance(value, dict) else Style("form", explode=True))

    def _parts(self, name: str, value: Any) -> Iterator[tuple[str, tuple[str | None, bytes, str | None]]]:
        items = listed(value) or [value]
        if all(map(_is_file, items)):
            yield from ((name, (as_text(one["filename"]), _content(name, one), None)) for one in items)
        else:
            style = self._style(name, value)
            media = JSON if style.name == "json" else None
            yield from ((key, (None, item.encode(), media)) for key, item in style.pairs(name, value, str))


def _is_file(value: Any) -> bool:
    return "filename" in table(value) and value.keys() <= {"filename", "text", "base64"}


def _content(name: str, file: Json) -> bytes:
    if isinstance(file.get("text"), str) and not file.get("base64"):
        return str(file["text"]).encode()
    try:
        return base64.b64decode("".join(file["base64"].split()), validate=True)
    except (KeyError, AttributeError, ValueError):
        raise Refusal(f"The file body.{name} needs either text, or valid base64.") from None
