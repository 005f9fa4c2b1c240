"""Encodes an object as a urlencoded or a multipart form, as the document's `encoding` says."""

from __future__ import annotations

import base64
import json
import mimetypes
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from mcp_footbridge import Json, Refusal

from ..document.parser import Document
from ..values import as_dict, as_list, as_string
from .parameters import HTTP_TOKEN, is_json, media_type, style_of
from .styles import Style, as_json, as_text, percent_encode

Part = tuple[str, tuple[str | None, bytes, str | None, dict[str, str]]]
"""A part as httpx takes it: `(name, (filename, content, media, headers))`."""

_ONE_LINE = re.compile("[ -~]+")


@dataclass(frozen=True)
class Encoding:
    """How one field of a form is written."""

    style: Style | None = None
    media: tuple[str, ...] = ()
    """The content types that the field may have. They may hold wildcards."""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, document: Document, name: str, node: Json, media: str) -> Encoding:
        headers = {}
        for header, given in as_dict(node.get("headers")).items():
            if header.lower() in ("content-type", "content-disposition"):
                continue
            described = document.resolve(given)
            value = _fixed_value(document.resolve(described.get("schema")))
            if HTTP_TOKEN.fullmatch(header) and _ONE_LINE.fullmatch(value):
                headers[header] = value
            elif described.get("required") is True:
                document.report(
                    f"The form field {name[:100]!r} is sent without its required header {header[:100]!r}. "
                    "Give that header's schema a default in the document."
                )
        # A style overrides the content type. OpenAPI 3.0 has none for multipart, yet generators write `style: form`.
        is_old = as_string(document.root.get("openapi")).startswith("3.0")
        keeps_type = is_old and media_type(media).startswith("multipart/") and "contentType" in node
        has_style = "explode" in node or ("style" in node and not keeps_type)
        if has_style:
            return cls(style_of(node, "form"), (), headers)
        offered = (one.strip() for one in as_string(node.get("contentType")).split(","))
        return cls(None, tuple(one for one in offered if "/" in one and _ONE_LINE.fullmatch(one)), headers)

    @property
    def is_binary(self) -> bool:
        return bool(self.media) and not any(map(is_textual, self.media))

    def values(self, name: str, value: Any) -> Iterator[tuple[str, str, str | None]]:
        """Yield the key, the text and the content type of each value that the field is written as."""
        if self.style:
            yield from ((key, text, None) for key, text in self.style.pairs(name, value, str))
            return
        named = [one for one in self.media if "*" not in one]
        json_media = next(filter(is_json, named), None)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict | list):
                yield name, as_json(item), json_media or "application/json"
            elif item is not None and named and is_json(named[0]):
                yield name, item if _is_json_text(item) else as_json(item), named[0]
            elif item is not None:
                yield name, as_text(item), next(iter(named), None)

    def file_media(self, filename: str) -> str | None:
        """Return a file's content type: the one that its name suggests if that is allowed, else the first allowed."""
        guess = mimetypes.guess_type(filename)[0]
        if guess and any(fnmatchcase(guess, media_type(one)) for one in self.media):
            return guess
        return next((one for one in self.media if "*" not in one), None)


def is_textual(media: str) -> bool:
    return is_json(media) or media_type(media).startswith("text/") or media_type(media).endswith("xml")


def _fixed_value(schema: Json) -> str:
    options = as_list(schema.get("enum"))
    return as_string(schema.get("const", schema.get("default", options[0] if len(options) == 1 else None)))


def _is_json_text(value: Any) -> bool:
    try:
        return isinstance(value, str) and isinstance(json.loads(value), dict | list)
    except (ValueError, RecursionError):
        return False


def urlencoded(fields: Json, encodings: Mapping[str, Encoding]) -> bytes:
    pairs: list[tuple[str, str]] = []
    for name, value in fields.items():
        encoding = encodings.get(name, Encoding())
        if encoding.style:  # The style's own delimiters are not escaped.
            pairs += encoding.style.pairs(name, value, percent_encode)
        else:
            pairs += [(key, percent_encode(text)) for key, text, _ in encoding.values(name, value)]
    return "&".join(f"{percent_encode(key)}={text}" for key, text in pairs).encode()


def multipart(fields: Json, encodings: Mapping[str, Encoding]) -> Iterator[Part]:
    for name, value in fields.items():
        encoding = encodings.get(name, Encoding())
        if holds_files(value):
            for file in as_list(value) or [value]:
                filename = as_text(file["filename"])
                yield name, (filename, _content(name, file), encoding.file_media(filename), dict(encoding.headers))
        else:
            for key, text, media in encoding.values(name, value):
                yield key, (None, text.encode(), media, dict(encoding.headers))


def holds_files(value: Any) -> bool:
    """Tell whether a field's value is a file, or a list of files."""
    items = as_list(value) or [value]
    return all("filename" in as_dict(item) and item.keys() <= {"filename", "text", "base64"} for item in items)


def _content(name: str, file: Json) -> bytes:
    if isinstance(file.get("text"), str) and not file.get("base64"):
        return str(file["text"]).encode()
    try:
        return base64.b64decode("".join(file["base64"].split()), validate=True)
    except (KeyError, AttributeError, ValueError):
        raise Refusal(f"The file body.{name} needs either text, or valid base64.") from None
