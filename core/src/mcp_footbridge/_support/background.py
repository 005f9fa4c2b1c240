"""Runs background tasks on behalf of an owner, and logs their failures."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from .._protocol.errors import BridgeError
from .._support import log

_T = TypeVar("_T")


class BackgroundTasks:
    """Keeps tasks from the garbage collector, and ends them together."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        task = asyncio.get_running_loop().create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, BridgeError):
            log.debug("%s", error)
        elif error is not None:
            log.error("Background work failed", exc_info=error)

    async def wait(self, seconds: float) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()


@contextlib.contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Do something at this interval for as long as the block within lasts."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def act() -> None:
        nonlocal timer
        timer = loop.call_later(seconds, act)
        action()

    timer = loop.call_later(seconds, act)
    try:
        yield
    finally:
        timer.cancel()
