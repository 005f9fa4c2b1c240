"""Reads the core's own settings, and decides which plugins run with which settings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from .._api.plugin import UPSTREAM_STAGES, Address, Plugin
from .._api.settings import PREFIX, RawSettings, Settings, Source, Written, absolute_path
from .._api.suggestions import did_you_mean, nearest_name
from .._api.variables import Variables, default_settings_path, default_variables_path, read_variables, use_variables
from .._protocol.errors import SettingsError
from .._protocol.messages import Json, without
from .files import read_files
from .profiles import profile_names, read_profile
from .protections import check_renames, replaced_protections
from .registry import Registry, settings_of
from .upstreams import CommandLine, PluginConfig, UpstreamConfig, named_upstream, outermost_first
from .variables import with_foreign_variables

CONFIG_VARIABLE, VARIABLES_VARIABLE, PROFILE_VARIABLE = PREFIX + "CONFIG", PREFIX + "VARIABLES", PREFIX + "PROFILE"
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
    variables: Variables
    profile: str | None  # the one that is served
    profiles: Mapping[str, list[str]]  # the upstreams of that profile or, without one, of each
    outside_profile: list[str]  # the named upstreams that the profile leaves out

    def why_disabled(self, name: str) -> str:
        return f"The upstream {name} is disabled by {self.disabled[name]}. Set that to true to use it."

    def refuse_all_disabled(self) -> None:
        if self.disabled and not self.upstreams:
            raise SettingsError(" ".join(["No upstream is enabled.", *map(self.why_disabled, self.disabled)]))
        if self.profile is not None and not self.upstreams:
            raise SettingsError(f"The profile {self.profile} has no upstream. Add one with: mcp-footbridge add")

    def tables(self) -> dict[str, PluginConfig]:
        """Return every running plugin by the name of its table, outermost first."""
        tables = {plugin.name: plugin for plugin in outermost_first(self.plugins)}
        for upstream in self.upstreams:
            tables.update({upstream.table(plugin): plugin for plugin in outermost_first(upstream.plugins)})
        return tables


def _own_variables() -> dict[str, str]:
    environ = {name.strip().upper(): value for name, value in os.environ.items()}
    return {name: value for name, value in environ.items() if name.startswith(PREFIX)}


def with_default_files(flags: Json) -> Json:
    """Add the user's own files to a command's flags, if nothing else says what the command is about."""
    environ, settings = _own_variables(), default_settings_path()
    given = flags.keys() & {"config", "upstream_url", "upstream_command"}
    given |= environ.keys() - {VARIABLES_VARIABLE, PROFILE_VARIABLE, PREFIX + "LOG_LEVEL"}
    if not given and os.path.lexists(settings):
        flags = {**flags, "config": [str(settings)]}
    files = _settings_files(flags, environ)
    if VARIABLES_VARIABLE not in environ and os.path.realpath(settings) in map(os.path.realpath, files):
        flags = {"variables": str(default_variables_path()), **flags}
    return flags


def _settings_files(flags: Json, environ: Mapping[str, str]) -> list[Path]:
    named = flags.get("config", [environ[CONFIG_VARIABLE]] if CONFIG_VARIABLE in environ else [])
    return [absolute_path(name.strip(), Path(), "The settings file") for name in named]


def _variables_in(name: str | None) -> Variables:
    if name is None:
        return Variables()
    file = absolute_path(name.strip(), Path(), "The file of variables")
    return Variables(file, read_variables(file))


def _all_profiles(contents: list[Written], known: list[str], warnings: list[str]) -> dict[str, list[str]]:
    """Return each profile's upstreams. A mistake is only warned of, as none of the profiles is being served."""
    profiles = {}
    for name in profile_names(contents):
        try:
            profile = read_profile(name, contents)
            profiles[name] = profile.upstreams
            profile.check_upstreams(known)
        except SettingsError as error:
            warnings.append(str(error))
    return profiles


def load_config(registry: Registry, flags: Json, written: Json | None = None) -> Config:
    """Read and check all settings. Tests pass `written` in place of a file."""
    environ = _own_variables()
    files = _settings_files(flags, environ)
    contents = read_files(files) or [Written(None, written or {})]
    variables = _variables_in(flags.get("variables", environ.get(VARIABLES_VARIABLE)))
    use_variables(variables)
    chosen = flags.get("profile", environ.get(PROFILE_VARIABLE))
    profile = None if chosen is None else read_profile(chosen.strip(), contents)

    applied = [*contents, *(profile.settings if profile else [])]
    own = [one._replace(values=_core_keys(one.values)) for one in applied]
    tables = [one._replace(values=without(one.values, "profiles", *CoreSettings.model_fields)) for one in applied]
    core = CoreSettings._load(RawSettings("", environ, own, _core_keys(flags)))
    address = _main_address(core)
    known, warnings = [*([""] if address else []), *core.upstreams], list[str]()
    if profile:
        profile.check_upstreams(known)
        core.upstreams = {name: table for name, table in core.upstreams.items() if name in profile.upstreams}
    profiles = {profile.name: profile.upstreams} if profile else _all_profiles(contents, known, warnings)
    names = _choose_plugins(registry, core, environ, {key for one in tables for key in one.values})
    for one in tables:
        _check_tables(registry, names, one)
    _check_variables(registry, names, environ)
    shared: list[PluginConfig] = []
    main: list[PluginConfig] = []
    for name in names:
        cls = registry[name]
        if cls.stage != "serve":
            parts = [one._replace(values=one.values.get(name, {})) for one in tables]
            settings = settings_of(cls)._load(RawSettings(name, environ, parts, {}))
            (main if cls.stage in UPSTREAM_STAGES else shared).append(PluginConfig(name, cls, settings))
    allowed = list(registry) if core.plugins is None else core.plugins
    inherited = {one.name: one.settings for one in main if one.cls.inherits_settings or one.settings.inherited_keys}
    upstreams = [named_upstream(*table, core, registry, allowed, inherited) for table in core.upstreams.items()]
    disabled = {one.name: one.disabled_by for one in upstreams if one.disabled_by}
    upstreams = [upstream for upstream in upstreams if not upstream.disabled_by]
    if address and (not profile or "" in profile.upstreams or address.source.kind != "file"):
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
    running = {plugin.name: plugin.cls for plugin in shared}
    outside = [name for name in known if name and name not in core.upstreams]
    served = profile.name if profile else None
    config = Config(core, shared, upstreams, running, files, disabled, warnings, variables, served, profiles, outside)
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


def _check_tables(registry: Registry, running: list[str], written: Written) -> None:
    """Refuse what no running plugin reads. It is a mistake, and may be one that exposes every tool."""
    for key, value in written.values.items():
        name = f"{written.within}.{key}" if written.within else key
        where = f"{f'[{name}]' if isinstance(value, dict) else name} in {written.file or 'the settings'}"
        if key not in registry:
            owners = [name for name in registry if key in settings_of(registry[name]).model_fields]
            if owners:
                raise SettingsError(f"{where} is not a setting. Did you mean [{owners[0]}] {key}?")
            offer = did_you_mean(key, [*CoreSettings.model_fields, "profiles", *registry], or_list=True)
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

    own = [CONFIG_VARIABLE, VARIABLES_VARIABLE, PROFILE_VARIABLE, *CoreSettings._variables("")]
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
