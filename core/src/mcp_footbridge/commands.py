"""What a plugin's command imports: the same settings as serving takes, and a bridge to talk to in this process."""

import argparse
import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ._api.names import Naming
from ._api.outline import Outline, merged
from ._api.plugin import UPSTREAM_STAGES, Plugin
from ._api.settings import Settings
from ._api.suggestions import did_you_mean
from ._api.variables import use_variables
from ._bridge.bridge import Bridge
from ._cli.client import Client, Connection, arguments_from
from ._cli.log import flush_log, start_logging
from ._cli.options import OptionParser, flags_of
from ._cli.terminal import is_terminal, printable
from ._config.loader import CoreSettings, load_config, with_default_files
from ._config.order import order_of
from ._config.registry import Registry, settings_of
from ._config.upstreams import PluginConfig, ServerSettings
from ._protocol.errors import BridgeError, SettingsError
from ._support import log
from ._support.masking import Secrets

__all__ = [
    "Client",
    "Connection",
    "Parser",
    "Setup",
    "arguments_from",
    "is_terminal",
    "order_of",
    "print_table",
    "printable",
]

_T = TypeVar("_T")


class Parser(OptionParser):
    """An argument parser that knows `--url`, `-- COMMAND…` and the flags of serving, such as `--config`."""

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
    """The settings, read and checked. With none given, they are the user's default files. Raises `SettingsError`."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._registry, self._secrets = Registry(), Secrets()
        self._config = load_config(self._registry, with_default_files(flags_of(options)))
        self.settings: Mapping[str, Settings] = {
            "": self._config.core,
            **{upstream.table(): upstream.settings for upstream in self._config.upstreams if upstream.settings},
            **{table: plugin.settings for table, plugin in self._config.tables().items()},
        }
        """The core's table is under "". Then come each further server's, and each plugin's, outermost first."""
        self.upstreams = [upstream.name for upstream in self._config.upstreams]
        """These are their names. The main upstream's is "", and comes first."""
        self.naming = Naming({upstream.name: upstream.renames() for upstream in self._config.upstreams})
        """It leads from a server's own name for a tool to the name that policies use, and back."""
        self.disabled = {name: self._config.why_disabled(name) for name in self._config.disabled}
        """For each upstream that the settings disable, a message that says where."""
        self.files = list(self._config.files)
        """The settings files that the user named, in their order, and without those that they include."""
        self.variables = self._config.variables
        """What the settings' references stand for, and the `file` that has some of them."""
        self.profile = self._config.profile
        """The name of the chosen profile. All else here is then about that profile's upstreams alone."""
        self.profiles = dict(self._config.profiles)
        """The names of each profile's upstreams. If a profile is chosen, it is the only one."""
        self._unlogged = list(self._config.warnings)
        level = self._config.core.log_level if self._config.core.source("log_level").kind != "default" else "warning"
        start_logging(self._secrets, level)

    @staticmethod
    def installed() -> dict[str, type[Plugin]]:
        return dict(Registry())

    @staticmethod
    def declared() -> dict[str, type[Settings]]:
        """Return the settings' classes: the core's under "", a server's under "upstreams", and each plugin's."""
        plugins = {name: settings_of(cls) for name, cls in Registry().items()}
        return {"": CoreSettings, "upstreams": ServerSettings, **plugins}

    def outline(self, upstream: str | None = None) -> Outline:
        """Return what the settings declare, of one upstream's own plugins or else of those that see all."""
        plugins = self._config.plugins
        if upstream is not None:
            plugins = self._config.upstreams[self.upstreams.index(upstream)].plugins
        return merged(plugin.settings.shared_outline() for plugin in plugins)

    def add_secret(self, value: str) -> None:
        """Mask `value` in `mask` and on stderr."""
        self._secrets.keep_from_reports(value)

    def mask(self, value: _T) -> _T:
        """Mask the secrets in a value. Those of the plugins are known once a bridge has been opened."""
        return self._secrets.reports.value(value)

    @contextlib.asynccontextmanager
    async def open(
        self,
        more: Mapping[str, type[Plugin]] | None = None,
        *,
        upstream: str | None = None,
        keep: Callable[[type[Plugin]], bool] = lambda cls: True,
    ) -> AsyncIterator[Client]:
        """Start a bridge, with `more` plugins beside the user's. It connects when it is first asked for anything.

        With the name of an `upstream`, it has that one alone, under its plain names and with only its own plugins,
        beside those that watch its health and judge nothing. `keep` chooses which of the user's plugins run.
        """
        config = self._config
        config.refuse_all_disabled()
        use_variables(config.variables)  # The command may have read other settings since.
        while self._unlogged:
            log.warning("%s", self._unlogged.pop(0))
        if upstream in self.disabled:
            raise SettingsError(self.disabled[upstream])
        if upstream is not None:
            if upstream not in self.upstreams:
                missing = f"upstream {upstream}" if upstream else "main upstream"
                offer = did_you_mean(upstream, filter(None, self.upstreams), or_list=True)
                raise SettingsError(f"There is no {missing}.{offer}")
            chosen = config.upstreams[self.upstreams.index(upstream)]
            watchers = [one for one in config.plugins if one.cls.judges == "nothing" and hasattr(one.cls, "on_health")]
            config = config._replace(plugins=watchers, upstreams=[chosen._replace(name="", configured_name=upstream)])
        added = [PluginConfig(name, cls, settings_of(cls)()) for name, cls in (more or {}).items()]
        below = [plugin for plugin in added if plugin.cls.stage in UPSTREAM_STAGES]
        above = [plugin for plugin in added if plugin not in below]

        def kept(plugins: list[PluginConfig]) -> list[PluginConfig]:
            return [plugin for plugin in plugins if keep(plugin.cls)]

        upstreams = [each._replace(plugins=[*kept(each.plugins), *below]) for each in config.upstreams]
        bridge = Bridge(config._replace(plugins=[*kept(config.plugins), *above], upstreams=upstreams), self._secrets)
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
        """Do as `run` does, for work that opens its own bridges."""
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
    """Print columns, with numbers aligned to the right."""
    rows = list(rows)
    numeric = [bool(rows) and isinstance(rows[0][column], int | float) for column in range(len(head))]
    lines = [head, *([_cell_text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(cell.rjust(width) if right else cell.ljust(width) for cell, width, right in cells).rstrip())


def _cell_text(cell: Any) -> str:
    return f"{cell:,}" if isinstance(cell, int | float) else printable(" ".join(cell.split()))
