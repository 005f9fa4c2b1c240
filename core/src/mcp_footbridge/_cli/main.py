"""The command line: serve, or run a plugin's command."""

import errno
import gc
import io
import os
import re
import sys

from .._api.plugin import Command
from .._api.suggestions import did_you_mean
from .._config.loader import load_config
from .._config.registry import Registry
from .._host.stdio import Pipes
from .._protocol.errors import SettingsError
from .._support.masking import Secrets
from .._version import VERSION
from .log import start_logging
from .options import OptionParser, flags_of
from .serve import serve

if sys.platform == "win32":
    from asyncio import run as run_loop
else:
    from uvloop import run as run_loop

_WORD = re.compile(r"[a-z][a-z-]{0,19}")


def _parser() -> OptionParser:
    description = (
        "Serve one MCP host over stdio, and relay to the server at URL or to the one that COMMAND starts.\n"
        "Settings come from MCP_BRIDGE_* variables or from TOML files. No flag takes a secret."
    )
    parser = OptionParser("mcp-footbridge", description, add_help=False)
    parser.usage = "%(prog)s [options] [URL | -- COMMAND...]"
    parser.add_argument("upstream_url", metavar="URL", nargs="?", help="the server, or set MCP_BRIDGE_UPSTREAM_URL")
    parser.add_argument("--version", action="store_true", help="show the version")
    parser.add_argument("-h", "--help", action="store_true", help="show this help")
    return parser


def _use_utf8() -> None:
    """Read and write pipes and files as UTF-8, whatever the system's code page. A terminal keeps its own encoding."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8-sig" if stream is sys.stdin else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")  # A server may send any character.


def _is_closed_pipe(error: OSError) -> bool:
    """Tell whether the reader of the output has seen enough, as with `| head`. Windows reports that as EINVAL."""
    return error.errno == errno.EPIPE or (os.name == "nt" and error.errno == errno.EINVAL and error.filename is None)


def _run_command(commands: dict[str, Command], pipes: Pipes, name: str, arguments: list[str]) -> int:
    if name not in commands:
        install = " Commands come with the plugin toolbox, which is not installed."
        offer = did_you_mean(name, commands, or_list=True) or install
        raise SettingsError(f"{name} is neither a URL nor a command.{offer}")
    import pkgutil  # Serving does without it.

    pipes.give_back()
    gc.enable()
    _use_utf8()
    try:
        status = int(pkgutil.resolve_name(commands[name].target)(arguments))
        sys.stdout.flush()
    except OSError as error:
        if not _is_closed_pipe(error):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Otherwise the flush at exit fails again.
        return 141
    return status


def run(pipes: Pipes, arguments: list[str]) -> int:
    secrets = Secrets()
    try:
        registry = Registry()
        if arguments and _WORD.fullmatch(arguments[0]):
            return _run_command(registry.commands(), pipes, arguments[0], arguments[1:])
        parser = _parser()
        options = parser.parse(arguments)
        if options.help or options.version:
            rows = [f"  {name:<10}{command.summary}" for name, command in sorted(registry.commands().items())]
            parser.epilog = "\n".join(["commands:", *rows]) if rows else None
            pipes.give_back()
            print(parser.format_help().rstrip() if options.help else f"mcp-footbridge {VERSION}")
            return 0
        config = load_config(registry, flags_of(options))
        start_logging(secrets, config.core.log_level)
        sys.stdout = sys.stderr
        run_loop(serve(config, secrets, pipes))
    except SettingsError as error:
        print(f"mcp-footbridge: {secrets.reports.text(str(error))}", file=sys.stderr)
        return 2
