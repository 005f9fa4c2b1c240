"""Reads the core's own settings, and decides which plugins run with which settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from .._api.plugin import UPSTREAM_STAGES, Address, Plugin
from .._api.settings import PREFIX, RawSettings, Settings
from .._api.suggestions import did_you_mean, nearest_name
from .._protocol.errors import SettingsError
from .._protocol.messages import Json
from .registry import Registry, settings_of
from .upstreams import CommandLine, PluginConfig, UpstreamConfig, named_upstream, outermost_first

CONFIG_VARIABLE = PREFIX + "CONFIG"
FILE_VERSION = 1
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())]
_INSTALL_IT = " If it belongs to a plugin that is not installed, install that."


class CoreSettings(Settings):
    upstream_url: str | None = Field(None, repr=False)
    """The server's URL, for Streamable HTTP or the older HTTP+SSE."""
    upstream_command: CommandLine | None = Field(None, min_length=1, repr=False)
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
    """All the settings, checked."""

    core: CoreSettings
    plugins: list[PluginConfig]  # those of the shared chain
    upstreams: list[UpstreamConfig]  # with the main one first, if there is one
    running: Mapping[str, type[Plugin]]  # the shared chain as the user set it, whatever a command makes of it

    def tables(self) -> dict[str, PluginConfig]:
        """Return every running plugin by the name of its table, outermost first."""
        tables = {plugin.name: plugin for plugin in outermost_first(self.plugins)}
        for upstream in self.upstreams:
            tables.update({upstream.table(plugin): plugin for plugin in outermost_first(upstream.plugins)})
        return tables


def load_config(registry: Registry, flags: Json, written: Json | None = None) -> Config:
    """Read and check all settings. Tests pass `written` in place of a file."""
    environ = {name.strip().upper(): value for name, value in os.environ.items()}
    environ = {name: value for name, value in environ.items() if name.startswith(PREFIX)}
    flags = dict(flags)
    named = flags.pop("config", environ.pop(CONFIG_VARIABLE, None))
    file = None if named is None else Path(named.strip()).expanduser().absolute()
    written = _read(file) if file else written or {}

    own = {key: value for key, value in written.items() if key in CoreSettings.model_fields}
    raw = RawSettings("", environ, file, own, flags)
    core = CoreSettings._load(raw)
    tables = {key: value for key, value in written.items() if key not in own}
    names = _choose_plugins(registry, core, environ, tables)
    _check_tables(registry, names, tables, file)
    _check_variables(registry, names, environ)
    shared: list[PluginConfig] = []
    main: list[PluginConfig] = []
    for name in names:
        cls = registry[name]
        if cls.stage != "serve":
            settings = settings_of(cls)._load(replace(raw, table=name, written=tables.get(name, {}), flags={}))
            (main if cls.stage in UPSTREAM_STAGES else shared).append(PluginConfig(name, cls, settings))
    allowed = list(registry) if core.plugins is None else core.plugins
    inherited = {plugin.name: plugin.settings for plugin in main if plugin.cls.inherits_settings}
    upstreams = [named_upstream(*table, core, registry, allowed, inherited) for table in core.upstreams.items()]
    upstreams = [upstream for upstream in upstreams if upstream.enabled]
    address = _main_address(core)
    if address:
        upstreams.insert(0, UpstreamConfig("", address, main))
    for plugin in main:
        if plugin.settings._given and upstreams and not address and plugin.name not in inherited:
            raise SettingsError(
                f"{plugin.settings._given[0][0]} would do nothing, as there is no main upstream. "
                f"Move it to [upstreams.{upstreams[0].name}.{plugin.name}]."
            )
    return Config(core, shared, upstreams, {plugin.name: plugin.cls for plugin in shared})


def _main_address(core: CoreSettings) -> Address | None:
    """Of a URL and a command, return the one from the stronger source."""
    remote = Address(url=core.upstream_url or "", source=core.source("upstream_url"))
    local = Address(command=tuple(core.upstream_command or ()), source=core.source("upstream_command"))
    found = [address for address in (remote, local) if address.url or address.command]
    if len(found) == 2 and remote.source.kind == local.source.kind:
        raise SettingsError(f"{remote.source} and {local.source} are both set. Keep one of them.")
    return min(found, key=lambda address: ("flag", "environment", "file").index(address.source.kind), default=None)


def _read(file: Path) -> Json:
    import tomllib  # It is slow to import, and many bridges have no file.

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


def _choose_plugins(registry: Registry, core: CoreSettings, environ: Mapping[str, str], tables: Json) -> list[str]:
    if core.plugins is None:
        return [
            name
            for name, cls in registry.items()
            if cls.always or name in tables or environ.keys() & settings_of(cls)._variables(name)
        ]
    for name in core.plugins:
        if name not in registry:
            offer = did_you_mean(name, registry, or_list=True)
            raise SettingsError(f"{core.source('plugins')}: no plugin {name} is installed.{offer}")
    return list(dict.fromkeys(core.plugins))


def _check_tables(registry: Registry, running: list[str], tables: Json, file: Path | None) -> None:
    """Refuse what no running plugin reads. It is a mistake, and may be one that exposes every tool."""
    for key, value in tables.items():
        where = f"{f'[{key}]' if isinstance(value, dict) else key} in {file or 'the settings'}"
        if key not in registry:
            owners = [name for name in registry if key in settings_of(registry[name]).model_fields]
            if owners:
                raise SettingsError(f"{where} is not a setting. Did you mean [{owners[0]}] {key}?")
            offer = did_you_mean(key, [*CoreSettings.model_fields, *registry], or_list=True)
            raise SettingsError(f"{where} is not a setting.{offer}{_INSTALL_IT}")
        if registry[key].stage == "serve":
            raise SettingsError(f"{where} is a kind of upstream. Its keys belong in a table [upstreams.NAME].")
        if key not in running:
            raise SettingsError(f"{where} would do nothing: add {key} to the setting plugins, or remove it.")
        if not isinstance(value, dict):
            raise SettingsError(f"{where} must be a table, as in [{key}].")


def _check_variables(registry: Registry, running: list[str], environ: Mapping[str, str]) -> None:
    def owners(names: list[str]) -> dict[str, str]:
        layers = [name for name in names if registry[name].stage != "serve"]
        return {variable: name for name in layers for variable in settings_of(registry[name])._variables(name)}

    own = [CONFIG_VARIABLE, *CoreSettings._variables("")]
    for variable in sorted(environ.keys() - {*own, *owners(running)}):
        installed = owners(list(registry))
        if variable in installed:
            remedy = f"add {installed[variable]} to the setting plugins, or remove it."
            raise SettingsError(f"{variable} would do nothing: {remedy}")
        known = sorted([*own, *installed])
        # The prefix is left out of the comparison, as it would make every variable seem near.
        nearest = nearest_name(variable.removeprefix(PREFIX), [other.removeprefix(PREFIX) for other in known])
        offer = f"Did you mean {PREFIX}{nearest}?" if nearest else f"There are: {', '.join(known)}."
        raise SettingsError(f"{variable} is not a setting. {offer}{_INSTALL_IT}")
