"""Tracks a server's open questions, and pauses the clock of the request that waits for each."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from .._protocol.errors import BridgeError, UpstreamError
from .._protocol.messages import Json, build_reply
from .._support import log
from .._support.background import BackgroundTasks
from .pending import PendingRequest

MAX_QUESTIONS = 1000
SHARED_PAUSE_TIMEOUTS = 3
_NEVER_ASK = ("ping", "server/discover", "subscriptions/listen")


class _Pause:
    """Pauses one request's clock for a question.

    A question on a shared stream does not say which request it belongs to. The newest one is the best guess. If that
    one is answered, the guess was wrong, and the next newest takes its place.
    """

    def __init__(self, source: PendingRequest | None, requests: Mapping[str, PendingRequest], timeout: float) -> None:
        self._requests = requests
        self._timer: asyncio.TimerHandle | None = None
        self.request = source
        if source:
            source.clock.pause()
        else:
            self._timer = asyncio.get_running_loop().call_later(SHARED_PAUSE_TIMEOUTS * timeout, self.end)
            self._pause_newest(before=float("inf"))

    def _pause_newest(self, before: float) -> None:
        self.request = None
        for request in reversed(list(self._requests.values())):
            if request.id < before and request.sent and not request.future.done() and request.method not in _NEVER_ASK:
                self.request = request
                request.clock.pause()
                request.future.add_done_callback(self._pass_on)
                return

    def _pass_on(self, future: asyncio.Future[Json]) -> None:
        if self.request is None or future.cancelled():
            return
        error = future.exception()
        if error is None or (isinstance(error, UpstreamError) and error.kind == "answered"):
            self._pause_newest(before=self.request.id)

    def end(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self.request:
            self.request.future.remove_done_callback(self._pass_on)
            self.request.clock.resume()
            self.request = None


class Questions:
    """Owns the questions of one connection until their replies are sent, and refuses those past the limits."""

    def __init__(
        self,
        ask: Callable[[Json, Any], Awaitable[Json]],
        send: Callable[[Json], Awaitable[None]],
        requests: Mapping[str, PendingRequest],
        tasks: BackgroundTasks,
        max_bytes: int,
        timeout: float,
    ) -> None:
        self._ask, self._send, self._requests, self._tasks = ask, send, requests, tasks
        self._max_bytes, self._timeout = max_bytes, timeout
        self._by_id: dict[str, asyncio.Task[None]] = {}
        self._count = self._bytes = self._refusals = self._refusal_bytes = 0

    def start(self, question: Json, source: PendingRequest | None) -> None:
        size, key = len(repr(question)), repr(question["id"])
        if self._count >= MAX_QUESTIONS or self._bytes >= self._max_bytes:
            return self.refuse(question["id"], "Too many requests are waiting for the host, so this one was refused.")
        self._count += 1
        self._bytes += size
        pause = _Pause(source, self._requests, self._timeout)
        task = self._by_id[key] = self._tasks.start(self._answer(question, source, pause))
        task.add_done_callback(partial(self._finish, key, size, pause))

    def _finish(self, key: str, size: int, pause: _Pause, task: asyncio.Task[None]) -> None:
        pause.end()
        self._count -= 1
        self._bytes -= size
        if self._by_id.get(key) is task:
            del self._by_id[key]

    def cancel(self, id: Any, reason: Any) -> None:
        if repr(id) in self._by_id:
            self._by_id[repr(id)].cancel(reason)

    def refuse(self, id: Any, why: str) -> None:
        if self._refusals >= MAX_QUESTIONS or self._refusal_bytes >= self._max_bytes:
            log.warning("A request from the upstream was dropped, since it asks faster than it takes the replies.")
            return
        size = len(repr(id))

        async def send() -> None:
            try:
                await self._send(build_reply(id, error=BridgeError(why).to_json()))
            finally:
                self._refusals -= 1
                self._refusal_bytes -= size

        self._refusals += 1
        self._refusal_bytes += size
        self._tasks.start(send())

    async def _answer(self, question: Json, source: PendingRequest | None, pause: _Pause) -> None:
        try:
            result = await self._ask(question, source.host_request if source else None)
            reply = build_reply(question["id"], result=result)
        except BridgeError as error:
            reply = build_reply(question["id"], error=error.to_json())
        if pause.request and question["method"] != "ping":  # Regular pings must not keep a stuck request alive.
            pause.request.touch()
        try:
            await self._send(reply)
        except UpstreamError as error:
            if source:  # The server would wait for that answer for ever.
                source.fail(UpstreamError(f"The answer to the upstream's question was lost. {error}", "broken"))
            raise
