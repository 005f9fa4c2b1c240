"""The settings of one upstream: where it is, and the plugins that are its own."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, StringConstraints

from ._errors import SettingsError
from ._json import Json
from ._plugin import STAGES, UPSTREAM_STAGES, Address, Plugin
from ._registry import Registry, settings_of
from ._settings import Settings

SEPARATOR = "__"
Words = list[Annotated[str, StringConstraints(strip_whitespace=False)]]


class ServerSettings(Settings):
    url: str | None = Field(None, repr=False)
    """An MCP server's URL."""
    command: Words | None = Field(None, min_length=1, repr=False)
    """A local stdio server to run instead: the program, then its arguments."""


@dataclass(frozen=True, eq=False)
class Chosen:
    name: str
    kind: type[Plugin]
    settings: Settings


def in_order(plugins: list[Chosen]) -> list[Chosen]:
    """Outermost first."""
    return sorted(plugins, key=lambda one: (STAGES.index(one.kind.stage), one.name))


@dataclass(frozen=True)
class Place:
    name: str
    """Empty for the main upstream."""
    address: Address
    plugins: list[Chosen]
    settings: ServerSettings | None = None

    def table(self, plugin: Chosen | None = None) -> str:
        """Where the user writes a plugin's settings for this upstream."""
        own = [plugin.name] if plugin and plugin.kind.stage != "serve" else []
        return ".".join(["upstreams", self.name, *own] if self.name else own)


def named_places(registry: Registry, core: Settings, tables: Mapping[str, Json], only: list[str] | None) -> list[Place]:
    """`only` is the setting `plugins`."""
    running = {name: registry[name] for name in (registry if only is None else only)} if tables else {}
    usable = {name: kind for name, kind in running.items() if kind.stage in UPSTREAM_STAGES}
    for name, written in tables.items():
        where = f"[upstreams.{name}]"
        if not re.fullmatch(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", name):
            raise SettingsError(f"{where}: a name may have letters, digits, - and single _ between them.")
        for key in sorted(written.keys() & set(registry) - usable.keys()):
            if key in running:
                raise SettingsError(f"{where}: {key} sees all upstreams as one. Write [{key}], with {name}__TOOL.")
            raise SettingsError(f"{where}: {key} would do nothing. Add it to the setting plugins, or remove it.")
    return [_place(name, written, core, usable) for name, written in tables.items()]


def _place(name: str, written: Json, core: Settings, usable: Mapping[str, type[Plugin]]) -> Place:
    path, source = ("upstreams", name), core.source("upstreams", name)
    kinds = [key for key, kind in usable.items() if kind.stage == "serve"]
    layers = [key for key in usable if key not in kinds]
    ways = [key for key in ("url", "command", *kinds) if written.get(key)]
    if len(ways) != 1:
        raise SettingsError(
            f"[upstreams.{name}] needs exactly one of {', '.join(['url', 'command', *kinds])}, and has "
            f"{', '.join(written) or 'nothing'}. Any other kind of upstream needs its plugin installed."
        )
    plugins = []
    for key in layers:
        if not isinstance(written.get(key, {}), dict):
            raise SettingsError(f"[upstreams.{name}] {key} must be a table, as in [upstreams.{name}.{key}].")
        if key in written or usable[key].always:
            plugins.append(Chosen(key, usable[key], settings_of(usable[key])._within(core, (*path, key))))
    if kind := usable.get(ways[0]):
        server = Chosen(ways[0], kind, settings_of(kind)._within(core, path, but=layers))
        return Place(name, Address(source=source), [*plugins, server])
    own = ServerSettings._within(core, path, but=layers)
    address = Address(url=own.url or "", command=tuple(own.command or ()), source=own.source(ways[0]))
    return Place(name, address, plugins, own)
