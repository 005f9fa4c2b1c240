"""Finds the arguments that many tools have alike, so that a page can say them once."""

from collections import Counter
from collections.abc import Mapping

from mcp_footbridge import Json

from ..notation import simple_arguments

SYMBOLS = {"*": True, "&": False}
"""The first stands for required arguments, and the second for optional ones."""
MIN_SAVING = 45
"""A symbol makes a page harder to read, so it has to save this many characters."""
MAX_SEEDS = 10
TOGETHER = 0.8
"""An argument joins another under one symbol if this share of the other's tools have it too."""


class SharedArguments:
    """The symbols of one page."""

    def __init__(self, tools: Mapping[str, Json]) -> None:
        self.meanings: dict[str, str] = {}
        """The arguments that each symbol stands for, as a signature has them."""
        self.of_tool: dict[str, dict[str, str]] = {name: {} for name in tools}
        """For each tool, the symbols by the names of the arguments that they replace."""
        for symbol, are_required in SYMBOLS.items():
            simple = {name: simple_arguments(tool, are_required) for name, tool in tools.items()}
            group = _best_group([list(arguments.values()) for arguments in simple.values()])
            self.meanings[symbol] = ",".join(group)
            for name, arguments in simple.items():
                if set(group) <= set(arguments.values()):
                    self.of_tool[name] |= {key: symbol for key, part in arguments.items() if part in group}


def _best_group(tools: list[list[str]]) -> list[str]:
    """Return the commonest arguments whose symbol would save enough, if there are any."""

    def group_around(seed: str) -> list[str]:
        holders = [parts for parts in tools if seed in parts]
        counts = Counter(part for parts in holders for part in parts)
        return [part for part, count in counts.items() if count >= TOGETHER * len(holders)]

    def saving(group: list[str]) -> int:
        holders = sum(set(group) <= set(parts) for parts in tools)
        return (holders - 1) * (len(",".join(group)) - 1) if holders > 2 else 0

    seeds = Counter(part for parts in tools for part in parts).most_common(MAX_SEEDS)
    groups = (group_around(seed) for seed, _ in seeds)
    return next((group for group in groups if saving(group) >= MIN_SAVING), [])
