"""Finds out what a server speaks, and opens a session with it."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from pathlib import Path

from .._eras import UNSUPPORTED_VERSION, Hello
from .._errors import UpstreamError
from .._hooks import Hook
from .._plugin import Address
from .._tasks import Tasks
from .._transports.http import Http
from .._transports.link import Link, Terms
from .._transports.local import LocalLink
from .._transports.old_sse import OldSseLink
from .._transports.served import ServedLink
from .._transports.streamable import StreamableLink
from .modern import ModernSession
from .session import LegacySession, Session

PROBE_SECONDS = 5
"""A legacy server may take no notice of `server/discover`."""
SECOND_TRY_SECONDS = 12


class Dialer(ABC):
    place: str
    """What the log calls the server."""

    def __init__(self, terms: Terms) -> None:
        self._terms, self.tasks = terms, Tasks()
        self._worked: type[Session] | None = None

    @abstractmethod
    async def dial(self, hello: Hello) -> Session: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _open(self, era: type[Session], hello: Hello) -> Session: ...

    async def _negotiate(self, hello: Hello) -> Session:
        """Try the host's own era first, so that nothing is translated for a server that speaks both."""
        probe: UpstreamError | None = None
        if self._worked is ModernSession or (hello.modern and self._worked is None):
            try:
                return await self._probe(hello, PROBE_SECONDS)
            except UpstreamError as error:
                if _is_about_access(probe := error):
                    raise
        try:
            session = await self._open(LegacySession, hello)
        except UpstreamError as refusal:
            is_modern = refusal.code == UNSUPPORTED_VERSION
            if not is_modern and (refusal.in_session or not _is_about_protocol(refusal)):
                raise
            if probe and probe.kind != "timeout":
                raise (probe if is_modern else refusal) from None
            try:
                return await self._probe(hello, None if is_modern else PROBE_SECONDS)
            except UpstreamError as error:
                raise (error if is_modern or _is_about_access(error) else refusal) from None
        self._worked = LegacySession
        return session

    async def _probe(self, hello: Hello, seconds: float | None) -> Session:
        try:
            session = await asyncio.wait_for(self._open(ModernSession, hello), seconds)
        except TimeoutError:
            raise UpstreamError("The upstream did not answer server/discover.", "timeout") from None
        self._worked = ModernSession
        return session

    def _discard(self, link: Link) -> None:
        self.tasks.start(link.close())


def _is_about_access(error: UpstreamError) -> bool:
    return error.kind == "unreachable" or error.status in (401, 407, 429)


def _is_about_protocol(error: UpstreamError) -> bool:
    refused = error.status is not None and 400 <= error.status < 500 and error.status not in (403, 408)
    return not _is_about_access(error) and (refused or (error.rpc is not None and (error.status or 200) < 300))


class HttpDialer(Dialer):
    def __init__(self, terms: Terms, http: Http) -> None:
        super().__init__(terms)
        self._http, self.place = http, http.origin

    async def dial(self, hello: Hello) -> Session:
        """A handshake that hangs may be slow, or lost. So it is kept, and a fresh one runs beside it."""
        tries = [self.tasks.start(self._dial(hello))]
        try:
            while not (
                done := (await asyncio.wait(tries, timeout=SECOND_TRY_SECONDS, return_when="FIRST_COMPLETED"))[0]
            ):
                if len(tries) > 1:
                    tries.pop().cancel()
                tries.append(self.tasks.start(self._dial(hello)))
            tries.remove(winner := done.pop())
            return winner.result()
        finally:
            for other in tries:
                if not other.cancel() and not other.cancelled() and not other.exception():
                    self._discard(other.result().link)

    async def _dial(self, hello: Hello) -> Session:
        try:
            return await self._negotiate(hello)
        except UpstreamError as error:
            if error.status not in (400, 404, 405) or error.kind == "answered" or error.in_session:
                raise
            refusal = error
        link = OldSseLink(self._terms, self._http)
        try:
            await link.connect()
        except BaseException as error:
            self._discard(link)
            if isinstance(error, UpstreamError) and (error.status or error.kind == "timeout") and error.status != 401:
                refusal.message += " Check the URL: it serves neither Streamable HTTP nor HTTP+SSE."
                raise refusal from None
            raise
        self._worked = LegacySession
        return await self._begin(LegacySession(link, hello))

    async def _open(self, era: type[Session], hello: Hello) -> Session:
        return await self._begin(era(StreamableLink(self._terms, self._http), hello))

    async def _begin(self, session: Session) -> Session:
        try:
            await session.open()
        except BaseException as error:
            if isinstance(error, UpstreamError):
                error.in_session = session.link.in_session
            self._discard(session.link)
            raise
        return session

    async def close(self) -> None:
        await self._http.close()


class LocalDialer(Dialer):
    def __init__(self, terms: Terms, address: Address) -> None:
        super().__init__(terms)
        self._address, self.place = address, Path(address.command[0]).name
        self._link: LocalLink | None = None

    async def dial(self, hello: Hello) -> Session:
        try:
            return await self._negotiate(hello)
        except BaseException as error:
            try:
                died = isinstance(error, UpstreamError) and error.kind in ("broken", "closed")
                if died and self._link and not self._worked:  # which is taken for a wrong command, not for an outage
                    raise UpstreamError(f"{await self._link.fate()}. Check the command.", "invalid") from None
                raise
            finally:
                if self._link:
                    self._discard(self._link)
        finally:
            self._link = None

    async def _open(self, era: type[Session], hello: Hello) -> Session:
        if self._link and self._link.ended:  # some legacy servers die of a request that they do not know
            self._discard(self._link)
            self._link = None
        if self._link is None:
            self._link = LocalLink(self._terms)
            await self._link.start(self._address)
        session = era(self._link, hello)
        await session.open()
        return session

    async def close(self) -> None:
        """Each process ends with its link."""


class ServedDialer(Dialer):
    def __init__(self, terms: Terms, http: Http, server: Hook) -> None:
        super().__init__(terms)
        self._http, self._server, self.place = http, server, http.origin

    async def dial(self, hello: Hello) -> Session:
        return await self._open(LegacySession, hello)

    async def _open(self, era: type[Session], hello: Hello) -> Session:
        session = era(ServedLink(self._terms, self._http, self._server, self._server.plugin), hello)
        await session.open()
        return session

    async def close(self) -> None:
        await self._http.close()
