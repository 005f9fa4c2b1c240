"""Reads and writes the lock file, which is JSON laid out for a person who reads its diff.

A text of several lines or sentences is written as `{"$text": [PIECE, ...]}`, so that each piece has a line of its own.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp_footbridge import Json, replace_file

VERSION = 1
MAIN = "(main)"
"""The key of the main upstream's entry. No named upstream can have it."""
LONG_LINE_CHARS = 100
_TEXT = "$text"
_TEXT_KEY = re.compile(r"\$+text")
"""A server's own key of this form gets one more dollar sign in the file."""
_AFTER_LINE = re.compile(r"(?<=\n)")
_AFTER_SENTENCE = re.compile(r"(?<=[.!?] )(?=\S)|(?<=。)(?=\S)")
_NOT_PLAIN = re.compile(r"[^\n -~]")
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
"""Fillers and variation selectors, which count as printable but show nothing."""


class LockError(Exception):
    """The lock file cannot be used. The message says why, and quotes nothing from the file."""


class MissingLockError(LockError):
    """There is no lock file yet."""


class DamagedLockError(LockError):
    """The file can be read, but is no lock file."""


@dataclass
class Entry:
    """What one upstream says of itself. Each list holds the variants that it gives to different hosts."""

    instructions: list[str] = field(default_factory=list)
    tools: dict[str, list[Json]] = field(default_factory=dict)
    """The definitions, each without its name."""


def read(path: Path) -> dict[str, Entry]:
    """Return the entries by the names of their upstreams. Raises `LockError`."""
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=_read_object)
        version = document.get("version") if isinstance(document, dict) else None
        if type(version) is not int or version < 1:
            raise ValueError("it has no version that is written as a whole number")
        if version > VERSION:
            raise LockError(
                f"The lock file {path} is of version {version}, and this release reads only version {VERSION}. "
                "Upgrade mcp-footbridge."
            )
        if not isinstance(document.get("upstreams"), dict):
            raise ValueError("it has no upstreams")
        return {"" if name == MAIN else name: _read_entry(entry) for name, entry in document["upstreams"].items()}
    except FileNotFoundError:
        raise MissingLockError(f"The lock file {path} does not exist.") from None
    except OSError as error:
        raise LockError(f"The lock file {path} cannot be read: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise DamagedLockError(f"The lock file {path} is damaged: {_why_no_json(error)}.") from None
    except (ValueError, RecursionError) as error:
        raise DamagedLockError(f"The lock file {path} is damaged: {error}.") from None


def _why_no_json(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "it is empty, which is not valid JSON"
    if "\n<<<<<<<" in "\n" + error.doc:
        return "it holds a merge conflict"
    return f"it is not valid JSON at line {error.lineno}"


def _read_object(pairs: list[tuple[str, Any]]) -> Any:
    members = dict(pairs)
    if len(members) < len(pairs):  # A reader would see one value, and the bridge would use the other.
        raise ValueError("an object has the same key twice")
    if _TEXT in members:
        if len(members) > 1 or not _is_list_of(str, members[_TEXT]):
            raise ValueError(f"a {_TEXT} is not a list of texts")
        return "".join(members[_TEXT])
    return {key[1:] if _TEXT_KEY.fullmatch(key) else key: value for key, value in pairs}


def _read_entry(entry: Any) -> Entry:
    if not (isinstance(entry, dict) and _is_list_of(str, entry.get("instructions"))):
        raise ValueError("an upstream has no list of instructions")
    tools = entry.get("tools")
    if not (isinstance(tools, dict) and all(_is_list_of(dict, variants) for variants in tools.values())):
        raise ValueError("an upstream's tools are not lists of definitions")
    return Entry(entry["instructions"], tools)


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def write(path: Path, entries: dict[str, Entry]) -> None:
    """Replace the file in one step, so that a bridge which starts meanwhile reads a whole one. Raises `LockError`."""
    upstreams = {name or MAIN: vars(entry) for name, entry in entries.items()}
    text = _dump({"version": VERSION, "upstreams": _laid_out(upstreams)}) + "\n"
    try:
        replace_file(path, text.encode(), private=False)
    except OSError as error:
        raise LockError(f"The lock file {path} cannot be written: {error.strerror}.") from None


def as_lines(value: Any) -> list[str]:
    """Return a value's lines as the file would have them."""
    return _dump(_laid_out(value)).split("\n")


def visible(text: str) -> str:
    """Write each character that a person could not see as an escape of JSON. Line feeds stay."""

    def shown(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() and not _BLANK.match(found[0]) else json.dumps(found[0])[1:-1]

    return _NOT_PLAIN.sub(shown, text)


def _dump(value: Any) -> str:
    return visible(json.dumps(value, indent=2, ensure_ascii=False))


def _laid_out(value: Any) -> Any:
    """Sort the keys, and cut the texts into pieces."""
    if isinstance(value, dict):
        return {"$" + key if _TEXT_KEY.fullmatch(key) else key: _laid_out(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_laid_out(item) for item in value]
    if not isinstance(value, str):
        return value
    pieces: list[str] = []
    for line in filter(None, _AFTER_LINE.split(value)):
        pieces += _AFTER_SENTENCE.split(line) if len(line) > LONG_LINE_CHARS else [line]
    return {_TEXT: pieces} if len(pieces) > 1 else value
