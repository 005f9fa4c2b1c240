"""Estimates how much of the model's context a catalogue takes."""

import json
import math
from collections.abc import Iterable

from mcp_footbridge import Json

from .terminal import counted

BYTES_PER_TOKEN = 4


def size(tools: Iterable[Json]) -> int:
    """Return the number of bytes that the tools take as compact JSON."""
    return sum(
        len(json.dumps(tool, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")) for tool in tools
    )


def tokens(byte_count: int) -> int:
    return math.ceil(byte_count / BYTES_PER_TOKEN)


def cost_as_json(tools: list[Json]) -> Json:
    total = size(tools)
    return {"tools": len(tools), "bytes": total, "tokens": tokens(total)}


def cost_as_text(tools: list[Json]) -> str:
    total = size(tools)
    return f"{counted(len(tools), 'tool')}, {total:,} bytes, about {tokens(total):,} tokens"
