"""Reads the core's own settings, and decides which plugins run with which settings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from .._api.plugin import UPSTREAM_STAGES, Address, Plugin
from .._api.settings import PREFIX, RawSettings, Settings, Source, Written, absolute_path
from .._api.suggestions import did_you_mean, nearest_name
from .._protocol.errors import SettingsError
from .._protocol.messages import Json, without
from .files import read_files
from .protections import check_renames, replaced_protections
from .registry import Registry, settings_of
from .upstreams import CommandLine, PluginConfig, UpstreamConfig, named_upstream, outermost_first
from .variables import with_foreign_variables

CONFIG_VARIABLE = PREFIX + "CONFIG"
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())]
_INSTALL_IT = " If it belongs to a plugin that is not installed, install that."


class CoreSettings(Settings):
    protects = ("plugins",)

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
    start_timeout: float = Field(60, gt=0)
    """Seconds for which a call waits for a local server that is still starting."""
    ca_file: Path | None = None
    """PEM certificates to trust beside the system's."""


class Config(NamedTuple):
    """All the settings, checked."""

    core: CoreSettings
    plugins: list[PluginConfig]  # those of the shared chain
    upstreams: list[UpstreamConfig]  # with the main one first, if there is one
    running: Mapping[str, type[Plugin]]  # the shared chain as the user set it, whatever a command makes of it
    files: list[Path]  # those that the user named, without what they include
    disabled: Mapping[str, Source]  # by upstream, the setting that disables it
    warnings: list[str]  # for the log, which starts after the settings are read

    def why_disabled(self, name: str) -> str:
        return f"The upstream {name} is disabled by {self.disabled[name]}. Set that to true to use it."

    def refuse_all_disabled(self) -> None:
        if self.disabled and not self.upstreams:
            raise SettingsError(" ".join(["No upstream is enabled.", *map(self.why_disabled, self.disabled)]))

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
    variable = environ.pop(CONFIG_VARIABLE, None)
    named = flags.pop("config", [] if variable is None else [variable])
    files = [absolute_path(name.strip(), Path(), "The settings file") for name in named]
    contents = read_files(files) or [Written(None, written or {})]

    own = [Written(one.file, _core_keys(one.values)) for one in contents]
    tables = [Written(one.file, without(one.values, *CoreSettings.model_fields)) for one in contents]
    core = CoreSettings._load(RawSettings("", environ, own, flags))
    names = _choose_plugins(registry, core, environ, {key for one in tables for key in one.values})
    for one in tables:
        _check_tables(registry, names, one.values, one.file)
    _check_variables(registry, names, environ)
    shared: list[PluginConfig] = []
    main: list[PluginConfig] = []
    for name in names:
        cls = registry[name]
        if cls.stage != "serve":
            parts = [Written(one.file, one.values.get(name, {})) for one in tables]
            settings = settings_of(cls)._load(RawSettings(name, environ, parts, {}))
            (main if cls.stage in UPSTREAM_STAGES else shared).append(PluginConfig(name, cls, settings))
    allowed = list(registry) if core.plugins is None else core.plugins
    inherited = {one.name: one.settings for one in main if one.cls.inherits_settings or one.settings.inherited_keys}
    upstreams = [named_upstream(*table, core, registry, allowed, inherited) for table in core.upstreams.items()]
    disabled = {one.name: one.disabled_by for one in upstreams if one.disabled_by}
    upstreams = [upstream for upstream in upstreams if not upstream.disabled_by]
    address = _main_address(core)
    if address:
        upstreams.insert(0, UpstreamConfig("", address, main))
    for plugin in main:
        unused = [source for source, part in plugin.settings._given if part.keys() - plugin.settings.inherited_keys]
        if unused and upstreams and not address and not plugin.cls.inherits_settings:
            raise SettingsError(
                f"{unused[0]} would do nothing, as there is no main upstream. "
                f"Move it to [upstreams.{upstreams[0].name}.{plugin.name}]."
            )
    for upstream in upstreams:
        check_renames(upstream, shared)
    upstreams = with_foreign_variables(upstreams, core, [plugin.settings for plugin in [*shared, *main]])
    config = Config(core, shared, upstreams, {plugin.name: plugin.cls for plugin in shared}, files, disabled, [])
    servers = [upstream.settings for upstream in upstreams if upstream.settings]
    for settings in [core, *servers, *(plugin.settings for plugin in config.tables().values())]:
        config.warnings.extend(replaced_protections(settings))
    return config


def _core_keys(values: Json) -> Json:
    return {key: value for key, value in values.items() if key in CoreSettings.model_fields}


def _main_address(core: CoreSettings) -> Address | None:
    """Of a URL and a command, return the one from the stronger source."""
    remote = Address(url=core.upstream_url or "", source=core.source("upstream_url"))
    local = Address(command=tuple(core.upstream_command or ()), source=core.source("upstream_command"))
    found = [address for address in (remote, local) if address.url or address.command]
    if len(found) == 2 and remote.source.kind == local.source.kind:
        raise SettingsError(f"{remote.source} and {local.source} are both set. Keep one of them.")
    return min(found, key=lambda address: ("flag", "environment", "file").index(address.source.kind), default=None)


def _choose_plugins(registry: Registry, core: CoreSettings, environ: Mapping[str, str], tables: set[str]) -> list[str]:
    if core.plugins is None:
        return [
            name
            for name in registry.candidates(tables, environ)
            if registry[name].always or name in tables or environ.keys() & settings_of(registry[name])._variables(name)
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
