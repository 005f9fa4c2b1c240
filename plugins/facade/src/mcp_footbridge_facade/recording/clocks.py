"""The clocks of a recorded run and of its replay, which must tell each template the same time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta

from ..clock import Clock
from .model import Test

_slept: ContextVar[float] = ContextVar("slept", default=0)
"""The seconds that the running task has slept. Items that wait side by side each have their own."""
_time_limit: ContextVar[asyncio.Timeout | None] = ContextVar("time_limit", default=None)


def is_poll() -> bool:
    """Tell whether the running call is made for a step that waits."""
    return _time_limit.get() is not None


@asynccontextmanager
async def _poll(seconds: float | None) -> AsyncIterator[None]:
    async with asyncio.timeout(seconds) as limit:
        token = _time_limit.set(limit)
        try:
            yield
        finally:
            _time_limit.reset(token)


class RecordingClock(Clock):
    """The real time, which moves on only when the recorder says so.

    Reads run side by side, so a replay could not tell which of their templates had seen a later second.
    """

    def __init__(self) -> None:
        self.began = self._now = super().now()
        self.run_id = super().new_run_id()
        self.was_read = False

    def now(self) -> datetime:
        self.was_read = True
        return self._now

    def move_on(self) -> datetime | None:
        """Catch up with the real time, and return it if it is a later second."""
        before, self._now = self._now, super().now()
        return self._now if self._now != before else None

    def time_limit(self, seconds: float) -> AbstractAsyncContextManager[object]:
        return _poll(seconds)

    def new_run_id(self) -> str:
        return self.run_id


class ReplayClock(Clock):
    """A test's time, in which a pause takes none."""

    def __init__(self, test: Test) -> None:
        self._began, self._run_id = test.now, test.run_id
        self._now = test.now
        self._follows_exchanges = any(exchange.now for exchange in test.calls)
        self.ends_waits = False
        """Once it is set, the next pause of each wait lasts until that wait has run out."""

    def now(self) -> datetime:
        return self._now

    def move_to(self, time: datetime | None) -> None:
        self._now = max(self._now, time or self._now)

    def monotonic(self) -> float:
        return _slept.get()

    async def sleep(self, seconds: float) -> None:
        # A rounding error must not leave a rest that is too small to add.
        _slept.set(_slept.get() + (1e6 if self.ends_waits else max(seconds, 1e-6)))
        if not self._follows_exchanges:
            self.move_to(self._began + timedelta(seconds=int(_slept.get())))
        await asyncio.sleep(0)

    def time_limit(self, seconds: float) -> AbstractAsyncContextManager[object]:
        return _poll(None)

    async def exceed_time_limit(self) -> None:
        """Let the running poll outlast its wait. Outside a wait it does nothing."""
        limit = _time_limit.get()
        if limit and not limit.expired():
            limit.reschedule(0)
            await asyncio.Event().wait()

    def new_run_id(self) -> str:
        return self._run_id
