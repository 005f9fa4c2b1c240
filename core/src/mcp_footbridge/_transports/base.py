"""JSON-RPC with one server over any transport: ids, replies, time limits and cancellation."""

from __future__ import annotations

import asyncio
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from .._api.call import HostRequest
from .._protocol.errors import INTERNAL_ERROR, BridgeError, UpstreamError
from .._protocol.messages import (
    Json,
    UnreadableMessage,
    build_message,
    decode,
    dumps,
    envelope,
    object_at,
    unknown_members,
    without,
)
from .._support import log
from .._support.background import BackgroundTasks
from .._support.masking import Secrets

TransportName = Literal["Streamable HTTP", "HTTP+SSE", "stdio", "plugin"]
NOTICE_SECONDS = 30
"""For a message that gets no reply. The upstream only has to take it."""
_DRAIN_SECONDS = 1
_ids = itertools.count(1)


class Listener(Protocol):
    """Takes what a server sends of its own accord. `origin` is known if it came on a request's own stream."""

    def notified(self, message: Json, host_request: HostRequest | None) -> None: ...

    async def asked(self, message: Json, host_request: HostRequest | None) -> Json: ...

    def stream_lost(self) -> None: ...

    def reconnected(self) -> None: ...


@dataclass(frozen=True)
class TransportOptions:
    """What all links of one upstream share."""

    listener: Listener
    secrets: Secrets
    max_bytes: int
    timeout: float


class PendingRequest:
    """A request that awaits its reply."""

    __slots__ = ("future", "headers", "host_request", "id", "method", "seen", "sent", "status", "timer", "token")
    timer: asyncio.TimerHandle

    def __init__(self, method: str, params: Any, host_request: HostRequest | None, headers: Mapping[str, str]) -> None:
        loop = asyncio.get_running_loop()
        self.id, self.method, self.host_request, self.headers = next(_ids), method, host_request, headers
        self.future: asyncio.Future[Json] = loop.create_future()
        self.token = object_at(params, "_meta").get("progressToken")
        self.seen = loop.time()
        self.sent = False
        self.status: int | None = None

    def touch(self) -> None:
        self.seen = self.future.get_loop().time()

    def fail(self, error: BaseException) -> None:
        if not self.future.done():
            self.future.set_exception(error)


def rpc_error(value: Any) -> Json | None:
    """A reply's error, in a shape that every host accepts."""
    if not isinstance(value, dict) or (error := value.get("error")) is None:
        return None
    if isinstance(error, dict) and type(error.get("code")) is int and isinstance(error.get("message"), str):
        return error
    return {"code": INTERNAL_ERROR, "message": error if isinstance(error, str) else repr(error)}


