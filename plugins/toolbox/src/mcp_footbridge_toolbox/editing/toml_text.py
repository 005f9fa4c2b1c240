"""Changes the values in a TOML text, and leaves all its other lines as they are.

tomlkit edits and writes the values. Where the lines go is decided here, because tomlkit counts the comment above a
table as part of the table before, and would delete it with that one.
"""

import contextlib
import re
import sys
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import tomlkit

from mcp_footbridge import Json, write_toml

Keys = tuple[str, ...]
_BOM = "\ufeff"


@dataclass(frozen=True)
class _Statement:
    """A header, an assignment with all its lines, or a line that says nothing."""

    kind: Literal["header", "assignment", "comment", "blank"]
    text: str
    table: Keys
    keys: Keys = ()
    """The whole path of the table or the value."""
    value_start: int = 0


def _parsed(text: str) -> Json | None:
    with contextlib.suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    return None


def _path(nested: Any) -> Keys:
    """Return the keys of a header, or of a single assignment, that has been parsed."""
    if not (nested and isinstance(nested, dict)):
        return ()
    [(key, inner)] = nested.items()
    return (key, *_path(inner))


def _statements(whole: str) -> Iterator[_Statement]:
    table: Keys = ()
    text = ""
    for line in re.findall(r".*\n", whole):
        text += line
        parsed = _parsed(text)
        if parsed is None:  # The value goes on in the next line.
            continue
        if not parsed:
            yield _Statement("comment" if text.strip() else "blank", text, table)
        elif text.lstrip().startswith("["):
            table = _path(parsed)
            yield _Statement("header", text, table, table)
        else:
            start = next(sign.end() for sign in re.finditer("=", text) if _parsed(text[: sign.end()] + "0"))
            yield _Statement("assignment", text, table, table + _path(_parsed(text[:start] + "0")), start)
        text = ""


def _begins(keys: Keys, head: Keys) -> bool:
    return keys[: len(head)] == head


def _nested(keys: Keys, value: Any) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _item(value: Any) -> Any:
    """Return a value for tomlkit, spelled as `write_toml` spells it within a line."""
    document: Any = tomlkit.parse(write_toml({"list": [value]}))
    return document["list"][0]


def _assign(table: Any, key: str, value: Any) -> None:
    """Set a key of a tomlkit table. A list that only loses and gains entries keeps its layout and comments."""
    old = table.get(key)
    if isinstance(old, list) and isinstance(value, list):
        kept = [item for item in old if item in value]
        if kept == value[: len(kept)]:
            for index in reversed(range(len(old))):
                if old[index] not in value:
                    del old[index]
            old.extend(map(_item, value[len(kept) :]))
            return
    table[key] = _item(value)


class TomlText:
    """A valid TOML text that is being edited. Raises `ValueError` for any other text."""

    def __init__(self, text: str) -> None:
        self._bom = _BOM if text.startswith(_BOM) else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        body = text.removeprefix(_BOM)
        self.data: Json = tomllib.loads(body)
        """What the text says. Change it only through `set` and `delete`."""
        self._missing_end = self._newline if body and not body.endswith("\n") else ""
        self._statements = list(_statements(body + self._missing_end))

    def __str__(self) -> str:
        return self._bom + "".join(one.text for one in self._statements).removesuffix(self._missing_end)

    def get(self, *keys: str, default: Any = None) -> Any:
        value: Any = self.data
        for key in keys:
            if not isinstance(value, dict) or key not in value:
                return default
            value = value[key]
        return value

    def set(self, path: Sequence[str], value: Any, *, comments: Sequence[str] = ()) -> None:
        """Set a value, or a whole table. A new table gets a header, and the lines of `comments` above it."""
        keys = tuple(path)
        old = self.get(*keys)
        if old == value and type(old) is type(value):
            return
        if isinstance(old, dict) and isinstance(value, dict):
            for key, inner in value.items():
                self.set((*keys, key), inner)
            for key in old.keys() - value.keys():
                self.delete((*keys, key))
        elif not self._change_assignment(keys, value):
            self.delete(keys)
            self._add(keys, value, comments)

    def delete(self, path: Sequence[str]) -> None:
        """Remove a value or a table, if it is there. Comments that have lines of their own stay."""
        keys = tuple(path)
        if self.get(*keys) is None:
            return
        if any(_begins(one.keys, keys) for one in self._statements):
            self._remove_statements(keys)
        else:
            self._change_assignment(keys, None)

    def _remove_statements(self, keys: Keys) -> None:
        kept: list[_Statement] = []
        follows_gap = False
        for one in self._statements:
            if _begins(one.keys, keys):
                follows_gap = True
                continue
            if not (follows_gap and one.kind == "blank" and (not kept or kept[-1].kind == "blank")):
                kept.append(one)
            follows_gap = False
        if follows_gap and kept and kept[-1].kind == "blank":
            kept.pop()
        self._use([one.text for one in kept])

    def _change_assignment(self, keys: Keys, value: Any) -> bool:
        """Change the assignment that holds a value, or with None remove it from there. Tell whether there is one."""
        for index, one in enumerate(self._statements):
            if one.kind == "assignment" and _begins(keys, one.keys):
                document = tomlkit.parse("value=" + one.text[one.value_start :].replace("\r\n", "\n"))
                table: Any = document
                inner: Keys = ("value", *keys[len(one.keys) :])
                while len(inner) > 1 and isinstance(table.get(inner[0]), dict):
                    table, inner = table[inner[0]], inner[1:]
                if value is None:
                    del table[inner[0]]
                else:
                    _assign(table, inner[0], _nested(inner[1:], value))
                written = document.as_string().removeprefix("value=").replace("\n", self._newline)
                self._splice(index, index + 1, one.text[: one.value_start] + written)
                return True
        return False

    def _add(self, keys: Keys, value: Any, comments: Sequence[str]) -> None:
        headers = [one.keys for one in self._statements if one.kind == "header" and _begins(keys, one.keys)]
        table = max(headers, key=len, default=())
        is_dotted = any(not one.table and one.keys[:1] == keys[:1] for one in self._statements)
        # An upstream or a profile stays one block, so the tables within it are written with dotted keys.
        needs_header = len(table) < 2 if isinstance(value, dict) else not table and len(keys) > 1
        if needs_header and not is_dotted:
            header, values = (keys, value) if isinstance(value, dict) else (keys[:-1], {keys[-1]: value})
            related = [bool(one.keys) and one.table[:1] == keys[:1] for one in self._statements]
            place = self._after(related) if any(related) else len(self._statements)
            text = "\n" if place else ""
            text += "".join(f"# {line}\n" for line in comments) + write_toml(values, *header, dotted=sys.maxsize)
        else:
            place = self._after([one.table == table and bool(one.keys) for one in self._statements])
            text = write_toml(_nested(keys[len(table) :], value), dotted=sys.maxsize)
        self._splice(place, place, text.replace("\n", self._newline))

    def _after(self, chosen: list[bool]) -> int:
        """Return the place after the last chosen statement, and after a comment there that belongs to no header."""
        place = end = max((index + 1 for index, is_chosen in enumerate(chosen) if is_chosen), default=0)
        kinds = [*(one.kind for one in self._statements), "blank"]
        while kinds[end] == "comment":
            end += 1
        return end if kinds[end] == "blank" else place

    def _splice(self, start: int, end: int, text: str) -> None:
        texts = [one.text for one in self._statements]
        self._use([*texts[:start], text, *texts[end:]])

    def _use(self, texts: list[str]) -> None:
        text = "".join(texts)
        self.data, self._statements = tomllib.loads(text), list(_statements(text))
