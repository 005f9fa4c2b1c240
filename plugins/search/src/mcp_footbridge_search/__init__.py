"""Shows the model four tools in place of the catalogue, with which it finds, reads about and calls the others.

`definitions` has those four. With `signatures`, `callers` names two more for each upstream, and `listing` fills their
descriptions in the `notation`. `calls` finds the tool that a call means, and has its `arguments` checked.

`finder` answers a search with the lines that `summary` writes. `lexical` ranks by `words`, and by the table of their
meanings that `related` reads. `semantic` adds the ranking of a model, which `encoder` runs and `vectors` stores.
"""

import logging
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from mcp_footbridge import (
    Call,
    Event,
    Field,
    Json,
    Layer,
    Outline,
    Plugin,
    Settings,
    Source,
    hook,
    is_for_model,
    is_read_only,
    matches,
    note_block,
    result_blocks,
    unmatched,
    write_json,
)

from . import definitions
from .callers import GENERAL, Caller
from .calls import REMARK, Calls
from .definitions import DESCRIBE, FIND, member
from .finder import Finder
from .listing.tools import signature_tools
from .listing.usage import Usage

if TYPE_CHECKING:
    from .semantic import SemanticRanker

_CALLER = "search.caller"


class SearchSettings(Settings):
    """The keys of `[search]`."""

    keep: list[str] = []
    """Globs of the tools that stay listed as they are."""
    above: int = Field(0, ge=0)
    """The search steps in only for more than this many tools."""
    signatures: bool = False
    """Whether each named upstream gets NAME_read and NAME_write, whose descriptions have its tools' signatures."""
    model: str | None = Field(None, min_length=1)
    """An embedding model to rank with too: a folder, or a name on the Hugging Face hub. It needs the extra semantic."""

    def shared_outline(self) -> Outline:
        return Outline(always_listed=self.keep)


class Search(Plugin):
    """The plugin. It passes a call on under the real tool's name, so the layers beneath see a direct call."""

    stage = "present"
    judges = "nothing"
    hides_tools = True
    controls_access = False  # A host may still hold a list from before the search stepped in.
    settings: SearchSettings

    def __init__(self, settings: SearchSettings, layer: Layer, log: logging.Logger) -> None:
        super().__init__(settings, layer, log)
        self._semantic: SemanticRanker | None = None
        if settings.model:
            from . import semantic

            self._semantic = semantic.SemanticRanker(settings.model, settings.source("model"), self.report, log)
        self._usage = Usage(log) if settings.signatures else None
        self._calls = Calls(layer, self._usage)
        if not settings.signatures:
            self.unhook("on_result")
        self._finder = Finder(layer, self._semantic)
        self._searched: tuple[Mapping[str, Json], list[Json]] = {}, []
        self._status: str | None = None

    def named_tools(self) -> Mapping[str, Source]:
        return dict.fromkeys(self.settings.keep, self.settings.source("keep"))

    def status(self) -> str | None:
        return self._status

    @hook
    async def on_list(self, tools: list[Json]) -> list[Json] | None:
        self.report(*unmatched(self.named_tools(), {tool["name"] for tool in tools}, self.layer.unserved))
        own = await self._bridges_own_tools()
        count = len(tools) - len(own)
        if count <= self.settings.above:
            self._status = f"does not step in for {_counted(count)}, as above is {self.settings.above:,}"
            return None
        listed = [tool for tool in tools if self._stays_listed(tool, own)]
        searched = await self._searched_tools()
        self._status = f"finds {_counted(len(searched))}, including any actions and kept tools, by words"
        if self._semantic and self.layer.attended:
            if await self._semantic.build(searched):
                self._status += f" and with {self.settings.model}"
        elif self._semantic:
            self._semantic.build_later(searched)
        if self._usage is None:
            self._status += ". With signatures = true in [search], the model can call most tools without a search"
            return [*definitions.search_tools([tool["name"] for tool in searched]), *listed]
        unlisted = {tool["name"] for tool in searched} - {tool["name"] for tool in listed}
        rows = [row for row in await self.layer.names() if row.name in unlisted]
        beside = [tool for tool in listed if tool["name"] in own]
        return [*signature_tools(self.layer, await self._calls.callers(), rows, self._usage.at_start, beside), *listed]

    @hook
    async def on_call(self, call: Call) -> Call | Json | None:
        if call.name not in definitions.NAMES:
            caller = await self._calls.upstreams_caller(call)
            return await self._unwrap(call, caller) if caller else None
        if await self._is_an_upstreams(call.name):
            return None
        if call.name == FIND:
            return _text(await self._finder.answer(self._searched_tools, call))
        if call.name == DESCRIBE:
            return _text(write_json(await self._calls.describe(call), compact=True))
        return await self._unwrap(call, GENERAL[call.name])

    async def _unwrap(self, call: Call, caller: Caller) -> Call:
        call.notes[_CALLER] = caller
        return await self._calls.real_call(call, caller)

    @hook
    def on_result(self, call: Call, result: Json) -> Json | None:
        remark = call.notes.get(REMARK)
        return {**result, "content": [*result_blocks(result), note_block(remark)]} if remark else None

    @hook
    def on_event(self, event: Event) -> None:
        """Check the definition that the call is sent by, which the core holds against the server's at each attempt."""
        caller = _caller_of(event.call) if event.kind == "send" else None
        if caller and caller.reads and not is_read_only(event.tool):
            raise caller.not_read_only(event.call.name)

    @hook
    async def on_stop(self) -> None:
        if self._semantic:
            self._semantic.stop()
        if self._usage:
            await self._usage.stop()

    async def _bridges_own_tools(self) -> set[str]:
        """Return the names of tools such as `read_more`. The mark alone could have come from an upstream."""
        tools = await self.layer.tools()
        added = await self.layer.added_tools()
        return {name for name in added if member(tools.get(name), "_meta").get(definitions.ALWAYS_LOAD)}

    async def _searched_tools(self) -> list[Json]:
        """Return the tools that can be found. It is the same list for as long as they are the same."""
        tools = await self.layer.tools()
        if tools is not self._searched[0]:
            own = await self._bridges_own_tools()
            found = [tool for name, tool in tools.items() if name not in own and is_for_model(tool)]
            self._searched = tools, self._searched[1] if found == self._searched[1] else found
        return self._searched[1]

    def _stays_listed(self, tool: Json, own: Collection[str]) -> bool:
        name = tool["name"]
        is_needed = name in own or definitions.needs_the_host(tool, self.layer.host_capabilities)
        return (is_needed or matches(name, self.settings.keep)) and name not in definitions.NAMES

    async def _is_an_upstreams(self, name: str) -> bool:
        """Tell whether an upstream's own tool is listed under one of the four names, as the search stands aside."""
        tools = await self.layer.tools()
        return name in tools and len(tools) - len(await self._bridges_own_tools()) <= self.settings.above


def _caller_of(call: Call) -> Caller | None:
    """Return the tool through which a call came, or through which the call came that it is a step of."""
    return call.notes.get(_CALLER) or (_caller_of(call.parent) if call.parent else None)


def _counted(tools: int) -> str:
    return "1 tool" if tools == 1 else f"{tools:,} tools"


def _text(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}
