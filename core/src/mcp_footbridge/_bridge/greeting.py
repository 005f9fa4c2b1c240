"""Merges the upstreams' greetings into the one that the host gets."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from .._api.names import join_name
from .._protocol import eras
from .._protocol.messages import Json, object_at, without
from .extensions import extensions_in

_ROUTED = (*eras.LISTS, "completions", "logging", "tasks", "extensions")


def merge_greetings(hello: eras.ClientHello, greetings: Mapping[str, Json], owner: str) -> Json:
    """Merge the greetings, which are by the upstreams' names. The main upstream's, under "", is the base.

    `owner` names the upstream that gets unknown methods. No other's unknown extensions are announced.
    """
    main = greetings.get("", {"protocolVersion": hello.legacy_version, "serverInfo": eras.BRIDGE_INFO})
    offers = [_capabilities(hello, name, greeting, owner) for name, greeting in greetings.items()]
    skills = [object_at(one, eras.SKILLS) for one in map(extensions_in, greetings.values()) if eras.SKILLS in one]
    if skills:  # A server that announces directoryRead must have it for every skill.
        settings = {"directoryRead": True} if all(one.get("directoryRead") for one in skills) else {}
        offers.append({"extensions": {eras.SKILLS: settings}})
    merged = {
        **without(main, "instructions"),
        "protocolVersion": eras.MODERN if hello.modern else main["protocolVersion"],
        "capabilities": reduce(_union, offers, {"tools": {}}),
    }
    instructions = [_instructions(name, greeting) for name, greeting in greetings.items()]
    if any(instructions):
        merged["instructions"] = "\n\n".join(filter(None, instructions))
    return eras.with_list_changes(merged, *eras.LISTS)


def _capabilities(hello: eras.ClientHello, name: str, greeting: Json, owner: str) -> Json:
    """Return what the host can use of an upstream, apart from its skills."""
    offered = without(object_at(greeting, "capabilities"), "extensions")
    declared = without(extensions_in(greeting), eras.SKILLS)
    if served := {key: value for key, value in declared.items() if name == owner or key in eras.KNOWN_EXTENSIONS}:
        offered["extensions"] = served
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
