"""For a plugin's commands: the same settings as serving takes, and a bridge to talk to in this process.

def main(arguments: list[str]) -> int:
    setup = Setup(Parser("count", "Count the tools.", example="count --config bridge.toml").parse(arguments))
    return setup.run(count)

async def count(client: Client) -> int:
    print(len(await client.tools()))
    return 0
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ._bridge import Bridge
from ._client import Client, Connection, Lookout, arguments_from, printable
from ._config import CoreSettings, load_config
from ._errors import BridgeError, SettingsError
from ._log import flush_log, start_logging
from ._options import OptionParser, flags_of
from ._places import Chosen, ServerSettings
from ._plugin import UPSTREAM_STAGES, Plugin
from ._registry import Registry, settings_of
from ._secrets import Secrets
from ._settings import Settings, nearest

__all__ = ["Client", "Connection", "Parser", "Setup", "arguments_from", "print_table", "printable"]

_T = TypeVar("_T")


class Parser(OptionParser):
    """An argument parser that knows `--url`, `--config`, `--plugins`, `--log-level` and `-- COMMAND…`."""

    def __init__(self, name: str, description: str, *, example: str) -> None:
        super().__init__(f"mcp-footbridge {name}", description)
        self.epilog = f"A local server goes last, as -- COMMAND...\n\nexample:\n  mcp-footbridge {example}"
        self.add_argument("--url", dest="upstream_url", metavar="URL", help="the server; a bare URL will do too")

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        words = list(arguments)
        own = words[: words.index("--")] if "--" in words else words
        for index, word in enumerate(own):
            if word.lower().startswith(("http://", "https://")) and own[index - 1 : index] != ["--url"]:
                words[index] = f"--url={word}"
        return super().parse(words)


class Setup:
    """The settings, read and checked. Raises `SettingsError`."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._registry, self._secrets = Registry(), Secrets()
        self._config = load_config(self._registry, flags_of(options))
        self.settings: Mapping[str, Settings] = {
            "": self._config.core,
            **{place.table(): place.settings for place in self._config.places if place.settings},
            **{table: one.settings for table, one in self._config.tables().items()},
        }
        """By table: the core's under "", each further server's, then each running plugin's, outermost first."""
        self.upstreams = [place.name for place in self._config.places]
        """Their names. The main upstream's is "", and comes first."""
        level = self._config.core.log_level if self._config.core.source("log_level").kind != "default" else "warning"
        start_logging(self._secrets, level)

    @staticmethod
    def installed() -> dict[str, type[Plugin]]:
        return dict(Registry())

    @staticmethod
    def declared() -> dict[str, type[Settings]]:
        """The classes of the settings: the core's under "", a further server's under "upstreams", and each plugin's."""
        plugins = {name: settings_of(kind) for name, kind in Registry().items()}
        return {"": CoreSettings, "upstreams": ServerSettings, **plugins}

    def add_secret(self, value: str) -> None:
        """Mask `value` in `mask` and on stderr."""
        self._secrets.keep_from_reports(value)

    def mask(self, value: _T) -> _T:
        """Secrets are known once a bridge has been opened."""
        return self._secrets.reports.value(value)

    @contextlib.asynccontextmanager
    async def open(
        self, more: Mapping[str, type[Plugin]] | None = None, *, upstream: str | None = None
    ) -> AsyncIterator[Client]:
        """Start a bridge, with `more` plugins beside the user's. It connects when it is first asked for anything.

        An upstream that is down then is not waited for.
        With the name of an `upstream`, it has that one alone, under its plain names and with only its own plugins.
        """
        config = self._config
        if upstream is not None:
            if not (found := [replace(place, name="") for place in config.places if place.name == upstream]):
                names = [name for name in self.upstreams if name]
                raise SettingsError(
                    f"There is no {f'upstream {upstream}' if upstream else 'main upstream'}.{nearest(upstream, names)}"
                )
            config = replace(config, plugins=[], places=found)
        added = [Chosen(name, kind, settings_of(kind)()) for name, kind in {**(more or {}), "~": Lookout}.items()]
        below = [one for one in added if one.kind.stage in UPSTREAM_STAGES]
        places = [replace(place, plugins=[*place.plugins, *below]) for place in config.places]
        above = [*config.plugins, *(one for one in added if one not in below)]
        bridge = Bridge(replace(config, plugins=above, places=places), self._secrets)
        bridge.hub.running = [one.name for one in self._config.plugins]  # as the user has it, whatever is opened
        client = Client(bridge)
        await bridge.start()
        try:
            yield client
        finally:
            await bridge.stop(2)

    def run(self, work: Callable[[Client], Awaitable[int]]) -> int:
        """Open a bridge for `work`, and return its exit status. An error is printed, and gives status 1."""

        async def opened() -> int:
            async with self.open() as client:
                return await work(client)

        return self.run_alone(opened)

    def run_alone(self, work: Callable[[], Any]) -> int:
        """As `run`, for work that opens its own bridges."""
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        try:
            return int(asyncio.run(work()))
        except SettingsError as error:
            raise SettingsError(printable(self.mask(str(error)))) from None
        except BridgeError as error:
            print(f"mcp-footbridge: {printable(self.mask(str(error)))}", file=sys.stderr)
            return 1
        finally:
            flush_log()


def print_table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Columns, with numbers to the right."""
    rows = list(rows)
    numeric = [bool(rows) and isinstance(rows[0][column], int | float) for column in range(len(head))]
    lines = [
        head,
        *(
            [f"{cell:,}" if isinstance(cell, int | float) else printable(" ".join(cell.split())) for cell in row]
            for row in rows
        ),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(cell.rjust(width) if right else cell.ljust(width) for cell, width, right in cells).rstrip())
