"""Streamable HTTP: each message is a POST, answered in JSON or by a stream of events."""

from __future__ import annotations

import asyncio
import re
import time

import httpx

from .._protocol.eras import MODERN
from .._protocol.errors import BridgeError, UpstreamError
from .._protocol.messages import too_large
from .._support import log
from .base import PendingRequest, Transport, TransportOptions
from .http_client import HttpClient, media_type
from .sse import LONGEST_DELAY, SseParser, StreamPosition

EVENT_STREAM = "text/event-stream"
POST_HEADERS = {"content-type": "application/json", "accept": f"application/json, {EVENT_STREAM}"}
RESUME_ATTEMPTS = 4


def is_transient(error: UpstreamError) -> bool:
    """Whether a stream that failed in this way is worth opening again."""
    return error.kind in ("unreachable", "broken") or (error.status or 0) >= 500 or error.status in (408, 409, 429)


class StreamableHttpTransport(Transport):
    name = "Streamable HTTP"

    def __init__(self, options: TransportOptions, http: HttpClient) -> None:
        super().__init__(options)
        self._http, self._url = http, http.url
        self._headers: dict[str, str] = {}
        self._listener: asyncio.Task[None] | None = None
        self._modern = False

    def abandon(self, pending: PendingRequest, reason: str | None) -> None:
        if not self._modern:  # where closing the stream is the cancellation
            super().abandon(pending, reason)

    def begin(self, version: str) -> None:
        self._modern = version == MODERN
        if re.fullmatch("[!-~]+", version):
            self._headers["mcp-protocol-version"] = version

    def listen(self) -> None:
        self._listener = self.tasks.start(self._listen())

    async def close(self, *, notify_server: bool = True) -> None:
        if not notify_server:  # the link stays usable, for those who still want to ping the old session
            if self._listener:
                self._listener.cancel()
            return
        await super().close()
        if self.in_session:
            response = await self._http.open("DELETE", self._url, self._headers)
            await response.aclose()

    async def transmit(self, data: bytes, pending: PendingRequest | None) -> None:
        headers = {**POST_HEADERS, **self._headers, **(pending.headers if pending else {})}
        response = await self._http.open("POST", self._url, headers, data, pending)
        position = StreamPosition()
        try:
            if not response.is_success:
                raise await self._http.rejection(response, pending)
            if pending is None:
                return None
            pending.touch()
            pending.status = response.status_code
            if pending.method in ("initialize", "server/discover"):
                self._adopt(response)
            if media_type(response) != EVENT_STREAM:
                return await self._read_body(response, pending)
            cut = await self._read_events(response, position, pending)
        finally:
            await response.aclose()
        if not pending.future.done():
            await self._resume(position, pending, cut)

    def _adopt(self, response: httpx.Response) -> None:
        self._url = response.request.url  # so that a redirect is not paid for on every call
        if not self._modern and (session := response.headers.get("mcp-session-id")):
            self._headers["mcp-session-id"], self.in_session = session, True

    async def _read_body(self, response: httpx.Response, pending: PendingRequest) -> None:
        body = await self._http.read(response, self.options.max_bytes, pending)
        self.receive(body, pending)
        if response.status_code == 202 and self._listener and not self._listener.done():
            await asyncio.wait([pending.future], timeout=min(5, self.options.timeout))  # a few answer on the GET stream
        if not pending.future.done():
            text = body[:1_000_000].decode("utf-8", "replace")
            excerpt = self.options.secrets.excerpt
            what = f"HTTP {response.status_code}, {excerpt(media_type(response)) or 'no content type'}"
            said = f"The upstream sent no answer to the request ({what}): {excerpt(text) or 'nothing'}."
            raise UpstreamError(said, "invalid", status=response.status_code, headers=dict(response.headers), body=text)

    async def _read_events(
        self, response: httpx.Response, position: StreamPosition, pending: PendingRequest | None
    ) -> UpstreamError:
        """Read a stream to its end. Returns what to say if that end came too early."""
        reader = SseParser(self.options.max_bytes, position)
        try:
            async for chunk in self._http.chunks(response):
                for kind, data in reader.feed(chunk):
                    if kind == b"message" and not self.receive(data, pending):
                        log.debug("Skipped an event that is no JSON-RPC message.")
                if pending:
                    pending.touch()
                    if pending.future.done():
                        await asyncio.sleep(0)  # the answer leaves before the rest of the stream is seen to
                        await asyncio.sleep(0)
                    elif reader.overflowing:
                        too_much = f"The upstream's answer cannot be read: {too_large(self.options.max_bytes)}."
                        raise UpstreamError(too_much, "invalid")
        except UpstreamError as error:
            if error.kind != "broken":
                raise
            return error
        return UpstreamError("The upstream ended the stream without an answer.", "broken")

    async def _follow(self, position: StreamPosition, pending: PendingRequest | None) -> None:
        """Open a GET stream where the last one left off, and read it to its end."""
        resumed = {"last-event-id": position.last_id} if position.last_id else {}
        response = await self._http.open("GET", self._url, {"accept": EVENT_STREAM, **self._headers, **resumed})
        try:
            if not response.is_success:
                raise await self._http.rejection(response)
            if media_type(response) != EVENT_STREAM:
                raise UpstreamError("The upstream offers no event stream.", "invalid")
            await self._read_events(response, position, pending)
        finally:
            await response.aclose()

    async def _resume(self, position: StreamPosition, pending: PendingRequest, cut: UpstreamError) -> None:
        failures, healthy = 0, True
        while not pending.future.done():
            if self._modern or not position.last_id:
                raise cut
            await asyncio.sleep(position.next_delay(healthy=healthy))
            before = position.last_id
            try:
                await self._follow(position, pending)
                failures = 0
            except UpstreamError as error:
                if error.kind == "invalid":
                    raise UpstreamError(f"{cut} It could not be resumed. {error}", "invalid") from None
                if (failures := failures + 1) == RESUME_ATTEMPTS or not is_transient(error):
                    # No status goes with it: what was refused is this GET, whereas the request had begun.
                    raise UpstreamError(f"{cut} It could not be resumed. {error}", "broken") from None
            healthy = position.last_id != before

    async def _listen(self) -> None:
        position, worked = StreamPosition(), False
        while True:
            began = time.monotonic()
            try:
                await self._follow(position, None)
                worked = True
            except UpstreamError as error:
                log.debug("The stream for notifications is closed. %s", error)
                if position.last_id and not is_transient(error):
                    position.last_id = ""  # the server may only have forgotten that event
                elif not (is_transient(error) or (worked and error.status == 401)):
                    if worked:
                        self.options.listener.stream_lost()
                    return
            except BridgeError as error:
                log.warning("The stream for notifications cannot be opened. %s", error)
            await asyncio.sleep(position.next_delay(healthy=time.monotonic() - began > LONGEST_DELAY))
