"""Finds the document's operations, and names them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcp_footbridge import Json

from ..document.files import Lost
from ..document.parser import Document
from ..encoding.parameters import HTTP_TOKEN
from ..values import as_dict, as_string
from .names import tool_names

READ_METHODS = ("GET", "HEAD", "QUERY")
_CLASSIC_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_UNSAFE_METHODS = ("TRACE", "TRACK", "CONNECT")


@dataclass(frozen=True)
class RawOperation:
    """An operation as it stands in the document."""

    method: str
    path: str
    node: Json
    path_item: Json
    """The enclosing path item, whose parameters apply to all of its operations."""

    @property
    def endpoint(self) -> str:
        return f"{self.method} {self.path}"


def named_operations(document: Document) -> dict[str, RawOperation]:
    """Return the operations by tool name.

    Settings hide tools by name, so a name must not depend on what else can be read. The classic methods in the
    document's own file are therefore named first, from that file alone.
    """
    first: dict[str, str] = {}
    for path, given in _paths(document.root["paths"]):
        for key, node in document.resolve_within(given).items():
            if key.upper() in _CLASSIC_METHODS and isinstance(node, dict):
                first[f"{key.upper()} {path}"] = as_string(document.resolve_within(node).get("operationId"))
    found = {raw.endpoint: raw for raw in _operations(document)}
    others = {
        endpoint: as_string(raw.node.get("operationId")) for endpoint, raw in found.items() if endpoint not in first
    }
    names = tool_names(first)
    names |= tool_names(others, taken=set(names.values()))
    return {names[endpoint]: raw for endpoint, raw in found.items()}


def _paths(paths: Json) -> Iterator[tuple[str, Any]]:
    return ((as_string(path), item) for path, item in paths.items() if not re.match(r"x-|\$ref$", path))


def _operations(document: Document) -> Iterator[RawOperation]:
    for path, given in _paths(document.resolve(document.root["paths"])):
        try:
            path_item = as_dict(document.require(given))
        except Lost as lost:  # What stands beside the `$ref` may depend on parameters within it.
            document.report(f"The operations of {path[:200]!r} are left out: {lost}.")
            continue
        for method, node in _methods(document, path, path_item):
            try:
                _check_method(method)
                node = document.require(node)
                if not isinstance(node, dict):
                    raise Lost("it is no object")
            except Lost as lost:
                document.report(f"{f'{method} {path}'[:200]!r} is left out: {lost}.")
            else:
                yield RawOperation(method, path, node, path_item)


def _methods(document: Document, path: str, path_item: Json) -> Iterator[tuple[str, Any]]:
    fixed = (*_CLASSIC_METHODS, "QUERY", "TRACE")
    found = {key.upper(): node for key, node in path_item.items() if key.upper() in fixed}
    yield from found.items()
    for key, node in document.resolve(path_item.get("additionalOperations")).items():
        if key.upper() in found:
            document.report(f"{path[:200]!r} describes {key[:20]} again in additionalOperations, which is left out.")
        else:
            yield as_string(key), node


def _check_method(method: str) -> None:
    if method.upper() in _UNSAFE_METHODS:
        raise Lost("that method could reveal the credentials, so it is never sent")
    if not HTTP_TOKEN.fullmatch(method) or method != method.upper():
        raise Lost("only a method that is one word in capitals can be sent. Correct it in the document")
