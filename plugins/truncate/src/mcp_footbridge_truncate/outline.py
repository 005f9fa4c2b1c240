"""Describes the shape of a JSON value, with one line for each JMESPath path in it."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from mcp_footbridge import Number, raise_if_cancelled, write_json

from .budget import Budget

MOST_KEYS = 60
"""No more keys of one object get a line, so that there is space for what lies deeper."""
FEWEST_ENTRIES = 20
"""An object with this many keys, whose values are all alike, is taken for a table with ids as keys."""
SAMPLE_CHARS = 60
_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    int: "number",
    float: "number",
    Number: "number",
    bool: "boolean",
}
_HEAD = "This answer is JSON. Its paths, with their types and a sample:"
_CUT = "\n(More paths are left out.)"


def outline(value: Any, budget: Budget) -> str:
    """Return as much of the shape as fits. The outer levels come first."""
    text = _HEAD
    for line in _lines(value):
        if not budget.holds(f"{text}\n{line}{_CUT}"):
            return budget.clip(text + _CUT)
        text += "\n" + line
    return text


def _lines(root: Any) -> Iterator[str]:
    # Each entry has a path, all the values found there, and the number of objects that could have had one.
    waiting: deque[tuple[str, list[Any], int]] = deque([("", [root], 1)])
    while waiting:
        raise_if_cancelled()
        path, values, places = waiting.popleft()
        line = f"{path or '@'}: {_describe(values)}"
        if len(values) < places:
            line += f" (in {len(values):,} of {places:,})"
        items = [item for value in values if isinstance(value, list) for item in value]
        if items:
            waiting.append((path + "[]", items, 0))
        objects = [value for value in values if isinstance(value, dict)]
        members = _members(objects)
        prefix = path + "." if path else ""
        if _is_table(members):
            keys = list(members)
            spread = keys[0], keys[len(keys) // 2], keys[-1]  # Several keys show their pattern, which one cannot.
            line += f", with {len(keys):,} keys such as {', '.join(map(_sample, spread))}"
            waiting.append((prefix + "*", [item for found in members.values() for item in found], 0))
        else:
            if len(members) > MOST_KEYS:
                line += f", with {len(members):,} keys, of which the first {MOST_KEYS} follow"
            shown = islice(members.items(), MOST_KEYS)
            waiting += [(prefix + _identifier(key), found, len(objects)) for key, found in shown]
        yield line


def _members(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    members: dict[str, list[Any]] = {}
    for each in objects:
        for key, value in each.items():
            members.setdefault(key, []).append(value)
    return members


def _is_table(members: dict[str, list[Any]]) -> bool:
    firsts = [found[0] for found in members.values()]
    if len(firsts) < FEWEST_ENTRIES or len({_TYPES.get(type(value)) for value in firsts}) > 1:
        return False
    if len(firsts) > MOST_KEYS:
        return True
    return isinstance(firsts[0], dict) and all(value.keys() & firsts[0].keys() for value in firsts)


def _describe(values: list[Any]) -> str:
    text = " or ".join(dict.fromkeys(_TYPES.get(type(value), "null") for value in values))
    lengths = [len(value) for value in values if isinstance(value, list)]
    if lengths:
        fewest, most = min(lengths), max(lengths)
        text += f", length {most:,}" if fewest == most else f", length {fewest:,} to {most:,}"
    sample = next((value for value in values if isinstance(value, str | int | float) and value != ""), None)
    if sample is not None:
        text += f", {_sample(sample)}" if len(values) == 1 else f", such as {_sample(sample)}"
    return text


def _sample(value: str | float) -> str:
    text = write_json(value[:SAMPLE_CHARS] if isinstance(value, str) else value)
    return text if len(text) <= SAMPLE_CHARS else text[:SAMPLE_CHARS] + "…"


def _identifier(key: str) -> str:
    return key if re.fullmatch("[A-Za-z_][A-Za-z0-9_]{0,59}", key) else _sample(key)
