"""A whole list of tools, and how plugins read the names and annotations in it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from .._protocol.messages import Json, object_at
from .._support import log
from .names import legal_name, short_name, split_name
from .settings import Source
from .suggestions import nearest_name


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """The tools at one layer, by name. It is never changed, so its identity tells whether a list is still the same."""

    tools: dict[str, Json]
    other_members: Json = field(default_factory=dict)  # of the `tools/list` result
    partial: bool = False
    """Whether an upstream is late, so that no layer has judged its tools."""
    composed: frozenset[str] = frozenset()
    """The tools that plugins of the stage `compose` have added."""


def is_tool(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("name"), str)


def matches(name: str, globs: Iterable[str]) -> bool:
    """Tell whether a name fits any of the globs, or its `short_name` or `legal_name` is one. Case always counts."""
    # No wildcard is held against those forms, as it could match the digest and so allow a tool by chance.
    spellings = name, short_name(name), legal_name(name)
    return any(glob in spellings or fnmatchcase(name, glob) for glob in globs)


def unmatched(globs: Mapping[str, Source], names: Collection[str], unserved: Collection[str] = ()) -> list[str]:
    """Return a sentence for each glob that fits none of the names. Without any names, nothing is reported.

    Nor is a glob for one of the `unserved` upstreams, which `Layer.unserved` has.
    """
    globs = {glob: source for glob, source in globs.items() if not split_name(glob, unserved)[0]}
    return [
        f"{source}: {glob!r} matches no tool. The nearest is {nearest_name(glob, names, similarity=0)!r}."
        for glob, source in globs.items()
        if names and glob not in names and not any(matches(name, [glob]) for name in names)
    ]


def is_read_only(tool: Json | None) -> bool:
    """Tell whether a tool is annotated read-only. Any other counts as a write."""
    return object_at(tool, "annotations").get("readOnlyHint") is True


def by_name(tools: Iterable[Json]) -> dict[str, Json]:
    """Index the tools. Of two with one name the first is kept, since hosts reject a whole list over a duplicate."""
    named: dict[str, Json] = {}
    for tool in tools:
        if named.setdefault(tool["name"], tool) != tool:
            log.warning("Two tools are named %r. The first is kept.", tool["name"])
    return named
