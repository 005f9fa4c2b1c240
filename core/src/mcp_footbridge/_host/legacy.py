"""A host that shakes hands, and takes requests from the server."""

from __future__ import annotations

import asyncio
import itertools
from typing import Any

from .._api.call import HostRequest
from .._bridge.bridge import Bridge
from .._protocol.eras import ClientHello
from .._protocol.errors import INVALID_PARAMS, BridgeError
from .._protocol.messages import Json, build_message, object_at
from .writer import MessageWriter


class LegacyRequest(HostRequest):
    def __init__(self, host: LegacyHost, unknown_members: Json) -> None:
        super().__init__(host.capabilities, unknown_members)
        self._host = host

    async def ask(self, method: str, params: Any) -> Json:
        return await self._host.ask(method, params, self)


class LegacyHost:
    def __init__(self, bridge: Bridge, outbox: MessageWriter) -> None:
        self._bridge, self._outbox = bridge, outbox
        self.capabilities: Json = {}
        self._questions: dict[int, tuple[asyncio.Future[Json], HostRequest | None]] = {}
        self._ids = itertools.count(1)
        self._held: list[Json] | None = None

    async def serve(self, method: str, params: Any, unknown_members: Json) -> tuple[Json, Json]:
        """The result, and the reply's unknown members."""
        if method != "initialize":
            host_request = LegacyRequest(self, unknown_members)
            try:
                return await self._bridge.request(method, params, host_request), host_request.reply_members
            except asyncio.CancelledError:
                self._withdraw(host_request)
                raise
        if not isinstance(params, dict):
            raise BridgeError("initialize needs its parameters.", code=INVALID_PARAMS)
        self.capabilities = object_at(params, "capabilities")
        self._held = self._held or []  # the upstream may speak up before the host has its answer
        return await self._bridge.router.greet(ClientHello(params)), {}

    def _withdraw(self, host_request: HostRequest) -> None:
        """Work that outlives a cancelled request must not wait for an answer that will never come."""
        for id, (future, about) in self._questions.items():
            if about is host_request and not future.done():
                self.notify(build_message("notifications/cancelled", {"requestId": id}))
                future.set_exception(BridgeError("The host has given the request up."))

    def greeted(self) -> None:
        held, self._held = self._held or [], None
        for message in held:
            self._outbox.send(message)

    def notify(self, message: Json, host_request: HostRequest | None = None) -> None:
        if self._held is None:
            self._outbox.send({**message, "jsonrpc": "2.0"})
        else:
            self._held.append({**message, "jsonrpc": "2.0"})

    async def ask(self, method: str, params: Any, host_request: HostRequest | None = None) -> Json:
        if self._held is not None:  # the server may be holding its greeting back until it has the answer
            asyncio.get_running_loop().call_later(1, self.greeted)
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

    def question(self, id: Any) -> asyncio.Future[Json] | None:
        """The open question with this id."""
        future = self._questions[id][0] if type(id) is int and id in self._questions else None
        return None if future is None or future.done() else future
