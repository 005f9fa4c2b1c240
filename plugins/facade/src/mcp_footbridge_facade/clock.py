"""Gives a run all that differs from one run to the next by itself: the time and the run's id."""

import asyncio
import time
import uuid
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime


class Clock:
    """The real time and random ids. A command that replays a run passes a subclass to `notes.for_command`."""

    def now(self) -> datetime:
        """Return the moment that `now()` and `ago()` start from."""
        return datetime.now(UTC).replace(microsecond=0)

    def monotonic(self) -> float:
        """Return the seconds by which a wait tells whether it has run out."""
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        """Pause between two polls."""
        await asyncio.sleep(seconds)

    def time_limit(self, seconds: float) -> AbstractAsyncContextManager[object]:
        """Return a context that raises `TimeoutError` if a poll takes longer than this."""
        return asyncio.timeout(seconds)

    def new_run_id(self) -> str:
        """Return `run.id`. The ids of inner actions are derived from it."""
        return str(uuid.uuid4())
