"""Reads JSON with comments and trailing commas, and replaces members of one object without touching the other text."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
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


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _lines(text: str, members: Mapping[str, Any]) -> list[str]:
    """Write members with the indentation that the text has, which is that of its first indented key."""
    step = re.search(r'(?m)^[ \t]+(?=")', text)
    indent = step[0] if step else "  "
    written = [
        json.dumps(key, ensure_ascii=False) + ": " + json.dumps(value, indent=indent, ensure_ascii=False)
        for key, value in members.items()
    ]
    return ",\n".join(written).split("\n") if written else []


def _appended(text: str, brace: int, members: list[_Member], new: Mapping[str, Any], line_end: str) -> str:
    """Add members at the end of the object that opens at `brace`."""
    last = members[-1] if members else None
    closing = _skip_gap(text, brace + 1 if last is None else last.end if last.comma is None else last.comma + 1)
    end, outer = len(text[:closing].rstrip()), _indent_at(text, brace)
    step = _indent_at(text, len(text) if last is None else last.start).removeprefix(outer)
    line_break = line_end + outer + (step or ("\t" if "\t" in outer else "  "))
    added = "".join(line_break + line for line in _lines(text, new))
    text = text[:end] + added + ("" if "\n" in text[end:closing] else line_end + outer) + text[end:]
    return text[: last.end] + "," + text[last.end :] if last and last.comma is None else text


def replace_members(text: str, path: Sequence[str], old: Collection[str], new: Mapping[str, Any]) -> str:
    """Put `new` in the place of the members `old` of the object at `path`, or at its end. Comments within them stay."""
    line_end = "\r\n" if "\r\n" in text else "\n"
    if is_blank(text):
        text += (line_end if text.strip() else "") + "{}" + line_end
    plain, brace = _as_json(text), _skip_gap(text, 0)
    for depth, step in enumerate(path):
        inner = {member.key: member for member in _members(text, plain, brace)}.get(step)
        if inner is None or text[inner.value_start] != "{":
            for key in reversed(path[depth:]):
                new = {key: new}
            return replace_members(text, path[:depth], [step], new)
        brace = inner.value_start
    members = _members(text, plain, brace)
    removed = [member for member in members if member.key in old]
    if not removed:
        return _appended(text, brace, members, new, line_end) if new else text
    line_break = line_end + _indent_at(text, removed[0].start)

    def comments_of(member: _Member) -> list[str]:
        return _comments(text[member.start : member.end])

    edits = []
    if new:
        first = removed.pop(0)
        edits.append((first.start, first.end, line_break.join([*comments_of(first), *_lines(text, new)])))
    for member in removed:
        kept = "".join(comment + line_break for comment in comments_of(member))
        start = member.start
        if not kept and re.match(r",?[ \t]*\r?\n", text[member.end :]) and text.endswith(line_break, 0, start):
            start -= len(line_break)  # The member had its lines to itself, so they go too.
        edits.append((start, member.end, kept))
    commas = [member.comma for member in removed]
    if members[-1].comma is None:
        commas += [member.comma for member in members if member not in removed][-1:]
    edits += [(comma, comma + 1, "") for comma in commas if comma is not None]
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text
