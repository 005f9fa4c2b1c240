"""Commands for people. It has no hooks, and nothing of it is imported for serving but this file."""

from mcp_footbridge import Command, Plugin


class Toolbox(Plugin):
    commands = {
        "call": Command("call one tool through all plugins", f"{__name__}.call:main"),
        "check": Command("find what is wrong with the settings or the upstream", f"{__name__}.check:main"),
        "demo": Command("show the bridge at work, with no network and no settings", f"{__name__}.demo:main"),
        "host": Command("print the entry for Claude Code, Cursor, VS Code, Codex or DSH", f"{__name__}.host:main"),
        "lint": Command("judge the catalogue that the model would see", f"{__name__}.lint:main"),
        "schema": Command("print a JSON Schema of the settings file", f"{__name__}.schema:main"),
        "tools": Command("list the tools that the model will see, and their cost", f"{__name__}.tools:main"),
        "ttl": Command("measure how long the upstream keeps an idle session", f"{__name__}.ttl:main"),
    }
