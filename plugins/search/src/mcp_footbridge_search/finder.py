"""Answers `find_tools`."""

import asyncio
import heapq
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from mcp_footbridge import Call, Json, Layer, Refusal, did_you_mean, run_in_thread, split_name

from .definitions import DEFAULT_LIMIT, FIND, MAX_LIMIT
from .summary import line

if TYPE_CHECKING:
    from .lexical import LexicalIndex
    from .semantic import SemanticRanker

MAX_QUERY_CHARS = 2000
THREAD_ABOVE = 2000
"""Among fewer tools, a search is too short to hold up other calls."""


class Finder:
    """Owns the index, which is built by the first search after the tools have changed."""

    def __init__(self, layer: Layer, semantic: "SemanticRanker | None") -> None:
        self._layer, self._semantic = layer, semantic
        self._index: LexicalIndex | None = None
        self._indexing = asyncio.Lock()

    async def answer(self, searched_tools: Callable[[], Awaitable[list[Json]]], call: Call) -> str:
        arguments = call.arguments
        query, upstream = _text_argument(arguments, "query"), _text_argument(arguments, "upstream")
        limit = min(_count_argument(arguments, "limit") or DEFAULT_LIMIT, MAX_LIMIT)
        offset = _count_argument(arguments, "offset")
        strays = sorted(arguments.keys() - {"query", "upstream", "limit", "offset"})
        if strays and not (query or upstream):
            raise Refusal(f"{FIND} has no parameter {strays[0][:100]!r}. Give the words to search for as query.")
        upstream = next((name for name in self._layer.absences() if name.casefold() == upstream.casefold()), upstream)
        if upstream in self._layer.absences():
            await self._layer.look_again(upstream, call)
        tools = await searched_tools()
        scores = await self._scores_within(tools, query, upstream)
        # A lazy server's stored list may lack a tool that the model has good reason to expect.
        named = split_name(query)[0] if query not in (tool["name"] for tool in tools) else ""
        if named or (upstream and not scores):
            await self._layer.look_again(named or upstream, call)
            tools = await searched_tools()
            scores = await self._scores_within(tools, query, upstream)
        best = heapq.nlargest(offset + limit, scores, key=scores.__getitem__)[offset:]
        # A secret that is cut in two would no longer be recognised, so it is masked first.
        lines = [line(self._layer.mask_answer(tools[number])) for number in best]
        if not best:
            lines.append("There are no more." if scores else "No tool matches. Try other words, or browse without any.")
        if len(scores) > offset + limit:
            lines.append(f"(more: offset={offset + limit})")
        absent = [name or "the main upstream" for name in self._layer.absences()]
        if upstream and upstream in absent:
            lines.append(f"({absence(upstream, self._layer)})")
        elif absent:
            lines.append(f"(Absent at present: {', '.join(absent)}. {FIND} with that upstream says why.)")
        if "" in self._layer.absences() and not upstream:  # It has no name by which to ask for it.
            lines.append(f"({absence('', self._layer)})")
        return "\n".join(lines)

    async def _scores_within(self, tools: list[Json], query: str, upstream: str) -> dict[int, float]:
        scores = await self._scores(tools, query) if query else dict.fromkeys(range(len(tools)), 0.0)
        if not upstream:
            return scores
        owners = [split_name(tool["name"])[0] for tool in tools]
        numbers = [number for number, owner in enumerate(owners) if owner.casefold() == upstream.casefold()]
        if not numbers and upstream in self._layer.absences():
            raise Refusal(absence(upstream, self._layer))
        if not numbers:
            hint = did_you_mean(upstream, {*owners, *self._layer.absences()} - {""}, or_list=True)
            raise Refusal(f"No upstream is named {upstream[:100]!r}.{hint} Leave out upstream to search all tools.")
        return {number: scores[number] for number in numbers if number in scores}

    async def _scores(self, tools: list[Json], query: str) -> dict[int, float]:
        async with self._indexing:
            if self._index is None or self._index.tools is not tools:
                self._index = await run_in_thread(_build_index, tools)
            index = self._index
        scores = await run_in_thread(index.scores, query) if len(tools) > THREAD_ABOVE else index.scores(query)
        if self._semantic:
            scores = await self._semantic.mix(tools, query, scores)
        if query in index.positions:  # A tool's exact name comes first.
            scores[index.positions[query]] = float("inf")
        return scores


def _build_index(tools: list[Json]) -> "LexicalIndex":
    from .lexical import LexicalIndex  # This imports the stemmer, which the start does not need.

    return LexicalIndex(tools)


def absence(upstream: str, layer: Layer) -> str:
    """Tell the model why an upstream is absent, and what to do."""
    subject = f"The upstream {upstream}" if upstream else "The main upstream"
    cause = layer.mask(layer.absences()[upstream])
    return f"{subject} is absent. {cause} Tell the user if you need it. Once that is mended, ask for it again."


def _text_argument(arguments: Json, key: str) -> str:
    value = arguments.get(key) or ""
    if not isinstance(value, str) or len(value) > MAX_QUERY_CHARS:
        raise Refusal(f"{key} must be a string of at most {MAX_QUERY_CHARS:,} characters.")
    return value.strip()


def _count_argument(arguments: Json, key: str) -> int:
    digits = str(arguments.get(key) or 0).removesuffix(".0")  # Models also send "10" and 10.0.
    if not (digits.isdecimal() and len(digits) < 10):
        raise Refusal(f"{key} must be a whole number from 0 to 999,999,999.")
    return int(digits)
