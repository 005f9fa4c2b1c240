"""Puts into a few words why a call failed."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from mcp_footbridge import BridgeError, Event, Number, UpstreamError, read_json, result_text

MAX_REASON_CHARS = 300
_MAX_SEARCHED_CHARS = 5_000
_MAX_VALUES = 1_000
_MIN_VALUE_CHARS = 3
_MAX_VALUE_CHARS = 40
"""A longer value is recognised by its start, as an error may quote only that."""


def status(event: Event) -> str:
    """Return the HTTP status or the JSON-RPC code of a failure, if it has one. Neither gives any data away."""
    if isinstance(event.error, UpstreamError):
        code = (event.error.rpc or {}).get("code")
        if isinstance(code, int):
            return f"The upstream answered with JSON-RPC error {code}."
        if event.error.status:
            return f"The upstream answered with HTTP {event.error.status}."
    return ""


def reason(event: Event, mask: Callable[[str], str], *, with_arguments: bool) -> str:
    """Return the masked words of a call's error. Errors often quote arguments, which stay only if they are recorded."""
    if event.result is not None:
        words = result_text(event.result) if event.result.get("isError") else ""
    else:
        words = event.error.message if isinstance(event.error, BridgeError) else ""
    words = mask(words)[:_MAX_SEARCHED_CHARS]  # If it were cut first, half of a secret could remain.
    if not with_arguments:
        values = set(islice(_texts_in(event.call.arguments), _MAX_VALUES)) - {event.call.record.tool}
        for value in sorted(values, key=len, reverse=True):
            words = _without(words, mask(value[:_MAX_SEARCHED_CHARS]))
    return " ".join(words.split())[:MAX_REASON_CHARS]


def _without(words: str, value: str) -> str:
    for spelling in (value, json.dumps(value)[1:-1], repr(value)[1:-1]):
        start = spelling[:_MAX_VALUE_CHARS]
        if len(start) >= _MIN_VALUE_CHARS and start in words:
            # Chinese and Japanese put no space around a value, so only an ASCII letter counts as continuing one.
            words = re.sub(rf"(?a)(?<!\w){re.escape(spelling)}(?!\w)", "[argument]", words)
            if start != spelling and start in words:
                words = words.partition(start)[0] + "[argument]"
    return words


def _texts_in(arguments: Any) -> Iterator[str]:
    waiting = [arguments]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and value.lstrip().startswith("{"):  # Models often send an object as text.
            yield value
            with contextlib.suppress(ValueError):
                waiting.append(read_json(value))
        elif value is not None and not isinstance(value, bool):
            yield str(value)
            if isinstance(value, Number):  # A server may quote it as it has read it.
                yield str(float(value))
