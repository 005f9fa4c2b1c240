"""Moves images, sounds and blobs out of structured content and into content blocks, so that none is paged as text."""

import base64
from typing import Any

from mcp_footbridge import Json, result_blocks

from .answer import as_json, is_mirrored, parse_json, text_block, visible_text, with_text

SHORTEST_BLOB = 100
"""A shorter text under the key `blob` is more likely to be a hash, as in Git."""
_NOTE = "[attached to this answer]"


def lift_media(result: Json) -> Json:
    """Return the result with its media as content blocks, and with the rest of its structured content as text.

    No structured content stays, because a host that finds some may show nothing else. A result whose structured
    content holds no media is returned as it is.
    """
    structured = result.get("structuredContent")
    media = _find_media(structured)
    if not media:
        return result
    blocks = list(result_blocks(result))
    rest = _without_data(structured, {_data(item) for item in media})
    forms = (
        [structured, *structured.values()] if isinstance(structured, dict) and len(structured) == 1 else [structured]
    )
    if not any(form == blocks or form in blocks for form in forms):
        # A text that mirrors the structured content holds the same base64.
        blocks = [
            with_text(block, as_json(rest)) if parse_json(visible_text(block) or "") in forms else block
            for block in blocks
        ]
        if not is_mirrored(rest, [text for text in map(visible_text, blocks) if text is not None]):
            blocks.append(text_block(as_json(rest)))
    attached = {_data(item) for item in _find_media(blocks)}
    for item in media:
        if _data(item) not in attached:
            attached.add(_data(item))
            blocks.append(_as_block(item, len(attached)))
    lifted = {**result, "content": blocks}
    del lifted["structuredContent"]
    return lifted


def _data(item: Json) -> str:
    """Return what would be the base64 of an image, a sound or a blob. Any other object has none."""
    data = item.get("data")
    if item.get("type") in ("image", "audio", "blob") and isinstance(data, str):
        return data
    blob = item.get("blob")
    return blob if isinstance(blob, str) and len(blob) >= SHORTEST_BLOB and item.keys() & {"uri", "mimeType"} else ""


def _is_base64(text: str) -> bool:
    try:
        return bool(base64.b64decode("".join(text.splitlines()), validate=True))
    except ValueError:
        return False


def _find_media(value: Any) -> list[Json]:
    """Return the images, sounds and blobs at any depth, in the order in which they are written."""
    found, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting += reversed(item)
        elif isinstance(item, dict):
            if _data(item) and _is_base64(_data(item)):
                found.append(item)
            waiting += reversed(item.values())
    return found


def _without_data(value: Any, data: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without_data(item, data) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_data(item, data) for item in value]
    return _NOTE if isinstance(value, str) and value in data else value


def _as_block(item: Json, number: int) -> Json:
    """Return a valid content block, since a client rejects the whole result for one that lacks a field."""
    kind, mime_type, uri = item.get("type"), item.get("mimeType"), item.get("uri")
    if kind in ("image", "audio") and isinstance(mime_type, str):
        return {"type": kind, "mimeType": mime_type, "data": _data(item)}
    resource = {
        "uri": uri if isinstance(uri, str) and ":" in uri else f"attachment:{number}",
        "mimeType": mime_type if isinstance(mime_type, str) else "application/octet-stream",
        "blob": _data(item),
    }
    return {"type": "resource", "resource": resource}
