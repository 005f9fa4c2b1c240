"""What the layers and the upstreams of one bridge share."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Protocol

from ._call import Event, Origin
from ._hooks import Hook
from ._json import Json, build
from ._secrets import Secrets
from ._tasks import Tasks


class Peer(Protocol):
    """The host, as the inner parts reach it."""

    def notify(self, message: Json, origin: Origin | None = None) -> None: ...

    async def ask(self, method: str, params: Any, origin: Origin | None = None) -> Json: ...


class Hub:
    host: Peer

    def __init__(self, secrets: Secrets, running: Collection[str]) -> None:
        self.secrets, self.running = secrets, running
        self.tasks = Tasks()
        self.listeners: list[Hook] = []
        self.stopping = False
        self.attended = False

    async def emit(self, event: Event) -> None:
        for listener in self.listeners:
            await listener(event=event)

    def announce(self, *lists: str) -> None:
        for name in lists:
            self.host.notify(build(f"notifications/{name}/list_changed"))
