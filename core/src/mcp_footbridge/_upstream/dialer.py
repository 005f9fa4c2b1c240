"""Finds out what a server speaks, and opens a session with it."""

from __future__ import annotations

from .._errors import UpstreamError
from .._tasks import Tasks
from .._transports.http import Http
from .._transports.link import Terms
from .._transports.old_sse import OldSseLink
from .._transports.streamable import StreamableLink
from .session import Hello, Session


class Dialer:
    def __init__(self, http: Http, terms: Terms) -> None:
        self._http, self._terms, self.tasks = http, terms, Tasks()
        self.place = http.origin

    async def dial(self, hello: Hello) -> Session:
        try:
            return await self._open(Session(StreamableLink(self._terms, self._http), hello))
        except UpstreamError as error:
            if error.status not in (400, 404, 405) or error.kind == "answered" or error.in_session:
                raise
            refusal = error
        link = OldSseLink(self._terms, self._http)
        try:
            await link.connect()
        except BaseException as error:
            await link.close()
            if isinstance(error, UpstreamError) and (error.status or error.kind == "timeout") and error.status != 401:
                refusal.message += " Check the URL: it serves neither Streamable HTTP nor HTTP+SSE."
                raise refusal from None
            raise
        return await self._open(Session(link, hello))

    async def _open(self, session: Session) -> Session:
        try:
            await session.open()
        except BaseException as error:
            if isinstance(error, UpstreamError):
                error.in_session = session.link.in_session
            self.tasks.start(session.link.close())
            raise
        return session

    async def close(self) -> None:
        await self._http.close()
