"""The core's own settings, and which plugins run with which settings."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from ._errors import SettingsError
from ._json import Json
from ._places import Chosen, Place, Words, in_order, named_places
from ._plugin import UPSTREAM_STAGES, Address
from ._registry import Registry, settings_of
from ._settings import PREFIX, Given, Settings, nearest

CONFIG_VARIABLE = PREFIX + "CONFIG"
FILE_VERSION = 1
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())]


class CoreSettings(Settings):
    upstream_url: str | None = Field(None, repr=False)
    """The server's URL, for Streamable HTTP or the older HTTP+SSE."""
    upstream_command: Words | None = Field(None, min_length=1, repr=False)
    """A local stdio server to run instead: the program, then its arguments."""
    upstreams: dict[str, Json] = Field({}, repr=False)
    """Further upstreams, by the name that their tools begin with."""
    plugins: list[str] | None = None
    """Exactly the plugins to run. Without it, each runs once one of its settings is given."""
    log_level: LogLevel = "info"
    """The least that is logged to stderr."""
    max_message_bytes: int = Field(64 * 1024 * 1024, ge=1024)
    """The largest message from either side, after decompression."""
    request_timeout: float = Field(300, gt=0)
    """Seconds that a request may go without a sign of life."""
    ca_file: Path | None = None
    """PEM certificates to trust beside the system's."""


@dataclass(frozen=True)
class Config:
    core: CoreSettings
    plugins: list[Chosen]
    """Those that see all upstreams as one."""
    places: list[Place]
    """The main upstream first, if there is one."""

    def tables(self) -> dict[str, Chosen]:
        """Every running plugin by its table, outermost first."""
        own = {place.table(one): one for place in self.places for one in in_order(place.plugins)}
        return {**{one.name: one for one in in_order(self.plugins)}, **own}

    def names(self) -> list[str]:
        return list(dict.fromkeys(one.name for one in self.tables().values()))


def load_config(registry: Registry, flags: Json, written: Json | None = None) -> Config:
    """Read and check all settings. Tests pass `written` in place of a file."""
    environ = {name.strip().upper(): value for name, value in os.environ.items()}
    environ = {name: value for name, value in environ.items() if name.startswith(PREFIX)}
    flags = dict(flags)
    named = flags.pop("config", environ.pop(CONFIG_VARIABLE, None))
    file = None if named is None else Path(named.strip()).expanduser().absolute()
    written = _read(file) if file else written or {}

    own = {key: value for key, value in written.items() if key in CoreSettings.model_fields}
    given = Given("", environ, file, own, flags)
    core = CoreSettings._load(given)
    tables = {key: value for key, value in written.items() if key not in own}
    names = _choose(registry, core, environ, tables)
    _check_claimed(registry, names, given, tables)
    plugins = [
        Chosen(name, kind, settings_of(kind)._load(replace(given, table=name, written=tables.get(name, {}), flags={})))
        for name, kind in ((name, registry[name]) for name in names)
        if kind.stage != "serve"
    ]
    below = [plugin for plugin in plugins if plugin.kind.stage in UPSTREAM_STAGES]
    places = named_places(registry, core, core.upstreams, core.plugins)
    if address := _address(core):
        places.insert(0, Place("", address, below))
    elif places and (stray := next((plugin for plugin in below if plugin.settings._given), None)):
        raise SettingsError(
            f"{stray.settings._given[0][0]} would do nothing, as there is no main upstream. "
            f"Move it to [upstreams.{places[0].name}.{stray.name}]."
        )
    return Config(core, [plugin for plugin in plugins if plugin not in below], places)


def _address(core: CoreSettings) -> Address | None:
    found = [
        address
        for address in (
            Address(url=core.upstream_url or "", source=core.source("upstream_url")),
            Address(command=tuple(core.upstream_command or ()), source=core.source("upstream_command")),
        )
        if address.url or address.command
    ]
    if not found:
        return None
    if len({address.source.kind for address in found}) < len(found):
        raise SettingsError(f"{found[0].source} and {found[1].source} are both set. Keep one of them.")
    return min(found, key=lambda address: ("flag", "environment", "file").index(address.source.kind))


def _read(file: Path) -> Json:
    try:
        written = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"The settings file {file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"The settings file {file} is not UTF-8. Save it in that encoding.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"The settings file {file} is not valid TOML: {error}.") from None
    if written.pop("version", FILE_VERSION) != FILE_VERSION:
        raise SettingsError(f"version in {file}: this release reads settings of version {FILE_VERSION}.")
    return written


def _choose(registry: Registry, core: CoreSettings, environ: Mapping[str, str], tables: Json) -> list[str]:
    if core.plugins is None:
        return [
            name
            for name, kind in registry.items()
            if kind.always or name in tables or environ.keys() & settings_of(kind)._variables(name)
        ]
    for name in core.plugins:
        if name not in registry:
            raise SettingsError(f"{core.source('plugins')}: no plugin {name} is installed.{nearest(name, registry)}")
    return list(dict.fromkeys(core.plugins))


def _check_claimed(registry: Registry, running: list[str], given: Given, tables: Json) -> None:
    """Whatever no running plugin reads is a mistake, and may be one that exposes every tool."""
    missing = " If it belongs to a plugin that is not installed, install that."
    for key, value in tables.items():
        where = f"{f'[{key}]' if isinstance(value, dict) else key} in {given.file or 'the settings'}"
        if key not in registry:
            inner = [f"[{name}] {key}" for name in registry if key in settings_of(registry[name]).model_fields]
            offer = nearest(key, [*CoreSettings.model_fields, *registry])
            raise SettingsError(
                f"{where} is not a setting.{f' Did you mean {inner[0]}?' if inner else offer + missing}"
            )
        if registry[key].stage == "serve":
            raise SettingsError(f"{where} is a kind of upstream. Its keys belong in a table [upstreams.NAME].")
        if key not in running:
            raise SettingsError(f"{where} would do nothing: add {key} to the setting plugins, or remove it.")
        if not isinstance(value, dict):
            raise SettingsError(f"{where} must be a table, as in [{key}].")

    def owners(names: list[str]) -> dict[str, str]:
        layers = [name for name in names if registry[name].stage != "serve"]
        return {variable: name for name in layers for variable in settings_of(registry[name])._variables(name)}

    own = [CONFIG_VARIABLE, *CoreSettings._variables("")]
    for variable in sorted(given.environ.keys() - {*own, *owners(running)}):
        installed = owners(list(registry))
        if owner := installed.get(variable):
            raise SettingsError(f"{variable} would do nothing: add {owner} to the setting plugins, or remove it.")
        offer = nearest(variable, [*own, *installed], ignoring=PREFIX)
        raise SettingsError(f"{variable} is not a setting.{offer}{missing}")
