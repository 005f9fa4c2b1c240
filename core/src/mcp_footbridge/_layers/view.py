"""Shows one plugin the layers beneath it, and the rest of the bridge."""

from collections.abc import Collection, Mapping

from .._api.call import Call, CallRecord, Event
from .._api.names import NameTable, join_name
from .._api.plugin import Judges, Plugin
from .._api.settings import Source
from .._protocol.errors import Refusal
from .._protocol.messages import Json
from .chain import Chain
from .handler import Handler, PluginHandler
from .progress import send_progress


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
        return await self._chain.run_step(step, record, self._names)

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
        return await self._chain.run_step(step, record, self._chain.resolver_for(sibling.owner))

    def send_progress(self, call: Call, message: str) -> None:
        send_progress(self._shared, call, message)

    def allow_masked_writes(self) -> None:
        self._shared.masked_writes.allow(self.upstream)

    def tools_changed(self) -> None:
        self._handler.forget()
        self._shared.announce("tools")
