"""Starts a set of plugins, and lays them one on the other."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from typing import Protocol

from .._api.call import Call, CallRecord, Event, Judgement
from .._api.catalogue import Catalogue
from .._api.names import NameTable, Origin, join_name
from .._api.plugin import Judges, Plugin
from .._api.settings import Source
from .._config.upstreams import PluginConfig, outermost_first
from .._protocol.errors import BridgeError, Refusal, SettingsError, ToolChanged
from .._protocol.messages import Json
from .handler import Handler, PluginHandler, withheld
from .hooks import Hook, hooks_of
from .progress import send_progress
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

    def start(self, configs: list[PluginConfig], log: logging.Logger) -> None:
        base = self.top  # the outermost layer so far that does not compose
        for config in reversed(outermost_first(configs)):
            composes = config.cls.stage == "compose"
            handler = PluginHandler(self.shared, self.top, composes=composes)
            layer = LayerView(self, handler, base if composes else self.top)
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

    async def refuse_masked_write(self, call: Call, names: Resolver) -> None:
        """Refuse a call that holds a mask, unless it is a read or its upstream takes masks."""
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


def _with_ancestors(call: Call) -> list[Call]:
    """Return a call, its parent and so on, up to the one that the host made."""
    return [call, *_with_ancestors(call.parent)] if call.parent else [call]


def _may_change_arguments(plugin: Plugin) -> bool:
    """Those of the stages `compose` and `serve` are left out, as they stand beside the caller or for the upstream."""
    handles_calls = getattr(plugin, "on_call", None) and plugin.stage not in ("compose", "serve")
    return bool(handles_calls) and not getattr(plugin, "on_list", None)


class LayerView:
    """Implements the public `Layer` for one plugin."""

    def __init__(self, chain: Chain, handler: PluginHandler, beneath: Handler) -> None:
        self._chain, self._shared, self._handler, self._beneath = chain, chain.shared, handler, beneath
        self._names = chain.resolver_for(beneath)
        self._plugins = [*chain.plugins_beneath, *chain.plugins.values()]
        self.upstream = chain.backend.configured_name
        self.running: Collection[str] = list(chain.shared.running)
        self.unserved: Collection[str] = chain.shared.unserved
        self.tools_hidden = any(plugin.hides_tools for plugin in chain.shared.running.values())
        self.judged: Collection[Judges] = [plugin.judges for plugin in chain.shared.running.values()]
        self.may_change_arguments = any(map(_may_change_arguments, self._plugins))
        self._option_owners = {name: plugin for plugin in self._plugins for name in plugin.call_options}
        self.call_options: Mapping[str, Json] = {
            name: plugin.call_options[name] for name, plugin in self._option_owners.items()
        }
        self.is_local = chain.backend.is_local
        self.absences, self.look_again = chain.backend.absences, chain.backend.look_again
        self.add_secret, self.drop_secret = chain.shared.secrets.add, chain.shared.secrets.drop
        self.mask = chain.shared.secrets.reports.value
        self.public_variables = chain.shared.public_variables
        self.mask_answer = chain.shared.secrets.answers.value

    @property
    def host_capabilities(self) -> Json:
        return self._shared.host_capabilities

    @property
    def stopping(self) -> bool:
        return self._shared.stopping

    @property
    def attended(self) -> bool:
        return self._shared.attended

    @property
    def credential_renewable(self) -> bool:
        return any(plugin.can_renew_credential() for plugin in self._chain.plugins.values())

    @property
    def complete(self) -> bool:
        return self._chain.backend.complete

    def named_tools(self) -> Mapping[str, Source]:
        return {name: source for plugin in self._plugins for name, source in plugin.named_tools().items()}

    def needs_schema(self, tool: Json) -> bool:
        if self.attended:  # A command can show what is hidden, and checks all of it.
            return True
        use = self._chain.schema_use(tool)
        if use == "passes":
            use = self._shared.schema_use({**tool, "name": join_name(self.upstream, tool["name"])})
        return use != "hides"

    async def tools(self) -> Mapping[str, Json]:
        return (await self._beneath.catalogue()).tools

    async def names(self) -> NameTable:
        return await self._names.table()

    async def resolve(self, call: Call) -> Call:
        return await self._names.resolve(call)

    async def upstream_tools(self) -> Mapping[str, Json]:
        return (await self._chain.backend.catalogue()).tools

    async def visible_tools(self) -> Collection[str]:
        return (await self._shared.visible_tools()).get(self.upstream or "", ())

    async def added_tools(self) -> Collection[str]:
        if not any(plugin.stage == "present" for plugin in self._plugins):
            return ()
        decided = await self._chain.beneath_present.catalogue()
        return (await self.tools()).keys() - decided.tools.keys()

    async def apply_options(self, call: Call, options: Json) -> Call:
        by_owner: dict[Plugin, Json] = {plugin: {} for plugin in self._option_owners.values()}
        for name, value in options.items():
            if value is None:
                continue
            if name not in self._option_owners:
                raise Refusal(f"This bridge has no option {name[:100]!r}, so nothing was sent. Leave it out.")
            by_owner[self._option_owners[name]][name] = value
        for plugin, own in by_owner.items():
            call = await plugin.apply_options(call, own)
        return await self.resolve(call)  # An option may have added an argument under the key that the model is shown.

    async def redirect(self, call: Call) -> None:
        await self._chain.backend.before_call(call, self._beneath)
        call._judgement.catalogue = await self._chain.backend.catalogue()
        if self._shared.masked_writes.holds_mask(call):
            await self._chain.refuse_masked_write(call, self._names)

    async def prepare(self, tools: Collection[str], *, parent: Call) -> None:
        await self._chain.backend.wait_for(tools, parent)
        for name in sorted(tools):
            await self._shared.emit(Event("plan", await self.resolve(Call({"name": name}, parent=parent))))

    async def call(
        self,
        name: str,
        arguments: Json,
        *,
        parent: Call | None = None,
        meta: Json | None = None,
        record: CallRecord | None = None,
    ) -> Json:
        step = Call({"name": name, "arguments": arguments, **({"_meta": meta} if meta else {})}, parent=parent)
        return await self._run_step(step, record, self._names)

    async def sibling_tools(self) -> Mapping[str, Json]:
        added = await self._chain.siblings.tools_beside(self._handler)
        return {name: sibling.tool for name, sibling in added.items()}

    async def call_sibling(self, name: str, arguments: Json, *, parent: Call, record: CallRecord | None = None) -> Json:
        sibling = (await self._chain.siblings.tools_beside(self._handler)).get(name)
        if sibling is None:
            raise Refusal.unknown_tool(name)
        if any(caller.name == name for caller in _with_ancestors(parent)):
            raise Refusal(f"{name} was not called, as it would call itself. Tell the user.")
        step = Call({"name": name, "arguments": arguments}, parent=parent)
        return await self._run_step(step, record, self._chain.resolver_for(sibling.owner))

    async def _run_step(self, step: Call, record: CallRecord | None, names: Resolver) -> Json:
        step.record = record or step.record
        try:
            return await self._chain.run(step, names)
        finally:
            if step.parent:
                step.parent.record.add(step.record.effect)
            elif step.record.effect != "none":
                for judgement in _under_way.get():
                    judgement.wrote_aside = True

    def send_progress(self, call: Call, message: str) -> None:
        send_progress(self._shared, call, message)

    def allow_masked_writes(self) -> None:
        self._shared.masked_writes.allow(self.upstream)

    def tools_changed(self) -> None:
        self._handler.forget()
        self._shared.announce("tools")
