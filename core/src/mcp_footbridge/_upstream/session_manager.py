"""Opens and closes the sessions with one server, when the driver says so."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from .._api.plugin import Address
from .._protocol.eras import ClientHello
from .._protocol.errors import UpstreamError
from .._protocol.messages import Json
from .._support import log
from .._support.background import BackgroundTasks
from .._support.flow import BACKLOG_BYTES
from .._support.masking import Secrets
from .connector import Connector
from .session import Session, UpstreamRequest

CLOSING_SECONDS = 3
_TASK_BYTES = 2048  # Each notification waits in a task of its own.


class SessionManager:
    """Owns the open sessions, and the log level and subscriptions that a new one must be told of."""

    def __init__(self, connector: Connector, secrets: Secrets, renew: Callable[[], Awaitable[Address | None]]) -> None:
        """`renew` is asked before each session, and returns the address if its credentials have changed."""
        self._connector, self._secrets, self._renew = connector, secrets, renew
        self.hello = ClientHello()
        self.subscriptions: dict[str, Json] = {}
        self._log_level: Json | None = None
        self._opening: asyncio.Task[None] | None = None
        self._tasks = BackgroundTasks()
        self._closing: set[asyncio.Task[None]] = set()
        self._live: set[Session] = set()
        self._connection_log_level = logging.INFO
        self._in_order = asyncio.Lock()
        self._waiting_bytes = self._dropped = 0

    def start_opening(self, work: Coroutine[Any, Any, None]) -> None:
        """Run a step of a handshake, which `close` is to cancel."""
        self._opening = self._tasks.start(work)

    async def connect(self) -> Session:
        if self._closing:  # A server that is still saving its data may hold a lock or a port.
            await asyncio.wait(self._closing, timeout=CLOSING_SECONDS)
        if address := await self._renew():
            self._connector.use_credentials(address)
        session = await self._connector.connect(self.hello)
        self._live.add(session)
        return session

    def log_connection(self, session: Session) -> None:
        level, self._connection_log_level = self._connection_log_level, logging.DEBUG
        log.log(level, "Connected to %s: %s.", self._connector.label, self._secrets.excerpt(session.describe()))

    async def restore(self, session: Session) -> None:
        state = [("logging/setLevel", self._log_level)] if self._log_level else []
        for method, params in [*state, *(("resources/subscribe", one) for one in self.subscriptions.values())]:
            try:
                await session.request(UpstreamRequest(method, params))
            except UpstreamError as error:
                if error.unavailable:
                    error.in_session = session.transport.in_session
                    raise
                log.warning("The new session refused %s: %s", method, self._secrets.excerpt(error.message))

    async def notify(self, message: Json, find_session: Callable[[], Awaitable[Session | None]]) -> None:
        """Send a notification, in order, if there is a session when its turn comes."""
        if self._waiting_bytes >= BACKLOG_BYTES:
            self._dropped += 1
            return
        size = len(repr(message)) + _TASK_BYTES
        self._waiting_bytes += size
        try:
            async with self._in_order:
                if session := await find_session():
                    await session.notify(message)
        finally:
            self._waiting_bytes -= size
            if self._dropped:
                label = self._connector.label
                log.warning("%d of the host's notifications were dropped, as %s is too slow.", self._dropped, label)
                self._dropped = 0

    def remember(self, method: str, params: Any) -> None:
        """Take note of a request that succeeded."""
        if method == "logging/setLevel":
            self._log_level = params
        elif method == "resources/subscribe" and isinstance(params, dict):
            self.subscriptions[str(params.get("uri"))] = params
        elif method == "resources/unsubscribe" and isinstance(params, dict):
            self.subscriptions.pop(str(params.get("uri")), None)

    def retire(self, session: Session, *, notify_server: bool) -> None:
        self._tasks.start(self._retire(session, notify_server))

    async def _retire(self, session: Session, notify_server: bool) -> None:
        await session.drain()  # What is in flight may yet be answered.
        self._live.discard(session)
        closing = self._tasks.start(session.transport.close(notify_server=notify_server))
        if session.transport.name == "stdio":
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)

    async def close(self, seconds: float) -> None:
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
            await asyncio.sleep(0.01)  # The connector's own tasks now hand their transports over to be closed.
        for session in self._live:
            self._tasks.start(session.transport.close())
        await asyncio.gather(self._tasks.wait(seconds), self._connector.tasks.wait(seconds))
        self._tasks.cancel()
        await self._connector.close()
