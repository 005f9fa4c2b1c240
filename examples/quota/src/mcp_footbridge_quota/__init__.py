"""Two plugins: one caps how often the model may call costly tools, and one repeats a read after HTTP 500."""

from mcp_footbridge import Call, Json, Plugin, Refusal, Settings, UpstreamError, hook, is_read_only, matches, note_block


class QuotaSettings(Settings):
    tools: list[str] = ["*"]
    calls: int = 10


class Quota(Plugin):
    settings: QuotaSettings
    used = 0

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        for tool in tools:
            if matches(tool["name"], self.settings.tools):
                tool["description"] = f"Use sparingly. {tool.get('description', '')}"
        return tools

    @hook
    def on_call(self, call: Call) -> None:
        if matches(call.name, self.settings.tools):
            if self.used >= self.settings.calls:
                raise Refusal(f"The quota of {self.settings.calls} calls is spent. Work with what you have.")
            self.used += 1

    @hook
    def on_result(self, result: Json) -> Json:
        note = note_block(f"Calls left in the quota: {self.settings.calls - self.used}.")
        return {**result, "content": [*result.get("content", []), note]}


class Retry(Plugin):
    stage = "connect"  # The hook below needs this stage, in which the tool crm__find is just find.
    inherits_settings = True  # The top-level table [retry] turns it on for all of them.

    @hook
    async def on_upstream_error(self, error: UpstreamError) -> Json | None:
        if error.status == 500 and error.tool and is_read_only((await self.layer.tools()).get(error.tool)):
            return await error.retry()
        return None
