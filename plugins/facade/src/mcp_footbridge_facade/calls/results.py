"""Turns a tool's result into the value that templates see, and into the blocks that an answer may pass on."""

from dataclasses import dataclass, field
from typing import Any

from mcp_footbridge import (
    Json,
    result_blocks,
    result_data,
    result_http,
)

from ..templates.number_text import NumberText

HTTP_META_KEY = "mcp-footbridge/http"
NOTE_META_KEY = "mcp-footbridge/note"
_PASSED_BLOCKS = ("text", "image", "audio", "resource")  # A link would point into what the facade hides.


@dataclass(frozen=True)
class Reply:
    """What a step, or one of its calls, has given."""

    value: Any = None
    http: Json = field(default_factory=dict)
    """What a REST upstream says of its answer. It is empty for any other tool."""
    result: Json | None = None
    """The tool's own content, as long as `value` is nothing more than a reading of it."""
    has_links: bool = False
    """Whether the tool gave a link to a resource, which neither `value` nor `result` holds."""

    @classmethod
    def of(cls, result: Json) -> "Reply":
        passed: Json = {"content": [block for block in result_blocks(result) if _is_passed(block)]}
        if isinstance(result.get("structuredContent"), dict):
            passed["structuredContent"] = result["structuredContent"]
        has_links = any(map(_is_link, result_blocks(result)))
        return cls(step_value(result), result_http(result), passed if passed["content"] else None, has_links)

    @classmethod
    def of_items(cls, replies: list["Reply"]) -> "Reply":
        """Return the reply of a step with `for_each`. A list of values would lose the images, so it keeps those."""
        blocks = [block for reply in replies if reply.result for block in reply.result["content"]]
        is_passed = all(reply.result for reply in replies) and any(block["type"] != "text" for block in blocks)
        values, has_links = [reply.value for reply in replies], any(reply.has_links for reply in replies)
        return cls(values, result={"content": blocks} if is_passed else None, has_links=has_links)


def _is_link(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "resource_link"


def _is_passed(block: Any) -> bool:
    if not (isinstance(block, dict) and block.get("type") in _PASSED_BLOCKS):
        return False
    meta = block.get("_meta")
    return not (isinstance(meta, dict) and meta.get(NOTE_META_KEY))


def http_facts(http: Json) -> Json:
    """Return what templates see as `http.STEP`."""
    facts = {key: http.get(key) for key in ("status", "location", "total")}
    return {**facts, "more": bool(http.get("more")) if http else None}


def step_value(result: Json) -> Any:
    """Return the result as JSON if it is JSON, and otherwise as text. An empty HTTP answer gives None."""
    return result_data(result, NumberText)
