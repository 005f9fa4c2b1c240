"""Withholds the tools and instructions that are new or have changed, until a person has approved them.

The lock file holds what was approved, with one entry for each upstream. A server may describe a tool differently to
different hosts, so an entry can hold several variants of it. `definitions` says when two are the same, `lockfile` reads
and writes the file, and `approvals` judges a live upstream by it. The other modules make up the command.
"""

import logging
from pathlib import Path
from typing import Literal

from mcp_footbridge import Address, Call, Command, Json, Layer, Plugin, Refusal, Settings, hook

_SAME_SETTINGS = "It needs the same settings: add `--config FILE`, or run `mcp-footbridge via HOSTFILE pin`."
_TO_THE_MODEL = f"Ask the user to run `mcp-footbridge pin`, and then to restart this server. {_SAME_SETTINGS}"
_TO_THE_PERSON = f"Run `mcp-footbridge pin` to review and approve that, and then restart the bridge. {_SAME_SETTINGS}"
MAX_NAMES = 10


class PinSettings(Settings):
    """The settings of [pin], which apply to every upstream."""

    protects = ("path",)

    path: Path
    """The lock file that `mcp-footbridge pin` writes. Only the tools and instructions in it are served."""


class Pin(Plugin):
    """Holds one upstream against its entry in the lock file, which is read once, at the start."""

    stage = "describe"
    inherits_settings = True
    settings: PinSettings
    commands = {"pin": Command("approve the upstreams' tools, in a lock file", f"{__name__}.command:main")}

    def __init__(self, settings: PinSettings, layer: Layer, log: logging.Logger) -> None:
        from .approvals import Approvals  # Every bridge imports this package, and not all use it.

        super().__init__(settings, layer, log)
        self._approvals = Approvals(settings.path, layer.upstream or "", layer.mask)
        self._subject = f"the upstream {layer.upstream}" if layer.upstream else "the main upstream"
        self.is_reviewing = False
        """The command sets it in its own process, where it must read what has not been approved."""

    def schema_use(self, tool: Json) -> Literal["passes", "hides"]:
        """A schema is compared only if a layer above needs it, so pinning does not slow a large REST API's start."""
        return "passes" if self._approvals.knows(tool["name"]) else "hides"

    def status(self) -> str | None:
        return self._approvals.fault or f"its tools and instructions are held against {self.settings.path}"

    @hook
    def on_address(self, address: Address) -> None:
        self._speaks_mcp = address.speaks_mcp

    @hook
    def on_instructions(self, text: str) -> str | None:
        if self.is_reviewing or self._approvals.allows_instructions(text):
            return None
        self._report(f"The instructions of {self._subject} are new or have changed, so they are withheld.")
        return ""

    @hook
    def on_list(self, tools: list[Json]) -> list[Json] | None:
        if self.is_reviewing:
            return None
        shown, changed, new = [], [], []
        for tool in tools:
            compares_schema = self._speaks_mcp or self.layer.needs_schema(tool)
            if self._approvals.allows(tool, with_schema=compares_schema):
                shown.append(tool if compares_schema else {**tool, "inputSchema": {"type": "object"}})
            elif self._approvals.knows(tool["name"]):
                changed.append(tool["name"])
            else:
                new.append(tool["name"])
        if changed:
            self._report(f"These tools of {self._subject} have changed, so they are withheld: {_some_of(changed)}.")
        if new:
            self._report(f"These tools of {self._subject} are new, so they are withheld: {_some_of(new)}.")
        return shown

    @hook
    async def on_call(self, call: Call) -> None:
        if self._approvals.fault:
            raise Refusal(f"{self._approvals.fault} No tool can be called, so nothing was sent. {_TO_THE_MODEL}")
        # A name must be listed as well as approved, since a server may run a tool that it does not list.
        tool = (await self.layer.tools()).get(call.name)
        if tool is None or not self._approvals.knows(call.name):
            raise Refusal.unknown_tool(call.name)
        if not self._approvals.allows(tool):
            raise Refusal(f"The tool {call.name} has changed since it was approved, so it was not run. {_TO_THE_MODEL}")

    def _report(self, problem: str) -> None:
        if self._approvals.fault:
            problem = f"{self._approvals.fault} All tools and instructions of {self._subject} are withheld."
        self.report(f"{problem} {_TO_THE_PERSON}")


def _some_of(names: list[str]) -> str:
    listed = ", ".join(repr(name[:100]) for name in names[:MAX_NAMES])
    return f"{listed} and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else listed
