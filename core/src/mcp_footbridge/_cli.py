"""The command line: serve, or run a plugin's command."""

from __future__ import annotations

import argparse
import gc
import pkgutil
import re
import sys
from typing import NoReturn

from ._config import load_config
from ._errors import SettingsError
from ._host.stdio import Pipes
from ._log import start_logging
from ._plugin import Command
from ._registry import Registry
from ._secrets import Secrets
from ._serve import serve
from ._settings import nearest
from ._version import VERSION

if sys.platform == "win32":
    from asyncio import run as run_loop
else:
    from uvloop import run as run_loop

_WORD = re.compile(r"[a-z][a-z-]{0,19}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message}. See mcp-footbridge --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="mcp-footbridge",
        usage="%(prog)s [options] [URL | -- COMMAND...]",
        description="Serve one MCP host over stdio, and relay to the server at URL or to the one that COMMAND starts.\n"
        "Settings come from MCP_BRIDGE_* variables or from a TOML file. No flag takes a secret.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("upstream_url", metavar="URL", nargs="?", help="the server, or set MCP_BRIDGE_UPSTREAM_URL")
    parser.add_argument("--config", metavar="FILE", help="the settings file, or set MCP_BRIDGE_CONFIG")
    parser.add_argument(
        "--plugins", metavar="A,B", type=lambda text: text.replace(",", " ").split(), help="exactly the plugins to run"
    )
    parser.add_argument("--log-level", metavar="LEVEL", help="debug, info, warning or error")
    parser.add_argument("--version", action="store_true", help="show the version")
    parser.add_argument("-h", "--help", action="store_true", help="show this help")
    return parser


def _commands(registry: Registry) -> dict[str, Command]:
    return {name: command for kind in registry.values() for name, command in kind.commands.items()}


def _run_command(registry: Registry, pipes: Pipes, name: str, arguments: list[str]) -> int:
    commands = _commands(registry)
    if name not in commands:
        offer = nearest(name, commands) or " Commands come with the plugin toolbox, which is not installed."
        raise SettingsError(f"{name} is neither a URL nor a command.{offer}")
    pipes.give_back()
    gc.enable()
    return int(pkgutil.resolve_name(commands[name].target)(arguments))


def run(pipes: Pipes, arguments: list[str]) -> int:
    secrets = Secrets()
    try:
        registry = Registry()
        if arguments and _WORD.fullmatch(arguments[0]):
            return _run_command(registry, pipes, arguments[0], arguments[1:])
        parser = _parser()
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        options, others = parser.parse_known_args(own)
        if own is not arguments:
            options.upstream_command = arguments[len(own) + 1 :]
        if others:  # their values may be secrets that were meant for another bridge
            flags = [other.partition("=")[0] for other in others if other.startswith("--")]
            parser.error(f"There is no flag {flags[0]}" if flags else "There are too many arguments")
        flags_given = vars(options)
        if flags_given.keys() & {"help", "version"}:
            rows = [f"  {name:<10}{command.summary}" for name, command in sorted(_commands(registry).items())]
            parser.epilog = "\n".join(["commands:", *rows]) if rows else None
            pipes.give_back()
            print(parser.format_help().rstrip() if "help" in flags_given else f"mcp-footbridge {VERSION}")
            return 0
        config = load_config(registry, flags_given)
        start_logging(secrets, config.core.log_level)
        run_loop(serve(config, secrets, pipes))
    except SettingsError as error:
        print(f"mcp-footbridge: {secrets.reports.text(str(error))}", file=sys.stderr)
        return 2
