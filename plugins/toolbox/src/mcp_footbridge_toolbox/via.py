"""`mcp-footbridge via` runs another command with the settings and the variables of the bridge's entry in a host's file.

After an import, the secrets are in that entry alone, so a command that is run from a shell would lack them.
"""

import argparse
import os
import pkgutil
import shlex
from collections.abc import Callable

from mcp_footbridge import SettingsError, did_you_mean
from mcp_footbridge.commands import Setup

from .hosts import HOSTS, CannotImport, HostFile, Server, bridge_arguments, bridge_entries, read_file
from .hosts.files import add_flags
from .importing.variables import env_file_values, filled_in
from .terminal import PlainParser, note

_WITHOUT_SETTINGS = ("demo", "import", "via")
"""The commands that take no settings, and so would refuse the entry's arguments."""


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = PlainParser(
        "via",
        "Run a command with the settings and the variables of the bridge's entry in a host's file.",
        example="via ~/.cursor/mcp.json check",
    )
    parser.add_argument("--name", help="the entry, if several start the bridge")
    add_flags(parser)
    parser.add_argument("file", metavar="FILE", help="the host's file")
    parser.add_argument("command", metavar="COMMAND", help="such as check, tools, call, login or pin")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="...", help="that command's own arguments")
    return parser.parse_args(arguments)


def _bridge_entry(file: HostFile, name: str | None) -> Server:
    entries = bridge_entries(file.entries)
    if not entries:
        raise SettingsError(f"No entry of {file.path} starts the bridge. See mcp-footbridge import.")
    if name in entries:
        return entries[name]
    if name is None and len(entries) == 1:
        return next(iter(entries.values()))
    raise SettingsError(f"Choose an entry of {file.path} with --name, before the file: {', '.join(entries)}.")


def _variables(file: HostFile, server: Server) -> dict[str, str]:
    """Return the entry's variables. One that only the host can fill in is left to the shell."""
    try:
        variables = env_file_values(file, server.env_file) if server.env_file else {}
    except CannotImport as reason:
        raise SettingsError(f'The entry "{server.name}" of {file.path} cannot be used: {reason}.') from None
    for name, written in server.env.items():
        value = filled_in(file, written)
        if value is not None:
            variables[name] = value
        elif name not in os.environ:
            note(f"{HOSTS[file.host].title} fills in {name}, which has no value here. Set it in this shell.")
    return variables


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    commands = {name: one for plugin in Setup.installed().values() for name, one in plugin.commands.items()}
    if options.command not in commands:
        raise SettingsError(f"There is no command {options.command}.{did_you_mean(options.command, commands)}")
    file = read_file(options.file, options.host, options.project)
    server = _bridge_entry(file, options.name)
    words = [filled_in(file, word) or word for word in bridge_arguments(server.command) or []]
    try:
        os.environ.update(_variables(file, server))
    except ValueError:
        raise SettingsError(f'The entry "{server.name}" has a variable that no process can have. Correct it.') from None
    command: Callable[[list[str]], int] = pkgutil.resolve_name(commands[options.command].target)
    if options.command in _WITHOUT_SETTINGS:
        return command(options.arguments)
    status = command([*options.arguments, *words])
    if status:  # A failed command often advises another one, which would lack the settings and the secrets.
        own_words = shlex.join(arguments[: -len(options.arguments) - 1])
        note(f"To run another command with these settings, use: mcp-footbridge via {own_words} COMMAND")
    return status
