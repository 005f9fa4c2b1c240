"""Smooths over what hosts and servers do that the other side cannot take.

A host or a model's API rejects a whole list over one bad tool. `tools` mends a tool's definition, `schemas` the
keywords of its schemas, and `unions` a union at the top of one.
"""

import asyncio
import contextlib
import logging

from mcp_footbridge import BridgeError, Call, Json, Layer, Plugin, Settings, hook, subschemas

from .tools import MendedTool, Unmendable

HOST_ARGUMENT = "wait_for_previous"
"""Gemini CLI adds this to every tool for its own scheduling, and then passes it on."""
LOOKUP_SECONDS = 3
"""Before the first list, a call that may need its tool's definition waits this long for it."""


class CompatSettings(Settings):
    """The keys of `[compat]`."""

    trusts_defaults = True

    enabled: bool = True
    """Whether bad tools are mended or left out, and the arguments that a host adds are dropped."""


class Compat(Plugin):
    """The plugin. It lists tools under their shown names, which the core's table of names leads back from."""

    stage = "present"
    judges = "nothing"
    always = True
    controls_access = False
    settings: CompatSettings

    def __init__(self, settings: CompatSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._declaring: set[str] | None = None
        """The tools of the latest list that have an argument of their own named like the host's."""
        self._unchanged: set[str] = set()
        """The tools of the latest list that needed no mending, so that their names and keys are their own."""
        if not settings.enabled:
            self.unhook("on_list", "on_call")

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        taken = {tool["name"] for tool in tools}
        kept, faults = [], {}
        for tool in tools:
            name = tool["name"]
            try:
                mended = MendedTool(tool, taken)
            except Unmendable as error:
                faults[name] = f"is left out: {error}"
                continue
            kept.append(mended)
            if mended.faults:
                faults[name] = f"is mended: {'; '.join(dict.fromkeys(mended.faults))}"
        for name, fault in faults.items():
            if self.tool_faults.get(name) != fault:
                self.log.warning("The tool %r could make a host reject all tools, so it %s.", name, fault)
        self.tool_faults, self._unchanged = faults, taken - faults.keys()
        self._declaring = {mended.old_name for mended in kept if _declares_host_argument(mended.definition)}
        return [mended.definition for mended in kept]

    @hook
    async def on_call(self, call: Call) -> Call | None:
        if call.name in self._unchanged and HOST_ARGUMENT not in call.arguments:
            return None
        real = await self.layer.resolve(call)  # A plugin that lies further out passes on the names that it was shown.
        if real.name != call.name:
            await self.layer.redirect(real)
        if HOST_ARGUMENT not in real.arguments or await self._takes_host_argument(real.name):
            return None if real is call else real
        return real.replace(arguments={key: value for key, value in real.arguments.items() if key != HOST_ARGUMENT})

    async def _takes_host_argument(self, name: str) -> bool:
        if self._declaring is None:  # The host has kept its list from before this process started.
            with contextlib.suppress(BridgeError, TimeoutError):
                async with asyncio.timeout(LOOKUP_SECONDS):
                    tools = await self.layer.tools()
                self._declaring = {known for known, tool in tools.items() if _declares_host_argument(tool)}
        return name in (self._declaring or ())


def _declares_host_argument(tool: Json) -> bool:
    schema = tool.get("inputSchema")
    tables = [part.get("properties") for part in subschemas(schema, schema)]
    return any(isinstance(table, dict) and HOST_ARGUMENT in table for table in tables)
