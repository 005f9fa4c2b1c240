"""Merges the upstreams' greetings into the one that the host gets."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from .._api.names import join_name
from .._protocol import eras
from .._protocol.messages import Json, object_at, without

_ROUTED = (*eras.LISTS, "completions", "logging", "tasks", "extensions")


def merge_greetings(hello: eras.ClientHello, greetings: Mapping[str, Json]) -> Json:
    """Merge the greetings, which are by the upstreams' names. The main upstream's, under "", is the base."""
    main = greetings.get("", {"protocolVersion": hello.legacy_version, "serverInfo": eras.BRIDGE_INFO})
    offers = [_capabilities(hello, name, greeting) for name, greeting in greetings.items()]
    merged = {
        **without(main, "instructions"),
        "protocolVersion": eras.MODERN if hello.modern else main["protocolVersion"],
        "capabilities": reduce(_union, offers, {"tools": {}}),
    }
    instructions = [_instructions(name, greeting) for name, greeting in greetings.items()]
    if any(instructions):
        merged["instructions"] = "\n\n".join(filter(None, instructions))
    return eras.with_list_changes(merged, *eras.LISTS)


def _capabilities(hello: eras.ClientHello, name: str, greeting: Json) -> Json:
    """Return what the host can use of an upstream. A request of an unknown kind can only go to the main one."""
    offered = object_at(greeting, "capabilities")
    if hello.modern and greeting.get("protocolVersion") != eras.MODERN:
        offered = eras.without_tasks(offered)
    return {key: value for key, value in offered.items() if key in _ROUTED or not name}


def _union(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: _union(first.get(key), second.get(key)) for key in first | second}
    return second if first in (None, False) and second is not None else first


def _instructions(name: str, greeting: Json) -> str:
    text = greeting.get("instructions")
    if not isinstance(text, str) or not text.strip():
        return ""
    pattern = join_name(name, "NAME")
    return f"# The server {name}\n\nIts tools and prompts are named {pattern}.\n\n{text}" if name else text
