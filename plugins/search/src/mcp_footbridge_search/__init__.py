"""Shows the model four tools in place of the catalogue, with which it finds, reads about and calls the others.

`definitions` has those four, `calls` checks a call before it is passed on, and `finder` answers a search with the lines
that `summary` writes. `lexical` ranks by `words`, and by the table of their meanings that `related` reads. `semantic`
adds the ranking of a model, which `encoder` runs and whose `vectors` are stored.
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
    Plugin,
    Settings,
    Source,
    hook,
    is_for_model,
    is_read_only,
    matches,
    unmatched,
    write_json,
)

from . import definitions
from .calls import Calls, not_read_only
from .definitions import DESCRIBE, FIND, READ, member
from .finder import Finder

if TYPE_CHECKING:
    from .semantic import SemanticRanker

_MUST_READ = "search.must_read"


class SearchSettings(Settings):
    """The keys of `[search]`."""

    keep: list[str] = []
    """Globs of the tools that stay listed as they are."""
    above: int = Field(0, ge=0)
    """The search steps in only for more than this many tools."""
    model: str | None = Field(None, min_length=1)
    """An embedding model to rank with too: a folder, or a name on the Hugging Face hub. It needs the extra semantic."""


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
        self._calls = Calls(layer)
        self._finder = Finder(layer, self._semantic)
        self._searched: tuple[Mapping[str, Json], list[Json]] = {}, []
        self._status: str | None = None

    def named_tools(self) -> Mapping[str, Source]:
        return dict.fromkeys(self.settings.keep, self.settings.source("keep"))

    def status(self) -> str | None:
        return self._status

    @hook
    async def on_list(self, tools: list[Json]) -> list[Json] | None:
        self.report(*unmatched(self.named_tools(), {tool["name"] for tool in tools}))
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
        return [*definitions.search_tools([tool["name"] for tool in searched]), *listed]

    @hook
    async def on_call(self, call: Call) -> Call | Json | None:
        if call.name not in definitions.NAMES or await self._is_an_upstreams(call.name):
            return None
        if call.name == FIND:
            return _text(await self._finder.answer(self._searched_tools, call))
        if call.name == DESCRIBE:
            return _text(write_json(await self._calls.describe(call), compact=True))
        call.notes[_MUST_READ] = call.name == READ
        return await self._calls.real_call(call)

    @hook
    def on_event(self, event: Event) -> None:
        """Check the definition that the call is sent by, which the core holds against the server's at each attempt."""
        if event.kind == "send" and _must_read(event.call) and not is_read_only(event.tool):
            raise not_read_only(event.call.name)

    @hook
    def on_stop(self) -> None:
        if self._semantic:
            self._semantic.stop()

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


def _must_read(call: Call) -> bool:
    """Tell whether a call came through `call_read_tool`, or is a step of one that did."""
    return bool(call.notes.get(_MUST_READ)) or (call.parent is not None and _must_read(call.parent))


def _counted(tools: int) -> str:
    return "1 tool" if tools == 1 else f"{tools:,} tools"


def _text(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}
