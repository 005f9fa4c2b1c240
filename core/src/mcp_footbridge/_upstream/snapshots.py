"""Calls the hooks by which a plugin stores what an upstream says of itself, and gives it back at the next start.

The identity includes the headers that plugins add. If a plugin fails to give them within 0.5 s, the upstream counts as
not stored. If a header changes while the bridge runs, nothing more is stored, unless its plugin has `on_identity`.
"""

import asyncio
import hashlib
import os
from collections.abc import Mapping

from .._api.plugin import Address, Snapshot
from .._layers.hooks import Hook
from .._protocol.eras import MODERN
from .._protocol.errors import BridgeError
from .._protocol.messages import Json, dumps
from .._support import log
from .._support.background import BackgroundTasks

HOOK_SECONDS = 0.5
"""The host waits this long for the hooks that work out the identity, and for each `on_recall`."""


class Snapshots:
    """Owns one upstream's `on_recall` and `on_remember` hooks, and the snapshot that the first of them gave."""

    def __init__(self, address: Address, hooks: Mapping[str, list[Hook]], tasks: BackgroundTasks) -> None:
        self._address, self._hooks, self._tasks = address, hooks, tasks
        self.wanted = bool(hooks["on_remember"])
        self.snapshot: Snapshot | None = None
        self._live: dict[str, Json] = {}
        self._identifying: asyncio.Task[str | None] | None = None
        self._first_headers: dict[str, str] | None = None
        self._last_warning = ""

    @property
    def stored(self) -> Mapping[str, Json]:
        return self.snapshot.results if self.snapshot else {}

    @property
    def latest(self) -> Mapping[str, Json]:
        """The stored results, with those that the upstream has given since in their place."""
        return {**self.stored, **self._live}

    @property
    def is_modern(self) -> bool:
        """Whether the stored results are in the modern era's form."""
        return self.stored.get("initialize", {}).get("protocolVersion") == MODERN

    async def recall(self) -> Snapshot | None:
        if self.snapshot or not self._hooks["on_recall"]:
            return self.snapshot
        # Nothing is stored under a random identity, and the plugin still says how long the host is to wait.
        identity = await self._identity() or os.urandom(16).hex()
        for hook in self._hooks["on_recall"]:
            try:
                self.snapshot = self.snapshot or await asyncio.wait_for(
                    hook(identity=identity, address=self._address), HOOK_SECONDS
                )
            except TimeoutError:
                self._warn(f"The plugin {hook.plugin} took more than {HOOK_SECONDS} s in on_recall.")
            except BridgeError as error:
                self._warn(error.message)
        return self.snapshot

    async def remember(self, method: str, result: Json) -> None:
        if self.snapshot:
            self._live[method] = result
        identity = await self._identity() if self.wanted else None
        if identity is None:
            return
        try:
            for hook in self._hooks["on_remember"]:
                await hook(identity=identity, method=method, result=result, address=self._address)
        except BridgeError as error:  # The live result is good all the same.
            log.warning("%s", error)

    def _warn(self, cause: str) -> None:
        if cause != self._last_warning:
            self._last_warning = cause
            log.warning("An upstream's lists cannot be stored or recalled. %s", cause)

    async def _identity(self) -> str | None:
        """Return the identity, or None if the hooks do not give a lasting one in time."""
        if self._identifying is None or self._identifying.done():
            self._identifying = self._tasks.start(self._digest())
        identifying = self._identifying
        await asyncio.wait([identifying], timeout=HOOK_SECONDS)  # It is not cancelled, as it may be renewing a token.
        try:
            if identifying.done():
                return identifying.result()
            self._warn(f"A plugin took more than {HOOK_SECONDS} s in on_headers or on_identity.")
        except BridgeError as error:
            self._warn(error.message)
        return None

    async def _digest(self) -> str | None:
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
        if self._first_headers is None:
            self._first_headers = headers
        if headers != self._first_headers:  # The header cannot just be ignored, since it may name another account.
            log.debug("A list is not stored: the headers have changed, and their plugin has no on_identity.")
            return None
        return hashlib.sha256(dumps([*parts, named, headers]).encode()).hexdigest()[:32]
