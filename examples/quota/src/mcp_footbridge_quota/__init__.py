"""Caps how often the model may call costly tools in one conversation."""

from mcp_footbridge import Call, Plugin, Refusal, Settings, hook, matches


class QuotaSettings(Settings):
    tools: list[str] = ["*"]
    """Globs of the tools that count."""
    calls: int = 10
    """How many calls they get between them."""


class Quota(Plugin):
    stage = "guard"
    settings: QuotaSettings
    used = 0

    @hook
    def on_call(self, call: Call) -> None:
        if matches(call.name, self.settings.tools):
            if self.used >= self.settings.calls:
                raise Refusal(f"The quota of {self.settings.calls} calls is spent. Work with what you have.")
            self.used += 1
