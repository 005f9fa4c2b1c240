"""Turns an HTTP response into a result's content, or into an error that other plugins can judge."""

import base64
import re
from collections.abc import Callable

import httpx

from mcp_footbridge import Json, UpstreamError

from .document import shortened
from .parameters import is_json, media_type

LONGEST_MESSAGE = 2000
LARGEST_BINARY = 4 * 1024 * 1024

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # those that models take
_MARKUP = re.compile(r"<(style|script)\b.*?(</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)


def is_success(response: httpx.Response) -> bool:
    return response.is_success or response.status_code in (303, 304)


def _media(response: httpx.Response) -> str:
    return media_type(response.headers.get("content-type", "")) or "application/octet-stream"


def _text(response: httpx.Response) -> str | None:
    """None for what is binary. Many servers call any file a stream of octets, so the bytes have a say."""
    media = _media(response)
    textual = media.startswith("text/") or is_json(media) or media.endswith(("/xml", "+xml"))
    errors = "replace" if textual else "strict"
    for charset in (response.charset_encoding or "utf-8", "utf-8"):
        try:
            decoded = response.content.decode(charset, errors).removeprefix("\ufeff")
        except (LookupError, ValueError):
            continue
        return decoded if textual or "\0" not in decoded else None
    return None


def content_of(response: httpx.Response, tool: str) -> list[Json]:
    media, size = _media(response), len(response.content)
    if not size:
        return []
    if media not in _IMAGES and (text := _text(response)) is not None:
        return [{"type": "text", "text": text}]
    if size > LARGEST_BINARY:
        return [{"type": "text", "text": f"The API answered with {size:,} bytes of {media}: too many to pass on."}]
    data = base64.b64encode(response.content).decode()
    if media in _IMAGES:
        return [{"type": "image", "mimeType": media, "data": data}]
    return [{"type": "resource", "resource": {"uri": f"openapi:{tool}", "mimeType": media, "blob": data}}]


def error_of(response: httpx.Response, meta: Json, mask: Callable[[str], str]) -> UpstreamError:
    status = response.status_code
    body = mask(_text(response) or "")[: 50 * LONGEST_MESSAGE]  # cutting first could leave half a secret
    words = _MARKUP.sub(" ", body) if _media(response) == "text/html" else body
    said = shortened(" ".join(words.split()), LONGEST_MESSAGE).rstrip(".")
    advice = " That is a redirect, which was not followed." if status < 400 else ""
    return UpstreamError(
        f"The API answered HTTP {status}{f': {said}' if said else ''}.{advice}",
        # A gateway's error, or a redirect, does not tell how a write went.
        "answered" if 400 <= status <= 501 else "rejected",
        may_have_run=not response.is_client_error,
        status=status,
        headers=dict(response.headers),
        body=body,
        tool_meta=meta,
    )
