"""Narrows down how long an upstream keeps an idle session.

Each probe is a bridge with one session. It idles as a bridge that serves a host does: its stream for notifications is
open, and it sends nothing. A request ends the idling, so each length of time that is tried needs a probe.
Servers on the Python SDK keep a session for as long as that stream lasts, whatever their idle limit is.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from mcp_footbridge import BridgeError, Plugin, UpstreamError, hook
from mcp_footbridge.commands import Client, Setup

from .json_values import object_at

STEPS = 12
PRECISION = 0.1
"""The measurement ends once the bounds differ by no more than this share of the upper one."""
PRECISION_SECONDS = 0.5
"""It also ends once they differ by no more than this many seconds."""


@dataclass
class Bounds:
    """What is known so far about the lifetime of an idle session."""

    kept: float = 0
    """The longest idle time, in seconds, that a session survived."""
    lost: float | None = None
    """The shortest idle time, in seconds, after which a session was gone."""
    answer: UpstreamError | None = None
    """What the upstream answered for the session that was gone."""
    renewed: bool = False
    """Whether the plugins went on from that answer to a new session, and the request then succeeded."""


class ErrorRecorder(Plugin):
    """Records the upstream's errors. It lies beneath `reinit`, so it also sees those from which `reinit` recovers."""

    stage = "describe"
    latest: UpstreamError | None = None
    first_at: float | None = None

    @hook
    def on_upstream_error(self, error: UpstreamError) -> None:
        if not error.in_handshake:
            self.latest = error
            self.first_at = self.first_at or time.monotonic()


class Probe:
    """Holds one session, and the times at which its last request was sent and answered."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.recorder = next(one for one in client.plugins.values() if isinstance(one, ErrorRecorder))
        self.sent_at = self.answered_at = time.monotonic()

    async def request(self) -> bool:
        """Send a request, and return whether the session survived. Raise `BridgeError` if the request fails."""
        # A list is preferred, because some servers answer a ping without looking at the session.
        capabilities = object_at(await self._client.connect(), "capabilities")
        method = "tools/list" if "tools" in capabilities else "ping"
        before, self.sent_at = self._client.connections(), time.monotonic()
        await self._client.request(method)
        self.answered_at = time.monotonic()
        return self._client.connections() == before


@dataclass
class Measurement:
    """Runs rounds of probes against one upstream, and narrows the bounds until they are close or time is up."""

    setup: Setup
    upstream: str
    sessions: int
    seconds: float
    on_change: Callable[[Bounds], None]

    def __post_init__(self) -> None:
        self.bounds = Bounds()
        self._deadline = time.monotonic() + self.seconds

    async def run(self) -> None:
        """Measure the bounds.

        The first round tries idle times that lie ever further apart. Each later round spreads them evenly between the
        bounds.
        """
        steps = [self.seconds * (number / STEPS) ** 2 for number in range(1, STEPS + 1)]
        gap = math.inf
        while True:
            await self._round(steps)
            kept, lost = self.bounds.kept, self.bounds.lost
            if lost is None or lost - kept <= max(PRECISION * lost, PRECISION_SECONDS):
                return
            if lost - kept > 0.9 * gap:  # The server is too slow or too irregular for a closer result.
                return
            gap = lost - kept
            steps = [kept + (lost - kept) * number / (STEPS + 1) for number in range(1, STEPS + 1)]
            if time.monotonic() + steps[0] > self._deadline:
                return

    async def _open(self, stack: contextlib.AsyncExitStack) -> Probe:
        client = await stack.enter_async_context(self.setup.open({"recorder": ErrorRecorder}, upstream=self.upstream))
        await client.connect()
        return Probe(client)

    async def _round(self, steps: list[float]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                probes = [await self._open(stack) for _ in range(self.sessions)]
                if not all([await one.request() for one in probes]):
                    raise BridgeError("A session ended as soon as others were opened.")
            except BridgeError as error:
                advice = " The server may limit its sessions: try a smaller --sessions." if self.sessions > 1 else ""
                raise BridgeError(f"{error}{advice}") from None
            for number, step in enumerate(steps):
                probe = probes[number % len(probes)]  # If there are too few probes, one that survived is used again.
                due = min(probe.answered_at + step, self._deadline)
                if due - probe.answered_at <= self.bounds.kept:
                    return
                await asyncio.sleep(due - time.monotonic())
                alive = await self._test_probe(probe, stack)
                self.on_change(self.bounds)
                if not alive:
                    return

    async def _test_probe(self, probe: Probe, stack: contextlib.AsyncExitStack) -> bool:
        """Send the probe's next request, update the bounds, and return whether its session survived."""
        # The server saw each request at some time between its sending and its answer. Each bound takes the safe end.
        at_least, last_sent_at = time.monotonic() - probe.answered_at, probe.sent_at
        probe.recorder.first_at = None
        try:
            alive, renewed = await probe.request(), True
        except BridgeError:
            # If a new session fails too, the server is at fault, and that error ends the measurement.
            control = await self._open(stack)
            await control.request()
            try:
                alive, renewed = await probe.request(), True
            except BridgeError:
                alive, renewed = False, False
        at_most = (probe.recorder.first_at or time.monotonic()) - last_sent_at
        if alive:
            self.bounds.kept = at_least
        elif self.bounds.lost is None or at_most < self.bounds.lost:
            self.bounds = Bounds(self.bounds.kept, at_most, probe.recorder.latest, renewed)
        return alive
