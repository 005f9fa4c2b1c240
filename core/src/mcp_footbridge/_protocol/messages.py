"""Builds JSON-RPC messages, and converts them to bytes and back."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from .exact_json import read_quickly, read_thoroughly, write_bytes, write_json

Json = dict[str, Any]
"""A JSON object."""

MAX_DEPTH = 200
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


class UnreadableMessage(ValueError):
    """Says why bytes are not a usable message. Its text completes the phrase "… cannot be read:"."""


class Oversized(bytes):
    """Holds the two ends of a message that was too large to keep, which is enough to find its id."""


def too_large(limit: int) -> str:
    return f"it is larger than {limit:,} bytes (the setting max_message_bytes)"


_LINE_BREAKS = [(character.encode(), json.dumps(character)[1:-1].encode()) for character in "\x85\u2028\u2029"]


def dumps(value: Any) -> str:
    """Return compact JSON in ASCII, which a server reads rightly whatever encoding it assumes."""
    return write_json(value, compact=True, ensure_ascii=True)


def encode_ascii(value: Any) -> bytes:
    """Return what `dumps` does, as bytes. Most messages need no escapes and no check for `nan`, and so no text."""
    data = write_bytes(value)
    return data if data.isascii() and b"null" not in data else dumps(value).encode()


def encode(value: Any) -> bytes:
    """Return JSON in which no reader finds a line break, though JSON allows three of them within a string."""
    data = write_bytes(value)
    if data.isascii():
        return data
    for raw, escaped in _LINE_BREAKS:
        if raw[-1] in data:  # Searching for one byte is far quicker than for several.
            data = data.replace(raw, escaped)
    return data


def decode(data: bytes, limit: int, *, strict: bool = False) -> Any:
    """Parse a message. Unless `strict`, NaN becomes null and a stray byte U+FFFD, so that an answer still arrives."""
    if isinstance(data, Oversized) or len(data) > limit:
        raise UnreadableMessage(too_large(limit))
    try:
        value = read_quickly(data)
    except ValueError:
        value = _read_unusual(data, strict)
    if len(data) > 2 * MAX_DEPTH and _too_deep(value):
        raise UnreadableMessage(_TOO_DEEP)
    return value


def _read_unusual(data: bytes, strict: bool) -> Any:
    try:
        if strict:
            return read_thoroughly(data.decode("utf-8-sig"))
        return read_thoroughly(data.decode("utf-8-sig", "replace"), constant=lambda name: None)
    except RecursionError:
        raise UnreadableMessage(_TOO_DEEP) from None
    except ValueError as error:
        raise UnreadableMessage(f"it is not valid JSON ({error})") from None


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


_SCALAR = rb'(?:"(?:[^"\\]|\\.)*+"|-?\d++(?=\s*[,}]))'
_MEMBER = rb'\s*"\w+"\s*:\s*' + _SCALAR + rb"\s*"
_LEADING = rb"\s*\{(?:" + _MEMBER + rb",?)*+"
_TRAILING = rb"(?:," + _MEMBER + rb")+\}\s*\Z"


def envelope(data: bytes) -> Json:
    """Return the plain members at either end of a message that cannot be parsed, such as its id and method."""
    head = re.match(_LEADING, data[:1024])
    tail = re.search(_TRAILING, data[-1024:])
    first = head[0].rstrip(b", \t") + b"}" if head else b"{}"
    last = b"{" + tail[0][1:] if tail else b"{}"
    try:
        return {**json.loads(last), **json.loads(first)}
    except ValueError:
        return {}


def object_at(parent: Any, key: str) -> Json:
    """Return the object under `key`, or an empty one where a peer sent anything else."""
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}


def change_at(value: Any, path: tuple[str, ...], change: Callable[[str], str]) -> Any:
    """Return a copy with any text at `path` changed. A list on the way stands for each of its items."""
    if isinstance(value, list):
        return [change_at(item, path, change) for item in value]
    if not path:
        return change(value) if isinstance(value, str) else value
    if isinstance(value, dict) and path[0] in value:
        return {**value, path[0]: change_at(value[path[0]], path[1:], change)}
    return value


def without(message: Json, *keys: str) -> Json:
    return {key: value for key, value in message.items() if key not in keys}


def build_message(method: str, params: Any = None, **more: Any) -> Json:
    """Build a notification or, with `id`, a request."""
    message = {"jsonrpc": "2.0", **more, "method": method}
    if params is not None:
        message["params"] = params
    return message


def build_reply(id: Any, **outcome: Json) -> Json:
    """Build the reply to a request, from either `result` or `error`."""
    return {"jsonrpc": "2.0", "id": id, **outcome}


def unknown_members(message: Json) -> Json:
    """Return the members of a message that JSON-RPC does not define."""
    return without(message, "jsonrpc", "id", "method", "params", "result", "error")


def find_lookalike(given: Iterable[str], names: tuple[str, ...]) -> str | None:
    """Find a text that differs from one of `names` only by case or space. Go and .NET servers confuse the two."""
    for text in given:
        if text not in names and text.strip().casefold() in names:
            return text
    return None
