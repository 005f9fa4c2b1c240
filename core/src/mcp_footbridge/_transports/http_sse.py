"""HTTP+SSE of 2024-11-05: one GET stream is the session, and carries every answer."""

from __future__ import annotations

import asyncio

import httpx

from .._protocol.errors import BridgeError, UpstreamError
from .base import PendingRequest, Transport, TransportOptions
from .http_client import HttpClient, media_type
from .sse import SseParser, StreamPosition
from .streamable_http import EVENT_STREAM, POST_HEADERS

ENDPOINT_SECONDS = 5


class HttpSseTransport(Transport):
    name = "HTTP+SSE"
    in_session = True

    def __init__(self, options: TransportOptions, http: HttpClient) -> None:
        super().__init__(options)
        self._http = http
        self._endpoint: asyncio.Future[httpx.URL] = asyncio.get_running_loop().create_future()

    async def connect(self) -> None:
        """Open the stream, and learn where messages go."""
        self.tasks.start(self._read())
        try:
            await asyncio.wait_for(self._endpoint, ENDPOINT_SECONDS)
        except TimeoutError:
            raise UpstreamError("The upstream's event stream named no endpoint.", "timeout") from None

    def begin(self, version: str) -> None:
        """This transport has no header for it."""

    def listen(self) -> None:
        """The stream is open already."""

    async def transmit(self, data: bytes, pending: PendingRequest | None) -> None:
        response = await self._http.open("POST", self._endpoint.result(), POST_HEADERS, data, pending)
        try:
            if not response.is_success:
                raise await self._http.rejection(response, pending)
            await self._http.read(response, self.options.max_bytes)
        finally:
            await response.aclose()

    async def _read(self) -> None:
        failure: BridgeError = UpstreamError("The upstream closed its event stream.", "broken")
        try:
            response = await self._http.open("GET", self._http.url, {"accept": EVENT_STREAM})
            try:
                await self._read_events(response)
            finally:
                await response.aclose()
        except BridgeError as error:
            failure = error
        self.end(failure.message.rstrip("."))
        if self._endpoint.done():
            self.options.listener.stream_lost()
        else:
            self._endpoint.set_exception(failure)

    async def _read_events(self, response: httpx.Response) -> None:
        if not response.is_success:
            raise await self._http.rejection(response)
        if media_type(response) != EVENT_STREAM:
            raise UpstreamError("The upstream offers no event stream.", "invalid", status=response.status_code)
        reader = SseParser(self.options.max_bytes, StreamPosition())
        async for chunk in self._http.chunks(response):
            for kind, data in reader.feed(chunk):
                if kind == b"message":
                    self.receive(data)
                elif kind == b"endpoint" and not self._endpoint.done():
                    reference = data.decode("utf-8", "replace").strip()
                    self._endpoint.set_result(self._http.within_origin(response.request.url, reference))
