"""Turns a tool's result, or the pages of a REST answer, into the value that templates see."""

import json
from typing import Any

from mcp_footbridge import Json, result_text, result_value

HTTP_META_KEY = "mcp-footbridge/http"


def step_value(result: Json) -> Any:
    """Return the result as JSON if it is JSON, and otherwise as text. An empty HTTP answer gives None."""
    if result.get("structuredContent") is None and http_meta(result).get("empty"):
        return None
    return result_value(result)


def error_message(result: Json) -> str:
    """Return what an error result says."""
    text = result_text(result)
    if text:
        return text
    return json.dumps(result.get("structuredContent") or "it gave no reason", ensure_ascii=False)


def http_meta(result: Json) -> Json:
    """Return what a REST upstream says of its answer. The facade reads `status`, `empty`, `more` and `next`."""
    meta = result.get("_meta")
    if isinstance(meta, dict) and isinstance(meta.get(HTTP_META_KEY), dict):
        http: Json = meta[HTTP_META_KEY]
        return http
    return {}


class PagedList(list[Any]):
    """A list that was joined from pages. `more` tells a template whether any pages were left."""

    more = False


class PagedTable(dict[str, Any]):
    """A table that was joined from pages. `more` tells a template whether any pages were left."""

    more = False


def join_pages(pages: list[Any], *, more: bool) -> PagedList | PagedTable:
    """Join pages that are all lists or all tables, and raise `ValueError` for any others.

    In tables, the lists under each key are concatenated. Any other key takes its value from the last page that has it.
    """
    pages = [page for page in pages if page is not None]
    joined: PagedList | PagedTable
    if all(isinstance(page, list) for page in pages):
        joined = PagedList(item for page in pages for item in page)
    elif all(isinstance(page, dict) for page in pages):
        joined = PagedTable(pair for page in pages for pair in page.items())
        for key in joined:
            lists = [page[key] for page in pages if isinstance(page.get(key), list)]
            if lists:
                joined[key] = [item for part in lists for item in part]
    else:
        raise ValueError("its pages are neither all lists nor all tables")
    joined.more = more
    return joined
