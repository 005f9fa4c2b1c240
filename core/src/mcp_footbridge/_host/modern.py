"""Serves a host of 2026-07-28, which has no handshake, accepts no requests and subscribes to notifications."""

import asyncio
import contextlib
from typing import Any

from .._api.call import HostRequest
from .._bridge.bridge import Bridge
from .._protocol import eras
from .._protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND, BridgeError
from .._protocol.messages import Json, build_message, object_at
from .._support.background import BackgroundTasks
from .limits import MAX_REQUESTS, TOO_MANY_REQUESTS
from .modern_request import ModernRequest, SuspendedRequests
from .writer import MessageWriter

_URIS = "resourceSubscriptions"


class ModernHost:
    """Owns a modern host's running requests and subscriptions, and makes the handshake on its behalf."""

    def __init__(self, bridge: Bridge, writer: MessageWriter, tasks: BackgroundTasks) -> None:
        self._bridge, self._writer, self._tasks = bridge, writer, tasks
        self._hello: eras.ClientHello | None = None
        self._greeting: asyncio.Task[Json] | None = None
        self._requests: dict[ModernRequest, None] = {}  # The keys keep the order in which they started.
        self._suspended = SuspendedRequests()
        self._subscriptions: dict[object, tuple[Any, Json]] = {}
        self._closing = asyncio.Event()

    async def serve(self, id: Any, method: str, params: Any, unknown_members: Json) -> tuple[Json, Json]:
        """Return the result of a request, and the members of its reply that JSON-RPC does not define."""
        meta = _validate_meta(object_at(params, "_meta"))
        params = eras.without_meta(params, eras.PROTOCOL_VERSION, eras.CAPABILITIES, eras.CLIENT_INFO, eras.LOG_LEVEL)
        greeting = await self._greet(meta)
        reply_members: Json = {}
        if method == "server/discover":
            result = eras.discovery_of(greeting)
        elif method == "subscriptions/listen":
            result = await self._listen(id, object_at(params, "notifications"), object_at(greeting, "capabilities"))
        else:
            request = self._start_or_resume(method, params, meta, unknown_members)
            result, reply_members = await self._await_round(request), request.reply_members
            if result.get("resultType") == "input_required":
                return result, {}
        return eras.result_for_modern_host(method, result, object_at(greeting, "serverInfo")), reply_members

    async def _greet(self, meta: Json) -> Json:
        """Return the handshake's result. A legacy server learns capabilities once, so new ones repeat the handshake."""
        self._bridge.shared.host_capabilities = meta[eras.CAPABILITIES]
        known = self._hello.capabilities if self._hello else {}
        if self._greeting is None or not meta[eras.CAPABILITIES].keys() <= known.keys():
            params = eras.initialize_params({**known, **meta[eras.CAPABILITIES]}, object_at(meta, eras.CLIENT_INFO))
            self._hello = eras.ClientHello(params, modern=True)
            self._greeting = self._tasks.start(self._bridge.greet(self._hello))
        greeting = self._greeting
        try:
            return greeting.result() if greeting.done() else await asyncio.shield(greeting)
        except BridgeError:
            if self._greeting is greeting:
                self._greeting = None
            raise

    def _start_or_resume(self, method: str, params: Json, meta: Json, unknown_members: Json) -> ModernRequest:
        continues = params.get("requestState") is not None or params.get("inputResponses")
        if continues and method in eras.ROUND_TRIP_METHODS:
            return self._suspended.resume(method, params, meta)
        if len(self._requests) >= MAX_REQUESTS:  # Suspended requests count here, though they have had an answer.
            raise BridgeError(TOO_MANY_REQUESTS)
        request = ModernRequest(method, params, meta, unknown_members)
        request.set_task(self._tasks.start(self._bridge.request(method, params, request)))
        self._requests[request] = None
        request.task.add_done_callback(lambda _: self._requests.pop(request))
        return request

    async def _await_round(self, request: ModernRequest) -> Json:
        try:
            questions = await request.wait_for_questions()
            if not questions:
                return request.task.result()
            state = self._suspended.suspend(request)
            return {"resultType": "input_required", "inputRequests": questions, "requestState": state}
        except asyncio.CancelledError as error:
            if self._bridge.shared.stopping:  # The task is being cancelled too, and a plugin may still answer.
                return await request.task
            request.task.cancel(*error.args[:1])
            raise
        except BridgeError as error:
            if error.code == RESOURCE_NOT_FOUND and request.method == "resources/read":
                error.code = INVALID_PARAMS
            raise

    async def _listen(self, id: Any, asked: Json, capabilities: Json) -> Json:
        kinds = [f"{name}ListChanged" for name in eras.LISTS if name in capabilities]
        granted: Json = {kind: True for kind in kinds if asked.get(kind) is True}
        uris: list[str] = []
        try:
            for uri in asked[_URIS] if isinstance(asked.get(_URIS), list) else ():
                with contextlib.suppress(BridgeError):  # The acknowledgement shows what was not granted.
                    await self._bridge.request("resources/subscribe", {"uri": uri}, HostRequest())
                    uris.append(uri)
                    granted[_URIS] = uris
            acknowledgement = build_message("notifications/subscriptions/acknowledged", {"notifications": granted})
            self._send_to_subscription(id, acknowledgement)
            self._subscriptions[asyncio.current_task()] = id, granted
            await self._closing.wait()
            return {"_meta": {eras.SUBSCRIPTION: id}}
        finally:
            self._subscriptions.pop(asyncio.current_task(), None)
            for uri in uris:
                still_wanted = any(uri in other.get(_URIS, ()) for _, other in self._subscriptions.values())
                if not still_wanted and not self._closing.is_set():
                    self._tasks.start(self._bridge.request("resources/unsubscribe", {"uri": uri}, HostRequest()))

    def end_subscriptions(self) -> None:
        self._closing.set()

    def _send_to_subscription(self, id: Any, message: Json) -> None:
        params = eras.with_meta(message.get("params"), {eras.SUBSCRIPTION: id})
        self._writer.send({**message, "jsonrpc": "2.0", "params": params})

    def notify(self, message: Json, host_request: HostRequest | None = None) -> None:
        method, params = message["method"], object_at(message, "params")
        if method.endswith("/list_changed") or method == "notifications/resources/updated":
            for id, granted in self._subscriptions.values():
                if _is_granted(method, params, granted):
                    self._send_to_subscription(id, message)
            return
        if method == "notifications/message":
            requests = [host_request] if isinstance(host_request, ModernRequest) else self._requests
            levels = [request.log_level for request in requests if not request.suspended]
            if not any(eras.is_as_severe(params.get("level"), level) for level in levels):
                return
        elif method == "notifications/progress" and isinstance(host_request, ModernRequest):
            if host_request.suspended or host_request.progress_token is None:
                return
            # Each round has a progress token of its own.
            message = {**message, "params": {**params, "progressToken": host_request.progress_token}}
        self._writer.send({**message, "jsonrpc": "2.0"})

    async def ask(self, method: str, params: Any, host_request: HostRequest | None = None) -> Json:
        if method == "ping":
            return {}
        # Over stdio and HTTP+SSE nothing says which request a question belongs to. Any can carry it.
        # One that is suspended comes last, since the host may never send it again.
        carriers = [request for request in reversed(self._requests) if request.can_ask and not host_request]
        owner = host_request or min(carriers, key=lambda request: request.suspended, default=None)
        if owner is None:
            raise BridgeError(f"The host can be asked for {method} only during a call.", code=METHOD_NOT_FOUND)
        return await owner.ask(method, params)


