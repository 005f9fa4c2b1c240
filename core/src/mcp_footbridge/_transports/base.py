"""Defines `Transport`, which speaks JSON-RPC with one server, and the types that it works with."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple, Protocol

from .._api.call import HostRequest
from .._api.health import HealthKind
from .._protocol import messages
from .._protocol.errors import INTERNAL_ERROR, BridgeError, Kind, UpstreamError
from .._protocol.messages import Json, UnreadableMessage, build_message, encode_ascii, object_at
from .._support import log
from .._support.background import BackgroundTasks
from .._support.flow import Backpressure, Slots
from .._support.masking import Secrets
from .clock import Clock, Clocks
from .inbox import Inbox
from .pending import PendingRequest
from .questions import Questions
from .sse import StreamPosition

TransportName = Literal["Streamable HTTP", "HTTP+SSE", "stdio", "plugin"]
SEND_SECONDS = 30
"""This limits the wait for the upstream to accept a message that gets no reply."""
BeforeSend = Callable[[PendingRequest], Awaitable[None]]
"""It is awaited once a request has a connection, and may raise an error to keep the request unsent."""
_DRAIN_SECONDS = 1
_SLOT_KINDS = {"ping": "ping", "server/discover": "ping", "tools/list": "list"}


class Listener(Protocol):
    """Receives the messages that a server starts. `host_request` is the request that one concerns, if known."""

    def notified(self, message: Json, host_request: HostRequest | None) -> None: ...

    async def asked(self, message: Json, host_request: HostRequest | None) -> Json: ...

    def stream_lost(self, retry: float = 0) -> None:
        """`retry` is the seconds that the server has asked a client to wait before it connects again."""

    def reconnected(self) -> None: ...

    def tell_health(self, kind: HealthKind, text: str) -> None:
        """Hear of news that quotes no call and no answer."""


class TransportOptions(NamedTuple):
    """Holds what all transports of one upstream share."""

    listener: Listener
    secrets: Secrets
    max_bytes: int
    timeout: float
    backpressure: Backpressure
    clocks: Clocks
    slots: Mapping[str, Slots]
    """These cap the connections, by kind of traffic. A local server has none."""
    handshake_timeout: float


def rpc_error(value: Any) -> Json | None:
    """Return a reply's error, if it has one, in a shape that every host accepts."""
    error = value.get("error") if isinstance(value, dict) else None
    if error is None:
        return None
    if isinstance(error, dict) and type(error.get("code")) is int and isinstance(error.get("message"), str):
        return error
    return {"code": INTERNAL_ERROR, "message": error if isinstance(error, str) else repr(error)}


def unreadable_answer(why: str, status: int | None = None) -> UpstreamError:
    return UpstreamError(f"The upstream's answer cannot be read: {why}.", "invalid", status=status)


