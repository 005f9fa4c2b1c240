"""A host of 2026-07-28: no handshake, no requests from the server, and only the notifications that it asks for."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from .._api.call import HostRequest
from .._bridge.bridge import Bridge
from .._protocol import eras
from .._protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, BridgeError
from .._protocol.messages import Json, build_message, object_at
from .._support.background import BackgroundTasks
from .modern_request import ModernRequest, SuspendedRequests
from .writer import MessageWriter

_RESOURCE_NOT_FOUND = -32002
_URIS = "resourceSubscriptions"


class ModernHost:
    def __init__(self, bridge: Bridge, outbox: MessageWriter, tasks: BackgroundTasks) -> None:
        self._bridge, self._outbox, self._tasks = bridge, outbox, tasks
        self._hello: eras.ClientHello | None = None
        self._greeting: asyncio.Task[Json] | None = None
        self._runs: dict[ModernRequest, None] = {}  # in the order of their start
        self._parking = SuspendedRequests()
        self._listening: dict[object, tuple[Any, Json]] = {}
        self._leaving = asyncio.Event()

    async def serve(self, id: Any, method: str, params: Any, unknown_members: Json) -> tuple[Json, Json]:
        """The result, and the reply's unknown members."""
        meta = _checked(object_at(params, "_meta"))
        params = eras.without_meta(params, eras.PROTOCOL_VERSION, eras.CAPABILITIES, eras.CLIENT_INFO, eras.LOG_LEVEL)
        greeting = await self._greet(meta)
        reply_members: Json = {}
        if method == "server/discover":
            result = eras.discovery_of(greeting)
        elif method == "subscriptions/listen":
            result = await self._listen(id, object_at(params, "notifications"), object_at(greeting, "capabilities"))
        else:
            run = self._run(method, params, meta, unknown_members)
            result, reply_members = await self._round(run), run.reply_members
            if result.get("resultType") == "input_required":
                return result, {}
        return eras.result_for_modern_host(method, result, object_at(greeting, "serverInfo")), reply_members

    async def _greet(self, meta: Json) -> Json:
        """A legacy server hears of capabilities only once, so new ones need a new handshake."""
        known = self._hello.capabilities if self._hello else {}
        if self._greeting is None or not meta[eras.CAPABILITIES].keys() <= known.keys():
            self._hello = eras.ClientHello.of_modern(
                {**known, **meta[eras.CAPABILITIES]}, object_at(meta, eras.CLIENT_INFO)
            )
            self._greeting = self._tasks.start(self._bridge.router.greet(self._hello))
        greeting = self._greeting
        try:
            return greeting.result() if greeting.done() else await asyncio.shield(greeting)
        except BridgeError:
            if self._greeting is greeting:
                self._greeting = None
            raise

    def _run(self, method: str, params: Json, meta: Json, unknown_members: Json) -> ModernRequest:
        if method in eras.ROUND_TRIP_METHODS and (
            params.get("requestState") is not None or params.get("inputResponses")
        ):
            return self._parking.resume(method, params, meta)
        run = ModernRequest(method, params, meta, unknown_members)
        run.begin(self._tasks.start(self._bridge.request(method, params, run)))
        self._runs[run] = None
        run.task.add_done_callback(lambda _: self._runs.pop(run))
        return run

    async def _round(self, run: ModernRequest) -> Json:
        try:
            if questions := await run.open_questions():
                return {
                    "resultType": "input_required",
                    "inputRequests": questions,
                    "requestState": self._parking.park(run),
                }
            return run.task.result()
        except asyncio.CancelledError as error:
            if self._bridge.shared.stopping:  # the request is cancelled too, and a plugin may have last words
                return await run.task
            run.task.cancel(*error.args[:1])
            raise
        except BridgeError as error:
            if error.code == _RESOURCE_NOT_FOUND and run.method == "resources/read":
                error.code = INVALID_PARAMS
            raise

    async def _listen(self, id: Any, asked: Json, capabilities: Json) -> Json:
        kinds = [f"{name}ListChanged" for name in eras.LISTS if name in capabilities]
        granted: Json = {kind: True for kind in kinds if asked.get(kind) is True}
        uris: list[str] = []
        try:
            for uri in asked[_URIS] if isinstance(asked.get(_URIS), list) else ():
                with contextlib.suppress(BridgeError):  # the acknowledgement tells what was not granted
                    await self._bridge.request("resources/subscribe", {"uri": uri}, HostRequest())
                    uris.append(uri)
                    granted[_URIS] = uris
            self._tagged(id, build_message("notifications/subscriptions/acknowledged", {"notifications": granted}))
            self._listening[asyncio.current_task()] = id, granted
            await self._leaving.wait()
            return {"_meta": {eras.SUBSCRIPTION: id}}
        finally:
            self._listening.pop(asyncio.current_task(), None)
            for uri in () if self._leaving.is_set() else uris:
                if not any(uri in other.get(_URIS, ()) for _, other in self._listening.values()):
                    self._tasks.start(self._bridge.request("resources/unsubscribe", {"uri": uri}, HostRequest()))

    def end_subscriptions(self) -> None:
        self._leaving.set()

    def _tagged(self, id: Any, message: Json) -> None:
        params = eras.with_meta(message.get("params"), {eras.SUBSCRIPTION: id})
        self._outbox.send({**message, "jsonrpc": "2.0", "params": params})

    def notify(self, message: Json, host_request: HostRequest | None = None) -> None:
        method, params = message["method"], object_at(message, "params")
        if method.endswith("/list_changed") or method == "notifications/resources/updated":
            for id, granted in self._listening.values():
                if _is_granted(method, params, granted):
                    self._tagged(id, message)
            return
        runs = [
            run for run in ([host_request] if isinstance(host_request, ModernRequest) else self._runs) if not run.parked
        ]
        if method == "notifications/message":
            if not any(eras.is_as_severe(params.get("level"), run.log_level) for run in runs):
                return
        elif method == "notifications/progress" and isinstance(host_request, ModernRequest):
            if host_request.parked or host_request.progress_token is None:
                return
            message = {
                **message,
                "params": {**params, "progressToken": host_request.progress_token},
            }  # each round has its own
        self._outbox.send({**message, "jsonrpc": "2.0"})

    async def ask(self, method: str, params: Any, host_request: HostRequest | None = None) -> Json:
        if method == "ping":
            return {}
        # Over stdio and HTTP+SSE nothing says which request a question belongs to. Any can carry it.
        carrier = host_request or next((run for run in reversed(self._runs) if run.can_ask), None)
        if carrier is None:
            raise BridgeError(f"The host can be asked for {method} only during a call.", code=METHOD_NOT_FOUND)
        return await carrier.ask(method, params)


