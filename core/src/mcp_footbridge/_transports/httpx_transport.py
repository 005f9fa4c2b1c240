"""Lets a plugin's own httpx client use the bridge's connections, with the same proxies and certificates."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

import httpx

from .._protocol.errors import UpstreamError
from .._support.masking import Secrets
from .pool import ConnectionPool, Response
from .urls import parse_url

_SET_BY_THE_POOL = ("host", "content-length", "transfer-encoding")


def outgoing_headers(request: httpx.Request) -> dict[str, str]:
    """Return the headers to hand to a `ConnectionPool`, for a request whose body has been read."""
    headers = {name: value for name, value in request.headers.items() if name not in _SET_BY_THE_POOL}
    if request.method in ("POST", "PUT", "PATCH") and not request.content:
        headers["content-length"] = "0"  # pyqwest leaves it out, and some servers then answer 411.
    return headers


def incoming_headers(response: Response) -> httpx.Headers:
    """Return a response's headers. Its body comes decompressed, so it has no content encoding any more."""
    return httpx.Headers([field for field in response.fields() if field[0] != b"content-encoding"], "utf-8")


def _translate(error: UpstreamError) -> httpx.TransportError:
    return httpx.ReadError(error.message) if error.may_have_run else httpx.ConnectError(error.message)


class _Body(httpx.AsyncByteStream):
    """Streams a response's body, and waits at most `seconds` for each part of it."""

    def __init__(self, response: Response, seconds: float | None) -> None:
        self._response, self._seconds = response, seconds

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            try:
                async with asyncio.timeout(self._seconds):
                    chunk = await self._response.read()
            except TimeoutError:
                raise httpx.ReadTimeout(f"The answer of {self._response.url.origin} stopped half-way.") from None
            except UpstreamError as error:
                raise _translate(error) from error
            if not chunk:
                return
            yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


class HttpxTransport(httpx.AsyncBaseTransport):
    """Owns one pool of connections for each origin that it is asked for."""

    def __init__(self, ca_file: Path | None) -> None:
        self._ca_file = ca_file
        self._pools: dict[str, ConnectionPool] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            url = parse_url(str(request.url))
        except ValueError:
            raise httpx.ConnectError("The URL is no valid http or https URL.") from None
        origin = url.origin
        if origin not in self._pools:
            self._pools[origin] = ConnectionPool(url, self._ca_file, Secrets())
        body = await request.aread()
        headers = outgoing_headers(request)
        headers.pop("accept-encoding", None)  # httpx offers what it can decompress, but the pool does that here.
        limits = request.extensions.get("timeout", {})
        read = limits.get("read")
        try:
            async with asyncio.timeout(None if read is None else read + (limits.get("connect") or 0)):
                response = await self._pools[origin].send(request.method, url, headers, body)
        except TimeoutError:
            raise httpx.ReadTimeout(f"{origin} did not answer in time.") from None
        except UpstreamError as error:
            raise _translate(error) from error
        return httpx.Response(response.status_code, headers=incoming_headers(response), stream=_Body(response, read))

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].close()
