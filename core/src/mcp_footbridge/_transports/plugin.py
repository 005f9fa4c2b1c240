"""Reaches an upstream that speaks no MCP, such as a REST API, through a plugin."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

import httpx

from .._api.plugin import Web
from .._protocol.eras import LEGACY
from .._protocol.errors import METHOD_NOT_FOUND, UpstreamError
from .._protocol.exact_json import read_json
from .._protocol.messages import Json, encode, object_at
from .._version import VERSION
from .base import Transport, TransportOptions
from .http_client import HttpClient
from .httpx_transport import incoming_headers, outgoing_headers
from .pending import PendingRequest
from .urls import Url, parse_url


class _Web:
    """Implements the public `Web` for one request."""

    def __init__(self, http: HttpClient, limit: int, pending: PendingRequest) -> None:
        self._http, self._limit, self._pending = http, limit, pending
        self.url = httpx.URL(http.address.url).copy_with(userinfo=b"", fragment=None)

    async def header_names(self) -> set[str]:
        return set(await self._http.plugin_headers())

    async def cookie_names(self, url: httpx.URL) -> set[str]:
        return await self._http.cookie_names(parse_url(str(url)))

    async def send(
        self, request: httpx.Request, *, may_follow: Callable[[httpx.URL], bool] | None = None
    ) -> httpx.Response:
        def follows(target: Url) -> bool:
            return may_follow is None or may_follow(httpx.URL(target.text))

        try:
            url = parse_url(str(request.url))
        except ValueError:
            raise UpstreamError("The request's URL is not valid.", "invalid", may_have_run=False) from None
        own = url.origin == self._http.origin
        http = self._http if own else self._http.for_other_origin(str(request.url))
        try:
            content, reserved = request.read(), await http.plugin_headers()
            headers = {name: value for name, value in outgoing_headers(request).items() if name not in reserved}
            # A REST API may do a write, and then redirect to its list, which has the same address.
            once = request.method not in ("GET", "HEAD")
            response = await http.open(
                request.method, url, headers, content, self._pending, once_per_path=once, may_follow=follows
            )
            async with aclosing(response):
                body = b"" if request.method == "HEAD" else await http.read(response, self._limit, self._pending)
        finally:
            if not own:
                await http.close()
        final_url = request.url if response.url is url else response.url.text  # A redirect has changed it.
        answered = httpx.Request(request.method, final_url, headers=request.headers, stream=request.stream)
        return httpx.Response(response.status_code, headers=incoming_headers(response), content=body, request=answered)


class PluginTransport(Transport):
    """Lets a plugin answer each request in the server's place, using the bridge's own HTTP client."""

    name = "plugin"

    def __init__(
        self, options: TransportOptions, http: HttpClient, serve: Callable[..., Awaitable[Json | None]], kind: str
    ) -> None:
        super().__init__(options)
        self._http, self._serve, self._kind = http, serve, kind

    async def transmit(self, data: bytes, pending: PendingRequest | None) -> None:
        if pending is None:
            return
        result = await self._result_for(pending, object_at(read_json(data), "params"))
        unknown = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
        # The reply is passed as bytes, so that it is masked and measured like any server's answer.
        self.receive(encode({"id": pending.id, **(unknown if result is None else {"result": result})}), pending)
        await self.received(pending)

    async def _result_for(self, pending: PendingRequest, params: Json) -> Json | None:
        web: Web = _Web(self._http, self.options.max_bytes, pending)
        if pending.method == "initialize":
            await self._serve(method="tools/list", params={}, web=web)  # The handshake fails unless listing works.
            about = {"name": self._kind, "version": VERSION}
            return {"protocolVersion": LEGACY[0], "capabilities": {"tools": {}}, "serverInfo": about}
        if pending.method == "ping":
            return {}
        return await self._serve(method=pending.method, params=params, web=web)
