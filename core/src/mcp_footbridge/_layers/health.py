"""Takes news to the `on_health` hooks, without ever holding up a request."""

import asyncio
import logging
from collections import deque
from pathlib import Path
from typing import Any

from .._api.health import Health, HealthKind
from .._protocol.errors import BridgeError
from .._support import log
from .._support.masking import Secrets
from .hooks import Hook

MAX_WAITING = 1000
MAX_TEXT = 2000


class HealthNews:
    """Owns the news that the hooks have yet to hear. If too much is waiting, the oldest is dropped."""

    def __init__(self, secrets: Secrets, profile: str | None, settings_file: Path | None) -> None:
        self._secrets, self._profile, self._settings_file = secrets, profile, settings_file
        self._hooks: list[Hook] | None = None
        self._waiting: deque[Health] = deque(maxlen=MAX_WAITING)
        self._delivery: asyncio.Task[None] | None = None
        self.has_seen_calls = False
        """Whether the host has sent any arguments, which a warning could quote from then on."""

    def start(self, hooks: list[Hook]) -> None:
        self._hooks = hooks
        self._deliver_soon()

    def tell(self, kind: HealthKind, upstream: str | None, text: str = "", **details: Any) -> None:
        if self._hooks == []:
            return
        text = text and self._secrets.reports.text(text)[:MAX_TEXT]
        origin: dict[str, Any] = {"profile": self._profile, "settings_file": self._settings_file}
        self._waiting.append(Health(kind=kind, upstream=upstream, text=text, **origin, **details))
        self._deliver_soon()

    async def flush(self, seconds: float) -> None:
        if self._delivery:
            await asyncio.wait([self._delivery], timeout=seconds)

    def _deliver_soon(self) -> None:
        if self._hooks and (self._delivery is None or self._delivery.done()):
            self._delivery = asyncio.create_task(self._deliver(self._hooks))

    async def _deliver(self, hooks: list[Hook]) -> None:
        while self._waiting:
            health = self._waiting.popleft()
            for hook in hooks:
                try:
                    await hook(health=health)
                except BridgeError as error:
                    log.info("%s", error)  # A warning would be news again.


class WarningRelay(logging.Handler):
    """Passes the log's warnings on as news. It may be called from any thread."""

    def __init__(self, news: HealthNews) -> None:
        super().__init__(logging.WARNING)
        self._news, self._loop = news, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        if self._news.has_seen_calls:
            author = record.name.partition(".")[2] or "the bridge"
            text = f"A warning of {author} is only in the host's log, as it may quote a call."
        else:
            text = record.getMessage()
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._news.tell, "warning", None, text)
