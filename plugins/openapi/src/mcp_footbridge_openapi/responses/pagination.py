"""Reads the headers that speak of pages, and keeps the tokens that stand for next pages.

A caller gets a token, never the URL: that may hold a key, and a host could forge one.
"""

import contextlib
import hashlib
import re
import secrets

import httpx

from mcp_footbridge import Json, Refusal, read_json, write_json

from ..urls import is_under, joined, with_query_of
from ..values import as_dict

MAX_TOKENS = 1000

# httpx's own reader misses rel="next last", and cuts a URL at a semicolon.
_LINK = re.compile(r'<([^<>]*)>((?:"(?:[^"\\]|\\.)*+"|[^",<])*+)')
_ATTRIBUTE = re.compile(r';\s*([^\s=;]+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s;]*))')


def next_link(response: httpx.Response) -> str | None:
    """Return the target of the response's link to the next page, if it has one."""
    for target, attributes in _LINK.findall(response.headers.get("link", "")):
        relations = (quoted + bare for name, quoted, bare in _ATTRIBUTE.findall(attributes) if name.lower() == "rel")
        relation = next(relations, "")
        if "next" in relation.lower().replace("'", "").split():
            return str(target).strip()
    return None


def paging_facts(response: httpx.Response) -> dict[str, str]:
    """Return the headers by lower-case name. Each member of a JSON `X-Pagination` header counts as one more."""
    facts = {name: value.strip() for name, value in response.headers.items()}
    with contextlib.suppress(ValueError):
        members = as_dict(read_json(facts.get("x-pagination") or facts.get("pagination", "")))
        facts |= {name.lower().replace("_", "-"): str(value) for name, value in members.items()}
    return facts


def _fingerprint(tool: str, arguments: Json) -> bytes:
    return hashlib.sha256(write_json([tool, arguments], sort_keys=True).encode()).digest()


def followable(link: str, asked: httpx.URL, base: httpx.URL) -> httpx.URL | None:
    """Return the URL of a link in the answer to `asked`, or None if the link must not be followed."""
    url = joined(asked, link)
    try:
        url = url and with_query_of(base, url)
    except httpx.InvalidURL:
        return None
    return url if url and is_under(url, base) and url != asked else None


class PageTokens:
    """Owns the tokens that stand for next pages. Each is valid only for the call whose answer gave it out."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[bytes, httpx.URL | Json]] = {}
        self._key = secrets.token_bytes(32)

    def token(self, tool: str, arguments: Json, target: httpx.URL | Json) -> str:
        """Return a token for the next page's URL, or for the arguments that change.

        The same page gets the same token, so that a caller can tell when the links lead in a circle.
        """
        page = write_json([tool, arguments, str(target) if isinstance(target, httpx.URL) else target], sort_keys=True)
        token = hashlib.blake2b(page.encode(), key=self._key, digest_size=16).hexdigest()
        self._known.pop(token, None)  # It counts as the newest again.
        self._known[token] = _fingerprint(tool, arguments), target
        if len(self._known) > MAX_TOKENS:
            oldest = next(iter(self._known))
            del self._known[oldest]
        return token

    def target(self, tool: str, arguments: Json, token: object) -> httpx.URL | Json:
        """Return what a token stands for. The token stays valid, since the request may have to be sent again."""
        known = self._known.get(token) if isinstance(token, str) else None
        if known is None or known[0] != _fingerprint(tool, arguments):
            raise Refusal("The token for the next page has expired, or is another call's. Start from the first page.")
        return known[1]
