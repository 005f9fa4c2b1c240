"""Stores each upstream's greeting and lists, so that the host has every tool at once."""

import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path

from mcp_footbridge import Address, Field, Json, Layer, Plugin, Settings, Snapshot, hook

from .store import Store

STORED_WAIT, FIRST_WAIT = 0.25, 20.0
"""The host waits this many seconds for an upstream that the store can stand in for, and for one that it cannot."""
LAZY_SECONDS = 24 * 60 * 60


class CacheSettings(Settings):
    """The settings of [cache], which each upstream's own table can override."""

    trusts_defaults = True

    enabled: bool = True
    """Whether to store the lists, and to serve them while an upstream is slow or down."""
    lazy: bool = False
    """Do not start a local server until its first call, or until its stored list is a day old."""
    idle: float = Field(600, gt=0)
    """Seconds after which an unused lazy server is stopped, unless it may hold state."""
    folder: Path | None = None
    """Where the lists are stored. By default, in the user's cache folder."""


class Cache(Plugin):
    """Owns one upstream's entry in the store. It sees the upstream's own words, so no policy is ever stored."""

    stage = "describe"
    always = True
    inherits_settings = True
    settings: CacheSettings

    def __init__(self, settings: CacheSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._store = Store(settings.folder, log)
        if not settings.enabled:
            self.unhook("on_recall", "on_remember")

    @hook
    def on_address(self, address: Address) -> None:
        self._speaks_mcp = address.speaks_mcp

    @hook
    def on_recall(self, identity: str, address: Address) -> Snapshot | None:
        self._store.use_program(address)
        if self.layer.attended:  # A person wants to know what the upstream says now.
            return None
        entry = self._store.read(identity)
        is_lazy = self.settings.lazy and self.layer.is_local()
        stop_after = self.settings.idle if is_lazy else math.inf
        if not entry.is_complete or set(entry.without_schema) - set(self._without_schema(entry.results)):
            return Snapshot(wait=FIRST_WAIT, stop_after=stop_after)
        age = time.time() - entry.listed_at
        start_after = LAZY_SECONDS - age if is_lazy and 0 <= age < LAZY_SECONDS else 0
        return Snapshot(results=entry.results, wait=STORED_WAIT, start_after=start_after, stop_after=stop_after)

    @hook
    def on_remember(self, identity: str, method: str, result: Json, address: Address) -> None:
        self._store.use_program(address)
        # Answers keep a secret that is too short to mask. Masking it here would change what the host is served.
        clean = result if self.layer.mask(result) == result else None
        self._store.update(identity, method, clean, self._without_schema({method: result}))

    def _without_schema(self, results: Mapping[str, Json]) -> list[str]:
        """Name the tools that a plugin in a server's place lists without a schema, as today's settings hide them."""
        tools = [] if self._speaks_mcp else results.get("tools/list", {}).get("tools", [])
        return [tool["name"] for tool in tools if not self.layer.needs_schema(tool)]
