"""Why a tool has the names that it has, and the table that leads from any of them to the tool.

A name is made in these steps, each from the one before:

1. The server gives the tool its *own name*, such as `files/read`.
2. A setting such as `[annotate] names` may replace that. The old name then cannot be called.
3. A named upstream puts its name in front, as in `docs__files/read`. This is the tool's *name*, by which every policy,
   step and log goes. A plugin that adds a tool chooses its name outright.
4. Models' APIs reject some names, so `compat` lists the tool under its *shown* name, which is `legal_name` of the
   name: `docs__files_read_` and a digest. A legal name stays as it is. The arguments' keys are replaced likewise.
5. A view of MCP Apps knows no upstreams. So a tool that a view may call has the name of step 2 as an *alias*.

Where two tools would have the same spelling, a name wins over a shown name, and that over an alias.

Each call is resolved to the tool's name and its own keys before any policy sees it. A table has only the tools that the
layers beneath it list, so the other spellings of a hidden tool lead nowhere, and its name is refused.
"""

import hashlib
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from .._protocol.messages import Json, object_at
from .schema import subschemas

SEPARATOR = "__"
MAX_NAME_CHARS = 64
_LEGAL_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_DIGEST = re.compile(r"_[0-9a-f]{8}\Z")

Origin = tuple[str, str]
"""A tool's upstream, and its own name there."""


def join_name(upstream: str | None, plain: str) -> str:
    """Put an upstream's name in front of a tool's name or a glob. The main upstream has none."""
    return upstream + SEPARATOR + plain if upstream else plain


def split_name(name: str, upstreams: Collection[str] | None = None) -> tuple[str, str]:
    """Return the upstream that a name begins with, which is empty for the main one, and the rest of the name.

    Without `upstreams`, whatever looks like an upstream's name counts as one.
    """
    upstream, separator, plain = name.partition(SEPARATOR)
    is_upstream = plain if upstreams is None else separator and upstream in upstreams
    return (upstream, plain) if upstream and is_upstream else ("", name)


def short_name(name: str) -> str:
    """Return a name that is short enough for models' APIs. One over 64 characters is cut, and ends in its digest."""
    if len(name) <= MAX_NAME_CHARS:
        return name
    suffix = "_" + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    return name[: MAX_NAME_CHARS - len(suffix)] + suffix


def legal_name(name: str) -> str:
    """Return the name if it is 1 to 64 of the characters that MCP allows, and otherwise a replacement that is.

    The replacement ends in a digest, so it never depends on which other names there are.
    """
    if _LEGAL_NAME.fullmatch(name):
        return short_name(name)
    digest = zlib.crc32(name.encode(errors="surrogatepass"))
    return short_name(f"{'_'.join(_LEGAL_NAME.findall(name))}_{digest:08x}")


def may_be_replacement(name: str) -> bool:
    """Tell whether `legal_name` could have made a name or a key out of another."""
    return name[-9:-8] == "_" and _DIGEST.match(name[-9:]) is not None


@dataclass(frozen=True)
class Naming:
    """Steps 2 and 3 as the settings give them, for which no connection is needed."""

    renames: Mapping[str, Mapping[str, str]]
    """For each upstream, the new names of its tools by their own names."""

    def name(self, upstream: str, own_name: str) -> str:
        """Return the name by which policies and steps know a server's tool."""
        return join_name(upstream, self.renames.get(upstream, {}).get(own_name, own_name))

    def origin(self, name: str) -> Origin:
        """Return the upstream and the own name that a name stands for."""
        upstream, plain = split_name(name, self.renames)
        renames = self.renames.get(upstream, {})
        return upstream, next((own for own, new in renames.items() if new == plain), plain)


@dataclass(frozen=True, kw_only=True, eq=False)
class ToolNames:
    """One row of a `NameTable`."""

    name: str
    """The name that policies use."""
    upstream: str | None
    """It is "" for the main upstream, and None for a tool that a plugin has added."""
    own_name: str
    """The server's name for the tool, before the settings renamed it."""
    shown: str
    """The name under which `compat` lists the tool."""
    aliases: tuple[str, ...] = ()
    tool: Json = field(repr=False)
    """The tool's definition. Do not change it."""

    @cached_property
    def keys(self) -> Mapping[str, str]:
        """The arguments' own keys, by the keys that are shown. Those of a union's branches are among them."""
        schema = object_at(self.tool, "inputSchema")
        own = {key: key for part in subschemas(schema, schema) for key in object_at(part, "properties")}
        return {legal_name(key): key for key in own} | own

    def own_arguments(self, arguments: Json) -> Json:
        """Return the arguments under their own keys. One that is given under both keys keeps both, so none is lost."""
        own_keys = {key: self.keys.get(key, key) for key in arguments}
        return {key if own_keys[key] in arguments else own_keys[key]: value for key, value in arguments.items()}


class NameTable:
    """The names of one catalogue's tools. It is never changed, and iterating gives its rows."""

    def __init__(self, rows: Iterable[ToolNames] = ()) -> None:
        self._rows = list(rows)
        self._by_spelling = {row.name: row for row in self._rows}
        for row in self._rows:
            self._by_spelling.setdefault(row.shown, row)
        for row in self._rows:
            for alias in row.aliases:
                self._by_spelling.setdefault(alias, row)

    def __iter__(self) -> Iterator[ToolNames]:
        return iter(self._rows)

    def find(self, spelling: str) -> ToolNames | None:
        """Return the row of the tool that has this name, shown name or alias."""
        return self._by_spelling.get(spelling)

    def of_upstream(self, upstream: str) -> list[ToolNames]:
        """Return the rows of one upstream's tools."""
        return [row for row in self._rows if row.upstream == upstream]
