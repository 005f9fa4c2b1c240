"""Smooths over what hosts and servers do that the other side cannot take.

A host or a model's API rejects a whole list over one bad tool. `tools` mends a tool's definition, `schemas` the
keywords of its schemas, and `unions` a union at the top of one.
"""

import asyncio
import contextlib
import copy
import logging
import re

from mcp_footbridge import BridgeError, Call, Json, Layer, Plugin, Settings, hook, subschemas

from .tools import MendedTool, Unmendable

HOST_ARGUMENT = "wait_for_previous"
"""Gemini CLI adds this to every tool for its own scheduling, and then passes it on."""
LOOKUP_SECONDS = 3
_DIGEST = re.compile(r"_[0-9a-f]{8}\Z")


class CompatSettings(Settings):
    """The keys of `[compat]`."""

    trusts_defaults = True

    enabled: bool = True
    """Whether bad tools are mended or left out, and the arguments that a host adds are dropped."""


class Compat(Plugin):
    """The plugin. It remembers what it changed in the latest list, and takes that back in each call."""

    stage = "present"
    always = True
    controls_access = False
    settings: CompatSettings

    def __init__(self, settings: CompatSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._tools: dict[str, MendedTool] | None = None  # by both the old and the new name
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
        self.tool_faults = faults
        self._tools = {name: mended for mended in kept for name in (mended.old_name, mended.definition["name"])}
        return [mended.definition for mended in kept]

    @hook
    async def on_call(self, call: Call) -> Call | None:
        if self._tools is None and _needs_definition(call):
            await self._learn_names()
        tool = (self._tools or {}).get(call.name)
        name, old_keys = (tool.old_name, tool.old_keys) if tool else (call.name, {})
        drops = HOST_ARGUMENT in call.arguments and not (tool and _declares(tool.definition, HOST_ARGUMENT))
        if name == call.name and not drops and not old_keys:
            return None
        if name != call.name:
            call.record.tool = name
            await self._wait_for_upstream(name, call)
        arguments = {old_keys.get(key, key): value for key, value in call.arguments.items()}
        if drops:
            del arguments[HOST_ARGUMENT]
        return call.replace(name=name, arguments=arguments if call.arguments else None)

    async def _learn_names(self) -> None:
        """Read the catalogue for a host that has kept its list from before this process started."""
        with contextlib.suppress(BridgeError, TimeoutError):
            async with asyncio.timeout(LOOKUP_SECONDS):
                tools = await self.layer.tools()
            self.on_list(copy.deepcopy(list(tools.values())))

    async def _wait_for_upstream(self, name: str, call: Call) -> None:
        """The core waits for no upstream for a name that only a plugin lists, so policies would judge a stored tool."""
        try:
            await self.layer.prepare([name], parent=call)
        except BridgeError as error:
            error.may_have_run = False
            raise


def _needs_definition(call: Call) -> bool:
    """Tell whether a call has the host's argument, or a name that may be a replacement."""
    return HOST_ARGUMENT in call.arguments or any(map(_DIGEST.search, [call.name, *call.arguments]))


def _declares(tool: Json, argument: str) -> bool:
    schema = tool["inputSchema"]
    return any(argument in part.get("properties", ()) for part in subschemas(schema, schema))
