"""Starts a set of plugins, and lays them one on the other."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from typing import Protocol

from .._api.call import Call, CallRecord, Event, Judgement
from .._api.catalogue import Catalogue
from .._api.names import Origin
from .._api.plugin import Layer, Plugin
from .._config.upstreams import PluginConfig, outermost_first
from .._protocol.errors import BridgeError, Refusal, SettingsError, ToolChanged
from .._protocol.messages import Json
from .handler import Handler, PluginHandler, withheld
from .hooks import Hook, hooks_of
from .resolver import Resolver
from .shared import SharedState
from .siblings import Siblings

MAX_JUDGEMENTS = 3
_under_way: ContextVar[tuple[Judgement, ...]] = ContextVar("under_way", default=())
"""These belong to the calls that the running code is handling, outermost first."""


class Backend(Handler, Protocol):
    """What lies beneath a chain: the router for the shared chain, and the upstream for an upstream's own."""

    configured_name: str | None

    @property
    def complete(self) -> bool: ...

    def is_local(self, tool: str = "") -> bool: ...

    async def before_call(self, call: Call, top: Handler) -> None:
        """Wait until the layers from `top` down have what they need to judge the call."""

    async def wait_for(self, tools: Collection[str], parent: Call) -> None:
        """Wait until the tools' upstreams can be reached."""

    def absences(self) -> Mapping[str, str]: ...

    async def look_again(self, upstream: str, call: Call) -> None: ...


class Chain:
    """Owns a set of running plugins. `top` is the outermost layer, and `handlers` has the innermost first."""

    def __init__(
        self,
        shared: SharedState,
        backend: Backend,
        origin_of: Callable[[str], Origin | None],
        plugins_beneath: Sequence[Plugin] = (),
    ) -> None:
        self._origin_of = origin_of
        self.shared, self.backend, self.plugins_beneath = shared, backend, list(plugins_beneath)
        self.top: Handler = backend
        self.beneath_present: Handler = backend
        """The outermost layer that decides which tools there are. Those above only shape what the model reads."""
        self.handlers: list[PluginHandler] = []
        self.siblings = Siblings()
        self.hooks: dict[str, list[Hook]] = defaultdict(list)  # outermost first
        self.plugins: dict[PluginConfig, Plugin] = {}
        self._layers: list[Plugin] = []  # the plugins of `handlers`
        self._visible: tuple[Catalogue, dict[str, set[str]]] | None = None
        if backend.configured_name is not None:
            shared.masked_writes.add_upstream(backend.configured_name)

    def start(
        self, configs: list[PluginConfig], log: logging.Logger, view: "Callable[[Chain, PluginHandler, Handler], Layer]"
    ) -> None:
        """Start the plugins, the innermost first. `view` is `LayerView`, whose module imports this one."""
        base = self.top  # the outermost layer so far that does not compose
        for config in reversed(outermost_first(configs)):
            composes = config.cls.stage == "compose"
            handler = PluginHandler(self.shared, self.top, composes=composes)
            layer = view(self, handler, base if composes else self.top)
            try:
                self.plugins[config] = config.cls(config.settings, layer, log.getChild(config.name))
            except SettingsError:
                raise
            except Exception as error:
                raise SettingsError(f"The plugin {config.name} cannot start: {type(error).__name__}: {error}") from None
            handler.hooks = hooks_of(config.name, self.plugins[config])
            for name, hook in handler.hooks.items():
                self.hooks[name].insert(0, hook)
            if handler.hooks.keys() & {"on_list", "on_call", "on_result"}:
                self.handlers.append(handler)
                self._layers.append(self.plugins[config])
                self.top = handler
            if composes and "on_list" in handler.hooks:
                self.siblings.add(handler)
            if config.cls.stage != "present":
                self.beneath_present = self.top
            if not composes:
                base = self.top

    @property
    def beneath_last_list(self) -> Handler:
        """The layer beneath the outermost one that shapes the list. If none does so, it is `beneath_present`."""
        layers = zip(reversed(self.handlers), reversed(self._layers), strict=True)
        shaping = (handler for handler, plugin in layers if plugin.stage == "present" and "on_list" in handler.hooks)
        return next((handler.beneath for handler in shaping), self.beneath_present)

    def resolver_for(self, top: Handler) -> Resolver:
        return Resolver(top, self._origin_of, self.backend.before_call)

    async def visible_tools(self) -> Mapping[str, Collection[str]]:
        """Return, by upstream, the own names of the tools that the layers which decide pass on as they came."""
        offered, allowed = await self.backend.catalogue(), await self.beneath_present.catalogue()
        if self._visible is None or self._visible[0] is not allowed:
            # A tool that differs may be a plugin's own, which has taken the name of a hidden one.
            unchanged = (name for name, tool in allowed.tools.items() if tool == offered.tools.get(name))
            self._visible = allowed, {}
            for upstream, own_name in filter(None, map(self._origin_of, unchanged)):
                self._visible[1].setdefault(upstream, set()).add(own_name)
        return self._visible[1]

    def schema_use(self, tool: Json) -> str:
        """Return what the innermost layer that does not just pass the tool on does with it."""
        # Plugins that compose stand side by side, so each gets the tool even if another hides it.
        composing = {plugin.schema_use(tool) for plugin in self._layers if plugin.stage == "compose"}
        for plugin in self._layers:
            use = "reads" if plugin.stage == "compose" and "reads" in composing else plugin.schema_use(tool)
            if use != "passes":
                return use
        return "passes"

    async def run(self, call: Call, names: Resolver) -> Json:
        """Resolve one call or step, and take it through the layers from `names.top` down, between its events."""
        if not self.shared.event_hooks:
            return await self._judge_and_send(await names.resolve(call), names)
        try:
            try:
                call = await names.resolve(call)
            finally:  # A call that fails while its name is looked up has a start too.
                await self.shared.emit(Event("start", call))
            result = await self._judge_and_send(call, names)
        except BaseException as error:
            try:
                await self.shared.emit(Event("end", call, error=error))
            except BridgeError as other:
                if isinstance(error, BridgeError):
                    error.message += f" {other}"
            raise
        try:
            await self.shared.emit(Event("end", call, result=result))
        except BridgeError as error:
            raise withheld(error) from error
        return result

    async def run_step(self, step: Call, record: CallRecord | None, names: Resolver) -> Json:
        """Run a call that a plugin makes, and account for its writes in the call that led to it."""
        step.record = record or step.record
        try:
            return await self.run(step, names)
        finally:
            if step.parent:
                step.parent.record.add(step.record.effect)
            elif step.record.effect != "none":
                for judgement in _under_way.get():
                    judgement.wrote_aside = True

    async def refuse_masked_write(self, call: Call, names: Resolver) -> None:
        """Given a call that holds a mask, refuse it unless it is a read or its upstream takes masks."""
        row = (await names.table()).find(call.name)
        self.shared.masked_writes.check(call, row, self.backend.configured_name)

    async def _judge_and_send(self, call: Call, names: Resolver) -> Json:
        """If the tool changes before the call is sent, the layers judge the call again, unless a write may repeat."""
        for _ in range(MAX_JUDGEMENTS):
            await self.backend.before_call(call, names.top)
            if self.shared.masked_writes.holds_mask(call):
                await self.refuse_masked_write(call, names)
            token = _under_way.set((*_under_way.get(), call._judgement))
            try:
                return await names.top.call(call)
            except ToolChanged as error:
                refusal = Refusal(error.message)
                if error.is_final or call.record.effect != "none" or call._judgement.wrote_aside:
                    break
            finally:
                _under_way.reset(token)
        raise refusal
