"""JSON-RPC with the host. Every request gets one answer, unless it was cancelled."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from .._bridge.bridge import Bridge
from .._protocol.eras import MODERN, PROTOCOL_VERSION, result_for_modern_host
from .._protocol.errors import (
    INVALID_REQUEST,
    PARSE_ERROR,
    BridgeError,
    PluginFailure,
    Refusal,
    UnknownTool,
    UpstreamError,
)
from .._protocol.messages import Json, UnreadableMessage, decode, envelope, find_lookalike, object_at, unknown_members
from .._support import log
from .._support.background import BackgroundTasks
from .._transports.base import rpc_error
from .legacy import LegacyHost
from .modern import ModernHost
from .writer import MessageWriter, failure

Deliver = Callable[[Json | None], None]
"""Takes the answer to one message, or None if there is none."""

_GUARDED_METHODS = ("tools/call", "tools/list", "tasks/result", "tasks/get")
_EXITING = "The bridge is shutting down. If the request changes anything, check whether it took effect."


class _Batch:
    def __init__(self, size: int, outbox: MessageWriter) -> None:
        self._left, self._outbox = size, outbox
        self._answers: list[Json] = []

    def deliver(self, answer: Json | None) -> None:
        self._answers += [answer] if answer else []
        self._left -= 1
        if not self._left:
            self._outbox.send_batch(self._answers)


class HostConnection:
    def __init__(self, bridge: Bridge, write: Callable[[bytes], object]) -> None:
        self._bridge, self._limit = bridge, bridge.config.core.max_message_bytes
        self._outbox = MessageWriter(write, bridge.shared.secrets)
        self._tasks = BackgroundTasks()
        self._running: dict[str, asyncio.Task[Json]] = {}
        self._cancelled: set[asyncio.Task[Json]] = set()
        self._legacy = LegacyHost(bridge, self._outbox)
        self._modern = ModernHost(bridge, self._outbox, self._tasks)
        self._shook_hands = self._closing = False
        bridge.shared.host = self._legacy

    def receive(self, line: bytes) -> None:
        if not line or (line.isspace() and len(line) < 1024):
            return None
        try:
            value = decode(line, self._limit, strict=True)
        except UnreadableMessage as error:
            return self._unreadable(
                envelope(line), BridgeError(f"The message cannot be read: {error}.", code=PARSE_ERROR)
            )
        if isinstance(value, list) and value:
            batch = _Batch(len(value), self._outbox)
            for message in value:
                self._take(message, batch.deliver)
        else:
            self._take(value, self._deliver)

    def _deliver(self, answer: Json | None) -> None:
        if answer:
            self._outbox.send(answer)

    def _unreadable(self, known: Json, error: BridgeError) -> None:
        log.warning("From the host: %s", error)
        id = known.get("id")
        if "method" not in known and (question := self._legacy.question(id)):
            question.set_exception(error)
        else:
            self._outbox.send(failure(None if repr(id) in self._running else id, error))

    def _take(self, message: Any, deliver: Deliver) -> None:
        if isinstance(message, dict) and "method" not in message and ("result" in message or "error" in message):
            self._answered(message)
            return deliver(None)
        if problem := _flaw(message):
            log.warning("From the host: %s", problem)
            id = message.get("id") if isinstance(message, dict) else None
            return deliver(failure(id if type(id) in (str, int) else None, BridgeError(problem, code=INVALID_REQUEST)))
        if "id" not in message:
            self._notified(message)
            return deliver(None)
        if self._closing:
            return deliver(failure(message["id"], BridgeError("The bridge is shutting down. Nothing was sent.")))
        task = self._running[repr(message["id"])] = self._tasks.start(self._answer(message))
        task.add_done_callback(partial(self._settle, message, deliver))

    def _settle(self, message: Json, deliver: Deliver, task: asyncio.Task[Json]) -> None:
        """The one place from which a request is answered."""
        if self._running.get(key := repr(message["id"])) is task:
            del self._running[key]
        if task in self._cancelled:
            self._cancelled.remove(task)
            deliver(None)
        else:
            deliver(failure(message["id"], BridgeError(_EXITING)) if task.cancelled() else task.result())
        if message["method"] == "initialize":
            self._legacy.greeted()

    async def _answer(self, message: Json) -> Json:
        id, method, params = message.get("id"), message["method"], message.get("params")
        log.debug("Request %r: %r", id, method)
        modern = self._is_modern(method, params)
        unknown = unknown_members(message) if len(message) > 4 or "params" not in message else {}
        try:
            serving = (
                self._modern.serve(id, method, params, unknown)
                if modern
                else self._legacy.serve(method, params, unknown)
            )
            result, unknown = await serving
            return {**unknown, "jsonrpc": "2.0", "id": id, "result": result}
        except BridgeError as error:
            if isinstance(error, PluginFailure) or (isinstance(error, UpstreamError) and error.kind != "answered"):
                log.warning("%s failed. %s", self._bridge.shared.secrets.excerpt(method, 60), error)
            if isinstance(error, Refusal) and not isinstance(error, UnknownTool) and _wants_tool_result(method, params):
                result = {"content": [{"type": "text", "text": error.message}], "isError": True}
                return {
                    "jsonrpc": "2.0",
                    "id": id,
                    "result": result_for_modern_host(method, result, {}) if modern else result,
                }
            return failure(id, error)
        except Exception as error:
            log.exception("%r failed inside the bridge.", method)
            said = f"The bridge failed: {type(error).__name__}: {error}. The request may have run."
            return failure(id, BridgeError(said))

    def _is_modern(self, method: str, params: Any) -> bool:
        """Each request tells its own era. What the server says unasked goes by how the host opened."""
        if method == "initialize":
            self._shook_hands, self._bridge.shared.host = True, self._legacy
            return False
        version = object_at(params, "_meta").get(PROTOCOL_VERSION)
        if self._shook_hands:
            return version == MODERN
        if modern := version is not None or method == "server/discover":
            self._bridge.shared.host = self._modern
        return modern

    def _notified(self, message: Json) -> None:
        method, params = message["method"], object_at(message, "params")
        if method == "notifications/cancelled":
            task = self._running.get(repr(params.get("requestId")))
            if task and task.cancel(params["reason"] if isinstance(params.get("reason"), str) else None):
                self._cancelled.add(task)
        elif method in _GUARDED_METHODS:
            self._tasks.start(self._answer(message))  # without an id, a call is still a call
        elif method != "notifications/initialized":  # each handshake sends its own
            self._bridge.router.notify(message)

    def _answered(self, reply: Json) -> None:
        if not (question := self._legacy.question(reply.get("id"))):
            log.debug("The host answered a request that nobody is waiting for.")
        elif error := rpc_error(reply):
            question.set_exception(BridgeError(error["message"], code=error["code"], data=error.get("data")))
        else:
            question.set_result(object_at(reply, "result"))

    async def finish(self, seconds: float) -> None:
        """Give the requests in flight a moment, then answer those that are left with an error."""
        self._closing = True
        self._modern.end_subscriptions()
        await self._tasks.wait(seconds)
        self._bridge.shared.stopping = True
        self._tasks.cancel()
        await self._tasks.wait(0.1)


def _flaw(message: Any) -> str | None:
    if not (isinstance(message, dict) and isinstance(message.get("method"), str)):
        return "The message is no JSON-RPC request: it has no method."
    if type(message.get("id", 0)) not in (str, int, float):
        return "A request's id must be a string or a number."
    if text := find_lookalike(message, ("id", "method", "params")) or find_lookalike(
        [message["method"]], _GUARDED_METHODS
    ):
        return f"The message is refused, as a server could misread {text!r}."
    return None


def _wants_tool_result(method: str, params: Any) -> bool:
    return method == "tools/call" and "task" not in params
