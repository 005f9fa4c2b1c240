"""Narrows down how long an upstream keeps an idle session.

Each session is a bridge of its own, and idles as one that serves a host does: its stream for notifications is open,
and it sends nothing. Asking ends the idling, so each length of time takes a session.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from mcp_footbridge import BridgeError, Plugin, UpstreamError, hook
from mcp_footbridge.commands import Client, Setup

from .terminal import table

STEPS = 12
PRECISION, FINEST = 0.1, 0.5
"""The bounds are close enough once they differ by this share, or by these seconds."""


@dataclass
class Bounds:
    kept: float = 0
    """The longest that a session idled and lived."""
    lost: float | None = None
    """The shortest that one idled and died."""
    answer: UpstreamError | None = None
    renewed: bool = False
    """Whether the plugins went on from that answer to a new session, and the request then succeeded."""


class Recorder(Plugin):
    """Beneath `reinit`, it sees the answers from which that recovers."""

    stage = "describe"
    latest: UpstreamError | None = None
    first_at: float | None = None

    @hook
    def on_upstream_error(self, error: UpstreamError) -> None:
        if not error.in_handshake:
            self.latest, self.first_at = error, self.first_at or time.monotonic()


class Session:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.recorder = next(one for one in client.plugins.values() if isinstance(one, Recorder))
        self.asked = self.since = time.monotonic()

    async def ask(self) -> bool:
        """Whether the request succeeded with no need of a new session. Raises `BridgeError` if it failed."""
        # A list rather than a ping, which some servers answer without a look at the session.
        method = "tools/list" if "tools" in table(await self._client.connect(), "capabilities") else "ping"
        before, self.asked = self._client.connections(), time.monotonic()
        await self._client.request(method)
        self.since = time.monotonic()
        return self._client.connections() == before


@dataclass
class Measurement:
    setup: Setup
    upstream: str
    sessions: int
    seconds: float
    changed: Callable[[Bounds], None]

    def __post_init__(self) -> None:
        self.bounds = Bounds()
        self._deadline = time.monotonic() + self.seconds

    async def run(self) -> None:
        """Close together at first and then ever further apart; then evenly between the bounds, while there is time."""
        steps = [self.seconds * (number / STEPS) ** 2 for number in range(1, STEPS + 1)]
        gap = math.inf
        while True:
            await self._round(steps)
            kept, lost = self.bounds.kept, self.bounds.lost
            if lost is None or lost - kept <= max(PRECISION * lost, FINEST):
                return
            if lost - kept > 0.9 * gap:  # the server is too slow, or too irregular, to tell more
                return
            gap = lost - kept
            steps = [kept + (lost - kept) * number / (STEPS + 1) for number in range(1, STEPS + 1)]
            if time.monotonic() + steps[0] > self._deadline:
                return

    async def _open(self, stack: contextlib.AsyncExitStack) -> Session:
        client = await stack.enter_async_context(self.setup.open({"recorder": Recorder}, upstream=self.upstream))
        await client.connect()
        return Session(client)

    async def _round(self, steps: list[float]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                sessions = [await self._open(stack) for _ in range(self.sessions)]
                if not all([await one.ask() for one in sessions]):
                    raise BridgeError("A session ended as soon as others were opened.")
            except BridgeError as error:
                fewer = " The server may limit its sessions: try a smaller --sessions." * (self.sessions > 1)
                raise BridgeError(f"{error}{fewer}") from None
            for number, step in enumerate(steps):
                session = sessions[number % len(sessions)]  # if there are too few, one that lived idles anew
                due = min(session.since + step, self._deadline)
                if due - session.since <= self.bounds.kept:
                    return
                await asyncio.sleep(due - time.monotonic())
                alive = await self._judge(session, stack)
                self.changed(self.bounds)
                if not alive:
                    return

    async def _judge(self, session: Session, stack: contextlib.AsyncExitStack) -> bool:
        # When the server saw each request is unknown, so each bound takes the safe end of that request's time.
        at_least, last_asked = time.monotonic() - session.since, session.asked
        session.recorder.first_at = None
        try:
            alive, renewed = await session.ask(), True
        except BridgeError:
            await (await self._open(stack)).ask()  # if this fails too, the fault is the server's and not the session's
            try:
                alive, renewed = await session.ask(), True
            except BridgeError:
                alive, renewed = False, False
        at_most = (session.recorder.first_at or time.monotonic()) - last_asked
        if alive:
            self.bounds.kept = at_least
        elif self.bounds.lost is None or at_most < self.bounds.lost:
            self.bounds = Bounds(self.bounds.kept, at_most, session.recorder.latest, renewed)
        return alive
