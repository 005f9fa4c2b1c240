"""Starts a set of plugins, and lays them one on the other."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ._call import Call, Event
from ._chain import Beneath, Ground, Tier, run
from ._errors import SettingsError
from ._hooks import Hook, hooks_of
from ._hub import Hub
from ._json import Json
from ._places import Chosen, in_order
from ._plugin import Plugin
from ._settings import Source

_T = TypeVar("_T")


class Stack:
    def __init__(
        self,
        hub: Hub,
        chosen: list[Chosen],
        bottom: Beneath,
        ground: Ground,
        log: logging.Logger,
        lower: Sequence[Plugin] = (),
    ) -> None:
        self.top = floor = bottom
        self.tiers: list[Tier] = []
        """Innermost first."""
        self.hooks: dict[str, list[Hook]] = defaultdict(list)
        """Outermost first."""
        self.plugins: dict[Chosen, Plugin] = {}
        for one in reversed(in_order(chosen)):
            tier = Tier(hub, self.top, composes=one.kind.stage == "compose")
            beneath = floor if tier.composes else self.top
            view = View(hub, tier, beneath, ground, [*lower, *self.plugins.values()])
            try:
                plugin = one.kind(one.settings, view, log.getChild(one.name))
            except SettingsError:
                raise
            except Exception as error:
                raise SettingsError(f"The plugin {one.name} cannot start: {type(error).__name__}: {error}") from None
            self.plugins[one] = plugin
            tier.hooks = hooks_of(one.name, plugin)
            for name, hook in tier.hooks.items():
                self.hooks[name].insert(0, hook)
            if tier.hooks.keys() & {"on_list", "on_call", "on_result"}:
                self.tiers.append(tier)
                self.top = tier
            if not tier.composes:
                floor = self.top


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """The public `Layer` of one plugin."""

    _hub: Hub
    _tier: Tier
    _beneath: Beneath
    _ground: Ground
    _plugins: list[Plugin]

    @property
    def stopping(self) -> bool:
        return self._hub.stopping

    @property
    def attended(self) -> bool:
        return self._hub.attended

    @property
    def complete(self) -> bool:
        return self._ground.complete

    @property
    def running(self) -> Collection[str]:
        return self._hub.running

    def is_local(self, tool: str) -> bool:
        return self._ground.is_local(tool)

    def named_tools(self) -> Mapping[str, Source]:
        return {name: source for plugin in self._plugins for name, source in plugin.named_tools().items()}

    async def tools(self) -> Mapping[str, Json]:
        return (await self._beneath.catalogue()).tools

    async def prepare(self, tools: Collection[str], *, parent: Call) -> None:
        await self._ground.wait_for(tools)
        for name in sorted(tools):
            await self._hub.emit(Event("plan", Call({"name": name}, parent=parent)))

    async def call(self, name: str, arguments: Json, *, parent: Call | None = None, meta: Json | None = None) -> Json:
        params = {"name": name, "arguments": arguments, **({"_meta": meta} if meta else {})}
        return await run(self._hub, Call(params, parent=parent), self._beneath, self._ground)

    def tools_changed(self) -> None:
        self._tier.forget()
        self._hub.announce("tools")

    def add_secret(self, value: str) -> bool:
        return self._hub.secrets.add(value)

    def drop_secret(self, value: str) -> None:
        self._hub.secrets.drop(value)

    def mask(self, value: _T) -> _T:
        return self._hub.secrets.reports.value(value)
