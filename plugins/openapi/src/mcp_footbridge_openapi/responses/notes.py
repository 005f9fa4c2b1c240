"""Tells the model what it needs from a response's headers, in a block of text that follows the body."""

import json
import re
from collections.abc import Callable
from urllib.parse import unquote_plus

import httpx

from mcp_footbridge import Json, write_json

from ..credentials import CredentialFilter
from .next_page import NextPage
from .pagination import paging_facts

NOTE = "mcp-footbridge/note"
MAX_LOCATION_LENGTH = 2000

# A vendor's prefix is allowed only before words that leave no doubt about what is counted.
_TOTAL = re.compile(
    r"(?!.*(limit|quota))([a-z-]+-)?total-?(count|(item|result|record|element|hit|row)(s|s?-?count)|entries)"
    r"|(x-)?(wp-|pagination-|paging-)?(total|item-count)"
)
_TOTAL_PAGES = re.compile(r"([a-z-]+-)?total-?pages?(-?count)?|(x-)?(pagination-|paging-)?page-?count")
_COUNT = re.compile(r"[0-9]{1,15}")
_ITEM_RANGE = re.compile(r"(?!bytes)(?:\w+[ =])?(?:[0-9]+-[0-9]+|\*)/([0-9]{1,15})", re.IGNORECASE)


def _count(response: httpx.Response, header: re.Pattern[str]) -> int | None:
    values = (value for name, value in paging_facts(response).items() if header.fullmatch(name))
    return next((int(value) for value in values if _COUNT.fullmatch(value)), None)


def total_of(response: httpx.Response) -> int | None:
    """Return the number of items on all pages, if a header gives it."""
    item_range = _ITEM_RANGE.fullmatch(response.headers.get("content-range", "").strip())
    return int(item_range[1]) if item_range else _count(response, _TOTAL)


def location_of(response: httpx.Response, credentials: CredentialFilter, mask: Callable[[str], str]) -> str | None:
    """Return the `Location` header without a password, a fragment, or any parameter that may hold a credential."""

    def is_harmless(pair: str) -> bool:
        names = re.findall(r"(?:^|[?&;])([^?&;=]*)=", unquote_plus(pair))  # A value may be a URL with its own query.
        return not any(map(credentials.may_hold_credential, names))

    given = response.headers.get("location", "").strip()
    if len(given) > MAX_LOCATION_LENGTH:
        return None
    address, _, query = given.partition("#")[0].partition("?")
    address = re.sub(r"^([^/]*//)[^/]*@", r"\1", address)
    address = re.sub(r";[^;/]*", lambda parameter: parameter[0] if is_harmless(parameter[0]) else "", address)
    query = "&".join(filter(is_harmless, query.split("&")))
    return mask(f"{address}?{query}" if query else address) or None


def _next_page_advice(page: NextPage, is_read: bool) -> str:
    unknown = ", ".join(json.dumps(name[:60]) for name in page.unknown[:5])
    if page == NextPage():
        return "There is a next page. The API does not say how to ask for it, so see this tool's arguments."
    if not page.arguments:
        lacks = f"no argument for {unknown}" if unknown else "no argument that leads there"
        return f"There is a next page, but this tool has {lacks}. Narrow the request instead."
    changed = {name: value for name, value in page.arguments.items() if value is not None}
    dropped = [name for name in page.arguments if name not in changed]
    lead = "To get it" if is_read else "If this call changes nothing"
    advice = f"There is a next page. {lead}, call again with {write_json(changed)}"
    advice += f", without {', '.join(dropped)}," if dropped else ""
    advice += " and the other arguments unchanged."
    return f"{advice} The API's link also sets {unknown}, which this tool cannot send." if unknown else advice


def note_blocks(response: httpx.Response, metadata: Json, page: NextPage | None, *, is_read: bool) -> list[Json]:
    """Return the note as a list of one block, or an empty list if the headers have nothing to tell."""
    lines = [_next_page_advice(page, is_read)] if page else []
    if "total" in metadata:
        lines.append(f"Total items: {metadata['total']}")
    page_count = _count(response, _TOTAL_PAGES)
    if page_count is not None:
        lines.append(f"Total pages: {page_count}")
    if "location" in metadata:
        lines.append(f"Location: {metadata['location']}")
    return [{"type": "text", "text": "\n".join(lines), "_meta": {NOTE: True}}] if lines else []
