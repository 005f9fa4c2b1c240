"""Serves a long answer in pages. Nothing is lost, and the tool is not called again.

`store` keeps the long answers and serves their pages, `answer` divides a result into pages, `splitter` chooses where a
text is cut, and `budget` measures it. `media` keeps images out of the text, `search` finds passages, and `html`
converts HTML to Markdown. `apps` tells what is meant for a view instead of the model.
"""

import logging

from mcp_footbridge import Call, Field, Json, Layer, Plugin, Refusal, Settings, hook, matches, run_in_thread

from .answer import exceeds, fits
from .apps import ViewPart, host_shows_views, view_part
from .budget import UNLIMITED, Budget
from .media import lift_media
from .store import THREAD_ABOVE, AnswerStore

DEFAULT_CHARS, DEFAULT_BYTES, DEFAULT_LINES = 20_000, 36_000, 1990
DEFAULT_JSON_BYTES = 38_000
"""Codex cuts a result's JSON at about 40,000 bytes. The difference is for the hint's block and the other fields."""
BYTES_PER_CHAR = 2.25
"""The bytes that a page gets for each character, if max_chars alone is raised."""
SMALLEST_PAGE = 300


class TruncateSettings(Settings):
    """The keys of `[truncate]`."""

    max_chars: int = Field(DEFAULT_CHARS, ge=SMALLEST_PAGE)
    """The most characters on a page, the hint included."""
    max_bytes: int | None = Field(None, ge=SMALLEST_PAGE)
    """The most bytes of UTF-8 on a page. The default is 36,000, or 2.25 times max_chars if that is raised."""
    max_lines: int | None = Field(None, ge=20)
    """The most lines on a page. The default is 1,990, or no limit if max_chars or max_bytes is raised."""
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
        self._budget = _page_budget(settings)
        self._store = AnswerStore(self._budget, settings.memory_bytes)
        self._view_parts: dict[str, ViewPart | None] = {}
        self._views_have_schemas = False
        self._host_shows_views = False

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        self._view_parts = {tool["name"]: view_part(tool) for tool in tools}
        self._views_have_schemas = any("outputSchema" in tool and self._view_parts[tool["name"]] for tool in tools)
        for tool in tools:
            if not (self._host_shows_views and self._view_parts[tool["name"]]):
                tool.pop("outputSchema", None)  # Clients would reject a page, as it does not fit the schema.
        taken = {tool["name"] for tool in tools}
        self._store.tool_name = "read_more"
        while self._store.tool_name in taken:
            self._store.tool_name = "bridge_" + self._store.tool_name
        return [*tools, _tool_definition(self._store.tool_name)]

    @hook
    async def on_call(self, call: Call) -> Json | None:
        self._note_host(call)
        if call.name != self._store.tool_name:
            return None
        cursor = call.arguments.get("cursor")
        search = call.arguments.get("search") or ""
        if not (isinstance(cursor, str) and isinstance(search, str)):
            raise Refusal(f"{call.name} needs the cursor from the end of the last page. cursor and search are strings.")
        return await self._store.read(cursor, search)

    @hook
    async def on_result(self, call: Call, result: Json) -> Json:
        part = self._view_parts.get(call.name) if host_shows_views(call) else None
        if call.parent or part == "all":  # The reader is a plugin or a view, and neither turns pages.
            return result
        if part and "structuredContent" in result:
            for_model = {key: value for key, value in result.items() if key != "structuredContent"}
            return {**await self._present(call, for_model), "structuredContent": result["structuredContent"]}
        return await self._present(call, result)

    def _note_host(self, call: Call) -> None:
        """List the schemas of tools with views once a call has shown that their results will stay whole."""
        shows_views = host_shows_views(call)
        if call.parent is None and shows_views != self._host_shows_views:
            self._host_shows_views = shows_views
            if self._views_have_schemas:
                self.layer.tools_changed()

    async def _present(self, call: Call, result: Json) -> Json:
        """Return the result as the model should read it."""
        if matches(call.name, self.settings.markdown_tools):
            result = await run_in_thread(_to_markdown, result)
        if fits(result, self._budget):
            return result
        if "structuredContent" in result:
            result = await run_in_thread(lift_media, result) if exceeds(result, THREAD_ABOVE) else lift_media(result)
            if fits(result, self._budget):
                return result
        page, has_more = await self._store.first_page(result)
        if has_more:
            call.record.paged = True
        return page


def _page_budget(settings: TruncateSettings) -> Budget:
    """Return the limits of a page. Whoever raises one has a host that takes more, so no default then holds it back."""
    chars = settings.max_chars
    size = settings.max_bytes or (int(chars * BYTES_PER_CHAR) if chars > DEFAULT_CHARS else DEFAULT_BYTES)
    raised = chars > DEFAULT_CHARS or size > DEFAULT_BYTES
    lines = settings.max_lines or (UNLIMITED if raised else DEFAULT_LINES)
    return Budget(chars, size, lines - 1, UNLIMITED if raised else DEFAULT_JSON_BYTES)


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
        "_meta": {"anthropic/alwaysLoad": True},  # Claude Code would otherwise have to search for the tool first.
    }
