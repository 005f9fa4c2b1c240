"""Measures how long a server has been silent, counting only the time in which the bridge could have heard it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from .._support.flow import Backpressure

_TICK_SECONDS = 0.05
_LONGEST_TICK = 0.1
"""A tick that comes late counts as at most this long, since the process did not run and may have much to read."""
_GRACE_SECONDS = 2 * _LONGEST_TICK
"""A clock gets this much more, since its first tick and its last may both count time in which it heard nothing."""


class Clock:
    """Expires once `seconds` of silence have been counted. Setting `silence` to 0 starts it anew."""

    __slots__ = ("pauses", "seconds", "silence")

    def __init__(self, seconds: float) -> None:
        self.seconds, self.silence, self.pauses = seconds, 0.0, 0

    def pause(self) -> None:
        """Stop counting until `resume` has been called as often as this."""
        self.pauses += 1

    def resume(self) -> None:
        self.pauses -= 1


class Clocks:
    """Advances one upstream's running clocks with one timer, since a timer for each request is costly."""

    def __init__(self, backpressure: Backpressure) -> None:
        self._backpressure = backpressure
        self._running: dict[Clock, Callable[[], object]] = {}
        self._is_ticking = False

    def start(self, clock: Clock, expired: Callable[[], object]) -> None:
        """Run a clock until it is stopped, or until it expires and `expired` is called."""
        self._running[clock] = expired
        if not self._is_ticking:
            self._schedule()

    def stop(self, clock: Clock) -> None:
        self._running.pop(clock, None)

    @contextlib.asynccontextmanager
    async def time_limit(self, seconds: float) -> AsyncIterator[None]:
        """Work like `asyncio.timeout`, but count the time as a `Clock` does."""
        async with asyncio.timeout(None) as timeout:
            clock = Clock(seconds)
            self.start(clock, lambda: timeout.reschedule(0))
            try:
                yield
            finally:
                self.stop(clock)

    def _schedule(self) -> None:
        self._is_ticking = True
        asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick, time.monotonic())

    def _tick(self, scheduled_at: float) -> None:
        self._is_ticking = False
        if self._running:
            self._schedule()
        if self._backpressure.active:  # The transports do not read.
            return
        passed = min(time.monotonic() - scheduled_at, _LONGEST_TICK)
        for clock in [clock for clock in self._running if not clock.pauses]:
            clock.silence += passed
            if clock.silence > clock.seconds + _GRACE_SECONDS:
                self._running.pop(clock)()
