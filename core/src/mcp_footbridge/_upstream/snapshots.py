"""Calls the hooks by which a plugin stores what an upstream says of itself, and gives it back at the next start."""

import hashlib
import os
import time
from collections.abc import Mapping

from .._api.plugin import Address, Snapshot
from .._layers.hooks import Hook
from .._protocol.eras import MODERN
from .._protocol.errors import BridgeError
from .._protocol.messages import Json, dumps
from .._support import log


class Snapshots:
    """Owns one upstream's `on_recall` and `on_remember` hooks, and the snapshot that the first of them gave."""

    def __init__(self, address: Address, hooks: Mapping[str, list[Hook]]) -> None:
        self._address, self._hooks = address, hooks
        self.wanted = bool(hooks["on_remember"])
        self.snapshot: Snapshot | None = None
        self._recalled_at = 0.0

    @property
    def stored(self) -> Mapping[str, Json]:
        return self.snapshot.results if self.snapshot else {}

    @property
    def is_modern(self) -> bool:
        """Whether the stored results are in the modern era's form."""
        return self.stored.get("initialize", {}).get("protocolVersion") == MODERN

    async def recall(self) -> Snapshot | None:
        for hook in self._hooks["on_recall"]:
            if self.snapshot is None:
                self._recalled_at = time.monotonic()
                self.snapshot = await hook(identity=await self._identity())
        return self.snapshot

    def seconds_left(self, least: float) -> float | None:
        """Return what is left of the snapshot's `wait`. A request that comes late still gets up to `least` seconds."""
        if self.snapshot is None:
            return None
        return max(self._recalled_at + self.snapshot.wait - time.monotonic(), min(self.snapshot.wait, least))

    async def remember(self, method: str, result: Json) -> None:
        try:
            for hook in self._hooks["on_remember"]:
                await hook(identity=await self._identity(), method=method, result=result)
        except BridgeError as error:  # The live result is good all the same.
            log.warning("%s", error)

    async def _identity(self) -> str:
        """Return a digest of the address and the credentials, which tells nothing of either."""
        address = self._address
        parts: list[object] = [address.url, address.command, dict(address.env)]
        if address.command:
            parts += [address.cwd or os.getcwd(), os.path.abspath(address.source.folder)]
        named = {hook.plugin: await hook() for hook in self._hooks["on_identity"]}
        headers: dict[str, str] = {}
        for hook in reversed(self._hooks["on_headers"]):
            if address.url and hook.plugin not in named:
                headers.update(await hook(headers=headers) or {})
        return hashlib.sha256(dumps([*parts, named, headers]).encode()).hexdigest()[:32]
