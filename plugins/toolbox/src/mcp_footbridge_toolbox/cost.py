"""What a catalogue costs in the model's context."""

import json
import math
from collections.abc import Iterable

from mcp_footbridge import Json

BYTES_PER_TOKEN = 4


def size(tools: Iterable[Json]) -> int:
    return sum(
        len(json.dumps(tool, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")) for tool in tools
    )


def tokens(byte_count: int) -> int:
    return math.ceil(byte_count / BYTES_PER_TOKEN)


def in_words(tools: list[Json]) -> str:
    total = size(tools)
    return f"{len(tools)} tool{'s' * (len(tools) != 1)}, {total:,} bytes, about {tokens(total):,} tokens"
