"""Measure the search plugin's default ranking on generated catalogues. docs/search.md has the current figures.

python benchmarks/search.py [COUNT...]   the CPU time of indexing, and a search beside a plain call

Indexing is the median of three processes, and the other figures are medians of 200 calls through the bridge.
"""

import argparse
import asyncio
import random
from concurrent.futures import ProcessPoolExecutor
from itertools import accumulate
from multiprocessing import get_context
from statistics import median
from time import perf_counter, process_time

from mcp_footbridge import Json
from mcp_footbridge.testing import FakeUpstream, spawn, text_of
from mcp_footbridge_search import related

ROUNDS, QUERIES = 3, 200


class Writer:
    """Draws English words with the frequencies of natural text: the nth word comes 1/n times as often as the first."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._words = self._random.sample(sorted(related.load()), 10_000)
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))

    def words(self, count: int, separator: str = " ") -> str:
        return separator.join(self._random.choices(self._words, cum_weights=self._weights, k=count))

    def tool(self, number: int) -> Json:
        fields = {self.words(2, "_"): {"type": "string", "description": self.words(8)} for _ in range(4)}
        return {
            "name": f"{self.words(3, '_')}_{number}",
            "description": f"{self.words(10)}. {self.words(20)}.",
            "inputSchema": {"type": "object", "properties": fields, "required": list(fields)[:1]},
        }


def indexing_seconds(tools: list[Json]) -> float:
    """Run this in a new process, so that importing the stemmer and reading the table count too."""
    began = process_time()
    from mcp_footbridge_search.lexical import LexicalIndex

    LexicalIndex(tools)
    return process_time() - began


async def call_milliseconds(tools: list[Json], queries: list[str]) -> tuple[float, float]:
    """Return the median times of a search and of a plain call, which take turns."""
    searches, calls = [], []
    async with FakeUpstream() as upstream:
        upstream.tools += tools
        upstream.add_tool("echo", "said", read_only=True)
        async with spawn(upstream.url, env={"MCP_BRIDGE_SEARCH_KEEP": "echo"}) as host:
            await host.handshake()
            await host.tools()
            for query in queries:
                began = perf_counter()
                found = text_of(await host.call("find_tools", query=query))
                between = perf_counter()
                echoed = text_of(await host.call("echo"))
                calls.append(perf_counter() - between)
                searches.append(between - began)
                if "[write]" not in found or echoed != "said":
                    raise SystemExit(f"Wrong answers: {found!r} and {echoed!r}")
    return median(searches) * 1000, median(calls) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 10_000])
    counts = parser.parse_args().counts
    print("| tools | indexing, CPU s | search, ms | plain call, ms |\n|---|---|---|---|")
    for count in counts:
        writer = Writer()
        tools = [writer.tool(number) for number in range(count)]
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            indexing = median(pool.map(indexing_seconds, [tools] * ROUNDS))
        search, call = asyncio.run(call_milliseconds(tools, [writer.words(6) for _ in range(QUERIES)]))
        print(f"| {count:,} | {indexing:.2f} | {search:.1f} | {call:.1f} |")


if __name__ == "__main__":
    main()
