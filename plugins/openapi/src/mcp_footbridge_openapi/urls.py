"""How a URL stands to `base_url`. URLs are handled as they are written, since decoding one could change it."""

import re
from urllib.parse import unquote, unquote_plus

import httpx


def same_origin(url: httpx.URL, base: httpx.URL) -> bool:
    return (url.scheme, url.netloc) == (base.scheme, base.netloc)


def path_of(url: httpx.URL) -> str:
    return url.raw_path.decode().partition("?")[0]


def is_under(url: httpx.URL, base: httpx.URL) -> bool:
    path = path_of(url)
    # Some servers decode twice, take a backslash for a slash, or ignore what follows a semicolon.
    climbs = re.search(r"[/\\]\.\.?($|[/\\;])", unquote(unquote(path)))
    inside = f"{path}/".startswith(path_of(base).rstrip("/") + "/")
    return same_origin(url, base) and inside and not climbs and not url.userinfo


def with_query_of(base: httpx.URL, url: httpx.URL) -> httpx.URL:
    """The keys of `base` take the place of those of the same name."""
    if not base.query:
        return url
    own = set(base.params)
    others = [pair for pair in url.query.decode().split("&") if pair and unquote_plus(pair.split("=")[0]) not in own]
    return url.copy_with(query="&".join([base.query.decode(), *others]).encode())
