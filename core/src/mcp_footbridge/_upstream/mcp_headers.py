"""The `Mcp-*` headers, which mirror parts of a modern request for the gateways on its way."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from .._protocol.messages import Json, object_at
from .._support import log

_MARK = "x-mcp-header"
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_PLAIN = re.compile(r"(?!=\?base64\?.*\?=$)([!-~]([ -~]*[!-~])?)?")
_NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}
_DATA_KEYWORDS = ("const", "default", "enum", "examples")


def _encode(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if _PLAIN.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode('utf-8', 'replace')).decode()}?="


def _marks(schema: Any, path: tuple[str, ...] | None = ()) -> Iterator[tuple[tuple[str, ...] | None, Json]]:
    """Yield each marked schema with its path of properties, which is None if anything else leads there."""
    if isinstance(schema, list):
        for item in schema:
            yield from _marks(item, None)
    elif isinstance(schema, dict):
        if _MARK in schema:
            yield path, schema
        for keyword, value in schema.items():
            if keyword == "properties" and isinstance(value, dict):
                for name, inner in value.items():
                    yield from _marks(inner, None if path is None else (*path, name))
            elif keyword not in _DATA_KEYWORDS:
                yield from _marks(value, None)


def without_invalid_tools(tools: list[Json]) -> list[Json]:
    """Leave out the tools whose marks are invalid, as the specification demands of clients."""
    kept = []
    for tool in tools:
        problem = _problem(tool)
        if problem:
            log.warning("The tool %r is left out: its %s.", tool["name"], problem)
        else:
            kept.append(tool)
    return kept


def _problem(tool: Json) -> str | None:
    seen: set[str] = set()
    for path, schema in _marks(tool.get("inputSchema")):
        name, kinds = schema[_MARK], schema.get("type")
        kinds = [kind for kind in kinds if kind != "null"] if isinstance(kinds, list) else [kinds]
        if not (isinstance(name, str) and _TOKEN.fullmatch(name)):
            return f"{_MARK} is no valid header name"
        if name.lower() in seen:
            return f"{_MARK} {name} is there twice"
        if not path or not all(kind in ("string", "integer", "boolean") for kind in kinds):
            return f"{_MARK} {name} is not on a plain string, integer or boolean property"
        seen.add(name.lower())
    return None


def headers_for(method: str, params: Json, tool: Json | None) -> dict[str, str]:
    headers = {"mcp-method": _encode(method)}
    name = params.get(_NAMED_BY.get(method, ""))
    if isinstance(name, str):
        headers["mcp-name"] = _encode(name)
    for path, schema in _marks(object_at(tool, "inputSchema")):
        value = params.get("arguments")
        for key in path or ():
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str | int | float):
            headers[f"mcp-param-{schema[_MARK].lower()}"] = _encode(value)
    return headers
