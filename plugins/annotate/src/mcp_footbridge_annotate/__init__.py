"""Corrects what a server says of its tools.

A host's confirmations, the bridge's retries and the allowlist's `read_only` all depend on a tool's annotations.
"""

from typing import Literal

from mcp_footbridge import Json, Plugin, Settings, Source, hook, matches, unmatched


class AnnotateSettings(Settings):
    """The keys of `[annotate]`."""

    read_only: list[str] = []
    """Globs of the tools that change nothing."""
    destructive: list[str] = []
    """Globs of the tools that may delete or overwrite. It overrides read_only and the server's annotations."""
    idempotent: list[str] = []
    """Globs of the tools for which a second call changes nothing more."""
    descriptions: dict[str, str] = {}
    """The descriptions to show instead of the server's, each under its tool's name."""


class Annotate(Plugin):
    """The plugin. It overrides the annotations and descriptions in one upstream's list of tools."""

    stage = "describe"
    settings: AnnotateSettings

    def schema_use(self, tool: Json) -> Literal["reads", "passes"]:
        return "reads" if matches(tool["name"], self.named_tools()) else "passes"

    def named_tools(self) -> dict[str, Source]:
        return {glob: self.settings.source(key) for key, globs in self.settings for glob in globs}

    @hook
    def on_list(self, tools: list[Json]) -> None:
        names = [tool["name"] for tool in tools]
        self.report(*unmatched(self.named_tools(), names))
        for key in self.settings.descriptions:
            if key not in names and any(matches(name, [key]) for name in names):
                self.report(f"{self.settings.source('descriptions', key)}: {key!r} is a glob. Name one tool.")
        for tool in tools:
            hints = self._hints(tool["name"])
            if hints:
                declared = tool.get("annotations")
                if not isinstance(declared, dict):
                    declared = {}
                tool["annotations"] = {**declared, **hints}
            if tool["name"] in self.settings.descriptions:
                tool["description"] = self.settings.descriptions[tool["name"]]

    def _hints(self, name: str) -> Json:
        """Return the annotations that the settings give this tool."""
        hints = {"idempotentHint": True} if matches(name, self.settings.idempotent) else {}
        if matches(name, self.settings.destructive):
            return {**hints, "readOnlyHint": False, "destructiveHint": True}
        if matches(name, self.settings.read_only):
            return {**hints, "readOnlyHint": True, "destructiveHint": False}
        return hints
