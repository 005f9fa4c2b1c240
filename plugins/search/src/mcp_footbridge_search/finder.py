"""Answers `find_tools`."""

import asyncio
import heapq
from typing import TYPE_CHECKING

from mcp_footbridge import Json, Layer, Refusal, did_you_mean, run_in_thread, split_name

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

    async def answer(self, tools: list[Json], arguments: Json) -> str:
        query, upstream = _text_argument(arguments, "query"), _text_argument(arguments, "upstream")
        limit = min(_count_argument(arguments, "limit") or DEFAULT_LIMIT, MAX_LIMIT)
        offset = _count_argument(arguments, "offset")
        strays = sorted(arguments.keys() - {"query", "upstream", "limit", "offset"})
        if strays and not (query or upstream):
            raise Refusal(f"{FIND} has no parameter {strays[0][:100]!r}. Give the words to search for as query.")
        scores = await self._scores(tools, query) if query else dict.fromkeys(range(len(tools)), 0.0)
        if upstream:
            numbers = _tools_of(upstream, tools, complete=self._layer.complete)
            scores = {number: scores[number] for number in numbers if number in scores}
        best = heapq.nlargest(offset + limit, scores, key=scores.__getitem__)[offset:]
        # A secret that is cut in two would no longer be recognised, so it is masked first.
        lines = [line(self._layer.mask_answer(tools[number])) for number in best]
        if not best:
            lines.append("There are no more." if scores else "No tool matches. Try other words, or browse without any.")
        if len(scores) > offset + limit:
            lines.append(f"(more: offset={offset + limit})")
        if not self._layer.complete:
            lines.append("(An upstream has not answered yet, so its tools are missing.)")
        return "\n".join(lines)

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


def _tools_of(upstream: str, tools: list[Json], *, complete: bool) -> list[int]:
    owners = [split_name(tool["name"])[0] for tool in tools]
    numbers = [number for number, owner in enumerate(owners) if owner.casefold() == upstream.casefold()]
    if not numbers:
        hint = did_you_mean(upstream, set(owners) - {""}, or_list=True)
        if not complete:
            raise Refusal(f"No tools of {upstream[:100]!r} are known. It may be late or down, so try again.{hint}")
        raise Refusal(f"No upstream is named {upstream[:100]!r}.{hint} Leave out upstream to search all tools.")
    return numbers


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
