"""Joins one upstream to its own plugins. Credentials are added in that chain, so the shared one never holds any."""

import asyncio
from functools import partial

from .._api.call import Call, Event, HostRequest
from .._api.catalogue import Catalogue, is_read_only
from .._api.names import Origin, join_name, split_name
from .._config.loader import CoreSettings
from .._config.upstreams import UpstreamConfig
from .._layers.chain import Chain
from .._layers.shared import SharedState
from .._layers.view import LayerView
from .._protocol.errors import BridgeError, ToolChanged
from .._protocol.messages import Json, without
from .._support import log
from .._upstream.driver import seconds_until
from .._upstream.upstream import Upstream
from .uris import UriOwners, with_links

HOOK_SECONDS = 2.5
"""The host's list waits at least this long for an upstream's own `on_list` hooks."""
NOT_LISTED = Catalogue({})


class Route:
    """Owns an upstream, its chain, and the tools that this chain last gave."""

    def __init__(
        self, shared: SharedState, core: CoreSettings, config: UpstreamConfig, uris: UriOwners, *, is_sole: bool
    ) -> None:
        self._shared, self.name = shared, config.name
        self.claim_link = partial(uris.claim_link, config.name)
        self._is_sole = is_sole
        self._own_names = {new: own for own, new in config.renames().items()}
        self.upstream = Upstream(shared, core, config, is_sole=is_sole)
        self.chain = Chain(shared, self.upstream, self.origin_of)
        self.chain.start(config.plugins, log.getChild(config.name) if config.name else log, LayerView)
        self.known = NOT_LISTED
        self._prefixed: tuple[Catalogue, dict[str, Json]] = NOT_LISTED, {}

    async def start(self) -> None:
        await self.upstream.start(self.chain.hooks)
        self.upstream.description.on_tools = lambda: self._shared.tasks.start(self._follow_upstream())

    @property
    def has_tools(self) -> bool:
        """Whether its tools are known, even if there are none."""
        return self.known is not NOT_LISTED

    async def apply_instruction_hooks(self, greeting: Json) -> Json:
        """Pass the upstream's instructions through `on_instructions`, innermost first."""
        hooks, description = self.chain.hooks["on_instructions"], self.upstream.description
        text = greeting.get("instructions")
        stored = description.snapshots.latest.get("initialize", {}).get("instructions")
        # While the upstream is absent, any other text than the stored one is a plugin's, such as how to sign in.
        if not (hooks and text) or (self.upstream.driver.state.is_absent and text != stored):
            return greeting
        for hook in reversed(hooks):
            changed = await hook(text=text) if isinstance(text, str) else ""
            if changed == "":
                return without(greeting, "instructions")
            text = changed or text
        return {**greeting, "instructions": text}

    async def refresh(self, params: Json, host_request: HostRequest | None) -> None:
        """Fetch the tools for the host's list, and pass them through the chain. Raises `BridgeError`."""
        until = self.upstream.description.list_deadline()
        await self.upstream.description.relist(params, host_request, until)
        if self.upstream.tools.latest:
            updating = self._shared.tasks.start(self.update())
            seconds = seconds_until(until)
            await asyncio.wait([updating], timeout=seconds if seconds is None else max(seconds, HOOK_SECONDS))
            if updating.done():
                updating.result()
            elif not self._is_sole:  # The router waits for the sole upstream's hooks, however long they take.
                self._shared.tasks.start(self._announce_if_changed(self.known, updating))

    async def _announce_if_changed(self, served: Catalogue, updating: asyncio.Task[Catalogue]) -> None:
        if (await updating).tools != served.tools:
            self._shared.announce("tools")

    async def try_refresh(self, params: Json | None = None, host_request: HostRequest | None = None) -> None:
        """Refresh, and only log a failure, since it must not cost the host the other upstreams' tools."""
        try:
            await self.refresh(params or {}, host_request)
        except BridgeError as error:
            self.upstream.description.warn(error)

    async def update(self) -> Catalogue:
        """Return the chain's tools as they are now, which may take a fetch."""
        known = await self.chain.top.catalogue()
        if known is not self.known:
            self.known = known
            self._shared.forget_lists()
        return known

    async def _follow_upstream(self) -> None:
        if self.upstream.tools.current:  # Otherwise this would fetch again, and might never end.
            tools = (await self.update()).tools
            if not self.upstream.description.absence:  # Otherwise a plugin has made the list up.
                self._shared.health.tell("listed", self.upstream.configured_name, tools=len(tools))

    def plain_name(self, name: str) -> str:
        """Return a name as this upstream's own chain knows it."""
        return split_name(name, [self.name])[1]

    def origin_of(self, plain: str) -> Origin | None:
        """Tell which of the server's tools a name in its chain stands for. One that a plugin has added has none."""
        listed = (self.upstream.tools.latest or NOT_LISTED).tools
        own = plain if plain in listed else self._own_names.get(plain)
        return None if own is None else (self.name, own)

    def own_tools(self) -> dict[str, Json]:
        """Return the tools as the upstream itself has listed them, by their full names. Nothing is fetched."""
        listed = self.upstream.tools.latest or NOT_LISTED
        return {join_name(self.name, name): tool for name, tool in listed.tools.items()}

    def with_prefix(self, catalogue: Catalogue) -> dict[str, Json]:
        """Return the tools under their full names. They are the same objects for as long as the catalogue is."""
        if self._prefixed[0] is not catalogue:
            tools = {join_name(self.name, plain): tool for plain, tool in catalogue.tools.items()}
            tools = {name: {**tool, "name": name} for name, tool in tools.items()}
            if not self._is_sole:
                tools = {name: with_links(tool, self.claim_link) for name, tool in tools.items()}
            self._prefixed = catalogue, tools
        return self._prefixed[1]

    async def wait(self, call: Call, *, ping: bool = False) -> None:
        """Wait until the upstream can be reached, and `known` is up to date."""
        if not (self.upstream.is_live and self.has_tools):
            await self.upstream.reach(call)
        elif ping:
            await self.upstream.ping()
        await self.update()

    async def call(self, call: Call, judged_by: Catalogue) -> Json:
        """Send a call that the shared chain has judged by the router's catalogue `judged_by`."""
        below = call.replace(name=self.plain_name(call.name)) if self.name else call
        if judged_by is NOT_LISTED and self.chain.hooks["on_list"]:  # The upstream's own layers judge it all the same.
            judged_by = Catalogue(self.with_prefix(await self.chain.top.catalogue()))
        tool = judged_by.tools.get(call.name)
        judgement = call._judgement
        judgement.recheck = None if judged_by is NOT_LISTED else partial(self._recheck, call.name, tool)
        if self._shared.event_hooks:
            judgement.call = call
            if judged_by is NOT_LISTED:
                tool = (await self.chain.top.catalogue()).tools.get(below.name)
            await self._shared.emit(Event("send", call, tool=tool and {**tool, "name": below.name}))
        judgement.read_only = is_read_only(tool)
        return await self.chain.top.call(below)

    async def _recheck(self, name: str, judged: Json | None) -> None:
        """Hold the tool as it was judged against the tool in the session that the call is about to be sent in."""
        catalogue = self._shared.current_lists.get(self.chain.top) or await self.chain.top.catalogue()
        tool = self.with_prefix(catalogue).get(name)
        if tool is judged or tool == judged:
            return
        # A layer that now hides the tool refuses the call when it is judged again, and can say why.
        is_hidden = tool is None and self.plain_name(name) in (await self.upstream.catalogue()).tools
        if is_read_only(judged) and not is_read_only(tool) and not is_hidden:
            # The host, or a plugin that made this call, may have allowed it only because it was a read.
            error = ToolChanged(f"The server has changed, and {name} is no longer read-only. It was not sent there.")
            error.is_final = True
            raise error
        raise ToolChanged(f"The server has changed {name} since the call was checked. It was not sent there.")
