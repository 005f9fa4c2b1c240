"""Commands for people. It has no hooks, and nothing of it is imported for serving but this file."""

from mcp_footbridge import Command, Plugin


class Toolbox(Plugin):
    commands = {
        "demo": Command("show the bridge at work, with no network and no settings", f"{__name__}.demo:main"),
        "lint": Command("judge the catalogue that the model would see", f"{__name__}.lint:main"),
    }
