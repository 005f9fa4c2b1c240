"""Implements the Streamable HTTP transport, in which each message is a POST that JSON or an event stream answers.

A stream that closes is opened again, after a delay that grows to 15 s. If the server has named a longer `retry` time,
that counts, up to an hour. A call that waits for its stream still ends after `request_timeout`.
"""

import asyncio
import re
import time
from contextlib import aclosing

from .._protocol.eras import MODERN
from .._protocol.errors import BridgeError, Kind, UpstreamError
from .._protocol.messages import too_large
from .._support import log
from .base import Transport, TransportOptions, unreadable_answer
from .http_client import EVENT_STREAM, POST_HEADERS, HttpClient, media_type
from .pending import PendingRequest
from .pool import Response
from .sse import LONGEST_DELAY, SseParser, StreamPosition, is_transient

RESUME_ATTEMPTS = 4


class StreamableHttpTransport(Transport):
    """Owns the session's id and the stream for notifications, and resumes streams that break."""

    name = "Streamable HTTP"

    def __init__(self, options: TransportOptions, http: HttpClient) -> None:
        super().__init__(options)
        self._http, self._url = http, http.url
        self._headers: dict[str, str] = {}
        self._listen_task: asyncio.Task[None] | None = None
        self._modern = False

    def abandon(self, pending: PendingRequest, reason: str | None) -> None:
        if not self._modern:  # In the modern era, closing the stream cancels the request.
            super().abandon(pending, reason)

    def begin(self, version: str) -> None:
        self._modern = version == MODERN
        if re.fullmatch("[!-~]+", version):
            self._headers["mcp-protocol-version"] = version

    def listen(self) -> None:
        self._listen_task = self.tasks.start(self._listen())

    async def close(self, *, notify_server: bool = True) -> None:
        if not notify_server:  # The transport stays usable, since a plugin may still ping the old session.
            if self._listen_task:
                self._listen_task.cancel()
            return
        await super().close()
        if self.in_session:
            response = await self._http.open("DELETE", self._url, self._headers)
            await response.aclose()

    async def transmit(self, data: bytes, pending: PendingRequest | None) -> None:
        headers = {**POST_HEADERS, **self._headers, **(pending.headers if pending else {})}
        response = await self._http.open("POST", self._url, headers, data, pending)
        is_subscription = self._modern and pending is not None and pending.method == "subscriptions/listen"
        position = self.listen_position if is_subscription else StreamPosition()
        try:
            if not response.is_success:
                raise await self._http.rejection(response, pending)
            if pending is None:
                return None
            pending.touch()
            pending.status = response.status_code
            if pending.is_handshake:
                self._remember_session(response)
            if media_type(response) != EVENT_STREAM:
                return await self._read_body(response, pending)
            interruption = await self._read_events(response, position, pending)
        finally:
            await response.aclose()
        if not pending.future.done():
            ended = UpstreamError("The upstream ended the stream without an answer.", "broken")
            await self._resume(position, pending, interruption or ended)

    def _remember_session(self, response: Response) -> None:
        self._url = response.url  # Later calls then skip any redirect.
        session = response.header("mcp-session-id")
        if session and not self._modern:
            self._headers["mcp-session-id"], self.in_session = session, True

    async def _read_body(self, response: Response, pending: PendingRequest) -> None:
        body = await self._http.read(response, self.options.max_bytes, pending)
        self.receive(body, pending)
        await self.received(pending)
        if response.status_code == 202 and self._listen_task and not self._listen_task.done():
            # A few servers send the answer on the GET stream.
            await asyncio.wait([pending.future], timeout=min(5, self.options.timeout))
        if not pending.future.done():
            text = body[:1_000_000].decode("utf-8", "replace")
            excerpt = self.options.secrets.excerpt
            what = f"HTTP {response.status_code}, {excerpt(media_type(response)) or 'no content type'}"
            message = f"The upstream sent no answer to the request ({what}): {excerpt(text) or 'nothing'}."
            raise UpstreamError(message, "invalid", status=response.status_code, headers=response.headers(), body=text)

    async def _read_events(
        self, response: Response, position: StreamPosition, pending: PendingRequest | None
    ) -> UpstreamError | None:
        """Read a stream to its end. If it breaks, return the error."""
        parser = SseParser(self.options.max_bytes, position)
        try:
            while chunk := await response.read():
                for kind, data in parser.feed(chunk):
                    if kind == b"message" and not self.receive(data, pending):
                        log.debug("Skipped an event that is no JSON-RPC message.")
                await self.ready(pending)
                if pending:
                    pending.touch()
                    if pending.future.done():
                        await asyncio.sleep(0)  # The answer leaves before the rest is read.
                    elif parser.overflowing:
                        raise unreadable_answer(too_large(self.options.max_bytes))
        except UpstreamError as error:
            if error.kind != "broken":
                raise
            return error
        return None

    async def _read_get_stream(self, position: StreamPosition, pending: PendingRequest | None) -> None:
        """Open a GET stream where the last one left off, and read it to its end."""
        resumed = {"last-event-id": position.last_id} if position.last_id else {}
        async with aclosing(await self._http.open_event_stream(self._url, {**self._headers, **resumed})) as response:
            await self._read_events(response, position, pending)

    async def _resume(self, position: StreamPosition, pending: PendingRequest, interruption: UpstreamError) -> None:
        failures, healthy = 0, True
        while not pending.future.done():
            if self._modern or not position.last_id:
                raise interruption
            await asyncio.sleep(position.next_delay(healthy=healthy))
            before = position.last_id
            try:
                await self._read_get_stream(position, pending)
                failures = 0
            except UpstreamError as error:
                failures += 1
                if failures == RESUME_ATTEMPTS or error.kind == "invalid" or not is_transient(error):
                    # The status is left out: it concerns this GET, whereas the request itself had begun.
                    kind: Kind = "invalid" if error.kind == "invalid" else "broken"
                    raise UpstreamError(f"{interruption} It could not be resumed. {error}", kind) from None
            healthy = position.last_id != before

    async def _listen(self) -> None:
        position, worked = self.listen_position, False
        while True:
            started = time.monotonic()
            try:
                await self._read_get_stream(position, None)
                worked = True
            except UpstreamError as error:
                log.debug("The stream for notifications is closed. %s", error)
                if position.last_id and not is_transient(error):
                    position.last_id = ""  # The server may only have forgotten that event.
                elif not (is_transient(error) or (worked and error.status == 401)):
                    if worked:
                        self.options.listener.stream_lost()
                    return
            except BridgeError as error:
                log.warning("The stream for notifications cannot be opened. %s", error)
            await asyncio.sleep(position.next_delay(healthy=time.monotonic() - started > LONGEST_DELAY))
