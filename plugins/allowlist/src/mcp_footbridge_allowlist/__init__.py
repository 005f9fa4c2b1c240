"""Shows the model only the tools that it needs. What is hidden cannot be called."""

from typing import Literal

from mcp_footbridge import Call, Json, Plugin, Refusal, Settings, Source, hook, is_read_only, matches, unmatched


class AllowlistSettings(Settings):
    """The keys of `[allowlist]`."""

    short_names = {"MCP_BRIDGE_ALLOWED_TOOLS": "allow", "MCP_BRIDGE_DENIED_TOOLS": "deny"}

    allow: list[str] | None = None
    """Globs of the tools to show. If it is unset, every tool is shown. An empty list shows none."""
    deny: list[str] = []
    """Globs of the tools to hide, even if they are allowed."""
    read_only: bool = False
    """Hide every tool that is not annotated read-only."""


class Allowlist(Plugin):
    """The plugin. It removes the tools that are not allowed from the list, and refuses calls to them."""

    stage = "guard"
    hides_tools = True
    settings: AllowlistSettings
    _logged_counts = (0, 0)

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        shown = [tool for tool in tools if self._is_allowed(tool["name"]) and self._passes_read_only(tool)]
        counts = (len(shown), len(tools))
        if tools and counts != self._logged_counts:
            self._logged_counts = counts
            self.log.info("%d of %d tools are shown.", *counts)
        self.report(*unmatched(self.named_tools(), [tool["name"] for tool in tools]))
        return shown

    @hook
    async def on_call(self, call: Call) -> None:
        # The core refuses what was hidden. This also stops the tools that an upstream has but does not list.
        if not self._is_allowed(call.name) or call.name not in await self.layer.tools():
            raise Refusal.unknown_tool(call.name)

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
