"""Reads from a log what the model called: the successful calls with their flow, and the use and cost of each tool."""

import contextlib
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from types import NoneType
from typing import Any, NamedTuple

from mcp_footbridge import Json, write_json

from ..reader import conversation_of, number_of
from ..text_ids import PATTERNS, IdsOfKind

MASK = "[masked]"
Path = tuple[Any, ...]
Origin = tuple[str, Path]
"""The call and the argument that first had a value in a conversation. It stands for the value, which is not logged."""


class Source(NamedTuple):
    """A place in an earlier result that has an argument's value."""

    call: str
    path: Path
    lengths: tuple[int, ...]
    type: str


class Argument(NamedTuple):
    """An argument of one call, or a part of one."""

    type: str
    rarity: str | None
    origin: Origin
    sources: tuple[Source, ...]


@dataclass(eq=False, slots=True)
class LoggedCall:
    """A successful call that the model made itself."""

    id: str
    tool: str
    result_bytes: int
    arguments: dict[Path, Argument]
    values: Json | None
    """The arguments' values, if they were recorded."""
    position: int = 0
    """How many such calls came before it in its conversation."""

    def value_at(self, path: Path) -> str | None:
        """Return an argument's value as JSON, or None if it was not recorded."""
        value: Any = self.values
        try:
            for step in path:
                value = value[step]
        except (LookupError, TypeError):
            return None
        return write_json(value, sort_keys=True)


@dataclass
class History:
    """All that `suggest` needs of a log."""

    conversations: list[list[LoggedCall]] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    """The tools that were called, by the model or as steps."""
    calls: Counter[str] = field(default_factory=Counter)
    """By tool, the calls that the model made itself."""
    result_bytes: Counter[str] = field(default_factory=Counter)
    """By tool, the size of the answers that the model read."""


def read_history(entries: Iterable[Json]) -> History:
    """Collect the entries, which may come in any order. One that is in two files counts once."""
    history = History()
    by_conversation: dict[str, list[LoggedCall]] = defaultdict(list)
    seen: set[str] = set()
    for entry in entries:
        history.used.add(entry["tool"])
        if entry["event"] != "call" or "parent" in entry or entry["id"] in seen:
            continue
        seen.add(entry["id"])
        history.calls[entry["tool"]] += 1
        history.result_bytes[entry["tool"]] += entry["result_bytes"]
        if entry["outcome"] == "ok" and "flow" in entry:
            with contextlib.suppress(LookupError, TypeError, ValueError, OverflowError, AttributeError):
                by_conversation[conversation_of(entry["id"])].append(_logged_call(entry))
    for calls in by_conversation.values():
        calls.sort(key=lambda call: number_of(call.id))
        for position, call in enumerate(calls):
            call.position = position
        history.conversations.append(calls)
    return history


def _logged_call(entry: Json) -> LoggedCall:
    """Read a call's flow, and raise an error if it is damaged."""
    arguments = {}
    for item in entry["flow"]:
        path, first_use = _path(*item["argument"]), item.get("same_as")
        if not isinstance(path[0], str) or None in path or (len(path) > 1 and path[:-1] not in arguments):
            raise ValueError("the path names no argument")
        origin = (str(first_use["call"]), _path(*first_use["argument"])) if first_use else (entry["id"], path)
        kind = sys.intern(item["type"])
        sources = tuple(_source(one, kind) for one in item.get("from", ()))
        arguments[path] = Argument(kind, item.get("rarity"), origin, sources)
    return LoggedCall(entry["id"], entry["tool"], entry["result_bytes"], arguments, entry.get("arguments"))


def _source(logged: Json, argument_type: str) -> Source:
    path = _path(*[IdsOfKind(step["ids"]) if isinstance(step, dict) else step for step in logged["result"]])
    lengths = _path(*map(int, logged.get("lengths", ())))
    if len(lengths) != sum(isinstance(step, int) for step in path):
        raise ValueError("a list has no length")
    return Source(sys.intern(logged["call"]), path, lengths, sys.intern(logged.get("type", argument_type)))


@lru_cache(maxsize=None, typed=True)
def _path(*steps: Any) -> Path:
    """Return one tuple for all equal paths, as a log repeats a few of them very often."""
    for step in steps:
        if not (step.kind in PATTERNS if isinstance(step, IdsOfKind) else type(step) in (str, int, NoneType)):
            raise ValueError("this is no step of a path")
    return steps
