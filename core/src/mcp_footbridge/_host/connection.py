"""Speaks JSON-RPC with the host. Every request gets one answer, unless it was cancelled."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from .._bridge import offers
from .._bridge.bridge import Bridge
from .._protocol import messages
from .._protocol.eras import MODERN, PROTOCOL_VERSION, result_for_modern_host
from .._protocol.errors import INVALID_REQUEST, PARSE_ERROR, BridgeError, PluginFailure, Refusal, UpstreamError
from .._protocol.messages import Json, UnreadableMessage, build_reply, find_lookalike, object_at
from .._support import log
from .._support.background import BackgroundTasks
from .._transports.base import rpc_error
from .legacy import LegacyHost
from .limits import MAX_REQUEST_BYTES, MAX_REQUESTS, TOO_MANY_REQUESTS
from .modern import ModernHost
from .writer import MessageWriter, error_reply

Deliver = Callable[[Json | None], None]
"""This function takes the answer to one message, or None if the message gets none."""

_GUARDED_METHODS = ("tools/call", "tools/list", "tasks/result", "tasks/get", *offers.METHODS)
_EXITING = "The bridge is shutting down. If the request changes anything, check whether it took effect."


class _Batch:
    """Collects the answers to a batch, and sends them together when the last one is in."""

    def __init__(self, size: int, writer: MessageWriter) -> None:
        self._remaining, self._writer = size, writer
        self._answers: list[Json] = []

    def deliver(self, answer: Json | None) -> None:
        if answer:
            self._answers.append(answer)
        self._remaining -= 1
        if not self._remaining:
            self._writer.send_batch(self._answers)


class HostConnection:
    """Owns the host's requests in flight. It checks each one, serves it in its era and sends its answer."""

    def __init__(self, bridge: Bridge, write: Callable[[bytes], object]) -> None:
        self._bridge, self._limit = bridge, bridge.config.core.max_message_bytes
        self._writer = MessageWriter(write, bridge.shared.secrets, bridge.shared.backpressure)
        self._tasks = BackgroundTasks()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._cancelled: set[asyncio.Task[None]] = set()
        self._legacy = LegacyHost(bridge, self._writer)
        self._modern = ModernHost(bridge, self._writer, self._tasks)
        self._requests = self._request_bytes = 0
        self._initialized = self._closing = False
        bridge.shared.host = self._legacy

    def receive(self, line: bytes) -> None:
        if not line or (line.isspace() and len(line) < 1024):
            return None
        try:
            value = messages.decode(line, self._limit, strict=True)
        except UnreadableMessage as error:
            return self._reject_unreadable(line, error)
        if isinstance(value, list) and value:
            batch = _Batch(len(value), self._writer)
            for message in value:
                self._dispatch(message, batch.deliver, len(line) // len(value))
        else:
            self._dispatch(value, self._deliver, len(line))

    def _deliver(self, answer: Json | None) -> None:
        if answer:
            self._writer.send(answer)

    def _reject_unreadable(self, line: bytes, reason: UnreadableMessage) -> None:
        error = BridgeError(f"The message cannot be read: {reason}.", code=PARSE_ERROR)
        log.warning("From the host: %s", error)
        known = messages.envelope(line)
        id = known.get("id")
        question = self._legacy.open_question(id)
        if question and "method" not in known:
            question.set_exception(error)
        else:
            self._writer.send(error_reply(None if repr(id) in self._running else id, error))

    def _dispatch(self, message: Any, deliver: Deliver, size: int) -> None:
        if isinstance(message, dict) and "method" not in message and ("result" in message or "error" in message):
            self._handle_reply(message)
            return deliver(None)
        problem = _find_problem(message)
        if problem:
            log.warning("From the host: %s", problem)
            id = message.get("id") if isinstance(message, dict) else None
            error = BridgeError(problem, code=INVALID_REQUEST)
            return deliver(error_reply(id if type(id) in (str, int) else None, error))
        if "id" not in message:
            self._handle_notification(message, size)
            return deliver(None)
        if self._closing:
            return deliver(error_reply(message["id"], BridgeError("The bridge is shutting down. Nothing was sent.")))
        if self._is_full():
            return deliver(error_reply(message["id"], BridgeError(TOO_MANY_REQUESTS)))
        self._running[repr(message["id"])] = self._start(message, size, deliver)

    def _is_full(self) -> bool:
        return self._requests >= MAX_REQUESTS or self._request_bytes >= MAX_REQUEST_BYTES

    def _start(self, message: Json, size: int, deliver: Deliver | None = None) -> asyncio.Task[None]:
        self._requests += 1
        self._request_bytes += size
        task = self._tasks.start(self._serve(message, deliver))
        task.add_done_callback(partial(self._finish_request, message, size, deliver))
        return task

    async def _serve(self, message: Json, deliver: Deliver | None) -> None:
        answer = await self._answer(message)
        if deliver and not (self._cancelled and asyncio.current_task() in self._cancelled):
            deliver(answer)

    def _finish_request(self, message: Json, size: int, deliver: Deliver | None, task: asyncio.Task[None]) -> None:
        """Forget a request whose task has ended, and answer it if it was cancelled before `_serve` could."""
        self._requests -= 1
        self._request_bytes -= size
        if deliver is None:
            return
        key = repr(message["id"])
        if self._running.get(key) is task:
            del self._running[key]
        if task in self._cancelled:
            self._cancelled.remove(task)
            deliver(None)
        elif task.cancelled():
            deliver(error_reply(message["id"], BridgeError(_EXITING)))
        if message["method"] == "initialize":
            self._legacy.release_held()

    async def _answer(self, message: Json) -> Json:
        id, method = message.get("id"), message["method"]
        params: Any = message.get("params")
        log.debug("Request %r: %r", id, method)
        modern = self._is_modern(method, params)
        unknown = messages.unknown_members(message) if len(message) > 4 or "params" not in message else {}
        try:
            if modern:
                result, unknown = await self._modern.serve(id, method, params, unknown)
            else:
                result, unknown = await self._legacy.serve(method, params, unknown)
            return {**unknown, "jsonrpc": "2.0", "id": id, "result": result}
        except BridgeError as error:
            if isinstance(error, PluginFailure) or (isinstance(error, UpstreamError) and error.kind != "answered"):
                log.warning("%s failed. %s", self._bridge.shared.secrets.excerpt(method, 60), error)
            refused = isinstance(error, Refusal) and error._is_tool_error
            if not refused or method != "tools/call" or "task" in params:
                return error_reply(id, error)
            result = {"content": [{"type": "text", "text": error.message}], "isError": True}
            return build_reply(id, result=result_for_modern_host(method, result, {}) if modern else result)
        except Exception as error:
            log.exception("%r failed inside the bridge.", method)
            text = f"The bridge failed: {type(error).__name__}: {error}. The request may have run."
            return error_reply(id, BridgeError(text))

    def _is_modern(self, method: str, params: Any) -> bool:
        """Tell a request's era. Messages that the server starts use the era in which the host connected."""
        if method == "initialize":
            self._initialized, self._bridge.shared.host = True, self._legacy
            return False
        version = object_at(params, "_meta").get(PROTOCOL_VERSION)
        if self._initialized:
            return version == MODERN
        modern = version is not None or method == "server/discover"
        if modern:
            self._bridge.shared.host = self._modern
        return modern

    def _handle_notification(self, message: Json, size: int) -> None:
        method, params = message["method"], object_at(message, "params")
        if method == "notifications/cancelled":
            task = self._running.get(repr(params.get("requestId")))
            if task and task.cancel(params["reason"] if isinstance(params.get("reason"), str) else None):
                self._cancelled.add(task)
        elif method in _GUARDED_METHODS and self._is_full():
            log.warning("A request without an id was dropped. %s", TOO_MANY_REQUESTS)
        elif method in _GUARDED_METHODS:
            self._start(message, size)  # A call without an id must still pass the plugins.
        elif method != "notifications/initialized":  # Each upstream's handshake sends its own.
            self._bridge.router.notify(message)

    def _handle_reply(self, reply: Json) -> None:
        question, error = self._legacy.open_question(reply.get("id")), rpc_error(reply)
        if not question:
            log.debug("The host answered a request that nobody is waiting for.")
        elif error:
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
        await self._writer.finish(0.2)


def _find_problem(message: Any) -> str | None:
    if not (isinstance(message, dict) and isinstance(message.get("method"), str)):
        return "The message is no JSON-RPC request: it has no method."
    if type(message.get("id", 0)) not in (str, int, float):
        return "A request's id must be a string or a number."
    key = find_lookalike(message, ("id", "method", "params"))
    lookalike = key or find_lookalike([message["method"]], _GUARDED_METHODS)
    return f"The message is refused, as a server could misread {lookalike!r}." if lookalike else None
