"""Keeps the current session, and what a new one must be told."""

from __future__ import annotations

import asyncio
import copy
import logging
from collections.abc import Callable
from typing import Any

from .._eras import Hello
from .._errors import UpstreamError
from .._json import Json
from .._secrets import Secrets
from .._tasks import Tasks
from .dialer import Dialer
from .session import Errand, Session

log = logging.getLogger("mcp_footbridge")


class Keeper:
    def __init__(self, dialer: Dialer, secrets: Secrets, opened: Callable[[], None]) -> None:
        self._dialer, self._secrets, self._opened = dialer, secrets, opened
        self.hello = Hello()
        self.current: Session | None = None
        self.subscriptions: dict[str, Json] = {}
        self._log_level: Json | None = None
        self._opening: asyncio.Task[None] | None = None
        self._tasks = Tasks()
        self._live: set[Session] = set()
        self._first = True

    @property
    def opening(self) -> bool:
        return self._opening is not None and not self._opening.done()

    async def session(self) -> Session:
        """The current session. All who find none wait for the same handshake."""
        while self.current is None or not self.current.fits(self.hello):
            if self.current:
                self.drop(self.current, farewell=True)
            if self._opening is None or self._opening.done():
                self._opening = self._tasks.start(self._open())
            try:
                await asyncio.shield(self._opening)
            except UpstreamError as shared:
                error = copy.copy(shared)
                error.may_have_run, error.in_handshake = False, True
                raise error from None
        return self.current

    async def _open(self) -> None:
        session = await self._dialer.dial(self.hello)
        self._live.add(session)
        try:
            await self._restore(session)
        except UpstreamError as error:
            error.in_session = session.link.in_session
            self._tasks.start(self._retire(session, farewell=True))
            raise
        self.current = session
        level = logging.INFO if self._first else logging.DEBUG
        log.log(level, "Connected to %s: %s.", self._dialer.place, self._secrets.excerpt(session.describe()))
        self._first = False
        self._opened()

    async def _restore(self, session: Session) -> None:
        state = [("logging/setLevel", self._log_level)] if self._log_level else []
        for method, params in [*state, *(("resources/subscribe", one) for one in self.subscriptions.values())]:
            try:
                await session.request(Errand(method, params))
            except UpstreamError as error:
                if error.kind in ("unreachable", "closed") or error.status in (429, 502, 503, 504):
                    raise
                log.warning("The new session refused %s: %s", method, self._secrets.excerpt(error.message))

    def remember(self, method: str, params: Any) -> None:
        """Take note of a request that succeeded."""
        if method == "logging/setLevel":
            self._log_level = params
        elif method == "resources/subscribe" and isinstance(params, dict):
            self.subscriptions[str(params.get("uri"))] = params
        elif method == "resources/unsubscribe" and isinstance(params, dict):
            self.subscriptions.pop(str(params.get("uri")), None)

    def drop(self, session: Session, *, farewell: bool = False) -> None:
        if self.current is session:
            self.current = None
            self._tasks.start(self._retire(session, farewell))

    async def _retire(self, session: Session, farewell: bool) -> None:
        await session.drain()  # what is in flight may yet be answered
        self._live.discard(session)
        await session.link.close(farewell=farewell)

    async def close(self, seconds: float) -> None:
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
            await asyncio.sleep(0.01)  # for the dialer's own tasks, which hand their links over to be closed
        for session in self._live:
            self._tasks.start(session.link.close())
        await asyncio.gather(self._tasks.wait(seconds), self._dialer.tasks.wait(seconds))
        self._tasks.cancel()
        self._dialer.tasks.cancel()
        await self._dialer.close()
