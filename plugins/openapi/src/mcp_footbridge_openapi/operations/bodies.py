"""Chooses the media type of an operation's request body, and encodes the argument `body` in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from mcp_footbridge import Json, Refusal, subschemas

from ..document.parser import Document
from ..encoding.forms import Encoding, holds_files, multipart, urlencoded
from ..encoding.parameters import Parameter, is_json, media_type
from ..encoding.styles import as_json
from ..schemas.converter import is_binary
from ..values import as_dict, as_string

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
    encodings: dict[str, Encoding] = field(default_factory=dict)
    """How the form's fields are written, where the document says so."""
    without_files: Body | None = None
    """The body that is sent instead of this multipart form if a call has no file. JSON keeps nulls and nesting."""

    @classmethod
    def _create(cls, media: str, required: bool, schema: Any, description: str) -> Body:
        kind = media_type(media)
        if kind in _WILDCARDS or "/" not in kind:
            media = JSON
        elif kind in (FORM, MULTIPART):
            media, schema = kind, {"allOf": [schema], "type": "object"}
        elif not is_json(kind):
            media = "application/octet-stream" if "*" in kind else media
            schema, description = {"type": "string"}, f"Sent as it is, as {media}. {description}"
        return cls(media, required, {"allOf": [schema], "description": description})

    @classmethod
    def from_request(cls, document: Document, node: Json) -> Body:
        """Read OpenAPI 3's `requestBody`."""
        content = as_dict(node.get("content"))
        plain = cls._from_media(document, node, _preferred(content))
        media = next((one for one in content if media_type(one) == MULTIPART), None)
        if media is None or plain.media == MULTIPART:
            return plain
        form = cls._from_media(document, node, media)
        fields = list(_fields(document, form.schema))
        if not any(is_binary(part) for _, one in fields for part in _with_items(document, one)):
            return plain
        if {name for name, _ in fields} != {name for name, _ in _fields(document, plain.schema)}:
            form = replace(form, schema={"anyOf": [form.schema, plain.schema]})
        return replace(form, without_files=plain)

    @classmethod
    def _from_media(cls, document: Document, request: Json, media: str) -> Body:
        chosen = document.resolve(as_dict(request.get("content")).get(media))
        given = as_dict(chosen.get("encoding"))
        encodings = {name: Encoding.read(document, name, as_dict(one), media) for name, one in given.items()}
        schema = chosen.get("schema")
        if encodings and media_type(media) == MULTIPART:
            schema = _with_files(document, schema, encodings)
        body = cls._create(media, request.get("required") is True, schema, as_string(request.get("description")))
        return replace(body, encodings=encodings)

    @classmethod
    def from_parameter(cls, one: Parameter, consumes: list[str]) -> Body:
        """Read Swagger's parameter in `body`."""
        return cls._create(_preferred(consumes), one.required, one.schema, "")

    @classmethod
    def from_fields(cls, fields: list[Parameter], consumes: list[str]) -> Body:
        """Read Swagger's parameters in `formData`."""
        kinds = set(map(media_type, consumes))
        is_multipart = any(one.is_file for one in fields) or (MULTIPART in kinds and FORM not in kinds)
        required = [one.name for one in fields if one.required]
        schema = {"type": "object", "properties": {one.name: one.schema for one in fields}, "required": required}
        encodings = {one.name: Encoding(one.style) for one in fields}
        return cls(MULTIPART if is_multipart else FORM, bool(required), schema, encodings)

    @property
    def takes_text(self) -> bool:
        return not is_json(self.media) and self.media not in (FORM, MULTIPART)

    def for_value(self, value: Any) -> Body:
        """Return the body that carries this value."""
        has_files = any(map(holds_files, as_dict(value).values()))
        return self if has_files or self.without_files is None else self.without_files

    def encode(self, value: Any) -> Json:
        """Encode the value, and return it as keyword arguments for `httpx.Request`."""
        if is_json(self.media):
            return {"content": as_json(value).encode()}
        if self.takes_text:
            if not isinstance(value, str):
                raise Refusal(f"body must be a text, which is sent as {self.media}.")
            return {"content": value.encode()}
        if not isinstance(value, dict):
            raise Refusal("body must be an object, with the fields of the form.")
        given = {name: item for name, item in value.items() if item is not None}
        if self.media == MULTIPART:
            return {"files": list(multipart(given, self.encodings))}
        return {"content": urlencoded(given, self.encodings)}


def _with_items(document: Document, schema: Any) -> Iterator[Json]:
    """Yield the parts of a field's schema, and those of its items at any depth."""
    return subschemas(schema, None, ("allOf", "anyOf", "oneOf", "items"), resolve=document.target)


def _fields(document: Document, schema: Any) -> Iterator[tuple[str, Any]]:
    for part in subschemas(schema, None, resolve=document.target):
        yield from as_dict(part.get("properties")).items()


def _with_files(document: Document, schema: Any, encodings: dict[str, Encoding]) -> Json:
    """Mark the fields as files that have no type, and a binary content type. OpenAPI 3.1 describes a file so."""
    types: dict[str, list[list[Any]]] = {}  # A field may be defined more than once, as in allOf.
    for name, one in _fields(document, schema):
        types.setdefault(name, []).append([part["type"] for part in _with_items(document, one) if "type" in part])
    files = {
        name: {"items": {"format": "binary"}} if any(stated) else {"format": "binary"}
        for name, stated in types.items()
        if name in encodings and encodings[name].is_binary and all(one in ([], ["array"]) for one in stated)
    }
    return {"allOf": [schema], "properties": files}
