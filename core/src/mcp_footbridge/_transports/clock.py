"""Measures how long a server has been silent, counting only the time in which the bridge could have heard it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from .._support.flow import Backpressure

_LAST_CHECKS, _CHECK_SECONDS = 4, 0.05
_LATE_SECONDS = 1


class Clock:
    """Calls `expired` once `seconds` have been counted without a `restart`."""

    def __init__(self, seconds: float, backpressure: Backpressure, expired: Callable[[], None]) -> None:
        self._seconds, self._time, self._expired = seconds, backpressure.reading_time, expired
        self._pauses, self._paused_at = 0, 0.0
        self.restart()
        self._due = self._deadline
        self._timer = asyncio.get_running_loop().call_later(seconds, self._check)

    def restart(self) -> None:
        self._deadline, self._checks = self._now() + self._seconds, _LAST_CHECKS

    def pause(self) -> None:
        """Stop counting until `resume` has been called as often as this."""
        self._paused_at = self._now()
        self._pauses += 1

    def resume(self) -> None:
        self._pauses -= 1
        if not self._pauses:
            self._deadline += self._time() - self._paused_at

    def stop(self) -> None:
        self._timer.cancel()

    def _now(self) -> float:
        return self._paused_at if self._pauses else self._time()

    def _schedule(self, seconds: float) -> None:
        self._due = self._now() + seconds
        self._timer = asyncio.get_running_loop().call_later(seconds, self._check)

    def _check(self) -> None:
        now = self._now()
        if now - self._due > _LATE_SECONDS:  # The process did not run, and may have much to read now.
            self._deadline = max(self._deadline, now + min(now - self._due, self._seconds))
        if now < self._deadline:
            self._schedule(max(self._deadline - now, _CHECK_SECONDS))
        elif self._checks:
            # The process may have woken up just now. These checks are counted, so a sleep can use up only one.
            self._checks -= now > self._due - _CHECK_SECONDS / 2  # A check during a pause does not count.
            self._schedule(_CHECK_SECONDS)
        else:
            self._expired()


@contextlib.asynccontextmanager
async def time_limit(seconds: float, backpressure: Backpressure) -> AsyncIterator[None]:
    """Work like `asyncio.timeout`, but count the time as a `Clock` does."""
    async with asyncio.timeout(None) as timeout:
        clock = Clock(seconds, backpressure, lambda: timeout.reschedule(0))
        try:
            yield
        finally:
            clock.stop()
