"""Implements the HTTP+SSE transport of 2024-11-05.

The session ends with its stream, and the next call opens a new one at once. Between calls, one is opened only if the
host has subscribed to a resource, and only after the server's `retry` time.
"""

import asyncio
from contextlib import aclosing

from .._protocol.errors import BridgeError, UpstreamError
from .base import Transport, TransportOptions
from .http_client import POST_HEADERS, HttpClient
from .pending import PendingRequest
from .sse import SseParser
from .urls import Url

ENDPOINT_SECONDS = 5


class HttpSseTransport(Transport):
    """Owns one GET stream, which is the session and carries every answer. Messages go out as POSTs."""

    name = "HTTP+SSE"
    in_session = True

    def __init__(self, options: TransportOptions, http: HttpClient) -> None:
        super().__init__(options)
        self._http = http
        self._endpoint: asyncio.Future[Url] = asyncio.get_running_loop().create_future()

    async def connect(self) -> None:
        """Open the stream, and learn where messages go."""
        self.tasks.start(self._read())
        try:
            async with self.options.clocks.time_limit(ENDPOINT_SECONDS):
                await self._endpoint
        except TimeoutError:
            raise UpstreamError("The upstream's event stream named no endpoint.", "timeout") from None

    async def transmit(self, data: bytes, pending: PendingRequest | None) -> None:
        response = await self._http.open("POST", self._endpoint.result(), POST_HEADERS, data, pending)
        async with aclosing(response):
            if not response.is_success:
                raise await self._http.rejection(response, pending)
            await self._http.read(response, self.options.max_bytes)

    async def _read(self) -> None:
        failure: BridgeError = UpstreamError("The upstream closed its event stream.", "broken")
        try:
            await self._read_events()
        except BridgeError as error:
            failure = error
        self.end(failure.message.rstrip("."))
        if self._endpoint.done():
            self.options.listener.stream_lost(self.listen_position.retry)
        else:
            self._endpoint.set_exception(failure)

    async def _read_events(self) -> None:
        parser = SseParser(self.options.max_bytes, self.listen_position)
        async with aclosing(await self._http.open_event_stream(self._http.url, {})) as response:
            while chunk := await response.read():
                for kind, data in parser.feed(chunk):
                    if kind == b"message":
                        self.receive(data)
                    elif kind == b"endpoint" and not self._endpoint.done():
                        reference = data.decode("utf-8", "replace").strip()
                        self._endpoint.set_result(self._http.within_origin(response.url, reference))
                await self.ready()
