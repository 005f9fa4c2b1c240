"""Gives the host an upstream's greeting and tools: the live ones, or stand-ins once `waiting.py` ends the wait."""

import contextlib
import math
import time
from collections.abc import Awaitable, Callable

from .._api.call import HostRequest
from .._api.catalogue import Catalogue
from .._layers.shared import SharedState
from .._protocol import eras
from .._protocol.errors import BridgeError, UpstreamError
from .._protocol.messages import Json, encode
from .._support import log
from . import events as on
from . import waiting
from .driver import Driver
from .lists import Lists
from .pages import catalogue_of
from .session import Session, UpstreamRequest
from .session_manager import SessionManager
from .snapshots import Snapshots
from .state import Phase, Trust
from .waiting import Patience

_NO_TOOLS = Catalogue({})


class Description:
    """Owns one upstream's driver, and is its `Worker`. `send` takes a request through the error hooks.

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
        self._name, self._is_sole, self._is_local = name, is_sole, is_local
        self._patience = Patience.of(is_sole=is_sole, is_local=is_local)
        self.driver = Driver(sessions, self, shared.tasks)
        self.lists = Lists(shared, self.driver, snapshots, send, self.warn, is_sole=is_sole, max_bytes=max_bytes)
        self.offers, self.items = self.lists.offers, self.lists.items
        self.on_tools: Callable[[], object] = lambda: None
        """It is called when new tools have come."""
        self._greeted_at = 0.0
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
        self.lists.has_stood_in = True
        self.driver.handle(on.StoodIn(self._stored_tools(), is_awaited))
        return eras.stand_in_greeting(self._sessions.hello, self.snapshots.latest.get("initialize"))

    def _stored_tools(self) -> Catalogue | None:
        if not self.snapshots.stored:
            return None
        stored = self.snapshots.stored.get("tools/list", {"tools": []})
        if not self._sessions.hello.modern and self.snapshots.is_modern:
            stored = eras.result_for_legacy_host("tools/list", stored)
        return catalogue_of(stored)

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
        result, requests = await self.lists.fetch_pages("tools/list", fetch.params, fetch.host_request)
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
        self.lists.compare_stand_ins()

    def forget_lists(self) -> None:
        self._shared.forget_lists()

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