class Transport(ABC):
    """Owns the request ids, replies, time limits and cancellation of one connection. A subclass only moves bytes.

    A new transport sets `name`, implements `transmit`, and passes each incoming message to `receive`. It awaits
    `ready` before it reads more. If its connection is lost, it calls `end` and then `options.listener.stream_lost`. It
    overrides `begin`, `listen`, `abandon` and `close` only if it has work to do there. A connector in
    `_upstream/` creates it.
    """

    name: TransportName
    in_session = False
    """This is true if requests belong to a session."""

    def __init__(self, options: TransportOptions) -> None:
        self.options = options
        self.ended: str | None = None
        """Once this is set, it says why nothing more can be sent."""
        self.tasks = BackgroundTasks()
        self.notified: Callable[[Json, HostRequest | None], None] = options.listener.notified
        self.listen_position = StreamPosition()
        """It belongs to the stream for notifications, and outlasts each connection of that stream."""
        self._pending: dict[str, PendingRequest] = {}
        self._questions = Questions(
            options.listener.asked, self.send, self._pending, self.tasks, options.max_bytes, options.timeout
        )
        self._greeted = False
        self._inbox = Inbox(self._dispatch, options.secrets, self._pending, self.tasks)

    @abstractmethod
    async def transmit(self, data: bytes, pending: PendingRequest | None) -> None:
        """Send one message, or raise `UpstreamError`. `pending` is None unless the message is a request.

        Set `pending.sent` before the first byte can leave: it decides whether a failed request may have run.
        """

    def begin(self, version: str) -> None:  # noqa: B027
        """Take note of the protocol version that the server has named. By default, nothing is done."""

    def listen(self) -> None:  # noqa: B027
        """Start to receive what the server sends between requests. By default, nothing is done."""

    async def end_input(self) -> None:  # noqa: B027
        """Tell the server that the bridge is exiting, while its answers are still read. By default, nothing is done."""

    async def close(self, *, notify_server: bool = True) -> None:
        """End the session. `notify_server` is False if the server has already forgotten it."""
        self.end("The session with the upstream was closed")
        self.tasks.cancel()

    async def drain(self) -> None:
        """Wait for the requests in flight."""
        while not all(pending.future.done() for pending in self._pending.values()):
            await asyncio.wait([pending.future for pending in self._pending.values()])

    def end(self, why: str) -> None:
        self.ended = why
        for pending in self._pending.values():
            pending.fail(UpstreamError(f"{why}.", "broken" if pending.sent else "closed", may_have_run=pending.sent))

    def _require_open(self) -> None:
        if self.ended:
            raise UpstreamError(f"{self.ended}.", "closed", may_have_run=False)

    async def send(self, message: Json) -> None:
        """Send a notification, or a reply to the server."""
        slots = self.options.slots.get("message")
        if slots and not slots.try_acquire():
            await slots.acquire()
        try:
            self._require_open()
            async with self.options.clocks.time_limit(min(SEND_SECONDS, self.options.timeout)):
                await self.transmit(encode_ascii(message), None)
        except TimeoutError:
            raise UpstreamError(f"The upstream did not take {message.get('method', 'a reply')}.", "timeout") from None
        finally:
            if slots:
                slots.release()

    async def request(
        self,
        method: str,
        params: Any,
        host_request: HostRequest | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        endless: bool = False,
        before_send: BeforeSend | None = None,
    ) -> Json:
        """Send a request and return its result. The transport picks the id, so that callers' ids cannot clash."""
        self._require_open()
        options = self.options
        timeout = options.timeout if self._greeted else options.handshake_timeout
        pending = PendingRequest(method, params, host_request, headers or {}, timeout, options.backpressure)
        message = build_message(method, params, id=pending.id)
        if host_request and host_request.unknown_members:
            message = {**host_request.unknown_members, **message}
        try:
            data = encode_ascii(message)
        except (TypeError, ValueError) as error:
            raise BridgeError(f"The request cannot be written as JSON: {error}.") from None
        self._pending[str(pending.id)] = pending
        # A session has one handshake and one stream for notifications, so these need not wait for a slot.
        slots = options.slots.get(_SLOT_KINDS.get(method, "call")) if self._greeted and not endless else None
        sending = self.tasks.start(self._transmit_request(data, pending, slots, before_send))
        if not endless:
            options.clocks.start(pending.clock, pending.time_out)
        try:
            result = await pending.future
        except BaseException as error:
            sending.cancel()
            self._inbox.discard(pending)
            if isinstance(error, asyncio.CancelledError):
                self.abandon(pending, error.args[0] if error.args else None)
            elif isinstance(error, UpstreamError) and error.kind == "timeout":
                self.abandon(pending, "The bridge stopped waiting.")
            raise
        finally:
            options.clocks.stop(pending.clock)
            del self._pending[str(pending.id)]
        self._greeted = True
        if not sending.done():  # Reading a stream to its end lets the connection be used again.
            draining = Clock(_DRAIN_SECONDS)
            options.clocks.start(draining, sending.cancel)
            sending.add_done_callback(lambda _: options.clocks.stop(draining))
        return result

    async def _transmit_request(
        self, data: bytes, pending: PendingRequest, slots: Slots | None, before_send: BeforeSend | None
    ) -> None:
        pending.clock.pause()
        try:
            if slots and not slots.try_acquire():
                await slots.acquire(self.options.timeout)
        except TimeoutError:
            why = f"All connections to the upstream stayed busy for {self.options.timeout:g} s (request_timeout)."
            return pending.fail(BridgeError(f"{why} The request was not sent."))
        try:
            if before_send:
                await before_send(pending)
            pending.clock.resume()
            if not pending.future.done():
                await self.transmit(data, pending)
        except Exception as error:
            if pending.sent and isinstance(error, BridgeError) and not isinstance(error, UpstreamError):
                error.may_have_run = True  # A hook has failed, for a request that was already on its way.
            pending.fail(error)
        finally:
            if slots:
                slots.release()

    def abandon(self, pending: PendingRequest, reason: str | None) -> None:
        """Tell the server that nobody waits for this request any more."""
        if pending.sent and not pending.is_handshake:
            params = {"requestId": pending.id, **({"reason": reason} if reason else {})}
            self.tasks.start(self.send(build_message("notifications/cancelled", params)))

    def receive(self, data: bytes, source: PendingRequest | None = None) -> bool:
        """Handle a message or a batch, and return False if it is neither. `source` is the request it came back on."""
        try:
            value = messages.decode(data, self.options.max_bytes)
        except UnreadableMessage as error:
            return self._handle_unreadable(data, str(error), source)
        if isinstance(value, list):
            return self._inbox.put([item for item in value if isinstance(item, dict)], data, source)
        return self._inbox.put([value] if isinstance(value, dict) else [], data, source)

    async def received(self, source: PendingRequest | None = None) -> None:
        """Wait until all that `receive` got from this stream has been handled."""
        await self._inbox.wait(source)

    async def ready(self, source: PendingRequest | None = None) -> None:
        """Wait until more may be read from this stream."""
        if self._inbox.backlogs:
            await self.received(source)
        if self.options.backpressure.active:
            await self.options.backpressure.wait()

    def _handle_unreadable(self, data: bytes, why: str, source: PendingRequest | None) -> bool:
        known = messages.envelope(data)
        if "method" in known:
            log.warning("A message from the upstream was dropped: %s.", why)
            if "id" in known:
                self._questions.refuse(known["id"], f"The request cannot be read: {why}.")
            return True
        pending = self._pending.get(str(known.get("id"))) or (source if data.startswith(b"{") else None)
        if pending:
            pending.fail(unreadable_answer(why, pending.status))
        return pending is not None

    def _dispatch(self, message: Json, source: PendingRequest | None) -> bool:
        if not isinstance(message.get("method"), str):
            return self._handle_reply(message, source)
        params = object_at(message, "params")
        if message.get("id") is not None:
            self._questions.start(message, source)
        elif message["method"] == "notifications/cancelled":
            self._questions.cancel(params.get("requestId"), params.get("reason"))
        else:
            progress_token = params.get("progressToken")
            if source is None and progress_token is not None:
                source = next((each for each in self._pending.values() if each.progress_token == progress_token), None)
                if source:
                    source.touch()
            self.notified(message, source.host_request if source else None)
        return True

    def _handle_reply(self, message: Json, source: PendingRequest | None) -> bool:
        error = rpc_error(message) if "error" in message else None
        own = self._pending.get(str(message.get("id")))
        pending = own or (source if error else None)
        if pending is None or pending.future.done():
            return "result" in message or error is not None
        result = message.get("result") or {}
        if error:
            text = error["message"] if own else f"The upstream said: {self.options.secrets.excerpt(error['message'])}"
            kind: Kind = "answered" if own else "rejected"
            pending.fail(UpstreamError(text, kind, status=pending.status, body=error["message"], rpc=error))
        elif "result" in message and isinstance(result, dict):
            if pending.host_request and len(message) > 3:
                pending.host_request.reply_members = messages.unknown_members(message)
            pending.future.set_result(result)
        else:
            pending.fail(UpstreamError("The upstream's answer has neither a result object nor an error.", "invalid"))
        return True
