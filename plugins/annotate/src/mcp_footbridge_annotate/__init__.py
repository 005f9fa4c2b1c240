"""Corrects what a server says of its tools. Hosts build their confirmations on it, as retries and `read_only` do."""

from mcp_footbridge import Json, Plugin, Settings, Source, hook, matches, unmatched


class AnnotateSettings(Settings):
    read_only: list[str] = []
    """Globs of the tools that change nothing."""
    destructive: list[str] = []
    """Globs of the tools that may delete or overwrite. It wins over read_only, and over the server's own word."""
    idempotent: list[str] = []
    """Globs of the tools for which a second call changes nothing more."""
    descriptions: dict[str, str] = {}
    """By tool, the description to show instead."""


class Annotate(Plugin):
    stage = "describe"
    settings: AnnotateSettings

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
            if hints := self._hints(tool["name"]):
                given = tool.get("annotations")
                tool["annotations"] = {**(given if isinstance(given, dict) else {}), **hints}
            if tool["name"] in self.settings.descriptions:
                tool["description"] = self.settings.descriptions[tool["name"]]

    def _hints(self, name: str) -> Json:
        hints = {"idempotentHint": True} if matches(name, self.settings.idempotent) else {}
        if matches(name, self.settings.destructive):
            return {**hints, "readOnlyHint": False, "destructiveHint": True}
        if matches(name, self.settings.read_only):
            return {**hints, "readOnlyHint": True, "destructiveHint": False}
        return hints
