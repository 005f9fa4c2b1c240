"""Finds the values in a call's arguments and in its result, and names their places without giving any value away.

A path is a list of keys and list positions, and may lead on to the ids within a text. A key that seems to be data, such
as an address, is logged as null.
"""

import re
from collections import deque
from collections.abc import Collection, Container, Iterator
from itertools import islice
from typing import Any, NamedTuple

from mcp_footbridge import Json, Number, looks_like_key

from .text_ids import IdsOfKind, ids_in

MAX_DEPTH = 10
MAX_KEY_CHARS = 64
MAX_MEMBERS = 500
"""Only so many members of one list or object are looked at."""
MAX_ARGUMENT_MEMBERS = 20
"""A longer list or a larger object within the arguments counts as one value."""

_DATA_IN_A_KEY = re.compile(r"\w@\w|/|(?<!sha)(?<!\d)\d{3}|[\W_]\d|^[\W\d_]*$|(\s\S+){3}", re.IGNORECASE)
_NAMING_KEYS = ("id", "key", "name", "login", "username", "slug", "number")
_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    Number: "number",
    list: "array",
    dict: "object",
}


class DataKey(str):
    """A key that may be data, and so must not be logged."""

    __slots__ = ()


class Place(NamedTuple):
    """Where a value is."""

    path: tuple[str | int | IdsOfKind, ...] = ()
    lengths: tuple[int, ...] = ()
    """The length of each list on the path."""

    def logged_path(self, names: str, typed: Container[int]) -> list[Any]:
        """Return the path without its data. `typed` has the fingerprints of the values that the model has typed.

        A key stays if its words are among those of `names`, which are logged anyway.
        """
        return [_logged_step(step, names, typed) for step in self.path]


def _logged_step(step: str | int | IdsOfKind, names: str, typed: Container[int]) -> Any:
    if isinstance(step, IdsOfKind):
        return {"ids": step.kind}
    is_typed = isinstance(step, str) and step not in _NAMING_KEYS and hash(step) in typed
    if isinstance(step, str) and (is_typed or isinstance(step, DataKey)):
        words = words_in(step)
        is_a_name = step.isascii() and step.isidentifier() and words and set(words) <= set(words_in(names))
        return step if is_a_name else None
    return step


def words_in(name: str) -> list[str]:
    """Return the lower-case words of a name in any common style."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", name)]


def type_name(value: Any) -> str:
    """Return the name that JSON Schema has for the value's type."""
    return _TYPES.get(type(value), "null")


def fingerprint(value: Any) -> int | None:
    """Return a number that equal values share within this process, or None for a value that identifies nothing.

    A number and its digits as text count as equal. A list has a fingerprint if it is short and all its items have one.
    """
    if isinstance(value, list) and 0 < len(value) <= MAX_MEMBERS:
        items = tuple(None if isinstance(item, list) else fingerprint(item) for item in value)
        return None if None in items else hash((type_name(value[0]), items))
    if isinstance(value, str | int | float) and not isinstance(value, bool) and value != "":
        return hash(str(value))
    return None


def rarity(value: Any) -> str | None:
    """Tell how easily a value recurs by chance: `common` for a word, 0 or 1, and `small` for another short number."""
    if isinstance(value, list):
        return rarity(value[0]) if all(map(rarity, value)) else None
    text = str(value)
    if re.fullmatch(r"-?\d{1,4}(\.\d{1,2})?", text):
        return "common" if abs(float(text)) <= 1 else "small"
    return "common" if len(text) <= 3 or re.fullmatch(r"[^\W\d]{1,12}", text) else None


def in_arguments(arguments: Json) -> Iterator[tuple[Place, Any]]:
    """Yield each argument and each of its parts, the outer ones first. An object that data keys is not taken apart."""
    waiting = deque((Place((name[:MAX_KEY_CHARS],)), value) for name, value in islice(arguments.items(), MAX_MEMBERS))
    while waiting:
        place, value = waiting.popleft()
        yield place, value
        if isinstance(value, dict | list) and len(value) <= MAX_ARGUMENT_MEMBERS:
            members = list(_members(place, value, ()))
            if not any(isinstance(inner.path[-1], DataKey) for inner, _ in members):
                waiting += members


def in_result(value: Any, typed: Collection[int], limit: int) -> Iterator[tuple[Place, Any]]:
    """Yield at most `limit` parts of a result, the outer ones first. `typed` has the arguments' fingerprints."""
    waiting = deque([(Place(), value)])
    room = limit - 1
    while waiting:
        place, part = waiting.popleft()
        yield place, part
        if room and isinstance(part, dict | list):
            members = list(islice(_members(place, part, typed), room))
            room -= len(members)
            waiting += members


def in_text(place: Place, text: str) -> Iterator[tuple[Place, str]]:
    """Yield the ids within the text at a place."""
    for kind, ids in ids_in(text).items():
        for position, id in enumerate(ids[:MAX_MEMBERS]):
            yield Place((*place.path, kind, position), (*place.lengths, len(ids))), id


def _members(place: Place, value: Json | list[Any], typed: Collection[int]) -> Iterator[tuple[Place, Any]]:
    if len(place.path) >= MAX_DEPTH:
        return
    if isinstance(value, list):
        lengths = (*place.lengths, len(value))
        for position, item in enumerate(value[:MAX_MEMBERS]):
            yield Place((*place.path, position), lengths), item
        return
    is_table = _is_table_of_records(value)
    for key, item in islice(value.items(), MAX_MEMBERS):
        step = DataKey(key[:MAX_KEY_CHARS]) if is_table or _is_data(key, item, typed) else key
        yield Place((*place.path, step), place.lengths), item


def _is_table_of_records(value: Json) -> bool:
    """Tell whether an object holds records of one form, in which case its keys are their names."""
    records = list(islice(value.values(), MAX_MEMBERS))
    return len(records) > 1 and all(isinstance(one, dict) and one.keys() == records[0].keys() for one in records)


def _is_data(key: str, item: Any, typed: Collection[int]) -> bool:
    if key in _NAMING_KEYS:
        return False
    if len(key) > MAX_KEY_CHARS or hash(key) in typed or _DATA_IN_A_KEY.search(key) or looks_like_key(key, "likely"):
        return True
    return isinstance(item, dict) and any(item.get(name) == key for name in _NAMING_KEYS)