class Transport(ABC):
    name: TransportName
    in_session = False
    """Whether requests bear a session's id."""

    def __init__(self, options: TransportOptions) -> None:
        self.options = options
        self.ended: str | None = None
        """Why nothing more can be sent."""
        self.tasks = BackgroundTasks()
        self.notified: Callable[[Json, HostRequest | None], None] = options.listener.notified
        self._pending: dict[str, PendingRequest] = {}
        self._questions: dict[str, tuple[asyncio.Task[None], list[PendingRequest]]] = {}

    @abstractmethod
    async def transmit(self, data: bytes, pending: PendingRequest | None) -> None:
        """Send one message, and pass whatever comes back to `receive`."""

    @abstractmethod
    def begin(self, version: str) -> None:
        """The server has named its protocol version."""

    @abstractmethod
    def listen(self) -> None:
        """The handshake is over: take what the server sends between requests."""

    async def close(self, *, notify_server: bool = True) -> None:
        """`farewell` is False for a session that the server has already forgotten."""
        self.end("The session with the upstream was closed")
        self.tasks.cancel()

    async def drain(self) -> None:
        """Wait for the requests in flight."""
        while waiting := [pending.future for pending in self._pending.values() if not pending.future.done()]:
            await asyncio.wait(waiting)

    def end(self, why: str) -> None:
        self.ended = why
        for pending in self._pending.values():
            pending.fail(UpstreamError(f"{why}.", "broken" if pending.sent else "closed", may_have_run=pending.sent))

    async def send(self, message: Json) -> None:
        """Send a notification, or a reply to the server."""
        if self.ended:
            raise UpstreamError(f"{self.ended}.", "closed", may_have_run=False)
        try:
            async with asyncio.timeout(min(NOTICE_SECONDS, self.options.timeout)):
                await self.transmit(dumps(message).encode(), None)
        except TimeoutError:
            raise UpstreamError(f"The upstream did not take {message.get('method', 'a reply')}.", "timeout") from None

    async def request(
        self,
        method: str,
        params: Any,
        host_request: HostRequest | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        endless: bool = False,
    ) -> Json:
        """The result of a request. It has an id of the link's own, so that no two callers' ids can clash."""
        if self.ended:
            raise UpstreamError(f"{self.ended}.", "closed", may_have_run=False)
        loop = asyncio.get_running_loop()
        pending = PendingRequest(method, params, host_request, headers or {})
        message = build_message(method, params, id=pending.id)
        try:
            data = dumps(
                {**host_request.unknown_members, **message}
                if host_request and host_request.unknown_members
                else message
            ).encode()
        except (TypeError, ValueError) as error:
            raise BridgeError(f"The request cannot be written as JSON: {error}.") from None
        self._pending[str(pending.id)] = pending
        carrier = self.tasks.start(self._carry(data, pending))
        pending.timer = loop.call_later(self.options.timeout, self._check_silence, pending)
        if endless:
            pending.timer.cancel()
        try:
            result = await pending.future
        except BaseException as error:
            carrier.cancel()
            if isinstance(error, asyncio.CancelledError):
                self.abandon(pending, error.args[0] if error.args else None)
            elif isinstance(error, UpstreamError) and error.kind == "timeout":
                self.abandon(pending, "The bridge stopped waiting.")
            raise
        finally:
            pending.timer.cancel()
            del self._pending[str(pending.id)]
        if not carrier.done():  # reading a stream to its end lets the connection be used again
            timer = loop.call_later(_DRAIN_SECONDS, carrier.cancel)
            carrier.add_done_callback(lambda _: timer.cancel())
        return result

    async def _carry(self, data: bytes, pending: PendingRequest) -> None:
        try:
            await self.transmit(data, pending)
        except Exception as error:
            pending.fail(error)

    def abandon(self, pending: PendingRequest, reason: str | None) -> None:
        if pending.sent and pending.method not in ("initialize", "server/discover"):
            params = {"requestId": pending.id, **({"reason": reason} if reason else {})}
            self.tasks.start(self.send(build_message("notifications/cancelled", params)))

    def _check_silence(self, pending: PendingRequest) -> None:
        loop = asyncio.get_running_loop()
        if any(pending in about for _, about in self._questions.values()):
            pending.touch()  # the server is waiting for the host, not the other way round
        if (left := pending.seen + self.options.timeout - loop.time()) > 0:
            pending.timer = loop.call_later(left, self._check_silence, pending)
        else:
            silence = f"The upstream gave no sign of life for {self.options.timeout:g} s (the setting request_timeout)."
            pending.fail(UpstreamError(silence, "timeout", may_have_run=pending.sent))

    def receive(self, data: bytes, carried_by: PendingRequest | None = None) -> bool:
        """Take bytes that should be a message or a batch. Returns False if they are mere noise."""
        try:
            value = decode(data, self.options.max_bytes)
        except UnreadableMessage as error:
            return self._unreadable(data, str(error), carried_by)
        messages = value if isinstance(value, list) else [value]
        if self.options.secrets.answers.suspects(data):
            messages = [self._masked(message) for message in messages if isinstance(message, dict)]
        taken = [self._take(message, carried_by) for message in messages if isinstance(message, dict)]
        return any(taken)

    def _masked(self, message: Json) -> Json:
        """Before any plugin can cut a secret in two. What only goes back to the server must stay exact."""
        masked = {**self.options.secrets.answers.throughout(message), "id": message.get("id")}
        pending, result = self._pending.get(str(message.get("id"))), object_at(message, "result")
        if result.get("resultType") == "input_required" and "requestState" in result:
            masked["result"]["requestState"] = result["requestState"]
        if pending and pending.method == "tools/list" and "nextCursor" in result:
            masked["result"]["nextCursor"] = result["nextCursor"]
        return masked if "id" in message else without(masked, "id")

    def _unreadable(self, data: bytes, why: str, carried_by: PendingRequest | None) -> bool:
        known = envelope(data)
        if "method" in known:
            log.warning("A message from the upstream was dropped: %s.", why)
            if "id" in known:
                error = BridgeError(f"The request cannot be read: {why}.").to_json()
                self.tasks.start(self.send({"jsonrpc": "2.0", "id": known["id"], "error": error}))
            return True
        meant = self._pending.get(str(known.get("id"))) or (carried_by if data.startswith(b"{") else None)
        if meant:
            meant.fail(UpstreamError(f"The upstream's answer cannot be read: {why}.", "invalid", status=meant.status))
        return meant is not None

    def _take(self, message: Json, carried_by: PendingRequest | None) -> bool:
        if not isinstance(message.get("method"), str):
            return self._replied(message, carried_by)
        params = object_at(message, "params")
        if message.get("id") is not None:
            key = repr(message["id"])
            about = [carried_by] if carried_by else list(self._pending.values())  # it may concern any of these
            task = self.tasks.start(self._answer(message, carried_by, about))
            self._questions[key] = task, about
            task.add_done_callback(lambda _: self._questions.pop(key, None))
        elif message["method"] == "notifications/cancelled":
            if question := self._questions.get(repr(params.get("requestId"))):
                question[0].cancel(params.get("reason"))
        else:
            if carried_by is None and (token := params.get("progressToken")) is not None:
                carried_by = next((pending for pending in self._pending.values() if pending.token == token), None)
                if carried_by:
                    carried_by.touch()
            self.notified(message, carried_by.host_request if carried_by else None)
        return True

    def _replied(self, message: Json, carried_by: PendingRequest | None) -> bool:
        error, own = rpc_error(message), self._pending.get(str(message.get("id")))
        pending = own or (carried_by if error else None)
        if pending is None or pending.future.done():
            return "result" in message or error is not None
        if error:
            said = error["message"] if own else f"The upstream said: {self.options.secrets.excerpt(error['message'])}"
            kind = "answered" if own else "rejected"
            pending.fail(UpstreamError(said, kind, status=pending.status, body=error["message"], rpc=error))  # type: ignore[arg-type]
        elif "result" in message and isinstance(result := message["result"] or {}, dict):
            if pending.host_request and len(message) > 3:
                pending.host_request.reply_members = unknown_members(message)
            pending.future.set_result(result)
        else:
            pending.fail(UpstreamError("The upstream's answer has neither a result object nor an error.", "invalid"))
        return True

    async def _answer(self, question: Json, carried_by: PendingRequest | None, about: list[PendingRequest]) -> None:
        try:
            outcome = {
                "result": await self.options.listener.asked(question, carried_by.host_request if carried_by else None)
            }
        except BridgeError as error:
            outcome = {"error": error.to_json()}
        for pending in about:
            pending.touch()
        try:
            await self.send({"jsonrpc": "2.0", "id": question["id"], **outcome})
        except UpstreamError as error:
            if carried_by:  # it would wait for that answer for ever
                carried_by.fail(UpstreamError(f"The answer to the upstream's question was lost. {error}", "broken"))
            raise
