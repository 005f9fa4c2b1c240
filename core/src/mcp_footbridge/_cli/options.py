"""The flags that serving and every command share."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from .._protocol.errors import SettingsError
from .._protocol.messages import Json

_SETTINGS = ("upstream_url", "upstream_command", "config", "plugins", "log_level")
_NAME = re.compile(r"[^,\s]+")


class OptionParser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str, *, add_help: bool = True) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(name, description=description, formatter_class=layout, add_help=add_help, allow_abbrev=False)
        self.add_argument("--config", metavar="FILE", help="the settings file, or set MCP_BRIDGE_CONFIG")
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


def flags_of(options: argparse.Namespace) -> Json:
    return {key: value for key, value in vars(options).items() if key in _SETTINGS and value is not None}
