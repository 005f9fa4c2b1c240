"""The commands with which a person inspects, tries and installs a bridge.

Each command is a module of this package. Serving imports only this file.
"""

from mcp_footbridge import Command, Plugin


class Toolbox(Plugin):
    """Adds commands such as check, tools and call. It has no hooks and no settings."""

    commands = {
        "add": Command("add a server for all hosts, and check it", f"{__name__}.editing.add:main"),
        "call": Command("call one tool through all plugins", f"{__name__}.call:main"),
        "check": Command("find what is wrong with the settings or the upstream", f"{__name__}.check:main"),
        "demo": Command("show the bridge at work, with no network and no settings", f"{__name__}.demo:main"),
        "disable": Command("turn a server or a tool off", f"{__name__}.editing.switch:disable"),
        "enable": Command("turn a server or a tool on", f"{__name__}.editing.switch:enable"),
        "host": Command("print the entry for a host, such as Claude Code, Codex or Cursor", f"{__name__}.host:main"),
        "import": Command("put the servers of a host's file behind one entry", f"{__name__}.importing.command:main"),
        "leave": Command("give each host its servers back", f"{__name__}.moving.leave:main"),
        "lint": Command("judge the catalogue that the model would see", f"{__name__}.lint:main"),
        "logs": Command("show the recent log of the bridges, or of one server", f"{__name__}.history.logs:main"),
        "remove": Command("remove a server, with its secrets and its sign-in", f"{__name__}.editing.remove:main"),
        "schema": Command("print a JSON Schema of the settings file", f"{__name__}.schema:main"),
        "secret": Command("store a token or a password, with: secret set NAME", f"{__name__}.editing.secret:main"),
        "setup": Command("put the servers of all your hosts behind the bridge", f"{__name__}.moving.setup:main"),
        "status": Command("show each server's last use and last failure", f"{__name__}.history.status:main"),
        "tools": Command("list the tools that the model will see, and their cost", f"{__name__}.tools:main"),
        "ttl": Command("measure how long the upstream keeps an idle session", f"{__name__}.ttl:main"),
        "via": Command("run a command with the settings and secrets of a host's entry", f"{__name__}.via:main"),
    }
