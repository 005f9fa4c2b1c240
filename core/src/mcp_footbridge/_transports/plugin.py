"""An upstream that speaks no MCP. A plugin answers in its place, and reaches it with the bridge's own HTTP."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable

import httpx

from .._api.plugin import Web
from .._protocol.eras import LEGACY
from .._protocol.errors import METHOD_NOT_FOUND, BridgeError, UpstreamError
from .._protocol.messages import Json, encode, object_at
from .._version import VERSION
from .base import PendingRequest, Transport, TransportOptions
from .http_client import HttpClient, origin_of


class _Web:
    """Implements the public `Web` for one request."""

    def __init__(self, http: HttpClient, limit: int, pending: PendingRequest) -> None:
        self._http, self._limit, self._pending = http, limit, pending
        self.url = http.url

    async def header_names(self) -> set[str]:
        return set(await self._http.plugin_headers())

    async def send(self, request: httpx.Request) -> httpx.Response:
        own = origin_of(request.url) == self._http.origin
        http = self._http if own else self._http.stranger(request.url)
        try:
            taken = {"host", "content-length", "transfer-encoding", *await http.plugin_headers()}
            headers = {name: value for name, value in request.headers.items() if name not in taken}
            if request.method in ("POST", "PUT", "PATCH") and not request.read():
                headers["content-length"] = "0"  # pyqwest leaves it out, and some servers then answer 411
            response = await http.open(request.method, request.url, headers, request.read(), self._pending)
            try:
                body = b"" if request.method == "HEAD" else await http.read(response, self._limit, self._pending)
            finally:
                await response.aclose()
        finally:
            if not own:
                await http.close()
        fields = [field for field in response.headers.multi_items() if field[0] != "content-encoding"]  # it is decoded
        return httpx.Response(
            response.status_code, headers=httpx.Headers(fields, "utf-8"), content=body, request=response.request
        )


class PluginTransport(Transport):
    name = "plugin"

    def __init__(
        self, options: TransportOptions, http: HttpClient, serve: Callable[..., Awaitable[Json | None]], kind: str
    ) -> None:
        super().__init__(options)
        self._http, self._serve, self._kind = http, serve, kind

    def begin(self, version: str) -> None:
        """There is nobody to tell."""

    def listen(self) -> None:
        """Such an upstream says nothing unasked."""

    async def transmit(self, data: bytes, pending: PendingRequest | None) -> None:
        if pending is None:
            return
        try:
            result = await self._served(pending, object_at(json.loads(data), "params"))
        except BridgeError as error:
            error.may_have_run |= pending.sent and not isinstance(error, UpstreamError)
            raise
        unknown = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
        # As bytes, so that it is masked and measured like any server's answer.
        self.receive(encode({"id": pending.id, **(unknown if result is None else {"result": result})}), pending)

    async def _served(self, pending: PendingRequest, params: Json) -> Json | None:
        web: Web = _Web(self._http, self.options.max_bytes, pending)
        if pending.method == "initialize":
            await self._serve(method="tools/list", params={}, web=web)  # it is not there until that works
            about = {"name": self._kind, "version": VERSION}
            return {"protocolVersion": LEGACY[0], "capabilities": {"tools": {}}, "serverInfo": about}
        if pending.method == "ping":
            return {}
        return await self._serve(method=pending.method, params=params, web=web)
