"""Reads the entries of an audit log, and finds the other files of a log that has been rotated."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mcp_footbridge import Json, SettingsError, read_json

from .logfile import VERSION

_ENTRY_START = re.compile(r'\{"v":\d+,"time":"')
_ROTATION_SUFFIX = re.compile(r"[.-]\d[\d-]*$")
_DECODER = json.JSONDecoder(parse_float=read_json)


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a log. Raises `OSError`."""
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        yield from lines


def entries_in(lines: Iterable[str]) -> Iterator[Json | None]:
    """Yield each entry, and None for each line that is damaged or of another version."""
    for line in filter(None, map(str.strip, lines)):
        yield from map(_checked, _values_in(line))


def _values_in(line: str) -> Iterator[Any]:
    """Yield a line's value. A torn line may have the next entry joined to it, and then both are yielded."""
    first, end = _decode(line, 0)
    yield first
    for start in _ENTRY_START.finditer(line, max(end, 1)):
        value, end = _decode(line, start.start())
        if end == len(line):  # What ends earlier is a part of some call's arguments.
            yield value
            return


def _decode(line: str, start: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(line, start)
    except (ValueError, RecursionError):
        return None, start


def _checked(value: Any) -> Json | None:
    """Return the entry with the members that every reader relies on in their proper types, or None."""
    with contextlib.suppress(ValueError, KeyError, TypeError, OverflowError):
        if value["v"] == VERSION:
            entry = {**value, **{key: str(value[key]) for key in ("id", "tool", "time", "event")}}
            entry.update({key: str(value[key]) for key in ("parent", "action", "step", "reason") if key in value})
            if value.get("dry_run") and "parent" not in value:
                entry["tool"] += " (dry run)"  # It must not count as a success of the action.
            if entry["event"] != "write":
                entry.update(duration_ms=float(value["duration_ms"]), outcome=str(value["outcome"]))
                entry.update({key: int(value.get(key, 0)) for key in ("argument_bytes", "result_bytes")})
            return entry
    return None


def conversation_of(call_id: str) -> str:
    """Return the id of the bridge that made a call."""
    return call_id.partition("-")[0]


def number_of(call_id: str) -> tuple[int, str]:
    """Return a key that sorts the calls of one conversation by when they began."""
    return len(call_id), call_id


def current_file(path: Path) -> Path:
    """Return the file that bridges write to, given that or a rotated one such as `audit.jsonl.1`."""
    return path.with_name(_ROTATION_SUFFIX.sub("", path.name) or path.name)


def all_entries(path: Path) -> Iterator[Json]:
    """Yield the entries of a log and of its other files, in no particular order. Raises `SettingsError`."""
    readable = unreadable = 0
    with reading(path):
        for entry in entries_in(read_lines(path)):
            if entry is None:
                unreadable += 1
            else:
                readable += 1
                yield entry
    if unreadable and not readable:
        raise no_log(path)
    yield from entries_beside(path)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read a log into a `SettingsError`."""
    try:
        yield
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None


def no_log(path: Path) -> SettingsError:
    return SettingsError(f"{path} is no audit log of version {VERSION} in UTF-8.")


def entries_beside(path: Path) -> Iterator[Json]:
    """Yield the entries in the log's other files, as far as they can be read."""
    files: list[Path] = []
    with contextlib.suppress(OSError):
        files = [file for file in path.parent.iterdir() if current_file(file) == current_file(path) and file.is_file()]
    for file in sorted(set(files) - {path}):
        with contextlib.suppress(OSError):
            yield from filter(None, entries_in(read_lines(file)))
