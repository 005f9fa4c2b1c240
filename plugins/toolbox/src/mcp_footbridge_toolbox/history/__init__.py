"""The plugin `history`, which keeps what the commands `status` and `logs` show. An empty table `[history]` turns it on.

It stores only what `on_health` tells it, which is masked and quotes no call's arguments or answer.
"""

import logging
from dataclasses import replace
from pathlib import Path

from mcp_footbridge import Health, Layer, Plugin, Settings, hook, run_in_thread

from .writer import Writer


class HistorySettings(Settings):
    """The settings of [history]."""

    trusts_defaults = True

    folder: Path | None = None
    """Where the history is stored. By default, in the user's state folder."""


class History(Plugin):
    """Hands each piece of news to a thread that stores it, so that no request waits for the disk."""

    stage = "present"
    judges = "nothing"
    settings: HistorySettings

    def __init__(self, settings: HistorySettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._writer = Writer(settings.folder, log)

    @hook
    def on_health(self, health: Health) -> None:
        # A command may use a host's profile, but that host has not run.
        self._writer.add(replace(health, profile=None) if self.layer.attended else health)

    @hook
    async def on_stop(self) -> None:
        await run_in_thread(self._writer.close)
