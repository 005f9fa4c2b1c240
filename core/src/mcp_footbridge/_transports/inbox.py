"""Masks the secrets in a server's messages, and hands the messages on in the order in which they came."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping

from .._protocol.messages import Json, object_at, without
from .._support.background import BackgroundTasks
from .._support.flow import THREAD_BYTES
from .._support.masking import Secrets
from .._support.threads import run_in_thread
from .pending import PendingRequest


class Inbox:
    """Owns the backlogs: a large message is masked in a thread, and the rest of its stream waits behind it.

    A stream is known by its `source`, the request that it answers. The source of a shared stream is None.
    """

    def __init__(
        self,
        dispatch: Callable[[Json, PendingRequest | None], bool],
        secrets: Secrets,
        pending: Mapping[str, PendingRequest],
        tasks: BackgroundTasks,
    ) -> None:
        self._dispatch, self._secrets, self._pending, self._tasks = dispatch, secrets, pending, tasks
        self.backlogs: dict[PendingRequest | None, tuple[asyncio.Task[None], deque[tuple[Json, int]]]] = {}

    def put(self, batch: list[Json], data: bytes, source: PendingRequest | None) -> bool:
        """Take the messages that were read from `data`, and tell whether any of them is JSON-RPC."""
        suspect = self._secrets.answers.suspects(data)
        if source in self.backlogs or (suspect and len(data) > THREAD_BYTES):
            if source not in self.backlogs:
                self.backlogs[source] = self._tasks.start(self._work_off_backlog(source)), deque()
            self.backlogs[source][1].extend((message, len(data) if suspect else 0) for message in batch)
            return any(message.keys() & {"method", "result", "error"} for message in batch)
        is_handled = False
        for message in batch:
            is_handled |= self._dispatch(self._mask(message) if suspect else message, source)
        return is_handled

    async def wait(self, source: PendingRequest | None) -> None:
        """Wait until all messages of this stream have been handed on."""
        while source in self.backlogs and not self.backlogs[source][0].done():
            await asyncio.wait([self.backlogs[source][0]])

    def discard(self, source: PendingRequest) -> None:
        """Drop the backlog of a request that nobody waits for any more."""
        if source in self.backlogs:
            self.backlogs.pop(source)[0].cancel()

    async def _work_off_backlog(self, source: PendingRequest | None) -> None:
        backlog = self.backlogs[source][1]
        clocks = [pending.clock for pending in ([source] if source else self._pending.values())]
        for clock in clocks:  # The answers may have arrived, and be waiting only for the bridge.
            clock.pause()
        try:
            while backlog:
                message, suspect_bytes = backlog.popleft()
                if suspect_bytes > THREAD_BYTES:
                    message = await run_in_thread(self._mask, message)
                elif suspect_bytes:
                    message = self._mask(message)
                self._dispatch(message, source)
        finally:
            self.backlogs.pop(source, None)
            for clock in clocks:
                clock.resume()

    def _mask(self, message: Json) -> Json:
        """Mask secrets before a plugin can cut one in two. Values that only go back to the server stay exact."""
        masked = {**self._secrets.answers.mask_all(message), "id": message.get("id")}
        pending, result = self._pending.get(str(message.get("id"))), object_at(message, "result")
        if result.get("resultType") == "input_required" and "requestState" in result:
            masked["result"]["requestState"] = result["requestState"]
        if pending and pending.method == "tools/list" and "nextCursor" in result:
            masked["result"]["nextCursor"] = result["nextCursor"]
        return masked if "id" in message else without(masked, "id")
