"""Shortens answers to pages, tables and selections. Nothing is lost, and the tool is not called again.

`presenter` chooses what the model first reads. `store` keeps the answers and serves their pages, `answer` divides a
result into pages, `splitter` chooses where a text is cut, and `budget` measures it. `media` keeps images out of the
text, `search` finds passages, and `html` converts HTML to Markdown, after `markup` has spelled out what that would
lose. `apps` tells what is meant for a view instead of the model. `document` finds the JSON in an answer, `outline`
describes its shape, `tables` shows its records, and `selection` evaluates JMESPath over it. `fill` passes a kept answer
to another call, for which `csv_text` writes CSV.
"""

import logging
from dataclasses import replace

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

from .answer import is_short_text, text_block
from .apps import ViewPart, view_part
from .budget import UNLIMITED, Budget
from .document import find_document
from .presenter import WORTH_KEEPING, Presenter, Wishes
from .settings import TruncateSettings, page_budget, tool_settings
from .store import AnswerStore
from .tables.editable import Subject, may_be_written_back, replaceable_subjects

# These are keys of a call's notes.
_SELECT, _FILLED, _CAN_FILL, _WHOLE = "truncate.select", "truncate.filled", "truncate.can_fill", "truncate.whole"
_OPTIONS: dict[str, Json] = {
    "select": {
        "type": "string",
        "description": "JMESPath over a JSON answer, plus count_by(list,&key), group_by, unique, items.",
    },
    "fill": {
        "type": "object",
        "additionalProperties": True,
        "description": "Arguments from an earlier answer: {ARG:{cursor,select?,as?:csv|json|text}}.",
    },
}


class Truncate(Plugin):
    """The plugin. It replaces a result by a shorter view of it, and adds the tool that serves the rest."""

    stage = "present"
    judges = "nothing"
    call_options = _OPTIONS
    settings: TruncateSettings

    def __init__(self, settings: TruncateSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._budget = page_budget(settings)
        self._untouched_chars = min(self._budget.sure_chars, WORTH_KEEPING - 1)
        """Unless the settings or the call ask for more, a text of this length is passed on without a look."""
        self._store = AnswerStore(settings.memory_bytes, layer.mask_answer)
        self._presenter = Presenter(self._store, layer.mask_answer)
        self._replaceable: set[Subject] = set()
        self._view_parts: dict[str, ViewPart | None] = {}
        for glob, table in settings.tools.items():
            if table.select is not None:
                _check_expression(glob, table.select)

    def named_tools(self) -> dict[str, Source]:
        return {glob: self.settings.source("tools") for glob in self.settings.tools}

    async def apply_options(self, call: Call, options: Json) -> Call:
        call.notes[_CAN_FILL] = True
        try:
            if options.get("select"):
                call.notes[_SELECT] = _checked_select(options["select"])
            return await self._filled(call, options["fill"]) if options.get("fill") else call
        except Refusal as error:
            raise Refusal(f"Nothing was sent: {error}") from None

    async def _filled(self, call: Call, fill: object) -> Call:
        from .fill import fill_arguments  # This imports jmespath.

        match (await self.layer.tools()).get(call.name):
            case {"inputSchema": {"properties": dict(own_keys)}}:
                pass
            case _:
                own_keys = {}
        arguments, reports = await fill_arguments(call.arguments, fill, own_keys, self._store, self.layer.mask_answer)
        call.notes[_FILLED] = [f"[Filled {'; '.join(reports)}.]"] if reports else []
        return call.replace(arguments=arguments)

    @hook
    def on_list(self, tools: list[Json]) -> list[Json]:
        self._view_parts = {tool["name"]: view_part(tool) for tool in tools}
        has_views = shows_views(self.layer.host_capabilities)
        for tool in tools:
            if not (has_views and self._view_parts[tool["name"]]):
                tool.pop("outputSchema", None)  # Clients would reject a page, as it does not fit the schema.
        taken = {tool["name"] for tool in tools}
        self._replaceable = replaceable_subjects(taken) if self.settings.outline else set()
        self.report(*unmatched(self.named_tools(), taken, self.layer.unserved))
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
        select = call.arguments.get("select") or call.notes.get(_SELECT) or ""
        if not (isinstance(cursor, str) and isinstance(search, str) and isinstance(select, str)):
            raise Refusal(f"{call.name} needs the cursor from the end of an answer. All its arguments are strings.")
        if not select.strip():
            return await self._store.read(cursor, search)
        if search.strip():
            raise Refusal(f"{call.name} takes either search or select. Leave one of them out.")
        return await self._store.select(cursor, select)

    @hook
    async def on_result(self, call: Call, result: Json) -> Json:
        has_wishes = (
            self.settings.tools or self.settings.markdown_tools or call.notes.get(_SELECT) or call.notes.get(_FILLED)
        )
        if not has_wishes and is_short_text(result, self._untouched_chars):
            return result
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
        wishes = Wishes(budget=budget) if result.get("isError") else self._wishes(call, result, budget)
        if call.notes.get(_WHOLE):
            if not wishes.select:
                return result
            wishes = replace(wishes, budget=Budget(UNLIMITED, UNLIMITED), tables=False)
        shown, is_partial = await self._presenter.present(result, wishes)
        if is_partial:
            call.record.paged = True
        return shown

    def _wishes(self, call: Call, result: Json, budget: Budget) -> Wishes:
        outline = self.settings.outline
        return Wishes(
            budget=budget,
            outline=outline,
            tables=outline and not may_be_written_back(call, result, self._replaceable),
            cursor=outline and _CAN_FILL in call.notes,
            select=call.notes.get(_SELECT, ""),
            notes=call.notes.get(_FILLED, []),
        )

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


def _checked_select(expression: object) -> str:
    from .selection import as_meant, parse  # This imports jmespath.

    if not isinstance(expression, str):
        raise Refusal("select is a string of JMESPath, such as items[].name")
    meant = as_meant(expression.strip())
    if meant:
        parse(meant)
    return meant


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
        "cursor": {"type": "string"},
        "search": {"type": "string", "description": "Words to find."},
        "select": {"type": "string", "description": "JMESPath"},
    }
    return {
        "name": name,
        "description": "Read, search or select from a cursor's whole answer, with no new call.",
        "inputSchema": {"type": "object", "properties": fields, "required": ["cursor"]},
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
        "_meta": {"anthropic/alwaysLoad": True},  # Claude Code would otherwise have to search for the tool first.
    }
