"""Turns an HTTP response into a result's content, or into an error that other plugins can judge."""

import base64
import re
from collections.abc import Callable

import httpx

from mcp_footbridge import Json, UpstreamError

from ..encoding.parameters import is_json, media_type
from ..values import shorten

MAX_MESSAGE_LENGTH = 2000
MAX_BINARY_BYTES = 4 * 1024 * 1024

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # Models accept these image types.
_MARKUP = re.compile(r"<(style|script)\b.*?(</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)


def is_success(response: httpx.Response) -> bool:
    points_to_result = response.status_code == httpx.codes.SEE_OTHER and response.request.method not in ("GET", "HEAD")
    return response.is_success or points_to_result or response.status_code == httpx.codes.NOT_MODIFIED


def _media(response: httpx.Response) -> str:
    return media_type(response.headers.get("content-type", "")) or "application/octet-stream"


def text_of(response: httpx.Response) -> str | None:
    """Return the body as text, or None if it is binary.

    Many servers label every file `application/octet-stream`, so the bytes decide unless the type is textual.
    """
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
    """Return the body as MCP content: text, an image or a binary resource."""
    media, size = _media(response), len(response.content)
    if not size:
        return []
    text = None if media in _IMAGES else text_of(response)
    if text is not None:
        return [{"type": "text", "text": text}]
    if size > MAX_BINARY_BYTES:
        return [{"type": "text", "text": f"The API answered with {size:,} bytes of {media}: too many to pass on."}]
    data = base64.b64encode(response.content).decode()
    if media in _IMAGES:
        return [{"type": "image", "mimeType": media, "data": data}]
    return [{"type": "resource", "resource": {"uri": f"openapi:{tool}", "mimeType": media, "blob": data}}]


def error_of(response: httpx.Response, meta: Json, mask: Callable[[str], str]) -> UpstreamError:
    """Return the error for a failed response, with a short form of its body in the message."""
    status = response.status_code
    # The body is masked before it is cut, because cutting first could leave half of a secret.
    body = mask(text_of(response) or "")[: 50 * MAX_MESSAGE_LENGTH]
    words = _MARKUP.sub(" ", body) if _media(response) == "text/html" else body
    message = shorten(" ".join(words.split()), MAX_MESSAGE_LENGTH).rstrip(".")
    detail = f": {message}" if message else ""
    advice = " That is a redirect, which was not followed." if status < 400 else ""
    return UpstreamError(
        f"The API answered HTTP {status}{detail}.{advice}",
        # A gateway's error, or a redirect, does not tell how a write went.
        "answered" if 400 <= status <= 501 else "rejected",
        may_have_run=not (response.is_client_error or status == httpx.codes.NOT_IMPLEMENTED),
        status=status,
        headers=dict(response.headers),
        body=body,
        tool_meta=meta,
    )
