"""Keeps the upstreams within what the host reads, and within the process's file descriptors."""

import asyncio
import sys
from collections import deque
from collections.abc import Callable

if sys.platform != "win32":
    import resource

BACKLOG_BYTES = 8 * 1024 * 1024
"""A queue of messages is full once it holds this much."""
ITEM_BYTES = 256
"""This is added to the size of each queued item, for the objects that hold it."""
THREAD_BYTES = 64 * 1024
"""A larger message that may hold a secret is masked in a thread."""
_RESERVED_DESCRIPTORS = 64
_MOST_CONNECTIONS = 1024


class Backpressure:
    """Tells the transports to stop reading while any queue on the way to the host is full."""

    def __init__(self) -> None:
        self.active = False
        self._full: set[object] = set()
        self._released = asyncio.Event()

    def report(self, queue: object, *, full: bool) -> None:
        (self._full.add if full else self._full.discard)(queue)
        self.active = bool(self._full)
        if self.active:
            self._released.clear()
        else:
            self._released.set()

    async def wait(self) -> None:
        while self.active:
            await self._released.wait()


class Slots:
    """Works like a semaphore whose size may change. Those who wait are served in order."""

    def __init__(self, size: Callable[[], int]) -> None:
        self._size, self._taken, self._releases = size, 0, 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    def try_acquire(self) -> bool:
        free = not self._waiting and (not self._taken or self._taken < self._size())  # There is always one slot.
        self._taken += free
        return free

    async def acquire(self, patience: float | None = None) -> None:
        """Wait for a slot. Raise `TimeoutError` if none is released in `patience` seconds."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            while not turn.done():
                releases = self._releases
                await asyncio.wait([turn], timeout=patience)
                if not turn.done() and releases == self._releases:
                    raise TimeoutError
        except BaseException:
            if turn.done():
                self.release()
            else:
                self._waiting.remove(turn)
            raise

    def release(self) -> None:
        self._taken -= 1
        self._releases += 1
        if self._waiting:
            self._admit()

    def _admit(self) -> None:
        while self._waiting and self._taken < self._size():
            self._taken += 1
            self._waiting.popleft().set_result(None)


class ConnectionBudget:
    """Divides the descriptors equally among the remote upstreams.

    The shares are fixed because an idle connection cannot be taken out of its pool. An upstream's pool keeps about as
    many connections as were in use at once, so a share covers the idle ones too.
    """

    def __init__(self) -> None:
        self._upstreams = 0

    def add_upstream(self) -> dict[str, Slots]:
        """Return an upstream's slots, by kind of traffic. Each kind has its own, so that none waits for another."""
        self._upstreams += 1
        small = {kind: Slots(lambda: max(1, self._share() // 8)) for kind in ("ping", "list", "message")}
        return {"call": Slots(self._share), **small}

    def _share(self) -> int:
        total = _MOST_CONNECTIONS
        if sys.platform != "win32":
            limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]  # It can be lowered while the bridge runs.
            if limit != resource.RLIM_INFINITY:
                total = min(total, (limit - _RESERVED_DESCRIPTORS) // 2)
        return max(1, total // self._upstreams)
