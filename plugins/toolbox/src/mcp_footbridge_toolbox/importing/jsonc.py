"""Reads JSON with comments and trailing commas, and replaces members of one object without touching the other text."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import json5

_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_GAP = re.compile(rf"(?:\s|{_COMMENT})*", re.DOTALL)
_STRING_OR_COMMENT = re.compile(rf""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|({_COMMENT})""", re.DOTALL)
_BARE_KEY = re.compile(r"[\w$]+")


@dataclass(frozen=True)
class _Member:
    """A member of an object, with its offsets in the text."""

    key: str
    start: int
    value_start: int
    end: int
    comma: int | None


def _skip_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _value_at(text: str, start: int) -> tuple[Any, int]:
    """Return the value that begins at `start`, and where it ends."""
    try:
        return json.JSONDecoder().raw_decode(text, start)  # json5 would take minutes for a large ~/.claude.json.
    except json.JSONDecodeError:
        value, error, end = json5.parse(text, start=start, consume_trailing=False)
    if error:
        raise json.JSONDecodeError("This is not JSON", text, end)
    return value, end


def loads(text: str) -> Any:
    """Parse a whole file. Raises `json.JSONDecodeError`, which quotes none of the text."""
    value, end = _value_at(text, _skip_gap(text, 0))
    rest = _skip_gap(text, end)
    if rest < len(text):
        raise json.JSONDecodeError("There is text after the closing brace", text, rest)
    return value


def _members(text: str, brace: int) -> list[_Member]:
    members = []
    start = _skip_gap(text, brace + 1)
    while text[start] != "}":
        bare = _BARE_KEY.match(text, start)
        key, key_end = (bare[0], bare.end()) if bare else _value_at(text, start)
        value_start = _skip_gap(text, _skip_gap(text, key_end) + 1)
        _, end = _value_at(text, value_start)
        following = _skip_gap(text, end)
        comma = following if text[following] == "," else None
        members.append(_Member(key, start, value_start, end, comma))
        start = following if comma is None else _skip_gap(text, comma + 1)
    return members


def _comments(text: str) -> list[str]:
    return [comment for comment in _STRING_OR_COMMENT.findall(text) if comment]


def replace_members(text: str, path: Sequence[str], old: Collection[str], key: str, value: Any) -> str:
    """Put one member in the place of the members `old` of the object at `path`. Comments within them stay."""
    brace = _skip_gap(text, 0)
    for step in path:
        brace = {member.key: member for member in _members(text, brace)}[step].value_start
    members = _members(text, brace)
    first, *others = [member for member in members if member.key in old]
    before = text[text.rfind("\n", 0, first.start) + 1 : first.start]
    indent = before if before.isspace() else ""
    line_break = ("\r\n" if "\r\n" in text else "\n") + indent

    def comments_of(member: _Member) -> list[str]:
        return _comments(text[member.start : member.end])

    written = f"{json.dumps(key)}: " + json.dumps(value, indent="\t" if "\t" in indent else 2, ensure_ascii=False)
    edits = [(first.start, first.end, line_break.join([*comments_of(first), *written.split("\n")]))]
    for member in others:
        kept = "".join(comment + line_break for comment in comments_of(member))
        start = member.start
        if not kept and re.match(r",?[ \t]*\r?\n", text[member.end :]) and text.endswith(line_break, 0, start):
            start -= len(line_break)  # The member had its lines to itself, so they go too.
        edits.append((start, member.end, kept))
    commas = [member.comma for member in others]
    if members[-1].comma is None:
        commas.append([member for member in members if member not in others][-1].comma)
    edits += [(comma, comma + 1, "") for comma in commas if comma is not None]
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    return text
