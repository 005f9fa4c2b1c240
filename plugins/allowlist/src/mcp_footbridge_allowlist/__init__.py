"""Shows the model only the tools that it needs. What is hidden cannot be called."""

import logging
import re
from typing import Literal
from urllib.parse import unquote

from mcp_footbridge import (
    Call,
    Json,
    Layer,
    Offer,
    Plugin,
    Refusal,
    Settings,
    Source,
    hook,
    is_read_only,
    matches,
    unmatched,
)

Verdict = Literal["show", "linked", "hide"] | None
_INSTRUCTIONS: dict[bool | None, Verdict] = {None: None, True: "show", False: "hide"}
_CLIMBS = re.compile(r"(^|[/\\:])\.\.?($|[/\\;?#])")


class AllowlistSettings(Settings):
    """The keys of `[allowlist]`."""

    short_names = {"MCP_BRIDGE_ALLOWED_TOOLS": "allow", "MCP_BRIDGE_DENIED_TOOLS": "deny"}
    adds_up = ("deny", "deny_resources", "deny_prompts")
    protects = ("allow", "read_only", "resources", "prompts", "instructions")
    restricts_tools = ("deny",)

    allow: list[str] | None = None
    """Globs of the tools to show. If it is unset, every tool is shown. An empty list shows none."""
    deny: list[str] = []
    """Globs of the tools to hide, even if they are allowed."""
    read_only: bool = False
    """Hide every tool that is not annotated read-only."""
    report_unmatched: bool = True
    """Whether `check` and the log report an entry of `allow` or `deny` that matches no tool."""
    resources: list[str] | None = None
    """Globs of the resources to show, by URI or template. Those that a visible tool points to are shown as well."""
    deny_resources: list[str] = []
    """Globs of the resources to hide, even if they are allowed or a tool points to them."""
    prompts: list[str] | None = None
    """Globs of the prompts to show."""
    deny_prompts: list[str] = []
    """Globs of the prompts to hide, even if they are allowed."""
    instructions: bool | None = None
    """Whether to pass on the upstreams' instructions."""


class Allowlist(Plugin):
    """The plugin. It removes the tools that are not allowed from the list, and refuses calls to them."""

    stage = "guard"
    judges = "names"
    hides_tools = True
    settings: AllowlistSettings
    _logged_counts = (0, 0)
    _allowed: frozenset[str] = frozenset()
    """The names in the latest list that the globs allow, so that a call need not try them again."""

    def __init__(self, settings: AllowlistSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        if not settings.model_fields_set - {"allow", "deny", "read_only", "report_unmatched"}:
            self.unhook("on_expose")

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        self._allowed = frozenset(tool["name"] for tool in tools if self._is_allowed(tool["name"]))
        shown = [tool for tool in tools if tool["name"] in self._allowed and self._passes_read_only(tool)]
        counts = (len(shown), len(tools))
        if tools and counts != self._logged_counts:
            self._logged_counts = counts
            self.log.info("%d of %d tools are shown.", *counts)
        if self.settings.report_unmatched:
            self.report(*unmatched(self.named_tools(), [tool["name"] for tool in tools], self.layer.unserved))
        return shown

    @hook
    async def on_call(self, call: Call) -> None:
        # The core refuses what was hidden. This also stops the tools that an upstream has but does not list.
        if not (call.name in self._allowed or self._is_allowed(call.name)) or call.name not in await self.layer.tools():
            raise Refusal.unknown_tool(call.name)

    @hook
    def on_expose(self, offer: Offer) -> Verdict:
        settings = self.settings
        if offer.kind == "instructions":
            return _INSTRUCTIONS[settings.instructions]
        is_prompt = offer.kind == "prompt"
        allow = settings.prompts if is_prompt else settings.resources
        deny = settings.deny_prompts if is_prompt else settings.deny_resources
        # A server may decode a URI, ignore case or follow "..", none of which must lead round a glob.
        readings = {offer.name, unquote(offer.name), unquote(unquote(offer.name))}
        climbs = any(_CLIMBS.search(reading) for reading in readings) and not is_prompt
        if deny and (climbs or any(matches(one.casefold(), map(str.casefold, deny)) for one in readings)):
            return "hide"
        if allow is None:
            return None
        return "show" if matches(offer.name, allow) and (not climbs or "*" in allow) else "linked"

    def schema_use(self, tool: Json) -> Literal["passes", "hides"]:
        return "passes" if self._is_allowed(tool["name"]) and self._passes_read_only(tool) else "hides"

    def _is_allowed(self, name: str) -> bool:
        allow = self.settings.allow
        return (allow is None or matches(name, allow)) and not matches(name, self.settings.deny)

    def _passes_read_only(self, tool: Json) -> bool:
        return not self.settings.read_only or is_read_only(tool)

    def named_tools(self) -> dict[str, Source]:
        allowed = {glob: self.settings.source("allow") for glob in self.settings.allow or ()}
        denied = {glob: self.settings.source("deny") for glob in self.settings.deny}
        return {**allowed, **denied}
