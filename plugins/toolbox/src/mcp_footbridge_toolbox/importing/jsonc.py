"""Reads JSON with comments and trailing commas, and replaces members of one object without touching the other text."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

_COMMENT = r"//[^\r\n]*|/\*.*?(?:\*/|\Z)"
_STRING = r'"(?:[^"\\]++|\\.)*+"?'  # Like a comment, it may lack its end, so that a cut-off file is scanned only once.
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|({_COMMENT})", re.DOTALL)
_STRING_OR_EXTRA = re.compile(rf"{_STRING}|({_COMMENT}|,(?=(?:\s|{_COMMENT})*+[]}}])|[^\S \t\r\n]|\ufeff)", re.DOTALL)
"""A string, or in group 1 what JSON does not allow: a comment, a trailing comma, or an unusual space."""
_GAP = re.compile(rf"(?:[\s\ufeff]|{_COMMENT})*+", re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)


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


def _as_json(text: str) -> str:
    """Put spaces in the place of what JSON does not allow. Every offset and line number stays the same."""
    return _STRING_OR_EXTRA.sub(lambda found: re.sub(".", " ", found[1]) if found[1] else found[0], text)


def is_blank(text: str) -> bool:
    """Tell whether the text holds nothing but spaces and comments."""
    return _skip_gap(text, 0) == len(text)


def loads(text: str) -> Any:
    """Parse a whole file. Raises `json.JSONDecodeError`, which quotes none of the text."""
    return _DECODER.decode(_as_json(text))


def _members(text: str, plain: str, brace: int) -> list[_Member]:
    """Return the members of the object that opens at `brace`. `plain` is the same text as strict JSON."""
    members = []
    start = _skip_gap(text, brace + 1)
    while text[start] != "}":
        key, key_end = _DECODER.raw_decode(plain, start)
        value_start = _skip_gap(text, _skip_gap(text, key_end) + 1)
        _, end = _DECODER.raw_decode(plain, value_start)
        following = _skip_gap(text, end)
        comma = following if text[following] == "," else None
        members.append(_Member(key, start, value_start, end, comma))
        start = following if comma is None else _skip_gap(text, comma + 1)
    return members


def _comments(text: str) -> list[str]:
    return [comment for comment in _STRING_OR_COMMENT.findall(text) if comment]


def replace_members(text: str, path: Sequence[str], old: Collection[str], key: str, value: Any) -> str:
    """Put one member in the place of the members `old` of the object at `path`. Comments within them stay."""
    plain, brace = _as_json(text), _skip_gap(text, 0)
    for step in path:
        brace = {member.key: member for member in _members(text, plain, brace)}[step].value_start
    members = _members(text, plain, brace)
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
