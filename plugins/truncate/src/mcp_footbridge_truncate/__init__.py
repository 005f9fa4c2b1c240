"""Serves a long answer in pages. Nothing is lost, and the tool is not called again.

`store` keeps the long answers and serves their pages, `answer` divides a result into pages, `splitter` chooses where a
text is cut, `search` finds passages, and `html` converts HTML to Markdown.
"""

import logging

from mcp_footbridge import Call, Field, Json, Layer, Plugin, Refusal, Settings, hook, matches, run_in_thread

from .answer import fits
from .splitter import Budget
from .store import AnswerStore

DEFAULT_CHARS, DEFAULT_BYTES = 20_000, 45_000
SMALLEST_PAGE = 300


class TruncateSettings(Settings):
    """The keys of `[truncate]`."""

    max_chars: int = Field(DEFAULT_CHARS, ge=SMALLEST_PAGE)
    """The most characters on a page, the hint included."""
    max_bytes: int | None = Field(None, ge=SMALLEST_PAGE)
    """The most bytes of UTF-8 on a page. The default is 45,000, and grows in proportion if max_chars is raised."""
    markdown_tools: list[str] = []
    """Globs of the tools whose HTML becomes Markdown."""
    memory_bytes: int = Field(64 * 1024 * 1024, ge=0)
    """The memory for long answers. The one read longest ago goes first, and the newest always stays."""


class Truncate(Plugin):
    """The plugin. It replaces a long result by its first page, and adds the tool that serves the other pages."""

    stage = "present"
    settings: TruncateSettings

    def __init__(self, settings: TruncateSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        in_proportion = max(DEFAULT_BYTES, settings.max_chars * DEFAULT_BYTES // DEFAULT_CHARS)
        self._budget = Budget(settings.max_chars, settings.max_bytes or in_proportion)
        self._store = AnswerStore(self._budget, settings.memory_bytes)

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        for tool in tools:
            tool.pop("outputSchema", None)  # Clients would reject a page, as it does not fit the schema.
        taken = {tool["name"] for tool in tools}
        self._store.tool_name = "read_more"
        while self._store.tool_name in taken:
            self._store.tool_name = "bridge_" + self._store.tool_name
        return [*tools, _tool_definition(self._store.tool_name)]

    @hook
    async def on_call(self, call: Call) -> Json | None:
        if call.name != self._store.tool_name:
            return None
        cursor = call.arguments.get("cursor")
        search = call.arguments.get("search") or ""
        if not (isinstance(cursor, str) and isinstance(search, str)):
            raise Refusal(f"{call.name} needs the cursor from the end of the last page. cursor and search are strings.")
        return await self._store.read(cursor, search)

    @hook
    async def on_result(self, call: Call, result: Json) -> Json:
        if matches(call.name, self.settings.markdown_tools):
            result = await run_in_thread(_to_markdown, result)
        if fits(result, self._budget):
            return result
        page, has_more = await self._store.first_page(result)
        if has_more:
            call.record.paged = True
        return page


def _to_markdown(result: Json) -> Json:
    from .html import to_markdown  # This imports the converter, which is slow.

    return to_markdown(result)


def _tool_definition(name: str) -> Json:
    fields = {
        "cursor": {"type": "string", "description": "From the end of the last page."},
        "search": {"type": "string", "description": "Words to find anywhere in the answer, instead of paging."},
    }
    return {
        "name": name,
        "description": "Read on in a long answer that was cut, or search it. The original tool is not run again.",
        "inputSchema": {"type": "object", "properties": fields, "required": ["cursor"]},
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    }
