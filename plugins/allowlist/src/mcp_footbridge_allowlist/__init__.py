"""Shows the model only the tools that it needs. What is hidden cannot be called."""

import difflib
from functools import cached_property

from mcp_footbridge import Call, Json, Plugin, Refusal, Settings, hook, is_read_only, matches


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

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        shown = [tool for tool in tools if self._admits(tool["name"]) and self._is_harmless(tool)]
        if tools:
            self._report([tool["name"] for tool in tools], len(shown))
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

    @cached_property
    def _reported(self) -> set[str]:
        return set()

    def _report(self, names: list[str], shown: int) -> None:
        if (summary := f"{shown} of {len(names)} tools are shown.") not in self._reported:
            self._reported.add(summary)
            self.log.info("%s", summary)
        for key, globs in (("allow", self.settings.allow or []), ("deny", self.settings.deny)):
            for glob in globs:
                if glob not in self._reported and not any(matches(name, [glob]) for name in names):
                    self._reported.add(glob)
                    nearest = difflib.get_close_matches(glob, names, n=1, cutoff=0)[0]
                    self.log.warning(
                        "%s: %r matches no tool. The nearest is %r.", self.settings.source(key), glob, nearest
                    )
