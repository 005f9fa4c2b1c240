"""Gives the host an upstream's greeting and lists: the live ones, or stand-ins once `waiting.py` ends the wait."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable

from .._api.call import HostRequest
from .._api.catalogue import Catalogue, is_tool
from .._layers.shared import SharedState
from .._protocol import eras
from .._protocol.errors import METHOD_NOT_FOUND, BridgeError, UpstreamError
from .._protocol.messages import Json, encode, object_at
from .._support import log
from . import events as on
from . import mcp_headers, waiting
from .driver import Driver, seconds_until
from .pages import catalogue_of, gather_pages, items_of
from .session import Session, UpstreamRequest
from .session_manager import SessionManager
from .snapshots import Snapshots
from .state import Phase, Trust
from .waiting import Patience

_NO_TOOLS = Catalogue({})


class Description:
    """Owns one upstream's lists, and is the `Worker` of its driver. `send` takes a request through the error hooks.

    The host gets the errors of the sole upstream. Those of one among several are logged, and it adds no tools.
    """

    def __init__(
        self,
        shared: SharedState,
        sessions: SessionManager,
        snapshots: Snapshots,
        send: Callable[[UpstreamRequest], Awaitable[Json]],
        *,
        name: str,
        is_sole: bool,
        is_local: bool,
        max_bytes: int,
    ) -> None:
        self._shared, self._sessions, self.snapshots, self._send = shared, sessions, snapshots, send
        self._name, self._is_sole, self._is_local, self._max_bytes = name, is_sole, is_local, max_bytes
        self._patience = Patience.of(is_sole=is_sole, is_local=is_local)
        self.driver = Driver(sessions, self, shared.tasks)
        self.on_tools: Callable[[], object] = lambda: None
        """It is called when new tools have come."""
        self._greeted_at = 0.0
        self._stood_in = False
        self._served: dict[str, Json] = {}
        self._items: dict[str, list[Json]] = {}
        self._last_warning = ""

    async def greet(self, hello: eras.ClientHello) -> Json:
        """Return the greeting, or a stand-in for one that is late. Raises `BridgeError` if the upstream is unusable."""
        self._sessions.hello, self._greeted_at = hello, time.monotonic()
        session = self.driver.state.ready_session
        if session and not session.fits(hello):
            self.driver.handle(on.Dropped(session, notify_server=True))
        snapshot = await self.snapshots.recall()
        if snapshot and self._is_local:
            self.driver.handle(on.IdleLimitSet(snapshot.stop_after))
        before = self.driver.state
        if snapshot and snapshot.start_after and before.phase is Phase.STOPPED and not before.was_ready:
            self.driver.handle(on.Deferred(snapshot.start_after))
            return self.stand_in()
        until = waiting.greeting_deadline(before, self._patience, snapshot, self._greeted_at)
        try:
            await self.driver.wait(on.ContactNeeded(), until)
        except UpstreamError as error:
            if (error.status or 0) < 500 or not self.snapshots.stored:
                raise
            self.warn(error)
        is_awaited = not (self._is_sole or self.snapshots.stored)
        return waiting.hook_greeting(before, self.driver.state) or self.stand_in(is_awaited=is_awaited)

    def handshake_seconds_left(self) -> float | None:
        """Return how much longer the host's handshake may take, now that `greet` has returned."""
        if self._shared.attended:
            return None
        return waiting.checking_seconds(self._patience, self._greeted_at, time.monotonic())

    def stand_in(self, *, is_awaited: bool = False) -> Json:
        """Return a greeting in the server's place, unless there is a session with a live one."""
        session = self.driver.state.ready_session
        if session:
            return session.greeting
        self._stood_in = True
        self.driver.handle(on.StoodIn(self._stored_tools(), is_awaited))
        return eras.stand_in_greeting(self._sessions.hello, self.snapshots.latest.get("initialize"))

    def _stored_tools(self) -> Catalogue | None:
        if not self.snapshots.stored:
            return None
        stored = self.snapshots.stored.get("tools/list", {"tools": []})
        if not self._sessions.hello.modern and self.snapshots.is_modern:
            stored = eras.result_for_legacy_host("tools/list", stored)
        return catalogue_of(stored)

    def offers(self, capability: str) -> bool:
        """Tell whether the upstream has a capability. One that has never greeted may have any."""
        session = self.driver.state.ready_session
        greeting = session.greeting if session else self.snapshots.latest.get("initialize")
        return greeting is None or capability in object_at(greeting, "capabilities")

    @property
    def is_live(self) -> bool:
        """Whether the layers see tools that may judge a call: neither a stand-in nor a list that has expired."""
        tools = self.driver.state.tools
        return tools.trust is not Trust.STAND_IN and time.monotonic() <= tools.expires

    async def tools(self, *, live: bool = False) -> Catalogue:
        """Return the current tools. Unless `live`, a stand-in will do."""
        if self.driver.state.tools.trust is Trust.OUTDATED or (live and not self.is_live):
            try:
                await self.driver.wait(on.ToolsNeeded())
            except UpstreamError as error:  # It is about the list, and must not pass for the error of a waiting call.
                raise BridgeError(f"The upstream's tools cannot be listed. {error}") from None
        return self.driver.state.tools.latest or _NO_TOOLS

    def list_deadline(self) -> float:
        """Return when a list that is asked for now stops waiting. A command waits for as long as it takes."""
        if self._shared.attended:
            return math.inf
        state, snapshot = self.driver.state, self.snapshots.snapshot
        return waiting.list_deadline(state, self._patience, snapshot, self._greeted_at, time.monotonic())

    async def relist(self, params: Json, host_request: HostRequest | None, until: float) -> None:
        """Fetch the tools for the host's list. If they come too late for it, the known ones stand in."""
        try:
            if not await self.driver.wait(on.ListNeeded(self.driver.state.tools.started, params, host_request), until):
                self.driver.handle(on.ListMissed(self._stored_tools()))
        except UpstreamError as error:
            is_down = error.unavailable or error.kind == "broken"  # A server that stops breaks its open connections.
            has_tools = self.driver.state.tools.latest or self.snapshots.stored
            if not (is_down and self.snapshots.snapshot and has_tools):
                raise
            self.warn(error)  # With a snapshot, an upstream that is down keeps its tools.
            self.driver.handle(on.ListMissed(self._stored_tools(), is_down=True))

    async def items(self, method: str) -> list[Json]:
        """Return the prompts, the resources or their templates. If they come too late, they are announced."""
        until = math.inf if self._shared.attended else time.monotonic() + waiting.WAIT_SECONDS
        await asyncio.wait([self._shared.tasks.start(self._load_items(method, until))], timeout=seconds_until(until))
        return self._items.setdefault(method, self.snapshots.stored.get(method, {}).get(eras.LIST_KEYS[method], []))

    async def _load_items(self, method: str, until: float) -> None:
        key, kind = eras.LIST_KEYS[method], method.partition("/")[0]
        try:
            if not self.offers(kind):
                items = []
            else:
                items = (await self._stand_in_for(method) or await self._whole_list(method, {}))[key]
        except BridgeError as error:
            return self.warn(error)
        if time.monotonic() > until and items != self._items.get(method):
            self._shared.announce(kind)
        self._items[method] = items

    async def list_page(self, request: UpstreamRequest) -> Json:
        """Answer the host's request for a page of the prompts, the resources or their templates."""
        method, key = request.method, eras.LIST_KEYS[request.method]
        if stand_in := await self._stand_in_for(method):
            return stand_in
        if self._only_stand_in_offered(method):
            return {key: []}
        try:
            page = await self._send(request)
        except UpstreamError as error:
            if error.code == METHOD_NOT_FOUND:  # Otherwise a lazy server would be started for this list each time.
                await self.snapshots.remember(method, {key: []})
            raise
        is_first = not (isinstance(request.params, dict) and request.params.get("cursor"))
        items = items_of(page, key)
        if is_first and page.get("nextCursor") is None and request.answered and items is not None:
            await self.snapshots.remember(method, {**page, key: list(filter(is_tool, items))})
        elif is_first and self.snapshots.wanted:
            self._shared.tasks.start(self._whole_list(method, {}))
        return page

    async def _stand_in_for(self, method: str) -> Json | None:
        """Return the stand-in for a list if the upstream is absent. One that was never stored wakes the upstream."""
        stored = self.snapshots.latest
        is_offered = method.partition("/")[0] in object_at(stored.get("initialize"), "capabilities")
        if self.driver.state.is_absent and is_offered and method not in stored:
            try:
                await self.driver.wait(on.ContactNeeded(), time.monotonic() + waiting.WAKE_SECONDS)
            except BridgeError as error:
                self.warn(error)
        else:
            self.driver.handle(on.StandInServed())
        if not self.driver.state.is_absent:
            return None
        self._served[method] = stored.get(method, {eras.LIST_KEYS[method]: []})
        return self._served[method]

    async def _whole_list(self, method: str, params: Json) -> Json:
        return (await self._fetch_pages(method, params, None))[0]

    async def _fetch_pages(
        self, method: str, params: Json, host_request: HostRequest | None
    ) -> tuple[Json, list[UpstreamRequest]]:
        """Fetch every page of a list, and pass it to `on_remember`. Return it with the requests that it took."""
        key = eras.LIST_KEYS[method]
        if self._only_stand_in_offered(method):
            return {key: []}, []
        requests: list[UpstreamRequest] = []

        async def fetch(params: Json) -> Json:
            requests.append(UpstreamRequest(method, params, host_request))
            return await self._send(requests[-1])

        try:
            result = await gather_pages(fetch, params, key, self._max_bytes)
        except UpstreamError as error:
            if error.code != METHOD_NOT_FOUND or (key == "tools" and self._is_sole):
                raise
            result, requests[-1].answered = {key: []}, True
        if key == "tools" and requests[-1].session and requests[-1].session.sends_headers:
            result[key] = mcp_headers.without_invalid_tools(result[key])
        if all(request.answered for request in requests):  # An error hook may have answered in the server's place.
            await self.snapshots.remember(method, result)
        return result, requests

    def _only_stand_in_offered(self, method: str) -> bool:
        """Tell whether a stand-in announced a list that the server turns out to lack."""
        session = self.driver.state.ready_session
        return self._stood_in and session is not None and not session.offers(method.partition("/")[0])

    async def contact(self, call_deadline: float | None = None) -> Json | None:
        """Ask for a session until the handshake fails or an error hook gives it up. No hook can stand in for a call."""
        while not self.driver.state.ready_session:
            request = UpstreamRequest("initialize", self._sessions.hello.params, internal=call_deadline is not None)
            request.start_deadline = call_deadline or math.inf
            try:
                greeting = await self._send(request)
                return None if request.answered else greeting
            except UpstreamError as error:
                if error.kind != "slow" or request.given_up:
                    raise
        return None

    async def ping(self) -> None:
        await self._send(UpstreamRequest("ping"))

    async def fetch_tools(self, fetch: on.Fetch) -> on.Listed:
        result, requests = await self._fetch_pages("tools/list", fetch.params, fetch.host_request)
        tools, latest = catalogue_of(result), self.driver.state.tools.latest
        # An unchanged list keeps its identity, so no layer is built again. A host that asks gets every `on_list` run.
        if fetch.host_request is None and latest and encode(latest.tools) == encode(tools.tools):
            tools = latest
        lifetime = min((request.lifetime for request in requests), default=math.inf)
        is_placeholder = not all(request.answered for request in requests)
        session = requests[0].session if requests and not is_placeholder else None
        return on.Listed(fetch.number, tools, lifetime, is_placeholder, session)

    def note_placeholder(self, error: UpstreamError) -> None:
        """Take note of why an error hook has answered in the server's place."""
        self.driver.handle(on.Troubled(error))

    @property
    def absence(self) -> str | None:
        """Why the upstream cannot be used at present, or None if it can. One that is only stopped can."""
        state = self.driver.state
        if state.trouble and state.phase in (Phase.CONNECTING, Phase.PREPARING):
            return f"It is being tried again. The last attempt failed: {state.trouble.error}"
        if state.trouble:
            return str(state.trouble.error)
        is_awaited = state.is_contacting or state.tools.running
        return "It has not answered yet." if is_awaited and state.tools.latest is None else None

    async def try_again(self) -> None:
        """Give an absent upstream another chance, unless it has just had one, and wait a moment for its tools."""
        until = time.monotonic() + waiting.WAKE_SECONDS
        if waiting.recent_trouble(self.driver.state, time.monotonic()) is None:
            with contextlib.suppress(BridgeError):  # It is the new `absence`.
                if await self.driver.wait(on.ContactNeeded(), until) and self.driver.state.ready_session:
                    await self.driver.wait(on.ListNeeded(self.driver.state.tools.started), until)

    def welcome(self, session: Session) -> None:
        self._sessions.log_connection(session)
        self._shared.tasks.start(self.snapshots.remember("initialize", session.greeting))
        for method, served in self._served.items():
            self._shared.tasks.start(self._announce_if_other(method, served))
        self._served = {}

    async def _announce_if_other(self, method: str, served: Json) -> None:
        key = eras.LIST_KEYS[method]
        if (await self._whole_list(method, {}))[key] != served[key]:
            self._shared.announce(method.partition("/")[0])

    def publish(self, *, announce: bool) -> None:
        self.on_tools()
        if announce:
            self._shared.announce("tools")

    def report(self, error: Exception) -> None:
        if not isinstance(error, BridgeError):
            log.error("Background work failed", exc_info=error)
        elif self.driver.state.is_absent or not self._is_sole:
            self.warn(error)

    def warn(self, error: BridgeError) -> None:
        """Log why the upstream cannot be used, unless that was the last thing to be logged."""
        if error.message != self._last_warning:
            self._last_warning = error.message
            log.warning("The upstream %s cannot be used. %s", self._name or "with plain names", error)
