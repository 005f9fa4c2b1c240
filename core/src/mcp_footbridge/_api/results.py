"""Reads a tool's result as text or as JSON. A server may send any shape, so none is assumed."""

import math
from collections.abc import Callable
from typing import Any

from .._protocol.exact_json import read_json, write_json
from .._protocol.messages import Json, object_at

_HTTP = "mcp-footbridge/http"
_NOTE = "mcp-footbridge/note"


def note_block(text: str) -> Json:
    """Return a block that speaks to the model about an answer, and is no part of that answer."""
    return {"type": "text", "text": text, "_meta": {_NOTE: True}}


def result_blocks(result: Json) -> list[Any]:
    """Return the blocks of a result's content."""
    content = result.get("content")
    return content if isinstance(content, list) else []


def block_text(block: Any) -> str | None:
    """Return the text of a block or of the resource in it. An image, a sound, a blob and a link have none."""
    holder = object_at(block, "resource") or block
    text = holder.get("text") if isinstance(holder, dict) else None
    return text if isinstance(text, str) else None


def result_text(result: Json) -> str:
    """Return the texts of a result's blocks, with a line break between them. Notes are left out.

    A note is a block with `"mcp-footbridge/note": true` in its `_meta`. It speaks to the model about the answer, for
    example of its next page, and is no part of the answer.
    """
    blocks = [block for block in result_blocks(result) if object_at(block, "_meta").get(_NOTE) is not True]
    return "\n".join(text for text in map(block_text, blocks) if text is not None)


def result_value(result: Json) -> Any:
    """Return a result's structured content if it has any, or else its text, which is parsed if it is JSON."""
    if result.get("structuredContent") is not None:
        return result["structuredContent"]
    text = result_text(result)
    try:
        value = read_json(text)
    except ValueError:
        return text
    return text if value in (math.inf, -math.inf) else value  # A commit such as 12e34567 reads as infinity.


def result_data(result: Json, number_text: Callable[[str], str] = str) -> Any:
    """Return a result's value for a program to work with. It differs from `result_value` in two cases.

    An empty HTTP answer gives None. A text such as `3.10` or `12345e6`, which may be a version or a commit as well as
    a number, stays text of the type `number_text`.
    """
    if result.get("structuredContent") is not None:
        return result["structuredContent"]
    if result_http(result).get("empty"):
        return None
    value = result_value(result)
    if not isinstance(value, float):
        return value
    text = result_text(result).removeprefix("\ufeff").strip()
    return value if repr(float(value)) == text else number_text(text)


def result_error(result: Json) -> str:
    """Return what a result with `isError` says."""
    return result_text(result) or write_json(result.get("structuredContent") or "it gave no reason")


def result_http(result: Json) -> Json:
    """Return what a REST upstream says of its answer, such as `status` and `more`. It is empty for any other tool."""
    return object_at(object_at(result, "_meta"), _HTTP)