def _is_granted(method: str, params: Json, granted: Json) -> bool:
    if method != "notifications/resources/updated":
        return f"{method.split('/')[-2]}ListChanged" in granted
    changed = str(params.get("uri"))  # it may be a part of the resource that was subscribed to
    return any(changed == uri or changed.startswith(str(uri).rstrip("/") + "/") for uri in granted.get(_URIS, ()))


def _checked(meta: Json) -> Json:
    if not (isinstance(meta.get(eras.PROTOCOL_VERSION), str) and isinstance(meta.get(eras.CAPABILITIES), dict)):
        raise BridgeError(f"_meta needs {eras.PROTOCOL_VERSION} and {eras.CAPABILITIES}.", code=INVALID_PARAMS)
    if meta[eras.PROTOCOL_VERSION] != eras.MODERN:
        data = {"supported": [eras.MODERN, *eras.LEGACY], "requested": meta[eras.PROTOCOL_VERSION]}
        raise BridgeError("Unsupported protocol version", code=eras.UNSUPPORTED_VERSION, data=data)
    if meta.get(eras.LOG_LEVEL) not in (None, *eras.LEVELS):
        raise BridgeError(f"The log level must be one of {', '.join(eras.LEVELS)}.", code=INVALID_PARAMS)
    return meta
