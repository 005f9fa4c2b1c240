"""Serves a host of the legacy era, which begins with a handshake and accepts requests from the server."""

import asyncio
import itertools
from typing import Any

from .._api.call import HostRequest
from .._bridge.bridge import Bridge
from .._protocol.eras import ClientHello
from .._protocol.errors import INVALID_PARAMS, BridgeError
from .._protocol.messages import Json, build_message, object_at
from .._support import log
from .._support.flow import BACKLOG_BYTES, ITEM_BYTES
from .writer import MessageWriter


class LegacyRequest(HostRequest):
    def __init__(self, host: "LegacyHost", unknown_members: Json) -> None:
        super().__init__(host.capabilities, unknown_members)
        self._host = host

    async def ask(self, method: str, params: Any) -> Json:
        return await self._host.ask(method, params, self)


class LegacyHost:
    """Owns the handshake, and the questions (the server's requests) that the host has yet to answer."""

    def __init__(self, bridge: Bridge, writer: MessageWriter) -> None:
        self._bridge, self._writer = bridge, writer
        self.capabilities: Json = {}
        self._questions: dict[int, tuple[asyncio.Future[Json], HostRequest | None]] = {}
        self._ids = itertools.count(1)
        self._held: list[Json] | None = None
        self._held_bytes = self._dropped = 0

    async def serve(self, method: str, params: Any, unknown_members: Json) -> tuple[Json, Json]:
        """Return the result of a request, and the members of its reply that JSON-RPC does not define."""
        if method != "initialize":
            host_request = LegacyRequest(self, unknown_members)
            try:
                return await self._bridge.request(method, params, host_request), host_request.reply_members
            except asyncio.CancelledError:
                self._cancel_questions(host_request)
                raise
        if not isinstance(params, dict):
            raise BridgeError("initialize needs its parameters.", code=INVALID_PARAMS)
        self.capabilities = object_at(params, "capabilities")
        self._held = self._held or []  # The upstream's messages must wait until the host has its answer.
        return await self._bridge.greet(ClientHello(params)), {}

    def _cancel_questions(self, host_request: HostRequest) -> None:
        """Work that outlives a cancelled request must not wait for an answer that will never come."""
        for id, (future, owner) in self._questions.items():
            if owner is host_request and not future.done():
                self.notify(build_message("notifications/cancelled", {"requestId": id}))
                future.set_exception(BridgeError("The host has given the request up."))

    def release_held(self) -> None:
        held, self._held = self._held or [], None
        if self._dropped:
            log.warning("%d notifications were dropped, as too many came before the handshake ended.", self._dropped)
        self._held_bytes = self._dropped = 0
        for message in held:
            self._writer.send(message)

    def notify(self, message: Json, host_request: HostRequest | None = None) -> None:
        message = {**message, "jsonrpc": "2.0"}
        if self._held is None:
            self._writer.send(message)
        elif self._held_bytes < BACKLOG_BYTES:
            self._held.append(message)
            self._held_bytes += len(repr(message)) + ITEM_BYTES
        elif "id" in message:  # A question cannot be dropped, and would end the holding within a second anyway.
            self.release_held()
            self._writer.send(message)
        else:
            self._dropped += 1

    async def ask(self, method: str, params: Any, host_request: HostRequest | None = None) -> Json:
        if self._held is not None:  # The server may not finish the handshake until it has this answer.
            asyncio.get_running_loop().call_later(1, self.release_held)
        id, future = next(self._ids), asyncio.get_running_loop().create_future()
        self._questions[id] = future, host_request
        self.notify(build_message(method, params, id=id))
        try:
            return dict(await future)
        except asyncio.CancelledError as error:
            reason = {"reason": error.args[0]} if error.args and isinstance(error.args[0], str) else {}
            self.notify(build_message("notifications/cancelled", {"requestId": id, **reason}))
            raise
        finally:
            del self._questions[id]

    def open_question(self, id: Any) -> asyncio.Future[Json] | None:
        future = self._questions[id][0] if type(id) is int and id in self._questions else None
        return None if future is None or future.done() else future