def _is_granted(method: str, params: Json, granted: Json) -> bool:
    if method != "notifications/resources/updated":
        return f"{method.split('/')[-2]}ListChanged" in granted
    changed = str(params.get("uri"))  # It may be a part of the resource that was subscribed to.
    return any(changed == uri or changed.startswith(str(uri).rstrip("/") + "/") for uri in granted.get(_URIS, ()))


def _validate_meta(meta: Json) -> Json:
    if not (isinstance(meta.get(eras.PROTOCOL_VERSION), str) and isinstance(meta.get(eras.CAPABILITIES), dict)):
        raise BridgeError(f"_meta needs {eras.PROTOCOL_VERSION} and {eras.CAPABILITIES}.", code=INVALID_PARAMS)
    if meta[eras.PROTOCOL_VERSION] != eras.MODERN:
        data = {"supported": [eras.MODERN, *eras.LEGACY], "requested": meta[eras.PROTOCOL_VERSION]}
        raise BridgeError("Unsupported protocol version", code=eras.UNSUPPORTED_VERSION, data=data)
    if meta.get(eras.LOG_LEVEL) not in (None, *eras.LEVELS):
        raise BridgeError(f"The log level must be one of {', '.join(eras.LEVELS)}.", code=INVALID_PARAMS)
    return meta
