"""What a plugin is, and what it is given."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeVar, get_args

from ._call import Call
from ._json import Json
from ._settings import Settings, Source

Stage = Literal["present", "compose", "guard", "connect", "describe", "serve"]
STAGES: tuple[Stage, ...] = get_args(Stage)
UPSTREAM_STAGES = ("connect", "describe", "serve")

_T = TypeVar("_T")


@dataclass(frozen=True, kw_only=True)
class Address:
    """Where an upstream is. Change it with `dataclasses.replace`."""

    url: str = field(default="", repr=False)
    command: tuple[str, ...] = field(default=(), repr=False)
    """For a local server, in place of the URL."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What a local server gets beside a minimal environment."""
    ca_file: Path | None = None
    """Certificates to trust beside the system's."""
    source: Source
    """Where the user gave it."""


@dataclass(frozen=True)
class Command:
    """A subcommand of `mcp-footbridge`. It is imported only when it is run."""

    summary: str
    target: str
    """`module:function`. The function takes the arguments after the command's name, and returns the exit status."""


class Layer(Protocol):
    """A plugin's view of the bridge: the layers beneath it, and what all plugins share."""

    async def tools(self) -> Mapping[str, Json]:
        """The catalogue beneath, by name. It is cached and shared: do not change it."""

    async def call(self, name: str, arguments: Json, *, parent: Call | None = None, meta: Json | None = None) -> Json:
        """The result of a call through the layers beneath, with `meta` as its `_meta`. Raises `BridgeError`."""

    async def prepare(self, tools: Collection[str], *, parent: Call) -> None:
        """Before a series of calls that should not end half-way. Raises `BridgeError` if one is bound to fail.

        It waits for the tools' upstreams as long as their plugins keep trying, and sends the event `plan` for each.
        """

    @property
    def complete(self) -> bool:
        """False while the catalogue lacks the tools of an upstream that is late."""

    @property
    def running(self) -> Collection[str]:
        """The names of the plugins that see all upstreams as one."""

    @property
    def stopping(self) -> bool:
        """Whether the bridge is exiting, which is the other reason for a call to be cancelled."""

    @property
    def attended(self) -> bool:
        """Whether a person runs a command, who would rather hear of a failure than wait."""

    def is_local(self, tool: str) -> bool:
        """Whether a tool's server is a child of the bridge, and so sees the same files."""

    def named_tools(self) -> Mapping[str, Source]:
        """The names and globs of tools in the settings of the plugins beneath."""

    def tools_changed(self) -> None:
        """Have `on_list` asked again, and tell the host to list the tools anew."""

    def add_secret(self, value: str) -> bool:
        """Mask `value` from now on. Returns False if it is too short to mask in answers without damaging them."""

    def drop_secret(self, value: str) -> None:
        """Stop masking one that is no longer valid, as each costs a little time in every message."""

    def mask(self, value: _T) -> _T:
        """A text or a JSON value with the secrets masked, for what a plugin writes anywhere but the log."""


class Plugin:
    """The base of every plugin. Name the subclass in the entry-point group `mcp_footbridge`.

    Annotate `settings` with a subclass of `Settings` to declare the plugin's table.
    """

    stage: ClassVar[Stage] = "guard"
    """Its place among the layers, outermost first: present, compose, guard, connect, describe.

    With `serve` it is a kind of upstream instead. Its settings are the keys of `[upstreams.NAME]`, one of which has the
    plugin's own name.
    """
    always: ClassVar[bool] = False
    """Whether it runs with none of its settings given."""
    commands: ClassVar[Mapping[str, Command]] = {}

    settings: Settings

    def __init__(self, settings: Any, layer: Layer, log: logging.Logger) -> None:
        self.settings = settings
        self.layer = layer
        self.log = log
        self.problems: list[str] = []

    def named_tools(self) -> Mapping[str, Source]:
        """The names and globs of tools in this plugin's settings, so that one that can match nothing is noticed."""
        return {}

    def status(self) -> str | None:
        """A line for `mcp-footbridge check`, which asks once the upstream has been tried."""
        return None

    def unhook(self, *names: str) -> None:
        """In `__init__`: switch off the hooks that these settings have no use for."""
        vars(self).update(dict.fromkeys(names))

    def report(self, *problems: str) -> None:
        """Warn of settings that do not fit the upstream, once each. `mcp-footbridge check` counts them as failures."""
        for problem in problems:
            if problem not in self.problems and self.layer.complete:
                self.problems.append(problem)
                self.log.warning("%s", problem)
