"""Shows the model only the tools that it needs. What is hidden cannot be called."""

from mcp_footbridge import Call, Json, Plugin, Refusal, Settings, Source, hook, is_read_only, matches, unmatched


class AllowlistSettings(Settings):
    short_names = {"MCP_BRIDGE_ALLOWED_TOOLS": "allow", "MCP_BRIDGE_DENIED_TOOLS": "deny"}

    allow: list[str] | None = None
    """Globs of the tools to show. Unset shows all, and an empty list none."""
    deny: list[str] = []
    """Globs of the tools to hide, even if they are allowed."""
    read_only: bool = False
    """Hide every tool that is not annotated read-only."""


class Allowlist(Plugin):
    stage = "guard"
    settings: AllowlistSettings
    _counts = (0, 0)

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        shown = [tool for tool in tools if self._admits(tool["name"]) and self._is_harmless(tool)]
        if tools and (counts := (len(shown), len(tools))) != self._counts:
            self._counts = counts
            self.log.info("%d of %d tools are shown.", *counts)
        self.report(*unmatched(self.named_tools(), [tool["name"] for tool in tools]))
        return shown

    @hook
    async def on_call(self, call: Call) -> None:
        # The core refuses what was hidden. This also stops the tools that an upstream has but does not list.
        if not self._admits(call.name) or call.name not in await self.layer.tools():
            raise Refusal.unknown_tool(call.name)

    def _admits(self, name: str) -> bool:
        allow = self.settings.allow
        return (allow is None or matches(name, allow)) and not matches(name, self.settings.deny)

    def _is_harmless(self, tool: Json) -> bool:
        return not self.settings.read_only or is_read_only(tool)

    def named_tools(self) -> dict[str, Source]:
        return {
            glob: self.settings.source(key) for key in ("allow", "deny") for glob in getattr(self.settings, key) or ()
        }
