"""A tool's result as a step's value."""

import json
from typing import Any

from mcp_footbridge import Json


def text_of(result: Json) -> str:
    blocks = result.get("content")
    holders = (
        [block.get("resource", block) for block in blocks if isinstance(block, dict)]
        if isinstance(blocks, list)
        else []
    )
    return "\n".join(one["text"] for one in holders if isinstance(one, dict) and isinstance(one.get("text"), str))


def _refuse(constant: str) -> None:
    raise ValueError(constant)


def value_of(result: Json) -> Any:
    if result.get("structuredContent") is not None:
        return result["structuredContent"]
    text = text_of(result)
    try:
        # A commit such as 12e34567 would read as infinity, which is no JSON.
        value = json.loads(text, parse_constant=_refuse)
        return text if value in (float("inf"), float("-inf")) else value
    except (ValueError, RecursionError):
        return text
