"""The flags that serving and every command share."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from .._protocol.errors import SettingsError
from .._protocol.messages import Json

_SETTINGS = ("upstream_url", "upstream_command", "plugins", "log_level", "variables", "profile")
_NAME = re.compile(r"[^,\s]+")


class _AddConfig(argparse.Action):
    """Keeps every `--config`. Plugins' commands know `config` as a single file, so that holds only the last."""

    def __call__(self, parser: argparse.ArgumentParser, options: argparse.Namespace, file: Any, _: Any = None) -> None:
        options.earlier_configs = _config_files(options)
        options.config = file


class OptionParser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str, *, add_help: bool = True) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(name, description=description, formatter_class=layout, add_help=add_help, allow_abbrev=False)
        self.add_argument(
            "--config",
            metavar="FILE",
            action=_AddConfig,
            help="a settings file, or set MCP_BRIDGE_CONFIG; repeat to add",
        )
        self.add_argument("--variables", metavar="FILE", help="a file of variables, or set MCP_BRIDGE_VARIABLES")
        self.add_argument("--profile", metavar="NAME", help="one of [profiles], or set MCP_BRIDGE_PROFILE")
        self.add_argument("--plugins", metavar="A,B", type=_NAME.findall, help="exactly the plugins to run")
        self.add_argument("--log-level", metavar="LEVEL", help="debug, info, warning or error")

    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message}. See {self.prog} --help.")

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        words = list(arguments)
        own = words[: words.index("--")] if "--" in words else words
        options, others = self.parse_known_intermixed_args(own)
        if others:  # their values may be secrets that were meant for another bridge
            flags = [other.partition("=")[0] for other in others if other.startswith("--")]
            self.error(f"There is no flag {flags[0]}" if flags else "There are too many arguments")
        options.upstream_command = None if own is words else words[len(own) + 1 :]
        return options


def _config_files(options: argparse.Namespace) -> list[str]:
    last = getattr(options, "config", None)
    return [] if last is None else [*getattr(options, "earlier_configs", []), last]


def flags_of(options: argparse.Namespace) -> Json:
    flags = {key: value for key, value in vars(options).items() if key in _SETTINGS and value is not None}
    files = _config_files(options)
    return {**flags, "config": files} if files else flags
