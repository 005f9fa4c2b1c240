"""Finds the tokens in an answer of the API's own token endpoint, so that they can be masked."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import parse_qsl

import httpx

from ..urls import path_of
from .content import text_of

_OAUTH_NAME = re.compile(r"(access|refresh|id)[-_]?token", re.IGNORECASE)
_ANY_NAME = re.compile(r"(access|refresh|id|auth|bearer|session)?[-_]?token|jwt|access|refresh", re.IGNORECASE)
_USUAL_PATH = re.compile(r"/((access|refresh)[-_]?)?token(/refresh)?$", re.IGNORECASE)
_BARE_TOKEN = re.compile(r'"?([\w.~+/-]{16,}=*)"?', re.ASCII)


def _members(text: str) -> Iterator[tuple[str, Any]]:
    """Yield the members of every object in a JSON text, or else the fields of a form."""
    objects: list[list[tuple[str, Any]]] = []
    try:
        json.loads(text, strict=False, object_pairs_hook=objects.append, parse_int=str)
    except (ValueError, RecursionError):
        objects.append(parse_qsl(text))
    for members in objects:
        yield from members


def issued_tokens(request: httpx.Request, response: httpx.Response, declared: Collection[str]) -> list[str]:
    """Return the tokens in the response. `declared` has the paths of the token endpoints that the document names.

    Many documents name none, so an endpoint is also known by OAuth's own words in the request or in the answer.
    """
    paths = [path_of(one.url).rstrip("/") for one in (request, response.request)]
    is_declared = any(path.endswith(tuple(declared)) for path in paths)
    is_asked = "grant_type" in request.url.params or any(map(_USUAL_PATH.search, paths))
    is_oauth = request.method == "POST" and (b"grant_type" in request.read() or b"token_type" in response.content)
    if not (is_declared or is_asked or is_oauth):
        return []
    text = (text_of(response) or "").strip()
    bare = _BARE_TOKEN.fullmatch(text)
    if bare and is_declared and response.is_success:
        return [bare[1]]
    names = _ANY_NAME if is_declared else _OAUTH_NAME
    return [value for name, value in _members(text) if names.fullmatch(name) and isinstance(value, str) and value]
