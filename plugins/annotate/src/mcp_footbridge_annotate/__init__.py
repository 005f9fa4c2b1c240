"""Corrects what a server says of its tools.

A host's confirmations, the bridge's retries and the allowlist's `read_only` all depend on a tool's annotations.
"""

import logging
import re
from typing import Literal

from pydantic import field_validator

from mcp_footbridge import Call, Json, Layer, Plugin, Refusal, Settings, Source, UpstreamError, hook, matches, unmatched

from . import arguments


class AnnotateSettings(Settings):
    """The keys of `[annotate]`. All of them name a tool as its server does."""

    adds_up = ("destructive", "hidden_arguments")
    renames_tools = ("names",)

    read_only: list[str] = []
    """Globs of the tools that change nothing."""
    destructive: list[str] = []
    """Globs of the tools that may delete or overwrite. It overrides read_only and the server's annotations."""
    idempotent: list[str] = []
    """Globs of the tools for which a second call changes nothing more."""
    descriptions: dict[str, str] = {}
    """The descriptions to show instead of the server's, each under its tool's name."""
    names: dict[str, str] = {}
    """The names to show instead of the server's, each under the old one. Other plugins go by the new name."""
    hidden_arguments: dict[str, list[str]] = {}
    """The optional arguments that the model can neither see nor use, under their tool's name."""

    @field_validator("names")
    @classmethod
    def _check_names(cls, names: dict[str, str]) -> dict[str, str]:
        owners: dict[str, str] = {}
        for old, new in names.items():
            if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", new):
                raise ValueError(f"the new name of {old} must have 1 to 64 letters, digits, _, - and .")
            if new in names:
                raise ValueError(f"{old} cannot be named {new}, which is an old name here. Choose another name.")
            if owners.setdefault(new, old) != old:
                raise ValueError(f"{owners[new]} and {old} would both be named {new}. Give each its own name.")
        return names


class Annotate(Plugin):
    """The plugin. It changes one upstream's list of tools, and gives calls the server's names again."""

    stage = "describe"
    settings: AnnotateSettings

    def __init__(self, settings: AnnotateSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._old_names = {new: old for old, new in settings.names.items()}
        if not (settings.names or settings.hidden_arguments):
            self.unhook("on_call", "on_upstream_error")

    def schema_use(self, tool: Json) -> Literal["reads", "passes"]:
        return "reads" if matches(tool["name"], self.named_tools()) else "passes"

    def named_tools(self) -> dict[str, Source]:
        return {glob: self.settings.source(key, glob) for key, globs in self.settings for glob in globs}

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        names = [tool["name"] for tool in tools]
        self.report(*unmatched(self.named_tools(), names))
        for setting in ("descriptions", "names", "hidden_arguments"):
            for key in getattr(self.settings, setting):
                if key not in names and any(matches(name, [key]) for name in names):
                    self.report(f"{self.settings.source(setting, key)}: {key!r} is a glob. Name one tool.")
        shown = [tool for tool in tools if self._is_usable(tool, names)]
        for tool in shown:
            self._change(tool)
        return shown

    @hook
    async def on_call(self, call: Call) -> Call:
        tools = await self.layer.tools()
        name = call.name if call.name in tools else self._old_names.get(call.name, call.name)
        # Only exact names pass, since a server that ignores case would take another spelling for a changed tool.
        if name not in tools or call.name in self.settings.names:
            raise Refusal.unknown_tool(call.name)
        used = arguments.hidden_among(call.arguments, self.settings.hidden_arguments.get(name, []), tools[name])
        if used:
            raise Refusal(f"{call.name} has no argument {used[0]!r}, so nothing was sent. Call it again without that.")
        return call.replace(name=name)

    @hook
    def on_upstream_error(self, error: UpstreamError) -> None:
        if error.tool in self.settings.names:
            error.tool = self.settings.names[error.tool]

    def _is_usable(self, tool: Json, names: list[str]) -> bool:
        """Tell whether the tool can be shown as the settings ask. If it cannot, report why."""
        name = tool["name"]
        new = self.settings.names.get(name)
        if new in names:
            source = self.settings.source("names", name)
            self.report(f"{source}: the server already has a tool {new}, so {name} is left out. Choose another name.")
            return False
        for argument in self.settings.hidden_arguments.get(name, []):
            source = self.settings.source("hidden_arguments", name, argument)
            if arguments.is_required(tool, argument):
                self.report(
                    f"{source}: {name} requires {argument!r}, so the tool is left out. "
                    "Instead of hiding the argument here, give it a fixed value in [guard.rules]."
                )
                return False
            if argument not in arguments.declared(tool):
                self.report(f"{source}: {name} has no argument {argument!r}. Correct the name, or remove it.")
        return True

    def _change(self, tool: Json) -> None:
        name = tool["name"]
        hints = self._hints(name)
        if hints:
            declared = tool.get("annotations")
            if not isinstance(declared, dict):
                declared = {}
            tool["annotations"] = {**declared, **hints}
        if name in self.settings.descriptions:
            tool["description"] = self.settings.descriptions[name]
        for argument in self.settings.hidden_arguments.get(name, []):
            arguments.remove(tool, argument)
        tool["name"] = self.settings.names.get(name, name)

    def _hints(self, name: str) -> Json:
        """Return the annotations that the settings give this tool."""
        hints = {"idempotentHint": True} if matches(name, self.settings.idempotent) else {}
        if matches(name, self.settings.destructive):
            return {**hints, "readOnlyHint": False, "destructiveHint": True}
        if matches(name, self.settings.read_only):
            return {**hints, "readOnlyHint": True, "destructiveHint": False}
        return hints
