"""Runs background tasks on behalf of an owner, and logs their failures."""

import asyncio
from collections.abc import Coroutine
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
