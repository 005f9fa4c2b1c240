"""The settings of one upstream: where it is, and the plugins that are its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field, StringConstraints

from .._api.names import join_name
from .._api.plugin import UPSTREAM_STAGES, Address, Plugin
from .._api.settings import Settings, Source
from .._protocol.errors import SettingsError
from .._protocol.messages import Json
from .order import position
from .registry import Registry, settings_of

_FOR_ANY_KIND = {"enabled", "request_timeout"}
CommandLine = list[Annotated[str, StringConstraints(strip_whitespace=False)]]


class ServerSettings(Settings):
    protects = ("enabled",)

    url: str | None = Field(None, repr=False)
    """An MCP server's URL."""
    command: CommandLine | None = Field(None, min_length=1, repr=False)
    """A local stdio server to run instead: the program, then its arguments."""
    cwd: str | None = None
    """A local server's working folder. A relative one starts at the settings file that gives it."""
    enabled: bool = True
    """Set it to false to leave the upstream out, and keep its settings."""
    request_timeout: float | None = Field(None, gt=0)
    """Seconds that a request may go without a sign of life, instead of the top-level setting."""
    start_timeout: float | None = Field(None, gt=0)
    """Seconds for which a call waits while this local server starts, instead of the top-level setting."""


@dataclass(frozen=True, eq=False, repr=False)
class PluginConfig:
    """A plugin that is to run, with its settings."""

    name: str
    cls: type[Plugin]
    settings: Settings


def outermost_first(plugins: list[PluginConfig]) -> list[PluginConfig]:
    return sorted(plugins, key=lambda plugin: position(plugin.name, plugin.cls))


class UpstreamConfig(NamedTuple):
    """An upstream that is to be served, with its own plugins. The main upstream's name is empty."""

    name: str
    address: Address
    plugins: list[PluginConfig]
    settings: ServerSettings | None = None
    disabled_by: Source | None = None
    request_timeout: float | None = None
    configured_name: str = ""  # A command may serve a named upstream as the main one.

    def renames(self) -> dict[str, str]:
        """Return the names that its plugins' settings give its tools, by the server's own names."""
        renames: dict[str, str] = {}
        for plugin in reversed(outermost_first(self.plugins)):
            for key in plugin.settings.renames_tools:
                further = getattr(plugin.settings, key)
                later = {old: new for old, new in further.items() if old not in renames.values()}
                renames = later | {own: further.get(new, new) for own, new in renames.items()}
        return renames

    @property
    def start_timeout(self) -> float | None:
        return self.settings.start_timeout if self.settings else None

    def table(self, plugin: PluginConfig | None = None) -> str:
        """Return the name of the table in which the user writes a plugin's settings for this upstream."""
        own = [plugin.name] if plugin and plugin.cls.stage != "serve" else []
        return ".".join(["upstreams", self.name, *own] if self.name else own)


def named_upstream(
    name: str, written: Json, core: Settings, registry: Registry, allowed: list[str], inherited: Mapping[str, Settings]
) -> UpstreamConfig:
    """Read the table `[upstreams.NAME]`. `allowed` names the plugins that may run, and some have `inherited` tables."""
    where = f"[upstreams.{name}]"
    if not re.fullmatch(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", name):
        raise SettingsError(f"{where}: a name may have letters, digits, - and single _ between them.")
    for key in sorted(written.keys() & set(registry)):
        if key not in allowed:
            raise SettingsError(f"{where}: {key} would do nothing. Add it to the setting plugins, or remove it.")
        if registry[key].stage not in UPSTREAM_STAGES:
            example = join_name(name, "TOOL")
            raise SettingsError(f"{where}: {key} sees all upstreams as one. Write [{key}], with {example}.")
    is_server = written.get("url") or written.get("command")  # If not, an error must name every kind of upstream.
    candidates = registry.candidates([*written, *inherited]) if is_server else allowed
    usable = {key: registry[key] for key in allowed if key in candidates and registry[key].stage in UPSTREAM_STAGES}
    return _upstream(name, written, core, usable, inherited)


def _upstream(
    name: str, written: Json, core: Settings, usable: Mapping[str, type[Plugin]], inherited: Mapping[str, Settings]
) -> UpstreamConfig:
    path = ("upstreams", name)
    kinds = ["url", "command", *(key for key in usable if usable[key].stage == "serve")]
    layers = [key for key in usable if key not in kinds]
    chosen = [key for key in kinds if written.get(key)]
    if len(chosen) != 1:
        raise SettingsError(
            f"[upstreams.{name}] needs exactly one of {', '.join(kinds)}, and has "
            f"{', '.join(written) or 'nothing'}. Any other kind of upstream needs its plugin installed."
        )
    kind, plugins = chosen[0], []
    for key in layers:
        if not isinstance(written.get(key, {}), dict):
            raise SettingsError(f"[upstreams.{name}] {key} must be a table, as in [upstreams.{name}.{key}].")
        if key in written or key in inherited or usable[key].always:
            settings = settings_of(usable[key])._within(core, (*path, key), base=inherited.get(key))
            plugins.append(PluginConfig(key, usable[key], settings))
    if kind in usable:
        declared = settings_of(usable[kind])
        common = _FOR_ANY_KIND - declared.model_fields.keys()
        server = PluginConfig(kind, usable[kind], declared._within(core, path, but=[*layers, *common]))
        own = ServerSettings._within(core, path, but=written.keys() - common)
        address = Address(source=core.source(*path), speaks_mcp=False)
        return UpstreamConfig(name, address, [*plugins, server], None, _disabled_by(own), own.request_timeout)
    own = ServerSettings._within(core, path, but=layers)
    if own.cwd and own.url:
        raise SettingsError(f"{own.source('cwd')} would do nothing for a URL. Remove it.")
    address = Address(url=own.url or "", command=tuple(own.command or ()), cwd=_cwd(own), source=own.source(kind))
    return UpstreamConfig(name, address, plugins, own, _disabled_by(own), own.request_timeout)


def _disabled_by(settings: ServerSettings) -> Source | None:
    return None if settings.enabled else settings.source("enabled")


def _cwd(settings: ServerSettings) -> str:
    """Return the working folder. An address starts it at the command's file, which may not be the one that gave it."""
    cwd, folder = settings.cwd or "", settings.source("cwd").folder
    if not cwd or cwd.startswith(("~", "${")) or folder == settings.source("command").folder:
        return cwd
    return str(folder.absolute() / cwd)
