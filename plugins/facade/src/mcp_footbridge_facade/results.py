"""A tool's result as a step's value."""

import json
from typing import Any

from mcp_footbridge import Json

HTTP = "mcp-footbridge/http"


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
    if http_of(result).get("empty"):
        return None
    text = text_of(result)
    try:
        # A commit such as 12e34567 would read as infinity, which is no JSON.
        value = json.loads(text, parse_constant=_refuse)
        return text if value in (float("inf"), float("-inf")) else value
    except (ValueError, RecursionError):
        return text


def words_of(result: Json) -> str:
    """What a tool's error says."""
    return text_of(result) or json.dumps(result.get("structuredContent") or "it gave no reason", ensure_ascii=False)


def http_of(result: Json) -> Json:
    """All that the facade knows of REST: `status`, `empty`, `more` and `next`."""
    meta = result.get("_meta")
    return meta[HTTP] if isinstance(meta, dict) and isinstance(meta.get(HTTP), dict) else {}


class Items(list[Any]):
    more = False


class Table(dict[str, Any]):
    more = False


def joined(pages: list[Any], *, more: bool) -> Items | Table:
    """Lists are joined, also those in a table, whose other keys are the last page's. Raises `ValueError`."""
    pages = [page for page in pages if page is not None]
    whole: Items | Table
    if all(isinstance(page, list) for page in pages):
        whole = Items(item for page in pages for item in page)
    elif all(isinstance(page, dict) for page in pages):
        whole = Table(pair for page in pages for pair in page.items())
        for key in whole:
            if lists := [page[key] for page in pages if isinstance(page.get(key), list)]:
                whole[key] = [item for part in lists for item in part]
    else:
        raise ValueError("its pages are neither all lists nor all tables")
    whole.more = more
    return whole
