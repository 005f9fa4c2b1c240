"""Writes a value as the document says: in a path, a query, a header or a form."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from mcp_footbridge import write_json

Escape = Callable[[str], str]

_DELIMITERS = {"spaceDelimited": " ", "ssv": " ", "pipeDelimited": "|", "pipes": "|", "tsv": "\t"}


def percent_encode(value: str) -> str:
    return quote(value, safe="")


def as_json(value: Any) -> str:
    return write_json(value, compact=True)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    text = as_json(value)
    # A server that wants an integer refuses 5.0.
    return text.removesuffix(".0") if isinstance(value, float) else text


@dataclass(frozen=True)
class Style:
    """The rule by which a parameter's value, which may be a list or an object, becomes text."""

    name: str
    """OpenAPI's `style`, Swagger's `collectionFormat`, or `json`."""
    explode: bool = False

    def joined(self, value: Any, escape: Escape, separator: str = ",") -> str:
        """Write a value as one string. If the style is exploded, `separator` stands between its parts."""
        if self.name == "json":
            return escape(as_json(value))
        if not self.explode:
            separator = escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ","
        if isinstance(value, dict):
            link = "=" if self.explode else separator
            return separator.join(escape(key) + link + escape(as_text(item)) for key, item in _members(value))
        return separator.join(escape(as_text(item)) for item in _items(value))

    def in_path(self, name: str, value: Any) -> str:
        if self.name == "matrix":
            return "".join(f";{percent_encode(key)}={item}" for key, item in self.pairs(name, value, percent_encode))
        if self.name == "label":
            return "." + self.joined(value, percent_encode, ".")
        return self.joined(value, percent_encode)

    def pairs(self, name: str, value: Any, escape: Escape) -> list[tuple[str, str]]:
        """Write a value as the key-value pairs of a query or a form. The values are escaped, and the keys are not."""
        if self.name == "deepObject":
            found = list(_flattened(name, value))
        elif self.name == "json":
            return [(name, self.joined(value, escape))]
        elif not self.explode:
            return [] if value == [] else [(name, self.joined(value, escape))]
        else:
            found = _members(value) if isinstance(value, dict) else [(name, value)]
        return [(key, escape(as_text(item))) for key, items in found for item in _items(items)]


def _items(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _members(value: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(key, item) for key, item in value.items() if item is not None]


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Flatten a nested value into keys with brackets, as PHP, Rails and Stripe read them. OpenAPI defines no form."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(f"{name}[{key}]", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            subscript = index if isinstance(item, dict | list) else ""
            yield from _flattened(f"{name}[{subscript}]", item)
    else:
        yield name, value
