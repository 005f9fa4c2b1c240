"""Joins one upstream to its own plugins. Credentials are added in that chain, so the shared one never holds any."""

import asyncio
import time

from .._api.call import Call, Event, HostRequest
from .._api.catalogue import Catalogue
from .._config.loader import CoreSettings
from .._config.upstreams import SEPARATOR, UpstreamConfig
from .._layers.chain import Chain
from .._layers.shared import SharedState
from .._protocol.eras import ClientHello
from .._protocol.errors import BridgeError
from .._protocol.messages import Json
from .._support import log
from .._upstream.upstream import Upstream

WAIT_SECONDS = 3
"""For so long the host's handshake, or a list, waits for an upstream that is not required."""
NOT_LISTED = Catalogue({})


class Route:
    """Owns an upstream, its chain, and the tools that it was last known to have.

    The host waits for a `required` upstream, and gets its errors. Any other may be late, and its errors are logged.
    """

    def __init__(self, shared: SharedState, core: CoreSettings, config: UpstreamConfig, *, required: bool) -> None:
        self._shared, self.name, self.required = shared, config.name, required
        self.prefix = config.name + SEPARATOR if config.name else ""
        self.upstream = Upstream(shared, core, config)
        self.chain = Chain(shared, self.upstream)
        self.chain.start(config.plugins, log.getChild(config.name) if config.name else log)
        self.known = NOT_LISTED
        self._greeting: asyncio.Task[Json] | None = None
        self._loading: asyncio.Task[None] | None = None
        self._deadline = 0.0
        self._missed_a_list = False
        self._last_error = ""

    def greet(self, hello: ClientHello) -> asyncio.Task[Json]:
        self.upstream.sessions.hello = hello
        self._greeting = self._shared.tasks.start(self._greet())
        return self._greeting

    async def _greet(self) -> Json:
        try:
            return await self.upstream.greet()
        except BridgeError as error:
            self._tolerate(error)
            self.upstream.stand_in()
            raise

    async def refresh(self, params: Json, host_request: HostRequest | None) -> None:
        """Fetch the tools for the host's list. If they come too late for it, they are announced."""
        if self.required:
            return await self._load(params, host_request)
        if self._loading is None or self._loading.done():
            self._loading = self._shared.tasks.start(self._load(params, host_request))
            self._deadline = time.monotonic() + WAIT_SECONDS
        seconds = None if self._shared.attended else self._deadline - time.monotonic()
        await asyncio.wait([self._loading], timeout=seconds)
        self._missed_a_list = not self._loading.done()

    async def _load(self, params: Json, host_request: HostRequest | None) -> None:
        before = self.known
        if self._greeting:
            await asyncio.wait([self._greeting])
        try:
            await asyncio.shield(self.upstream.tools.refresh(params, host_request))
            if not self.upstream.absent:
                self.known = await self.chain.top.catalogue()
        except BridgeError as error:
            self._tolerate(error)
        if self._missed_a_list and self.known.tools != before.tools:
            self._shared.announce("tools")
        self._missed_a_list = False

    def _tolerate(self, error: BridgeError) -> None:
        """Log an error once, or raise it if the upstream is required."""
        if self.required:
            raise error
        if error.message != self._last_error:
            self._last_error = error.message
            log.warning("The upstream %s cannot be used. %s", self.name or "with plain names", error)

    async def catalogue(self) -> Catalogue:
        """Return the tools under their plain names. Only a required upstream is waited for."""
        return await self.chain.top.catalogue() if self.required else self.known

    def with_prefix(self, catalogue: Catalogue) -> dict[str, Json]:
        return {self.prefix + name: {**tool, "name": self.prefix + name} for name, tool in catalogue.tools.items()}

    async def wait(self, *, ping: bool = False) -> None:
        """Wait until the upstream can be reached, and `catalogue` is up to date."""
        if self.upstream.absent or (self.known is NOT_LISTED and not self.required):
            await self.upstream.reach()
        elif ping:
            await self.upstream.ping()
        if not self.required:
            self.known = await self.chain.top.catalogue()

    async def call(self, call: Call) -> Json:
        below = call.replace(name=call.name.removeprefix(self.prefix))
        below._above = call
        if self._shared.event_hooks:
            tool = (await self.chain.top.catalogue()).tools.get(below.name)
            await self._shared.emit(Event("send", call, tool=tool))
        return await self.chain.top.call(below)
