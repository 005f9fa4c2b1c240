"""Serves a long answer in pages. Nothing is lost, and the tool is not called again.

`store` keeps the long answers and serves their pages, `answer` divides a result into pages, `splitter` chooses where a
text is cut, and `budget` measures it. `media` keeps images out of the text, `search` finds passages, and `html`
converts HTML to Markdown, after `markup` has spelled out what that would lose. `apps` tells what is meant for a view
instead of the model. `document` finds the JSON in an answer, `outline` describes its shape, and `selection` evaluates
JMESPath over it.
"""

import logging

from mcp_footbridge import (
    Call,
    Json,
    Layer,
    Plugin,
    Refusal,
    SettingsError,
    Source,
    hook,
    matches,
    run_in_thread,
    shows_views,
    unmatched,
)

from .answer import exceeds, fits, text_block
from .apps import ViewPart, view_part
from .document import find_document
from .media import lift_media
from .settings import TruncateSettings, page_budget, tool_settings
from .store import THREAD_ABOVE, AnswerStore


class Truncate(Plugin):
    """The plugin. It replaces a long result by its first page, and adds the tool that serves the other pages."""

    stage = "present"
    judges = "nothing"
    settings: TruncateSettings

    def __init__(self, settings: TruncateSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._budget = page_budget(settings)
        self._store = AnswerStore(settings.memory_bytes, layer.mask_answer)
        self._view_parts: dict[str, ViewPart | None] = {}
        for glob, table in settings.tools.items():
            if table.select is not None:
                _check_expression(glob, table.select)

    def named_tools(self) -> dict[str, Source]:
        return {glob: self.settings.source("tools") for glob in self.settings.tools}

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        self._view_parts = {tool["name"]: view_part(tool) for tool in tools}
        has_views = shows_views(self.layer.host_capabilities)
        for tool in tools:
            if not (has_views and self._view_parts[tool["name"]]):
                tool.pop("outputSchema", None)  # Clients would reject a page, as it does not fit the schema.
        taken = {tool["name"] for tool in tools}
        self.report(*unmatched(self.named_tools(), taken))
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
        select = call.arguments.get("select") or ""
        if not (isinstance(cursor, str) and isinstance(search, str) and isinstance(select, str)):
            raise Refusal(f"{call.name} needs the cursor from the end of the last page. All its arguments are strings.")
        if not select.strip():
            return await self._store.read(cursor, search)
        if search.strip():
            raise Refusal(f"{call.name} takes either search or select. Leave one of them out.")
        return await self._store.select(cursor, select)

    @hook
    async def on_result(self, call: Call, result: Json) -> Json:
        part = self._view_parts.get(call.name) if shows_views(self.layer.host_capabilities) else None
        if call.parent or part == "all":  # The reader is a plugin or a view, and neither turns pages.
            return result
        if part and "structuredContent" in result:
            for_model = {key: value for key, value in result.items() if key != "structuredContent"}
            return {**await self._present(call, for_model), "structuredContent": result["structuredContent"]}
        return await self._present(call, result)

    async def _present(self, call: Call, result: Json) -> Json:
        """Return the result as the model should read it."""
        budget = self._budget
        if self.settings.tools:
            own = tool_settings(self.settings, call.name)
            budget = page_budget(self.settings, own.max_chars)
            if own.select and not result.get("isError"):
                try:
                    result = await run_in_thread(self._selected, result, own.select)
                except Refusal as error:
                    self.log.warning("The answer of %s is passed on without its fixed select. %s", call.name, error)
        if matches(call.name, self.settings.markdown_tools):
            result = await run_in_thread(_to_markdown, result)
        if fits(result, budget) or call.notes.get("truncate.whole"):
            return result
        # Converting, or a plugin further in, may have put a secret together. Half of one would not be recognised.
        mask = self.layer.mask_answer
        result = await run_in_thread(mask, result) if exceeds(result, THREAD_ABOVE) else mask(result)
        if "structuredContent" in result:
            result = await run_in_thread(lift_media, result) if exceeds(result, THREAD_ABOVE) else lift_media(result)
            if fits(result, budget):
                return result
        page, has_more = await self._store.first_page(result, budget, outlined=self.settings.outline)
        if has_more:
            call.record.paged = True
        return page

    def _selected(self, result: Json, expression: str) -> Json:
        """Return the result with a selection in place of its JSON, or raise `Refusal`."""
        from .selection import select  # This imports jmespath.

        document = find_document(result)
        if document is None:
            raise Refusal("The answer is not JSON.")
        text = select(expression, document.text, self.layer.mask_answer)
        if text == "null":
            raise Refusal("The expression matches nothing in the answer.")
        selected = {**result, "content": [text_block(text), *document.other_blocks]}
        selected.pop("structuredContent", None)  # Some hosts would show it instead of the selection.
        return selected


def _check_expression(glob: str, expression: str) -> None:
    from .selection import parse  # This imports jmespath.

    try:
        parse(expression)
    except Refusal as error:
        raise SettingsError(f'In [truncate.tools."{glob}"], {error}') from None


def _to_markdown(result: Json) -> Json:
    from .html import to_markdown  # This imports the converter, which is slow.

    return to_markdown(result)


def _tool_definition(name: str) -> Json:
    fields = {
        "cursor": {"type": "string", "description": "From the end of the last page."},
        "search": {"type": "string", "description": "Words to find anywhere in the answer, instead of paging."},
        "select": {"type": "string", "description": "JMESPath over a whole JSON answer, as in items[?n > `9`].name"},
    }
    return {
        "name": name,
        "description": "Read on in a long answer, search it, or select from it. The original tool is not run again.",
        "inputSchema": {"type": "object", "properties": fields, "required": ["cursor"]},
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
        "_meta": {"anthropic/alwaysLoad": True},  # Claude Code would otherwise have to search for the tool first.
    }
