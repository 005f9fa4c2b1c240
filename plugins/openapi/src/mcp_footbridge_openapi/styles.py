"""Writes a value as the document says: in a path, a query, a header or a form."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

Escape = Callable[[str], str]

_DELIMITERS = {"spaceDelimited": " ", "ssv": " ", "pipeDelimited": "|", "pipes": "|", "tsv": "\t"}


def percent(value: str) -> str:
    return quote(value, safe="")


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # a server that wants an integer refuses 5.0
        value = int(value)
    return value if isinstance(value, str) else as_json(value)


@dataclass(frozen=True)
class Style:
    name: str
    """OpenAPI's `style`, Swagger's `collectionFormat`, or `json`."""
    explode: bool = False

    def joined(self, value: Any, escape: Escape, separator: str = ",") -> str:
        """A value as one text. `separator` stands between its parts if it is exploded."""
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
            return "".join(f";{percent(key)}={item}" for key, item in self.pairs(name, value, percent))
        return "." + self.joined(value, percent, ".") if self.name == "label" else self.joined(value, percent)

    def pairs(self, name: str, value: Any, escape: Escape) -> list[tuple[str, str]]:
        """The keys as they are, and the values escaped."""
        if self.name == "deepObject":
            found = list(_flattened(name, value))
        elif not self.explode or self.name == "json":
            return [(name, self.joined(value, escape))] if value != [] or self.name == "json" else []
        else:
            found = _members(value) if isinstance(value, dict) else [(name, value)]
        return [(key, escape(as_text(item))) for key, items in found for item in _items(items)]


def _items(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _members(value: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(key, item) for key, item in value.items() if item is not None]


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """OpenAPI leaves nesting undefined. These are the brackets that PHP, Rails and Stripe read."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(f"{name}[{key}]", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flattened(f"{name}[{index if isinstance(item, dict | list) else ''}]", item)
    else:
        yield name, value
