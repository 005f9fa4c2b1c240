"""Runs the state machine of `lifecycle.py`: it feeds events in, carries the effects out, and lets requests wait."""

import asyncio
import contextlib
import math
import time
from typing import Protocol, assert_never

from .._protocol.errors import BridgeError, UpstreamError
from .._protocol.messages import Json
from .._support.background import BackgroundTasks
from . import events as on
from . import lifecycle, waiting
from .session import Session
from .session_manager import SessionManager
from .state import Phase, State

SETTLE_SECONDS, SETTLE_PING_SECONDS = 0.05, 1


class Worker(Protocol):
    """Does the effects that need the error hooks or the layers."""

    async def contact(self) -> Json | None:
        """Ask for a session through the error hooks. Return a greeting if a hook gave one in the server's place."""

    async def ping(self) -> None: ...

    async def fetch_tools(self, fetch: on.Fetch) -> on.Listed: ...

    def welcome(self, session: Session) -> None: ...

    def forget_lists(self) -> None:
        """Hear that the tools, or the trust in them, may have changed."""

    def publish(self, *, announce: bool) -> None: ...

    def report(self, error: Exception) -> None:
        """Hear of work in the background that has failed."""


class Driver:
    """Owns one upstream's state, which changes only in `handle`."""

    def __init__(self, sessions: SessionManager, worker: Worker, tasks: BackgroundTasks) -> None:
        self.state = State()
        self._sessions, self._worker, self._tasks = sessions, worker, tasks
        self._waiters: dict[asyncio.Event, None] = {}
        """They are woken in the order in which they came, so that calls reach the server in the host's order."""

    def handle(self, event: on.Event) -> None:
        before = self.state
        self.state, effects = lifecycle.step(before, event, time.monotonic())
        if self.state.tools is not before.tools:
            self._worker.forget_lists()
        for effect in effects:
            self._carry_out(effect)
        if self.state is not before and not isinstance(event, on.RequestBegan | on.RequestEnded):
            for changed in self._waiters:
                changed.set()

    async def wait(self, need: on.Need, until: float = math.inf) -> bool:
        """Wait until the need is met, or return False at the time `until`. A failure on the way is raised."""
        before, changed = self.state, asyncio.Event()
        self._waiters[changed] = None
        try:
            while True:
                self.handle(need)
                if waiting.is_met(need, before, self.state):
                    return True
                if self.state.phase is Phase.CLOSED:
                    raise BridgeError("The bridge is shutting down.")
                if time.monotonic() >= until:
                    return False
                changed.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(seconds_until(until)):
                        await changed.wait()
                if waiting.is_met(need, before, self.state):
                    return True
                if failure := waiting.failure_of(need, before, self.state):
                    raise failure
        finally:
            del self._waiters[changed]

    def _carry_out(self, effect: on.Effect) -> None:
        match effect:
            case on.Connect():
                self._sessions.start_opening(self._connect())
            case on.Prepare(session):
                self._sessions.start_opening(self._prepare(session))
            case on.Retire(session, notify_server):
                self._sessions.retire(session, notify_server=notify_server)
            case on.Contact():
                self._tasks.start(self._contact())
            case on.Ping():
                self._tasks.start(self._worker.ping())
            case on.Fetch():
                self._tasks.start(self._fetch(effect))
            case on.Welcome(session):
                self._worker.welcome(session)
            case on.Publish(announce):
                self._worker.publish(announce=announce)
            case on.Settle(session):
                self._tasks.start(self._settle(session))
            case on.SetTimer(at):
                self._tasks.start(self._fire(at))
            case _:
                assert_never(effect)

    async def _connect(self) -> None:
        began = time.perf_counter()
        try:
            session = await self._sessions.connect()
        except Exception as error:
            self._fail_to_connect(error, began)
        else:
            self.handle(on.Connected(session))

    async def _prepare(self, session: Session) -> None:
        began = time.perf_counter()
        try:
            await self._sessions.restore(session)
        except Exception as error:
            self._fail_to_connect(error, began)
        else:
            fits = session.fits(self._sessions.hello)  # The host may have introduced itself anew in the meantime.
            may_ask = "roots" in session.hello.capabilities and session.may_ask_unprompted
            self.handle(on.Prepared(may_ask) if fits else on.Dropped(session, notify_server=True))

    def _fail_to_connect(self, error: Exception, began: float) -> None:
        if isinstance(error, UpstreamError):
            error.began = began
        self.handle(on.ConnectFailed(error))

    async def _contact(self) -> None:
        try:
            greeting = await self._worker.contact()
        except Exception as error:
            self._worker.report(error)
            self.handle(on.ContactEnded(error=error))
        else:
            self.handle(on.ContactEnded(greeting))

    async def _fetch(self, fetch: on.Fetch) -> None:
        try:
            listed = await self._worker.fetch_tools(fetch)
        except Exception as error:
            self._worker.report(error)
            self.handle(on.ListFailed(fetch.number, error))
        else:
            self.handle(listed)

    async def _settle(self, session: Session) -> None:
        """Let the server apply the roots, which it does not acknowledge. A ping shows that it has read them."""
        await asyncio.sleep(SETTLE_SECONDS)
        with contextlib.suppress(BridgeError, TimeoutError):
            await asyncio.wait_for(session.ping(), SETTLE_PING_SECONDS)
        await asyncio.sleep(SETTLE_SECONDS)
        self.handle(on.RootsSettled(session))

    async def _fire(self, at: float) -> None:
        await asyncio.sleep(at - time.monotonic())
        self.handle(on.TimerFired(at))

    async def close(self, seconds: float) -> None:
        self.handle(on.Closing())
        await self._sessions.close(seconds)


def seconds_until(deadline: float) -> float | None:
    """Return a deadline as the time-out that asyncio takes."""
    return None if deadline == math.inf else max(0, deadline - time.monotonic())
